"""Load: 1,000 crashes, 64 at a time, on a small filesystem with the daemon and another writer; and a crash loop."""

import collections
import concurrent.futures
import contextlib
import itertools
import os
import random
import re
import shutil
import statistics
import threading
import time
from pathlib import Path

from contenders import Corecatch, borrowed_pattern, processes_naming
from cores import allow_cores
from product import CRASHER, MIB, PROGRAMS, free_bytes, run, small_filesystem, wait_for

FLOOR = 200 * MIB
OTHER_WRITER = 32 * MIB
LOOPING_USER, QUIET_USER, LATE_USER = 61001, 61002, 61003


def crash_as(uid, program, words):
    output = run(program, "timed", *words.split(), user=uid, group=uid, cwd="/").stdout
    pid, address, start, end = output.split()
    return int(pid), (address, words), (int(end) - int(start)) / 1e9


def daemon_use(pid):
    resident = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(resident[1]), len(os.listdir(f"/proc/{pid}/fd"))


class Neighbours:
    """One thread writes and deletes a file of its own; another watches the free space."""

    def __init__(self, folder):
        self.folder, self.least_free, self.stopped = folder, free_bytes(folder), threading.Event()
        self.threads = [threading.Thread(target=each, daemon=True) for each in (self.write, self.watch)]

    def write(self):
        while not self.stopped.wait(0.2):
            (self.folder / "other").write_bytes(bytes(OTHER_WRITER))
            self.stopped.wait(0.2)
            (self.folder / "other").unlink()

    def watch(self):
        while not self.stopped.wait(0.002):
            self.least_free = min(self.least_free, free_bytes(self.folder))

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        for thread in self.threads:
            thread.join()


def settle(store):
    wait_for(lambda: not processes_naming(f"handler\0{store.option}"), 600)
    wait_for(lambda: all("announce" in record.get("steps", {}) for record in store.records()), 900, pause=2)
    time.sleep(12)  # one more pass, at which the daemon gives memory back


def check_cores(bench, store, heaps):
    complete = [record for record in store.records() if record["outcome"] == "complete" and record["pid"] in heaps]
    for record in complete:
        store.cli("dump", record["id"], "-o", bench.out / "dumped")
        address, words = heaps[record["pid"]]
        run(PROGRAMS / "corecheck", bench.out / "dumped", address, *words.split())
    return complete


def load(bench):
    allow_cores()
    bench.work.chmod(0o755)
    program = shutil.copy(CRASHER, bench.work)
    sizes = random.Random(1).choices(["256K", "1M", "4M", "16M", "64M"], [30, 30, 25, 12, 3], k=1000)

    with small_filesystem(bench.out / "small", "ext4", 1024) as folder:
        ours = Corecatch("", bench.work, folder, "KeepFree=200M")
        with borrowed_pattern(ours.pattern()), ours.store.daemon() as daemon, Neighbours(folder) as neighbours:
            quiet = crash_as(QUIET_USER, program, "heap=4M")
            settle(ours.store)
            before = daemon_use(daemon.pid)
            with concurrent.futures.ThreadPoolExecutor(64) as pool:
                pending = pool.map(lambda size: crash_as(LOOPING_USER, program, f"heap={size} random"), sizes)
                crashes = list(itertools.islice(pending, 500))
                late = crash_as(LATE_USER, program, "heap=4M")
                crashes += pending
            settle(ours.store)
            after = daemon_use(daemon.pid)

        complete = check_cores(bench, ours.store, {pid: heap for pid, heap, _ in [quiet, late, *crashes]})
        counted = collections.Counter()
        pattern = r'^corecatch_crashes_total\{.*program="crasher".*outcome="(\w+)"\} (\d+)'
        for outcome, count in re.findall(pattern, ours.store.cli("metrics").stdout, re.M):
            counted[outcome] += int(count)
        recorded = len(ours.store.records())

    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in sorted(counted.items()))
    print("\n### 1,000 crashes, 64 at a time\n")
    print(f"- outcomes when captured: {outcomes}; {len(complete)} cores remain, and all are right")
    print(f"- median hold, with 64 at once: {statistics.median(each[2] for each in crashes):.2f} s")
    print(f"- another user's 4 MiB: held {quiet[2]:.2f} s beforehand, and {late[2]:.2f} s in the midst of it")
    bench.target("crashes counted in the metrics", counted.total(), at_least=1002)
    bench.target("crashes with a record", recorded, at_least=1002)
    bench.target(
        "other users' only cores that remain", sum(each["uid"] != LOOPING_USER for each in complete), at_least=2
    )
    least = (neighbours.least_free + OTHER_WRITER) / MIB
    bench.target("least free MiB, but for the other writer's 32", least, at_least=FLOOR // MIB)
    bench.target("growth of the daemon's heap, in MiB", (after[0] - before[0]) / 1024, at_most=1)
    bench.target("growth of its descriptors", after[1] - before[1], at_most=0)


@contextlib.contextmanager
def crash_loop(program, core_limit):
    """A service that is restarted as soon as it has crashed. With a limit of 1, the kernel calls no handler."""
    stopped = threading.Event()

    def restart():
        while not stopped.is_set():
            argv = ["prlimit", f"--core={core_limit}", program, "heap=16M"]
            run(*argv, user=LOOPING_USER, group=LOOPING_USER, cwd="/", check=False)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        looping = pool.submit(restart)
        try:
            time.sleep(0.5)
            yield
        finally:
            stopped.set()
        looping.result()


def loop(bench):
    allow_cores()
    bench.work.chmod(0o755)
    program = shutil.copy(CRASHER, bench.work)
    ours = bench.corecatch("Burst=5", "Compress=no", directory=bench.out / "looped")
    users, heaps = itertools.count(LATE_USER), {}

    def beside(core_limit):
        with crash_loop(program, core_limit):
            pid, heaps[pid], seconds = crash_as(next(users), program, "heap=4M")
        return seconds

    trials = {"whose crashes reach no handler": lambda: beside(1), "under corecatch": lambda: beside("unlimited")}
    with borrowed_pattern(ours.pattern()), ours.store.daemon():
        bench.compare("A 4 MiB process, beside another user's crash loop", trials, 4 * bench.rounds + 1)
        wait_for(lambda: not processes_naming(f"handler\0{ours.store.option}"))
    bench.target("its cores that remain", len(check_cores(bench, ours.store, heaps)), at_least=len(heaps))
    shutil.rmtree(ours.store.path)


CASES = {case.__name__: case for case in (load, loop)}
