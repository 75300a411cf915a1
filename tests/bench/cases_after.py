"""What follows the capture: the trace, the stored size, dump, a full store, and the daemon's memory."""

import json
import os
import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from contenders import PEER, borrowed_pattern
from deaths import SOURCES
from measure import AS_SERVICE, crash, hold
from product import CLI, DAEMON, PROGRAMS, disk_bytes, run, wait_for


def timed(*argv, **options):
    start = time.monotonic()
    run(*argv, **options)
    return time.monotonic() - start


def read_record(store, pid):
    return next((json.loads(path.read_text()) for path in store.crashes.glob(f"*-{pid}.json")), {})


def trace_delay(ours):
    pid, _, _ = crash(ours, "heap=2G")
    wait_for(lambda: read_record(ours.store, pid).get("outcome") == "complete", pause=0.005)
    start = time.monotonic()
    wait_for(lambda: "write_through_bad_pointer" in read_record(ours.store, pid).get("trace", ""), pause=0.005)
    seconds = time.monotonic() - start
    wait_for(lambda: read_record(ours.store, pid)["core"].endswith(".zst"), 600)
    ours.store.cli("rm", pid)
    return seconds


def trace(bench):
    ours = bench.corecatch()
    ours.pattern()
    with ours.store.daemon():
        seconds = statistics.median(trace_delay(ours) for _ in range(min(bench.rounds, 3)))
    print("\n### The trace of a 2 GiB crash\n")
    bench.target("seconds from the capture's end until it is in the record", seconds, at_most=0.2)


def build_with_much_debug_information(folder):
    """Many copies of one unit of C++ that is full of templates, and behind them the unit that crashes."""
    unit, checks = folder / "unit.o", SOURCES / "checks.cc"
    run("g++", "-c", "-g", "-O2", "-fno-gnu-unique", "-o", folder / "first.o", checks)
    run("ld", "-r", "--force-group-allocation", "-o", unit, folder / "first.o")
    run("objcopy", "--keep-global-symbol=none", unit)

    def link(count):
        libraries = ["-lglog", "-labsl_raw_logging_internal"]
        run(
            "g++",
            "-g",
            "-O2",
            "-fuse-ld=lld",
            "-Wl,--build-id",
            "-o",
            folder / "large",
            *[unit] * count,
            checks,
            *libraries,
        )
        sections = run("size", "-A", folder / "large").stdout
        return sum(map(int, re.findall(r"\.debug_\w+ +(\d+)", sections)))

    each_bytes = (link(11) - link(1)) / 10
    return folder / "large", link(int(500e6 / each_bytes) + 1)


def debug_information(bench):
    program, debug_bytes = build_with_much_debug_information(bench.work)
    ours = bench.corecatch("Compress=no")
    with borrowed_pattern(ours.pattern(), ours.pipe_limit):
        run(program, "routes", check=False, **AS_SERVICE)
    wait_for(lambda: [record["outcome"] for record in ours.store.records()] == ["complete"])
    ours.store.once()
    core, peaks = ours.store.only_record()["core"], {}

    def measured(name, *argv):
        start = time.monotonic()
        shown = run("/usr/bin/time", "-f", "%M", "-o", bench.work / "peak", *argv).stdout
        seconds = time.monotonic() - start
        assert re.search(r"load_routes.* at .*checks.cc:\d+", shown), shown
        peaks[name] = max(peaks.get(name, 0), int((bench.work / "peak").read_text()) / 1024)
        return seconds

    trials = {
        "`corecatch retrace`": lambda: measured("ours", CLI, ours.store.option, "retrace"),
        "`gdb -batch -ex 'bt full'`": lambda: measured("gdb", "gdb", "-nx", "-batch", "-ex", "bt full", program, core),
    }
    our_seconds, gdb_seconds = bench.compare(f"The answer with {debug_bytes / 1e6:.0f} MB of debug information", trials)
    bench.target("time, to gdb's", our_seconds / gdb_seconds, at_most=1)
    print(f"- peak MiB: {peaks['ours']:.0f}; gdb {peaks['gdb']:.0f}")
    bench.target("memory, to gdb's", peaks["ours"] / peaks["gdb"], at_most=1)
    ours.store.cli("rm", ours.store.only_record()["id"])
    program.unlink()


