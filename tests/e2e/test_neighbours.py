"""One service's trouble never costs another: fair space, and prompt hooks."""

import os
import random
import re
import shutil

import pytest
from cores import make_core
from helpers import Journal, fault_environment, renamed, same_bytes
from product import DAEMON, MIB, Store, run, running, small_filesystem, wait_for


def store_bytes(store):
    return int(run("du", "-sB1", store.path, check=False).stdout.split()[0])


def crash_of_new_build(scratch, number):
    """A program with 8 MiB of data that differ from build to build."""
    (scratch / "data").write_bytes(random.Random(number).randbytes(8 * MIB))
    source = (
        f'asm(".section .rodata; .incbin \\"{scratch}/data\\"; .text"); int main(void) {{ *(volatile int *)0 = 1; }}'
    )
    run("cc", "-x", "c", "-o", scratch / "rebuilt", "-", input=source)
    return make_core(scratch / f"build{number}", program=scratch / "rebuilt")


def test_binaries_count_against_the_crashes_that_need_them(store, cores, scratch):
    store.configure("MaxUse=100M", "Compress=no")
    quiet_core = cores("heap=16M")
    quiet = store.add(quiet_core)
    for number in range(20):
        store.handle(crash_of_new_build(scratch, number))
        store.once()
        assert store_bytes(store) <= 101 * MIB
    assert same_bytes(store.record(quiet)["core"], quiet_core)
    assert "main" in store.cli("debug", "--", "-nx", "-batch", "-ex", "bt").stdout


def test_a_binary_goes_with_its_last_crash_while_the_tracer_is_busy(store, tiny_core, scratch):
    store.handle(crash_of_new_build(scratch, 0))
    store.once()
    (binary,) = (each["file"] for each in store.only_record()["binaries"] if each["path"].endswith("rebuilt"))
    binary = store.path / "binaries" / binary
    assert binary.exists()

    # The daemon runs the tracer that lies beside it. This one takes its time.
    daemon = shutil.copy(DAEMON, scratch)
    for name in ("reader", "packer"):
        shutil.copy(DAEMON.with_name(f"corecatch-{name}"), scratch)
    (scratch / "corecatch-tracer").write_text(f"#!/bin/sh\n: >{scratch}/tracing; exec /bin/sleep 50")
    (scratch / "corecatch-tracer").chmod(0o755)
    store.handle(tiny_core)
    with running(daemon, store.option):
        wait_for((scratch / "tracing").exists)
        store.configure("MaxRecords=1")
        store.cli("prune")
        assert "tiny32" in store.only_record()["id"]
        assert not binary.exists()


def test_a_loop_keeps_within_the_limits_and_another_service_goes_first(store, tiny_core, scratch):
    """The hook cannot keep up: it hangs for the loop's crashes until they are over."""
    (scratch / "hook").write_text(
        f"""#!/bin/sh
        case $CORECATCH_ID in *loop*) until test -e {scratch}/over; do sleep 0.2; done; esac
        echo $CORECATCH_ID >>{scratch}/ran"""
    )
    (scratch / "hook").chmod(0o755)
    (scratch / "ran").touch()
    store.configure("MaxRecords=30", "MaxUse=2M", "[Hook page]", f"Command={scratch}/hook", "Timeout=10min")
    looping = renamed(tiny_core, "loop")

    with open(scratch / "log", "w") as log, store.daemon(stdout=log, stderr=log):
        for _ in range(4):
            for _ in range(40):
                store.handle(looping)
            wait_for(lambda: len(store.files("*.json")) <= 30 and store_bytes(store) < 2.2 * MIB)
        store.handle(tiny_core)
        wait_for(lambda: "tiny32" in (scratch / "ran").read_text())
        (scratch / "over").touch()
        wait_for(lambda: "corecatch_hooks_pending 0" in store.cli("metrics").stdout)

        def accounted():
            skipped = re.search(r'hooks_skipped_total\{hook="page"\} (\d+)', store.cli("metrics").stdout)
            return int(skipped[1]) + len((scratch / "ran").read_text().split())

        wait_for(lambda: accounted() == 161)
    assert "[Hook page] is skipped" in (scratch / "log").read_text()


def test_a_trace_and_a_small_crash_do_not_wait_for_a_large_compression(store, cores, tiny_core, scratch):
    """The compression of the large core is stopped as it starts to write."""
    journal = Journal(scratch)
    store.configure(*["[Hook early]", "Command=true", "When=traced"], *["[Hook late]", "Command=true"])
    large = store.add(cores("heap=40M"))

    def done_hooks(crash):
        return {name for name, hook in store.record(crash).get("hooks", {}).items() if hook["state"] == "done"}

    options = {"env": fault_environment(scratch, "stop", 1, "sched_setscheduler"), "start_new_session": True}
    with running(*journal.wrapper, DAEMON, store.option, **options):
        wait_for(lambda: done_hooks(large) == {"early"})
        small = store.add(tiny_core)
        wait_for(lambda: done_hooks(small) == {"early", "late"})
        assert store.record(large)["core"].endswith(".core")
        assert done_hooks(large) == {"early"}

    told = {entry.get("CORECATCH_ID"): entry["MESSAGE"] for entry in journal.entries()}
    assert "write_through_bad_pointer" in told[large["id"]]
    assert "tiny_fault" in told[small["id"]]
    store.once()
    assert done_hooks(large) == {"early", "late"}
    assert store.record(large)["hooks"]["early"]["attempts"] == 1


@pytest.mark.parametrize("kind", ["ext4", "tmpfs"])
def test_the_floor_covers_inodes(scratch, tiny_core, kind):
    options = "nr_inodes=200" if kind == "tmpfs" else "defaults"
    with small_filesystem(scratch / "fs", kind, 400, "-N", 200, mount_options=options) as folder:
        store = Store(scratch, "KeepFree=10%", directory=folder / "store")
        store.handle(renamed(tiny_core, "quiet"))
        for _ in range(150):
            store.handle(tiny_core)
            assert os.statvfs(folder).f_favail >= 20
        first, *_, last = store.records()
        assert first["core"]
        assert "quiet" in first["id"]
        assert last["core"]
        assert 'outcome="complete"} 150' in store.cli("metrics").stdout

        # Once other programs have taken the rest, a crash still leaves its record.
        for number in range(os.statvfs(folder).f_favail):
            (folder / str(number)).touch()
        assert store.add(tiny_core)["id"] != last["id"]
