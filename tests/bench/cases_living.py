"""What a snapshot costs the process, and what run costs the command."""

import os
import subprocess
import time

from cases_after import timed
from deaths import build_c
from product import CLI, GIB, TOP, Store, run, running


def longest_pause(program, act):
    """The process measures this itself. act takes its PID."""
    os.sync()
    with running(program, "pauses", 1024, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        act(process.pid)
        time.sleep(0.05)
        process.kill()
        return float(process.stdout.read().split()[-1])


def snapshot(bench):
    program = build_c(bench.work / "hangs", "-g", source="hangs.c")
    store = Store(bench.work, directory=bench.out / "snapshots")

    def check_core(path):
        shown = run("gdb", "-nx", "-batch", "-ex", f"p heap[{GIB - 1}]", "-ex", "thread apply all bt", program, path)
        assert "'h'" in shown.stdout
        assert "go_left" in shown.stdout

    def gcore():
        seconds = longest_pause(program, lambda pid: run("gcore", "-o", bench.out / "gcore", pid))
        (path,) = bench.out.glob("gcore.*")
        check_core(path)
        path.unlink()
        return seconds

    def ours(*options):
        seconds = longest_pause(program, lambda pid: store.cli("snapshot", *options, pid))
        record = store.only_record()
        assert record["cause"].startswith("A deadlock")
        if options:
            check_core(record["core"])
        store.cli("rm", record["id"])
        return seconds

    trials = {"`gcore`": gcore, "`snapshot`": ours, "`snapshot --full`": lambda: ours("--full")}
    theirs, stacks, full = bench.compare("The pause of a process of 1 GiB", trials)
    bench.target("the pause of gcore, to that of a snapshot", theirs / stacks, at_least=50)
    bench.target("the pause with --full, to that of gcore", full / theirs, at_most=0.5)


def compare_with_run(bench, title, argv, at_most, rounds, before=lambda: None):
    def trial(*wrapper):
        before()
        return timed(*wrapper, *argv)

    without, under = bench.compare(title, {"without": trial, "under `run`": lambda: trial(CLI, "run", "--")}, rounds)
    bench.target("under run, to without", under / without, at_most=at_most)


def under_run(bench):
    build = bench.out / "build"
    run("meson", "setup", "-Dman=disabled", "-Dtests=disabled", build, TOP)
    ninja = ["ninja", "-C", build]
    compare_with_run(
        bench, "A parallel build of corecatch", ninja, 1.05, 2 * bench.rounds, lambda: run(*ninja, "clean")
    )

    run("javac", "-d", bench.work, TOP / "tests/programs/servers/Checks.java")
    java = ["java", "-cp", bench.work, "Checks"]
    compare_with_run(bench, "2,000 short test cases in a JVM", java, 1.10, 3 * bench.rounds)

    go_test = ["env", f"GOCACHE={bench.out}/go", "go", "test", "-count=1", "sort", "regexp", "compress/flate", "-short"]
    run(*go_test)
    compare_with_run(bench, "The tests of three packages of Go's", go_test, 1.10, 7 * bench.rounds)


CASES = {"snapshot": snapshot, "run": under_run}
