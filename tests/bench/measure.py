"""Taking turns, checking each core, and reporting medians."""

import functools
import mmap
import os
import random
import statistics
import subprocess
import time

from contenders import Corecatch, Filter, KernelFile, Systemd, borrowed_pattern
from cores import allow_cores
from product import CRASHER, PROGRAMS, run, running

# Like a service, it has no terminal.
AS_SERVICE = {"preexec_fn": allow_cores, "start_new_session": True}
# It passes signals on, and ends when its program has.
SUPERVISOR = ["tini", "-s", "--", "setpriv", "--pdeathsig", "KILL"]
MADV_POPULATE_WRITE = 23


def crash(contender, words, launcher=(CRASHER,)):
    """Gives the PID, the heap's address and the hold time in seconds."""
    os.sync()
    with borrowed_pattern(contender.pattern(), contender.pipe_limit):
        output = run(*launcher, "timed", *words.split(), **AS_SERVICE, timeout=1800).stdout
    pid, address, start, end = output.split()
    return pid, address, (int(end) - int(start)) / 1e9


def hold(contender, words, **options):
    """One hold time, which counts only if the core is right."""
    pid, address, seconds = crash(contender, words, **options)
    run(PROGRAMS / "corecheck", contender.core(pid), address, *words.split())
    contender.clear()
    return seconds


def hold_of_command(contender, words):
    """The same for a command that a script waits for."""
    argv = ["sh", "-c", '"$@"; true', "-", CRASHER, *words.split()]
    os.sync()
    with (
        borrowed_pattern(contender.pattern(), contender.pipe_limit),
        running(*argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **AS_SERVICE) as script,
    ):
        script.wait()
        end = time.monotonic_ns()
        pid, address, start = script.stdout.read().decode().split()
    run(PROGRAMS / "corecheck", contender.core(pid), address, *words.split())
    contender.clear()
    return (end - int(start)) / 1e9


def warm_memory():
    """A virtual machine's host may take back memory that has been free for two seconds, and is slow to return it."""
    os.sync()
    with mmap.mmap(-1, 3 << 30, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory.madvise(MADV_POPULATE_WRITE)


def warmed(trials):
    """The same trials, which all start with memory that has just been used."""

    def after_warming(trial):
        warm_memory()
        return trial()

    return {name: functools.partial(after_warming, trial) for name, trial in trials.items()}


class Bench:
    def __init__(self, work, out, rounds, server_pid, baseline):
        self.work, self.out, self.rounds, self.server_pid = work, out, rounds, server_pid
        self.baseline, self.missed = baseline, False
        (out / "plain").mkdir()
        self.systemd = Systemd("systemd-coredump 252 at its fastest", work, out)
        self.as_shipped = Systemd("systemd-coredump 252", work, out, as_shipped=True)
        self.kernel = KernelFile("the kernel writing a file", work, out / "plain")
        self.cat = Filter("`cat > file`", work, out / "plain", "cat")
        self.zstd = Filter("`zstd -1 -T0 > file`", work, out / "plain", "zstd -q -1 -T0")

    def corecatch(self, *lines, name=None, **options):
        name = name or ", ".join(["corecatch", *(f"`{line}`" for line in lines)])
        return Corecatch(name, self.work, self.out, *lines, **options)

    def take_turns(self, trials, rounds=None):
        """trials maps names to functions that give seconds. Gives each one's times."""
        times = {name: [] for name in trials}
        for turn in range(rounds or self.rounds):
            # What ran just before decides how warm the free memory is, so the order changes.
            for name in random.Random(turn).sample(list(trials), len(trials)):
                times[name].append(trials[name]())
        return times

    def compare(self, title, trials, rounds=None):
        """Prints a table of the trials' times, and gives their medians, in order."""
        times = self.take_turns(trials, rounds)

        medians = [statistics.median(values) for values in times.values()]
        print(f"\n### {title}\n\n| | median, ms | range | to the first |\n|---|--:|--:|--:|")
        for (name, values), median in zip(times.items(), medians, strict=True):
            digits = (median < 0.1) + (median < 0.002)
            low, middle, high = (f"{value * 1000:.{digits}f}" for value in (min(values), median, max(values)))
            print(f"| {name} | {middle} | {low} to {high} | {median / medians[0]:.2f} |")
        print(flush=True)
        return medians

    def compare_holds(self, title, contenders, words, rounds=None):
        return self.compare(title, {each.name: lambda each=each: hold(each, words) for each in contenders}, rounds)

    def target(self, text, value, at_most=None, at_least=None):
        met = value <= at_most if at_least is None else value >= at_least
        bound = f"at most {at_most}" if at_least is None else f"at least {at_least}"
        shown = value if isinstance(value, int) else f"{value:.2f}"
        print(f"- {text}: {shown} ({bound}: {'met' if met else 'MISSED'})", flush=True)
        self.missed |= not met
