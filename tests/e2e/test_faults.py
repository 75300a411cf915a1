"""Every I/O call of a capture, a compression and an eviction fails in turn, or is the program's last.

CI takes every call of a capture once, and every third of the daemon's, each with a fault that is drawn from all
that the call may give. --all gives every call the common faults and one more that is drawn. The first call of each
name gets every error that it may give.
"""

import ctypes
import errno
import json
import os
import random
import re
import shutil

import pytest
from helpers import FAULT_KINDS, calls_counted, fault_environment, struck
from product import MIB, Store, small_filesystem


@pytest.fixture
def store(scratch):
    with small_filesystem(scratch / "fs", "tmpfs", 64) as folder:
        yield Store(scratch, directory=folder / "store")


def faults(request, scratch, calls, of_daemon):
    """Gives the number of a call and the kind of fault. Each has to be tried before the next is asked for."""
    assert calls > 30
    draws = random.Random(1)
    if not request.config.getoption("--all"):
        for at in range(1, calls + 1, 3 if of_daemon else 1):
            yield at, {0: "short", 1: "kill"}.get(at % 7, f"draw:{draws.randrange(1000)}")
        return

    seen = set()
    for at in range(1, calls + 1):
        yield from ((at, kind) for kind in [*FAULT_KINDS, f"draw:{draws.randrange(1000)}"])
        call, _, count = struck(scratch)
        if call not in seen:
            yield from ((at, f"draw:{number}") for number in range(count))
        seen.add(call)


def assert_sound(store, data, keepers):
    """After one clean pass of the daemon."""
    store.once()
    listed = store.cli("list", "--all", "--json")
    records = json.loads(listed.stdout)
    named = {record[key].rpartition("/")[2] for record in records for key in ("core", "stacks") if record[key]}
    assert not listed.stderr
    assert set(store.files()) == named | {f"{record['id']}.json" for record in records}
    assert not list(store.path.rglob("*.partial"))

    for record in records:
        assert record["outcome"] != "capturing"
        assert (record["outcome"] == "complete") != bool(record["reason"])
        if record["core"]:
            dumped = store.cli("dump", record["id"], text=False).stdout
            assert data.startswith(dumped)
            assert dumped == data or record["outcome"] != "complete"
            assert record["disk_bytes"] < len(dumped) + MIB // 8
    assert set(keepers) <= {record["id"] for record in records if record["outcome"] == "complete"}
    return [record for record in records if record["id"] not in keepers]


def assert_true_reason(records, kind, error, log, is_short_of_room):
    """records are those that a capture with this fault has left."""
    if kind == "kill" and not records:
        assert "capturing it" not in log or "nothing was saved: corecatch-storer was killed" in log
        return
    if not records:
        # Without its store there is only the log. Without its config, the handler has used the default store.
        assert re.search(rf"(nothing was saved|conf\b).*{os.strerror(error)}", log)
        return
    (record,) = records
    if record["outcome"] == "complete":
        return
    assert kind != "short"
    cause = "died during the capture" if kind == "kill" else os.strerror(error)
    if error == errno.EACCES and os.strerror(errno.EAGAIN) in record["reason"]:
        return  # from a lock, which is then taken for another's
    # A fault may hide the core's size or the room, so that it is not compressed, and then really meets the floor.
    assert cause in record["reason"] or (is_short_of_room and "came down to KeepFree" in record["reason"]), record


def hide_the_default_store():
    """A program that could not read its config falls back on it."""
    libc, new_mounts, all_private = ctypes.CDLL(None), 0x20000, 0x44000
    assert libc.unshare(new_mounts) == 0
    assert libc.mount(None, b"/", None, all_private, None) == 0
    assert libc.mount(b"none", b"/var/lib", b"tmpfs", 0, None) == 0


def try_each(request, store, scratch, data, act, keepers, check_capture=None):
    """act runs the program under test, with the options that it is given."""
    template = shutil.copytree(store.path, scratch / "fs/template", symlinks=True)
    act(env=fault_environment(scratch, "short", -1))
    calls, count = calls_counted(scratch), 0
    for at, kind in faults(request, scratch, calls, of_daemon=not check_capture):
        shutil.rmtree(store.path)
        shutil.copytree(template, store.path)
        options = {"check": False, "start_new_session": True, "preexec_fn": hide_the_default_store, "timeout": 120}
        done = act(env=fault_environment(scratch, kind, at), **options)
        count += 1
        try:
            assert done.returncode in (0, 1) or (kind, done.returncode) == ("kill", -9)
            others = assert_sound(store, data, keepers)
            if check_capture:
                check_capture(others, kind, struck(scratch)[1], done.stderr)
        except (AssertionError, ValueError) as error:
            fault = f"{kind} ({struck(scratch)}) at call {at}"
            raise AssertionError(f"{fault}: {done.stdout} {done.stderr}") from error
    print(f"{calls} calls, {count} faults")


@pytest.mark.parametrize(
    ("lines", "pipe"),
    [(["Method=splice"], True), (["Method=splice"], False), (["Method=copy"], True), (["KeepFree=60M"], True)],
    ids=["pipe", "file", "copy", "compress"],
)
def test_a_capture(request, store, scratch, tiny_core, lines, pipe):
    store.configure()
    earlier = store.add(tiny_core)
    store.once()
    store.configure("ChunkSize=1M", "Burst=100000", *lines, *["Compress=no"] * ("Method" in lines[0]))

    def capture(**options):
        return store.handle(tiny_core, pipe=pipe, **options)

    def check(*results):
        assert_true_reason(*results, is_short_of_room="KeepFree" in lines[0])

    try_each(request, store, scratch, tiny_core.path.read_bytes(), capture, [earlier["id"]], check)


@pytest.mark.parametrize("pipe", [False, True])
def test_a_write_that_fails_once_with_eagain_leaves_a_true_prefix(store, scratch, core, pipe):
    store.configure("Method=copy")
    data = core.path.read_bytes()
    store.add(core, pipe=pipe, env=fault_environment(scratch, "short", -1, "splice-to-file"))

    # Which of the writes go to the core depends on the machine, so each is tried.
    truncated = 0
    for at in range(1, calls_counted(scratch) + 1):
        shutil.rmtree(store.path)
        record = store.add(core, pipe=pipe, env=fault_environment(scratch, errno.EAGAIN, at, "splice-to-file"))
        kept = open(record["core"], "rb").read() if record["core"] else b""
        if record["outcome"] == "complete":
            assert kept == data
        else:
            assert os.strerror(errno.EAGAIN) in record["reason"]
            assert data.startswith(kept)
        truncated += record["outcome"] == "truncated" and len(kept) > 0
    assert truncated > 3


def test_a_trace_and_a_compression(request, store, scratch, tiny_core):
    record = store.add(tiny_core, pipe=True)
    try_each(request, store, scratch, tiny_core.path.read_bytes(), store.once, [record["id"]])


def test_an_eviction(request, store, scratch, tiny_core):
    records = [store.add(tiny_core) for _ in range(4)]
    store.cli("pin", records[0]["id"])
    store.once()
    store.configure("MaxUse=100K", "MaxRecords=3")
    keepers = [records[0]["id"], records[3]["id"]]
    try_each(request, store, scratch, tiny_core.path.read_bytes(), store.once, keepers)
