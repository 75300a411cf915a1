"""What one service's crashes cost another: a full store, a large compression, a crash loop and many records."""

import contextlib
import json
import os
import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from cases_after import fill_with_records, read_record, timed
from contenders import PEER, borrowed_pattern, processes_naming
from cores import allow_cores
from helpers import as_user, installed_copy
from measure import crash, hold
from product import CLI, CRASHER, DAEMON, MIB, free_bytes, run, running, small_filesystem, wait_for


def fill_with_stacks(ours, count):
    """Copies of a real, traced crash, without its core. Every fifth still has its stacks."""
    pid, _, _ = crash(ours, "heap=1M")
    ours.core(pid)
    ours.store.once()
    record = read_record(ours.store, pid) | {"core": None, "outcome": "stacks"}
    stacks = (ours.store.crashes / record["stacks"]).read_bytes()
    suffix = record["stacks"].removeprefix(record["id"])
    ours.clear()
    for number in range(count):
        name = f"{record['id'][:16]}-old-{number}"
        copy = record | {"id": name, "pid": 5_000_000 + number, "stacks": None}
        if number % 5 == 0:
            copy["stacks"] = name + suffix
            (ours.store.crashes / copy["stacks"]).write_bytes(stacks)
        (ours.store.crashes / f"{name}.json").write_text(json.dumps(copy, indent=1) + "\n")
    ours.store.cli("prune")
    os.sync()


def room(bench):
    """Each round evicts the stacks of some 2,000 crashes, which leaves enough for the next."""
    with small_filesystem(bench.out / "tight", "ext4", 4096, "-N", 400_000) as folder:
        fill_with_stacks(bench.corecatch(directory=folder / "store"), 100_000)

        def trial(room_mib):
            ours = bench.corecatch(f"KeepFree={free_bytes(folder) // MIB - room_mib}M", directory=folder / "store")
            seconds = hold(ours, "heap=300M")
            assert ours.record["released_early"]
            return seconds

        trials = {"1 GiB of room": lambda: trial(1024), "200 MiB of room": lambda: trial(200)}
        ample, short = bench.compare("A 300 MiB process, and a store of 100,000 records", trials)
    bench.target("short of room to ample room", short / ample, at_most=3)


@contextlib.contextmanager
def busy_cpus():
    with contextlib.ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            stack.enter_context(running("sh", "-c", "while :; do :; done"))
        yield


def paging(bench, *lines, **options):
    """A contender whose hook adds each crash's ID to the file that is given with it."""
    pages = bench.work / "pages"
    pages.write_text("")
    hook = ["[Hook page]", f"Command=sh -c 'echo $CORECATCH_ID >>{pages}'", "[Corecatch]"]
    return bench.corecatch(*hook, *lines, **options), pages


def prompt(bench):
    ours, pages = paging(bench, "Method=direct")  # which leaves the compression to the daemon
    ours.pattern()
    with_journal = ["nsenter", "-t", bench.server_pid, "-m"]
    times = []
    with running(*with_journal, DAEMON, ours.store.option, stderr=subprocess.DEVNULL):
        for _ in range(bench.rounds):
            with busy_cpus():
                large, _, _ = crash(ours, "heap=1G")
                wait_for(lambda large=large: "trace" in read_record(ours.store, large), pause=0.005)
                small, _, _ = crash(ours, "heap=1M")
                start = time.monotonic()
                wait_for(lambda small=small: f"-{small}\n" in pages.read_text(), pause=0.005)
                times.append(time.monotonic() - start)
                assert read_record(ours.store, large)["core"].endswith(".core")
            told = run(*with_journal, PEER / "usr/bin/coredumpctl", "info", small).stdout
            assert "write_through_bad_pointer" in told
            wait_for(lambda large=large: f"-{large}\n" in pages.read_text(), 600)
            ours.store.cli("rm", large, small)
    print("\n### A small crash while 1 GiB waits to be compressed, with every CPU busy\n")
    bench.target("most seconds until its trace, journal entry and hook are done", max(times), at_most=3)


