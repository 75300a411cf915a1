"""The handler, fed real cores: methods, records, limits and rights."""

import errno
import os
import re
import stat
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cores import gdb_core
from helpers import STATIC_HANDLER, Journal, backtrace, fault_environment, same_bytes
from product import CRASHER, MIB, Store, disk_bytes, run, running, small_filesystem, wait_for


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("method", ["auto", "splice", "copy", "direct"])
def test_every_method_stores_the_very_bytes(store, core, method, pipe):
    store.configure(f"Method={method}", "ChunkSize=1M")
    record = store.add(core, pipe=pipe)
    assert (record["outcome"], record["reason"], record["core_bytes"]) == ("complete", None, core.size)
    assert record["method"] == method or method in ("auto", "direct")
    assert same_bytes(record["core"], core)
    assert not store.files("*.partial")


def test_without_a_process_the_facts_come_from_the_notes(store, core):
    record = store.add(core)
    assert re.fullmatch(rf"\d{{8}}T\d{{6}}Z-crasher-{core.pid}", record["id"])
    facts = [record[key] for key in ("format", "pid", "signal", "comm", "exe", "fault_address", "architecture")]
    assert facts == [1, core.pid, 11, "crasher", str(CRASHER), "0x1234", "x86_64"]


def test_arguments_count_and_odd_ones_are_passed_over(store, core):
    record = store.add(core, "P=4711", "I=", "u=x", "g=7", "s=6", "t=1798177415", "F=", "Z=1", "--what", pipe=True)
    assert (record["id"], record["time"]) == ("20261225T054335Z-crasher-4711", "2026-12-25T05:43:35Z")
    assert (record["gid"], record["signal"], record["outcome"]) == (7, 6, "complete")


def test_a_living_process_lends_nothing(store, core):
    with running("sleep", "60") as bystander:
        record = store.add(core, f"P={bystander.pid}", f"I={bystander.pid}", "u=1001", "d=2", pipe=True)
    assert record["comm"] == "crasher"
    assert record["cgroup"] is None
    assert same_bytes(record["core"], core)
    assert "1001" not in run("getfacl", "-n", record["core"]).stdout.split("\n", 1)[1]


def calls_of_capture(store, core, scratch, names, **options):
    """Each program's calls, in their order."""
    for old in scratch.glob("calls.*"):
        old.unlink()
    record = store.add(core, wrapper=["strace", "-ff", "-o", scratch / "calls", "-e", f"trace={names}"], **options)
    assert same_bytes(record["core"], core)
    return "".join(path.read_text() for path in scratch.glob("calls.*"))


@pytest.mark.parametrize("pipe", [False, True])
def test_chunks_are_reserved_and_checked_and_spliced(store, cores, scratch, pipe):
    store.configure("Method=splice")
    calls = calls_of_capture(store, cores("heap=40M"), scratch, "fallocate,fstatfs,splice", pipe=pipe)
    assert re.findall(r"fstatfs.*\nfallocate\(\d+, 0, (\d+), 16777216\)", calls) == ["0", str(16 * MIB)]
    spliced = re.findall(r"splice\(\d+, NULL, \d+, \[.* = (\d+)", calls)
    assert sum(map(int, spliced)) == cores("heap=40M").size


@pytest.mark.parametrize("kind", ["ext4", "xfs"])
@pytest.mark.parametrize("method", ["splice", "copy"])
def test_a_large_core_goes_past_the_page_cache(scratch, cores, kind, method):
    with small_filesystem(scratch / "fs", kind, 400) as folder:
        store = Store(scratch, f"Method={method}", directory=folder / "store")
        calls = calls_of_capture(store, cores("heap=40M"), scratch, "openat,splice", pipe=True)
    fd = re.search(r"O_DIRECT\b.* = (\d+)", calls)[1]
    assert sum(map(int, re.findall(rf"splice\(\d+, NULL, {fd}, \[.* = (\d+)", calls))) > 30 * MIB


@pytest.mark.parametrize("pipe", [False, True])
def test_zero_pages_become_holes(store, cores, pipe):
    sparse = cores("heap=4M", "spread=256M")
    store.configure("Method=copy")
    record = store.add(sparse, pipe=pipe)
    sparse.check(record["core"])
    assert record["disk_bytes"] == disk_bytes(record["core"]) < 6 * MIB < 256 * MIB < record["core_bytes"]


