"""Two machines have one store. Here the second is this one under another name, boot ID and uptime."""

import os
import time

import pytest
from helpers import await_stop, fault_environment, kill_capture, private_mounts
from product import CLI, DAEMON, run

DAY = 86400


@pytest.fixture
def elsewhere(scratch, store):
    """Runs a program on a machine that has been up for 40 days, and sees none of our locks."""
    (scratch / "boot_id").write_text("01234567-89ab-cdef-0123-456789abcdef\n")
    (scratch / "lock").touch()
    script = f"""hostname elsewhere; mount --bind {scratch}/boot_id /proc/sys/kernel/random/boot_id
        mount --bind {scratch}/lock {store.path}/lock; mount -t tmpfs none /run"""
    wrapper = ["unshare", "--uts", "--time", f"--boottime={40 * DAY}", "--fork", *private_mounts(script)]
    return lambda program, *words: run(*wrapper, program, store.option, *words)


def test_a_machine_that_has_been_up_for_long_takes_no_new_crash_for_old(store, tiny_core, elsewhere):
    store.configure("MaxAge=30d")
    for _ in range(2):
        store.handle(tiny_core)
    store.once()
    for _ in range(2):
        elsewhere(DAEMON, "--once")
        elsewhere(CLI, "prune")
        store.once()
    assert [bool(record["core"]) for record in store.records()] == [True, True]


def test_a_capture_of_another_machine_is_left_alone_while_it_may_be_alive(store, core, scratch, elsewhere):
    environment = fault_environment(scratch, "stop", 2, "splice-to-file")
    with open(core, "rb") as file, store.start_handler(stdin=file, env=environment) as handler:
        assert await_stop(handler)
        files = store.files()
        elsewhere(DAEMON, "--once")
        elsewhere(CLI, "prune")
        assert store.files() == files
        assert store.only_record()["outcome"] == "capturing"
        kill_capture(handler)

    for path in store.crashes.iterdir():
        os.utime(path, (time.time() - DAY,) * 2)
    elsewhere(DAEMON, "--once")
    assert store.only_record()["outcome"] == "failed"
    assert not store.files("*.partial")
