"""Downtime at the defaults: real programs, a storm, and the stress of early release."""

import collections
import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import threading
import time
from pathlib import Path

from cases_hold import memory_cgroup, throttled_store
from contenders import Corecatch, Killed, borrowed_pattern, processes_naming
from cores import allow_cores
from measure import AS_SERVICE, SUPERVISOR
from product import CRASHER, PROGRAMS, ROOT, TOP, run, running, small_filesystem, wait_for
from servers import Crasher, Go, Java, Redis, served_postgresql


def compare_downtimes(bench, title, server, *lines):
    """Prints a row of medians with their ranges, and gives corecatch's ratio to no dump."""
    contenders = [bench.corecatch(*lines), bench.corecatch("Release=hold"), bench.systemd, bench.kernel]
    contenders.append(Killed("no dump", bench.work, bench.out))
    times = bench.take_turns({each.name: lambda each=each: server.downtime(each) for each in contenders}).values()
    cells = [f"{statistics.median(each) * 1e3:.0f} ({min(each) * 1e3:.0f} to {max(each) * 1e3:.0f})" for each in times]
    print(f"| {title} | {' | '.join(cells)} |", flush=True)
    ours, *_, nothing = map(statistics.median, times)
    return ours / nothing


def sizes(bench):
    ours, nothing = bench.corecatch(), Killed("no dump", bench.work, bench.out)
    trials = {
        "256 MiB": lambda: Crasher("heap=256M").downtime(ours),
        "2 GiB": lambda: Crasher("heap=2G").downtime(ours),
        "2 GiB, no dump": lambda: Crasher("heap=2G").downtime(nothing),
    }
    little, large, killed = bench.compare("An early release, by size", trials)
    bench.target("2 GiB to no dump", large / killed, at_most=0.1)
    bench.target("2 GiB to 256 MiB", large / little, at_most=1.5)


def programs(bench):
    print("\n### Real programs, in ms\n")
    print("| | corecatch | `Release=hold` | systemd-coredump | the kernel's own file | no dump |\n|---|" + "--:|" * 5)
    servers = {
        "A C program, 2 GiB": Crasher("heap=2G"),
        "Redis, 1 GiB": Redis(bench.work),
        "A JVM, 1 GiB": Java(bench.work),
        "A Go server, 1 GiB": Go(bench.work),
    }
    ratios = {title: compare_downtimes(bench, title, server) for title, server in servers.items()}
    with served_postgresql(bench) as database:
        recovery = compare_downtimes(bench, "PostgreSQL, with `Exclude=shared`", database, "Exclude=shared")

    print()
    for title, ratio in ratios.items():
        bench.target(f"{title}, to no dump", ratio, at_most=0.5)
    bench.target("PostgreSQL, to no dump", recovery, at_most=1.2)


def frozen(bench):
    def service_hold(folder, frozen_seconds):
        ours = Corecatch("", bench.work, folder)
        script = f"fsfreeze -f {folder}; echo; sleep {frozen_seconds}; fsfreeze -u {folder}"
        with subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE) as freezer:
            freezer.stdout.readline()
            if frozen_seconds == 0:
                freezer.wait()
            with borrowed_pattern(ours.pattern()):
                pid, address, start, end = run(CRASHER, "timed", "heap=64M", **AS_SERVICE).stdout.split()
        run(PROGRAMS / "corecheck", ours.core(pid), address, "heap=64M")
        ours.clear()
        return (int(end) - int(start)) / 1e9

    with small_filesystem(bench.out / "frozen", "ext4", 2048) as folder:
        trials = {"a free store": lambda: service_hold(folder, 0), "frozen for 5 s": lambda: service_hold(folder, 5)}
        free, stuck = bench.compare("A service of 64 MiB", trials, 2 * bench.rounds + 1)
    bench.target("the frozen store to the free one", stuck / free, at_most=1.5)


def gain(bench):
    contenders = [bench.corecatch("Release=hold"), bench.corecatch("Release=early")]
    for size in ("1M", "2M", "4M", "8M", "16M", "64M"):
        bench.compare_holds(f"Holding and releasing {size}", contenders, f"heap={size}", 4 * bench.rounds + 1)


