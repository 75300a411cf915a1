"""A user reads a crash or a snapshot just where the kernel would let them read the process."""

import json
import shutil
import subprocess

import pytest
from cores import make_core
from credentials import generated
from deaths import edit
from helpers import as_user
from product import CRASHER, run, running

DAEMON, BIN = USERS = 1, 2  # users that every system has


def can_open(uid, path):
    return run("sh", "-c", f": <{path}", check=False, **as_user(uid)).returncode == 0


def test_a_snapshot_is_as_secret_as_its_process(store):
    admitted = 0
    for words in generated(DAEMON, BIN, 80):
        with running(CRASHER, *words, "how=pause", stdout=subprocess.PIPE) as process:
            assert process.stdout.readline()
            by_kernel = [can_open(uid, f"/proc/{process.pid}/mem") for uid in USERS]
            # The owner of its user namespace may be somebody else. A crash is shown only to its own user.
            by_kernel = [may and words[0].startswith(f"ids={uid},") for may, uid in zip(by_kernel, USERS, strict=True)]
            store.cli("snapshot", process.pid)
        files = list(store.crashes.glob(f"*-{process.pid}.*"))
        assert len(files) == 2
        for path in files:
            assert [can_open(uid, path) for uid in USERS] == by_kernel, (words, path)
        admitted += any(by_kernel)
    assert 5 < admitted < 40


@pytest.mark.parametrize(("started_as", "keeps_access"), [(DAEMON, True), (0, False)])
def test_an_older_crash_loses_its_user_if_it_was_started_as_another(store, scratch, started_as, keeps_access):
    program = shutil.copy(CRASHER, scratch / "app")
    (scratch / "cores").mkdir()
    argv = ["-c", f"chmod 777 .; exec setpriv --reuid={started_as} --regid={started_as} --clear-groups {program}"]
    core = make_core(scratch / "cores/one", *argv, program="/bin/sh")
    record = store.admit_user(store.add(core, f"u={DAEMON}", f"g={DAEMON}", "d=1"))
    edit(store, record, access=None)
    store.once()
    files = list(store.crashes.iterdir())
    assert [can_open(DAEMON, path) for path in files] == [keeps_access] * 3
    assert json.loads(store.cli("info", "--json").stdout)["access"] == ("user" if keeps_access else "root")
