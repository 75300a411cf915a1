"""What all the suites share: the --all switch, scratch folders, and real cores."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from cores import make_core
from product import PROGRAMS, Store
from runner import Runner, install_tools
from s3 import WEED, s3_server


def pytest_addoption(parser):
    parser.addoption("--guest", action="store_true", help="also run what needs a guest, or builds a package")
    parser.addoption("--all", action="store_true", help="also run the long suites, and every fault")
    parser.addoption("--update-outputs", action="store_true", help="write the files in tests/outputs anew")


def pytest_collection_modifyitems(config, items):
    # Each file goes to one worker. The faults take longest, and then the files with a guest, so they start first.
    items.sort(key=lambda item: (item.path.name != "test_faults.py", item.path.parent.name != "guest"))
    if not config.getoption("--all"):
        items[:] = [item for item in items if not item.get_closest_marker("long")]
    if not config.getoption("--all") and not config.getoption("--guest"):
        items[:] = [item for item in items if item.path.parent.name not in ("guest", "oracle", "packaging")]

    # A test that hangs fails with its traceback, and the others go on.
    minutes = 60 if config.getoption("--all") else 15
    for item in items:
        item.add_marker(pytest.mark.timeout(minutes * 60))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"a skipped test fails in CI: {report.longrepr}"


def scratch_folder():
    """Unlike pytest's own, ordinary users can enter it."""
    path = Path(tempfile.mkdtemp(prefix="cct", dir="/var/tmp"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


scratch = pytest.fixture(scratch_folder, name="scratch")
shared = pytest.fixture(scratch_folder, name="shared", scope="session")


@pytest.fixture
def store(scratch):
    return Store(scratch)


@pytest.fixture(scope="session")
def cores(shared):
    """Gives the core of the crasher with these words, made once."""
    made = {}

    def get(*words):
        if words not in made:
            made[words] = make_core(shared / f"core{len(made)}", *words)
        return made[words]

    return get


@pytest.fixture(scope="session")
def core(cores):
    return cores("heap=4M", "threads=2")


@pytest.fixture(scope="session")
def s3(shared):
    """The port of an S3 server."""
    if not WEED.exists():
        pytest.skip("SeaweedFS is not installed")
    with s3_server(shared / "s3") as port:
        yield port


@pytest.fixture(scope="session")
def tiny_core(shared):
    """It has no libraries, so it is traced in a moment."""
    return make_core(shared / "tiny", program=PROGRAMS / "tiny32")


@pytest.fixture(scope="session")
def run_tools(shared):
    return install_tools(shared / "run")


@pytest.fixture
def watched(run_tools, scratch):
    return Runner(run_tools, scratch)