def proportional_kib(pid):
    with contextlib.suppress(OSError, TypeError):
        return int(re.search(r"Pss:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1])
    return 0


def storm(bench):
    ours, peaks = bench.corecatch(), []

    def watch_handlers():
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), -20)
        while (handlers := processes_naming(ours.store.option)) or not peaks:
            if handlers:
                peaks.append((sum(map(proportional_kib, handlers)) / 1024, len(handlers)))
            time.sleep(0.02)

    with contextlib.ExitStack() as stack, borrowed_pattern(ours.pattern()):
        options = {"stdout": -1, "text": True, "start_new_session": True}
        argv = [*SUPERVISOR, CRASHER, "heap=36M", "wait"]
        crashers = [stack.enter_context(running(*argv, **options)) for _ in range(100)]
        heaps = dict(crasher.stdout.readline().split()[:2] for crasher in crashers)
        watcher = threading.Thread(target=watch_handlers, daemon=True)
        watcher.start()
        for crasher in crashers:
            crasher.send_signal(signal.SIGUSR1)
        for crasher in crashers:
            crasher.wait()
        watcher.join()

    for pid, address in heaps.items():
        run(PROGRAMS / "corecheck", ours.core(pid), address, "heap=36M")
        ours.clear()
    print(f"\n### 100 crashes of 36 MiB at once\n\n- handlers at once: {max(count for _, count in peaks)}")
    bench.target("peak MiB of all handlers together", max(peaks)[0], at_most=256)


def run_stress(ours, *options):
    with memory_cgroup(4096) as enter, borrowed_pattern(ours.pattern()):
        folder = re.search(r">(\S+)/cgroup.procs", enter)[1]
        argv = ["/usr/bin/python3", TOP / "tests/support/stress.py", "--root", ROOT, ours.store.option]
        argv += ["--crasher", CRASHER, "--corecheck", PROGRAMS / "corecheck", "--cgroup", folder, *options]
        argv += ["--scratch", ours.out]
        counts = json.loads(run(*argv, timeout=3600).stdout)
    wait_for(lambda: not processes_naming(ours.store.option))
    return collections.Counter(counts)


def stress(bench):
    allow_cores()
    runs = {"128 MiB each": run_stress(bench.corecatch("Compress=no"), "--mib", 128, "--crashes", 240)}
    with throttled_store(bench, "sync") as (slow, enter):
        ours = Corecatch("", bench.work, slow, "Compress=no", prologue=f"{enter} exec")
        runs["64 MiB each, a slow store"] = run_stress(ours, "--mib", 64, "--crashes", 48)
        runs["300 MiB each, with dirty files and a slow store"] = run_stress(
            ours, "--mib", 300, "--crashes", 12, "--spare", 1.9, "--traits", "hugeheap", "hugeheap dirty"
        )
    given_up = sum(counts["given up"] for counts in runs.values())
    runs["128 MiB each, with a killed handler or a greedy neighbour"] = run_stress(
        bench.corecatch("Compress=no"), "--mib", 128, "--crashes", 100, "--troubles", "kill", "neighbour"
    )

    columns = ["crashes", "released early", "right cores", "given up", "lost with their handler"]
    print(f"\n### Four replicas in a tight cgroup\n\n| | {' | '.join(columns)} |\n|---|" + "--:|" * len(columns))
    for title, counts in runs.items():
        print(f"| {title} | {' | '.join(str(counts[column]) for column in columns)} |")
    print()
    for detail in sum(runs.values(), collections.Counter()):
        if ": " in detail:
            print(f"- {detail}")
    bench.target("cores given up without such trouble", given_up, at_most=0)
    for name in ("wrong cores", "killed successors", "unexplained"):
        bench.target(name, sum(counts[name] for counts in runs.values()), at_most=0)


CASES = {case.__name__: case for case in (programs, sizes, frozen, storm, stress, gain)}