def flood(bench):
    allow_cores()
    looping, quiet = (shutil.copy(CRASHER, bench.work / name) for name in ("looping", "quiet"))
    limits = "MaxRecords=500", "MaxUse=20M", "Burst=5"
    ours, pages = paging(bench, *limits, directory=bench.out / "flooded")
    most_records, most_bytes = 0, 0

    def skipped():
        return sum(
            map(int, re.findall(r"^corecatch_hooks_skipped_total.* (\d+)", ours.store.cli("metrics").stdout, re.M))
        )

    with borrowed_pattern(ours.pattern()), ours.store.daemon():
        wait_for(ours.store.crashes.exists)
        start = time.monotonic()
        with running("sh", "-c", f"for i in $(seq 3000); do {looping}; done >/dev/null 2>&1") as loop:
            while loop.poll() is None:
                most_records = max(most_records, len(ours.store.files("*.json")))
                most_bytes = max(most_bytes, int(run("du", "-sB1", ours.store.path, check=False).stdout.split()[0]))
                time.sleep(0.5)
        ended = time.monotonic()
        run(quiet, check=False)
        wait_for(lambda: "quiet" in pages.read_text(), 600, pause=0.005)
        waited = time.monotonic() - ended
        wait_for(lambda: not processes_naming(f"handler\0{ours.store.option}"))
        wait_for(lambda: "corecatch_hooks_pending 0" in ours.store.cli("metrics").stdout, 600, pause=1)
        time.sleep(1)

    ran = len(set(pages.read_text().split()))
    print("\n### 3,000 crashes of one program, under `MaxRecords=500` and `MaxUse=20M`\n")
    print(f"- they took {ended - start:.0f} s; the hook ran for {ran}, and was counted as skipped for {skipped()}")
    bench.target("crashes whose hook neither ran nor was counted", 3001 - ran - skipped(), at_most=0)
    bench.target("seconds until the hook of another program's crash has run", waited, at_most=3)
    bench.target("most records, to `MaxRecords`", most_records / 500, at_most=1.5)
    bench.target("most bytes, to `MaxUse`", most_bytes / (20 * MIB), at_most=1.5)
    shutil.rmtree(ours.store.path)


def cpu_seconds(pid):
    """With the workers that have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def large_store(bench):
    ours = bench.corecatch(directory=bench.out / "large")
    fill_with_records(ours, 10_000)
    with ours.store.daemon() as daemon:
        time.sleep(15)
        before = cpu_seconds(daemon.pid)
        for _ in range(5):
            crash(ours, "heap=1M")
            time.sleep(2)
        spent = cpu_seconds(daemon.pid) - before
        assert len(ours.store.files("*.zst")) == 5
    print("\n### Large stores\n")
    bench.target("CPU seconds of the daemon for five crashes into 10,000", spent, at_most=1)

    shutil.rmtree(ours.store.path)
    fill_with_records(ours, 100_000)
    print(f"- seconds for the first `list` of 100,000, which writes the index: {list_seconds(ours):.1f}")
    for verb in ("list", "info", "top", "list --all", "list --all --json"):
        argv = ["/usr/bin/time", "-f", "%M", "-o", bench.work / "peak", CLI, ours.store.option, *verb.split()]
        seconds = statistics.median(timed(*argv, stdout=subprocess.DEVNULL) for _ in range(bench.rounds))
        peak = int((bench.work / "peak").read_text()) / 1024
        bench.target(f"MiB for `{verb}` of 100,000, in {seconds:.2f} s", peak, at_most=64)
        if verb in ("list", "info"):
            bench.target(f"seconds for `{verb}`", seconds, at_most=0.5)
    list_as_user(bench, ours)
    shutil.rmtree(ours.store.path)


def list_as_user(bench, ours):
    """A user who may read none of the records, and then all of them."""
    home, cli = bench.work / "home", installed_copy(bench.work) / "bin/corecatch"
    home.mkdir()
    os.chown(home, 65534, 65534)
    for folder in (bench.work, bench.out):
        folder.chmod(0o755)

    def seconds():
        return timed(cli, ours.store.option, "list", env={"HOME": str(home)}, **as_user(65534))

    print(f"- seconds for a user's `list`, who may read none: {statistics.median(seconds() for _ in range(3)):.2f}")
    run("setfacl", "-R", "-m", "u:65534:rX", ours.store.crashes)
    time.sleep(0.1)  # a record that has only just changed is not indexed
    print(f"- who may read all, the first time: {seconds():.1f}")
    print(f"- from then on: {statistics.median(seconds() for _ in range(3)):.2f}")


def list_seconds(ours):
    return timed(CLI, ours.store.option, "list", stdout=subprocess.DEVNULL)


CASES = {case.__name__: case for case in (room, prompt, flood, large_store)}