@pytest.mark.parametrize(
    ("call", "error", "method"), [("fallocate", errno.EOPNOTSUPP, "splice"), ("splice-to-file", errno.EINVAL, "copy")]
)
def test_a_filesystem_may_lack_a_call(store, core, scratch, call, error, method):
    store.configure("Method=splice", "ChunkSize=1M")
    record = store.add(core, pipe=True, env=fault_environment(scratch, error, call=call))
    assert (record["outcome"], record["method"]) == ("complete", method)
    assert same_bytes(record["core"], core)


@pytest.mark.parametrize("pipe", [False, True])
def test_a_core_made_by_gdb(store, scratch, pipe):
    gdb_core(scratch / "gcore", CRASHER)
    record = store.add(scratch / "gcore", pipe=pipe)
    assert (record["outcome"], record["comm"]) == ("complete", "crasher")
    assert same_bytes(record["core"], scratch / "gcore")


def test_a_32_bit_core(store, tiny_core):
    assert store.add(tiny_core)["architecture"] == "i386"
    assert "tiny_fault" in backtrace(store, "--stacks")


def test_64_crashes_at_once(store, core):
    cats = [subprocess.Popen(["cat", core], stdout=subprocess.PIPE) for _ in range(64)]
    handlers = [store.start_handler("P=7", "t=1798177415", stdin=cat.stdout) for cat in cats]
    assert [process.wait() for process in handlers + cats] == [0] * 128
    records = store.records()
    assert len({record["id"] for record in records}) == 64
    assert all(record["outcome"] == "complete" and same_bytes(record["core"], core) for record in records)
    assert 'outcome="complete"} 64' in store.cli("metrics").stdout


@pytest.mark.parametrize("dumpable", ["d=1", "d=2", "d=0", ""])
def test_a_core_without_its_process_is_for_root_and_the_reader_group(store, core, dumpable):
    store.configure("ReaderGroup=adm")
    store.handle(core, "u=1001", "g=1001", dumpable, umask=0o077)
    assert len(store.files()) == 3
    for path in store.crashes.iterdir():
        assert (path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)) == (0, 0o640)
        rights = run("getfacl", "-cn", path).stdout
        assert "user:1001" not in rights
        assert "group:4:r--" in rights


def test_a_slow_capture_is_listed_and_finishes(store, core):
    store.configure("MaxStall=2s")
    data, handler, has_looked = core.path.read_bytes(), store.start_handler(), threading.Event()

    def trickle():
        """For longer than MaxStall, and for as long as the daemon takes: it runs at idle priority."""
        sent, end = 0, time.monotonic() + 2.5
        while time.monotonic() < end or not has_looked.is_set():
            sent += handler.stdin.write(data[sent : sent + (4096 if sent else MIB)])
            handler.stdin.flush()
            time.sleep(0.2)
        handler.communicate(data[sent:])

    with ThreadPoolExecutor() as pool:
        feeding = pool.submit(trickle)
        try:
            assert wait_for(store.records)[0]["outcome"] == "capturing"
            assert b"capturing it" in handler.stderr.readline()
            store.once()
            assert store.only_record()["outcome"] == "capturing"
        finally:
            has_looked.set()
        feeding.result()
    assert store.only_record()["outcome"] == "complete"
    assert same_bytes(store.only_record()["core"], core)


