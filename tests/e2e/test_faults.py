"""Every I/O call of a capture, a compression and an eviction fails in turn, or is the program's last.

CI takes every call once, with the kinds of fault in rotation, and every third of the daemon's. --all tries
every kind at every call.
"""

import ctypes
import itertools
import json
import shutil

import pytest
from helpers import FAULT_KINDS, calls_counted, fault_environment
from product import MIB, Store, small_filesystem


@pytest.fixture
def store(scratch):
    with small_filesystem(scratch / "fs", "tmpfs", 64) as folder:
        yield Store(scratch, directory=folder / "store")


def faults(request, calls, stride=1):
    if request.config.getoption("--all"):
        chosen = list(itertools.product(range(1, calls + 1), FAULT_KINDS))
    else:
        chosen = list(zip(range(1, calls + 1, stride), itertools.cycle(FAULT_KINDS)))
    print(f"{calls} calls, {len(chosen)} faults")
    assert calls > 30
    return chosen


def assert_sound(store, data, keepers):
    """After one clean pass of the daemon."""
    store.once()
    listed = store.cli("list", "--all", "--json")
    records = json.loads(listed.stdout)
    named = {record[key].rpartition("/")[2] for record in records for key in ("core", "stacks") if record[key]}
    assert not listed.stderr and set(store.files()) == named | {f"{record['id']}.json" for record in records}
    assert not list(store.path.rglob("*.partial"))

    for record in records:
        assert record["outcome"] != "capturing" and (record["outcome"] == "complete") != bool(record["reason"])
        if record["core"]:
            dumped = store.cli("dump", record["id"], text=False).stdout
            assert data.startswith(dumped) and (dumped == data or record["outcome"] != "complete")
            assert record["disk_bytes"] < len(dumped) + MIB // 8
    assert set(keepers) <= {record["id"] for record in records if record["outcome"] == "complete"}


def hide_the_default_store():
    """A program that could not read its config falls back on it."""
    libc, new_mounts, all_private = ctypes.CDLL(None), 0x20000, 0x44000
    assert libc.unshare(new_mounts) == 0 and libc.mount(None, b"/", None, all_private, None) == 0
    assert libc.mount(b"none", b"/var/lib", b"tmpfs", 0, None) == 0


def try_each(request, store, scratch, data, act, keepers, stride=1):
    """act runs the program under test, with the options that it is given."""
    template = shutil.copytree(store.path, scratch / "fs/template", symlinks=True)
    act(env=fault_environment(scratch, "short", -1))
    for at, kind in faults(request, calls_counted(scratch), stride):
        shutil.rmtree(store.path)
        shutil.copytree(template, store.path)
        options = {"check": False, "start_new_session": True, "preexec_fn": hide_the_default_store, "timeout": 120}
        done = act(env=fault_environment(scratch, kind, at), **options)
        try:
            assert done.returncode in (0, 1) or (kind, done.returncode) == ("kill", -9)
            assert_sound(store, data, keepers)
        except AssertionError as error:
            raise AssertionError(f"{kind} at call {at}: {done.stdout} {done.stderr}") from error


@pytest.mark.parametrize(
    ("lines", "pipe"),
    [(["Method=splice"], True), (["Method=splice"], False), (["Method=copy"], True), (["KeepFree=60M"], True)],
    ids=["splice", "sendfile", "copy", "compress"],
)
def test_a_capture(request, store, scratch, tiny_core, lines, pipe):
    store.configure()
    earlier = store.add(tiny_core)
    store.once()
    store.configure("ChunkSize=1M", "Burst=5", *lines, *["Compress=no"] * ("Method" in lines[0]))

    def capture(**options):
        return store.handle(tiny_core, pipe=pipe, **options)

    try_each(request, store, scratch, tiny_core.path.read_bytes(), capture, [earlier["id"]])


def test_a_trace_and_a_compression(request, store, scratch, tiny_core):
    record = store.add(tiny_core, pipe=True)
    try_each(request, store, scratch, tiny_core.path.read_bytes(), store.once, [record["id"]], stride=3)


def test_an_eviction(request, store, scratch, tiny_core):
    records = [store.add(tiny_core) for _ in range(4)]
    store.cli("pin", records[0]["id"])
    store.once()
    store.configure("MaxUse=100K", "MaxRecords=3")
    keepers = [records[0]["id"], records[3]["id"]]
    try_each(request, store, scratch, tiny_core.path.read_bytes(), store.once, keepers, stride=3)
