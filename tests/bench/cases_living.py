"""What a snapshot costs the process, and what run costs the command."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

from cases_after import timed
from deaths import SOURCES, build_c, build_go
from product import CLI, CRASHER, GIB, TOP, Store, run, running


def longest_pause(argv, act):
    """The process measures this itself. act takes its PID."""
    os.sync()
    with running(*argv, stdout=subprocess.PIPE) as process:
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
        seconds = longest_pause([program, "pauses", 1024], lambda pid: run("gcore", "-o", bench.out / "gcore", pid))
        (path,) = bench.out.glob("gcore.*")
        check_core(path)
        path.unlink()
        return seconds

    def ours(*options):
        seconds = longest_pause([program, "pauses", 1024], lambda pid: store.cli("snapshot", *options, pid))
        record = store.only_record()
        assert record["cause"].startswith("A deadlock")
        if options:
            check_core(record["core"])
        store.cli("rm", record["id"])
        return seconds

    trials = {"`gcore`": gcore, "`snapshot`": ours, "`snapshot --full`": lambda: ours("--full")}
    theirs, stacks, full = bench.compare("The pause of a process of 1 GiB", trials)
    bench.target("the pause of gcore, to that of a snapshot", theirs / stacks, at_least=100)
    bench.target("the pause with --full, to that of gcore", full / theirs, at_most=0.5)


def goroutines(bench):
    argv = [build_go(bench.work / "stuck", source=SOURCES / "stuck.go"), 10000, "pauses", 1024]
    store = Store(bench.work, directory=bench.out / "goroutines")

    def gcore():
        seconds = longest_pause(argv, lambda pid: run("gcore", "-o", bench.out / "gcore", pid))
        next(bench.out.glob("gcore.*")).unlink()
        return seconds

    def ours():
        seconds = longest_pause(argv, lambda pid: store.cli("snapshot", pid))
        record = store.only_record()
        assert "10000  goroutines" in record["overview"]
        store.cli("rm", record["id"])
        return seconds

    title = "The pause of a Go program of 1 GiB with 10,000 goroutines"
    theirs, stacks = bench.compare(title, {"`gcore`": gcore, "`snapshot`": ours})
    bench.target("the pause of gcore, to that of a snapshot", theirs / stacks, at_least=20)


def unit(bench):
    """A cgroup with a unit's name stands in for systemd."""
    program = build_c(bench.work / "hangs", "-g", source="hangs.c")
    store = Store(bench.work, directory=bench.out / "unit")
    root = next(line.split()[1] for line in open("/proc/mounts") if " cgroup2 " in line)
    cgroup = Path(root) / f"corecatch-bench-{os.getpid()}.service"
    with contextlib.ExitStack() as stack:
        cgroup.mkdir()
        stack.callback(cgroup.rmdir)
        pids = [stack.enter_context(running(program, "blocked", stdout=subprocess.DEVNULL)).pid for _ in range(100)]
        for pid in pids:
            (cgroup / "cgroup.procs").write_text(str(pid))
        time.sleep(1)
        assert "Processes: 100" in store.cli("snapshot", cgroup.name).stdout
        trials = {
            "`gdb -p` on each": lambda: sum(
                timed("gdb", "-nx", "-batch", "-p", pid, "-ex", "t a a bt") for pid in pids
            ),
            "`snapshot`": lambda: timed(CLI, store.option, "snapshot", cgroup.name),
        }
        theirs, ours = bench.compare("A unit of 100 processes", trials, 1)
    bench.target("snapshot, to gdb", ours / theirs, at_most=0.1)


def repeats(bench):
    def crashes(count, *wrapper):
        script = f"ulimit -c 0; for i in $(seq {count}); do {CRASHER} how=assert; done; true"
        return timed(*wrapper, "sh", "-c", script)

    for wrapper in ([CLI, "run", "--"], [CLI, "run", f"--output={bench.out}/bundles", "--"]):
        trials = {f"{count} crashes under `run`": lambda n=count, w=wrapper: crashes(n, *w) for count in (0, 1, 51)}
        title = "Crashes of one bug" + ", with `--output`" * (len(wrapper) > 3)
        none, one, many, bare = bench.compare(title, trials | {"50 without": lambda: crashes(50)})
        bench.target("what a repeat adds, to the first", (many - one - bare) / (50 * (one - none) - bare), at_most=0.2)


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


CASES = {"snapshot": snapshot, "goroutines": goroutines, "unit": unit, "repeats": repeats, "run": under_run}