@pytest.mark.parametrize("method", ["splice", "copy"])
@pytest.mark.parametrize("key", ["MaxStall", "MaxHold"])
def test_time_limits_end_a_capture(store, core, key, method):
    store.configure(f"{key}=1s", f"Method={method}")
    with store.start_handler() as handler:
        handler.stdin.write(core.path.read_bytes()[: 2 * MIB])
        handler.stdin.flush()
        handler.wait(60)
    record = store.only_record()
    assert record["outcome"] == "truncated"
    assert f"{key}=1s" in record["reason"]
    assert open(record["core"], "rb").read() == core.path.read_bytes()[: 2 * MIB]
    assert record["disk_bytes"] < 3 * MIB


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize(
    ("lines", "arguments", "cause"),
    [(["MaxSize=1M"], [], "MaxSize=1M"), ([], ["c=1048576"], "RLIMIT_CORE"), (["Keep=stacks"], [], "Keep=stacks")],
)
def test_stacks_remain_when_the_core_may_not(store, core, lines, arguments, cause, pipe):
    store.configure(*lines)
    record = store.add(core, *arguments, pipe=pipe)
    assert (record["outcome"], record["core"]) == ("stacks", None)
    assert cause in record["reason"]
    assert store.files() == [f"{record['id']}.json", f"{record['id']}.stacks"]
    assert disk_bytes(record["stacks"]) < MIB // 2
    shown = backtrace(store, command="thread apply all bt")
    assert " main (" in shown
    assert shown.count(" idle_thread (") == 2


@pytest.mark.parametrize(
    ("setting", "limit", "outcome"),
    [("auto", 0, "complete"), ("obey", 0, "skipped"), ("ignore", 4096, "complete"), ("obey", 2**64 - 1, "complete")],
)
def test_core_limit(store, core, setting, limit, outcome):
    store.configure(f"CoreLimit={setting}")
    assert store.add(core, f"c={limit}", pipe=True)["outcome"] == outcome
    assert outcome == "complete" or len(store.files()) == 1


def test_burst_is_for_each_program_and_user_and_interval(store, core, tiny_core):
    store.configure("Burst=2", "Interval=1h")
    assert [store.add(core)["outcome"] for _ in range(3)] == ["complete", "complete", "stacks"]
    assert "Burst=2" in store.records()[-1]["reason"]
    assert store.add(tiny_core)["outcome"] == store.add(core, "u=1001")["outcome"] == "complete"
    store.configure("Burst=2", "Interval=1ms")
    assert store.add(core)["outcome"] == "complete"


def test_the_first_matching_rule_wins_and_is_named(store, core, tiny_core):
    store.configure(
        *["[Rule other-signal]", "MatchComm=crasher", "MatchSignal=SIGABRT", "Keep=stacks"],
        *["[Rule tests]", "MatchExe=/nowhere/*", f"MatchExe={CRASHER.parent}/cr*", "MatchUser=root", "Keep=record"],
        *["[Rule later]", "MatchComm=crasher", "Keep=full"],
    )
    record = store.add(core)
    assert (record["outcome"], record["rule"]) == ("skipped", "tests")
    assert "[Rule tests]" in record["reason"]
    assert store.add(core, "s=6")["outcome"] == "stacks"
    assert store.add(tiny_core)["outcome"] == "complete"


@pytest.mark.parametrize("static", [False, True])
def test_the_journal_gets_a_start_and_an_outcome(store, core, scratch, static):
    journal = Journal(scratch)
    if static:
        run(*journal.wrapper, STATIC_HANDLER, store.option, input=core.path.read_bytes(), text=False)
    else:
        store.handle(core, wrapper=journal.wrapper)
    start, end = journal.entries()
    assert start["MESSAGE_ID"] != end["MESSAGE_ID"]
    assert end["SYSLOG_IDENTIFIER"] == "corecatch"
    assert (end["CORECATCH_ID"], end["CORECATCH_OUTCOME"]) == (store.only_record()["id"], "complete")
    assert f"crasher[{core.pid}] crashed (SIGSEGV)" in end["MESSAGE"]


def test_a_journal_that_is_not_reading_holds_nothing_up(store, core, scratch):
    journal = Journal(scratch)
    journal.fill()
    assert store.add(core, wrapper=journal.wrapper, timeout=60)["outcome"] == "complete"


def test_names_stay_text(store, cores):
    name = os.fsdecode(b'../\x1b[2J\n$(x)\xff"')
    done = store.handle(cores(f"name={name}"))
    record = store.only_record()
    assert record["comm"] == '../\x1b[2J\n$(x)\\xff"'
    assert re.fullmatch(r"[-\w.]+", record["id"])
    store.once()
    for output in [done.stderr] + [store.cli(*words).stdout for words in (["list"], ["info"], ["top"], ["metrics"])]:
        assert "\x1b" not in output
        assert "\n$(x)" not in output