def stored(bench):
    ours = bench.corecatch("Method=direct")  # which leaves the compression to the daemon
    their_pid, their_address, their_hold = crash(bench.as_shipped, "heap=1G")
    their_file = bench.as_shipped.stored(their_pid)
    pid, address, _ = crash(ours, "heap=1G")
    ours.core(pid)
    run("/usr/bin/time", "-f", "%M", "-o", bench.work / "peak", DAEMON, ours.store.option, "--once")

    target = bench.out / "dumped"
    theirs = ["nsenter", "-t", bench.server_pid, "-m", PEER / "usr/bin/coredumpctl", "dump", their_pid]

    def to_file(argv, heap_address):
        os.sync()
        seconds = timed(*argv, "-o", target)
        run(PROGRAMS / "corecheck", target, heap_address, "heap=1G")
        target.unlink()
        return seconds

    def to_pipe(argv):
        return timed("bash", "-o", "pipefail", "-c", '"$@" | cat >/dev/null', "-", *argv)

    mine = [CLI, ours.store.option, "dump", pid]
    trials = {
        "`corecatch dump -o`": lambda: to_file(mine, address),
        "`coredumpctl dump -o`": lambda: to_file(theirs, their_address),
        "`corecatch dump`, into a pipe": lambda: to_pipe(mine),
        "`coredumpctl dump`, into a pipe": lambda: to_pipe(theirs),
    }
    our_file, peer_file, our_pipe, peer_pipe = bench.compare("Getting a 1 GiB core back", trials)
    bench.target("`dump` to `coredumpctl dump`, into a file", our_file / peer_file, at_most=1)
    bench.target("`dump` to `coredumpctl dump`, into a pipe", our_pipe / peer_pipe, at_most=1)
    print(f"- systemd-coredump as shipped held that process for {their_hold:.1f} s (one run)")
    size = disk_bytes(ours.store.record({"id": pid})["core"])
    bench.target("stored size to systemd-coredump's", size / disk_bytes(their_file), at_most=1.1)
    peak = int((bench.work / "peak").read_text()) / 1024
    bench.target("peak MiB of the daemon's largest process, tracing and compressing", peak, at_most=128)
    ours.clear()
    bench.systemd.clear()


def fill_with_records(contender, count):
    """Copies of a real, traced record, as they stand once their cores are evicted."""
    pid, _, _ = crash(contender, "heap=1M threads=4")
    contender.core(pid)
    contender.store.once()
    record = read_record(contender.store, pid) | {"core": None, "stacks": None, "outcome": "skipped"}
    contender.clear()
    for number in range(count):
        record |= {"id": f"{record['id'][:16]}-old-{number}", "pid": 5_000_000 + number}
        (contender.store.crashes / f"{record['id']}.json").write_text(json.dumps(record, indent=1) + "\n")


def records(bench):
    empty, full = (bench.corecatch(name=name, directory=bench.out / name) for name in ("none", "10,000"))
    fill_with_records(empty, 0)
    fill_with_records(full, 10_000)
    trials = {each.name: lambda each=each: hold(each, "heap=1M") for each in (empty, full)}
    without, with_many = bench.compare("A 1 MiB process, by the records in the store", trials, 4 * bench.rounds + 1)
    bench.target("10,000 to none", with_many / without, at_most=1.2)

    def command(contender, *words):
        contender.pattern()  # the contenders share one config file
        return timed(CLI, contender.store.option, *words, stdout=subprocess.DEVNULL)

    table, as_json = (
        statistics.median(command(full, "list", "--all", *more) for _ in range(bench.rounds))
        for more in ([], ["--json"])
    )
    bench.target("seconds for `list --all`", table, at_most=1)
    print(f"- seconds for `list --all --json`, with every trace: {as_json:.2f}")

    fill_with_records(empty, 1000)
    prunes = {"1,000": lambda: command(empty, "prune"), "10,000": lambda: command(full, "prune")}
    little, large = bench.compare("`prune`, by the records in the store", prunes)
    bench.target("ten times the records", large / little, at_most=12)

    with full.store.daemon() as daemon:
        time.sleep(5)
        resident = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())
    bench.target("MiB of the idle daemon", int(resident[1]) / 1024, at_most=10)
    shutil.rmtree(full.store.path)


CASES = {case.__name__: case for case in (trace, debug_information, stored, records)}
