"""A process that cannot be released early, beside the least that this machine has to spend on it."""

import contextlib
import os
from pathlib import Path

from cases_hold import HOLD, cgroup, memory_cgroup
from contenders import Corecatch
from measure import hold, warmed
from product import BUILD, CRASHER, MIB, run, small_filesystem

SLOW_BYTES_A_SECOND = 200_000_000


def least(target, folder):
    """For a held process of 1 GiB. See least.c."""
    os.sync()
    return float(run(BUILD / "tests/least", 1024, target, folder).stdout)


def tight_hold(ours):
    with memory_cgroup(1400) as enter:
        seconds = hold(ours, "heap=1G", launcher=("sh", "-c", f'{enter} exec "$@"', "-", CRASHER))
    assert not ours.record["released_early"]
    return seconds


def tight(bench):
    trials = {
        "the least, into memory": lambda: least("memory", bench.out),
        "the least, into a file": lambda: least("file", bench.out),
        "only the reading and the exit": lambda: least("read", bench.out),
        "the defaults": lambda: tight_hold(bench.corecatch()),
        "`Release=hold`": lambda: tight_hold(bench.corecatch(HOLD)),
    }
    title = "1 GiB, in a cgroup without room for a copy"
    into_memory, into_file, _, default, _ = bench.compare(title, warmed(trials), 2 * bench.rounds + 1)
    bench.target("the defaults to the least", default / min(into_memory, into_file), at_most=1.1)


@contextlib.contextmanager
def setting(path, value, afterwards):
    path.write_text(value)
    try:
        yield
    finally:
        path.write_text(afterwards)


@contextlib.contextmanager
def slow_store(bench):
    """Gives a folder on a slow disk with 256 MiB of dirty cache, and a line of shell for whoever writes to it."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(small_filesystem(bench.out / "slow", "ext4", 4096))
        device = "{}:{}".format(*divmod(folder.stat().st_dev, 256))
        cache = Path("/sys/class/bdi", device)
        stack.enter_context(setting(cache / "strict_limit", "1", afterwards="0"))
        stack.enter_context(setting(cache / "max_ratio", "100", afterwards="100"))  # max_bytes only sets this ratio
        (cache / "max_bytes").write_text(str(256 * MIB))

        # Under version 1 of cgroups, the cache is written back in the root cgroup, whoever has dirtied it.
        throttle = Path("/sys/fs/cgroup/blkio/blkio.throttle.write_bps_device")
        if throttle.exists():
            stack.enter_context(setting(throttle, f"{device} {SLOW_BYTES_A_SECOND}", afterwards=f"{device} 0"))
            yield folder, None
        else:
            yield folder, stack.enter_context(cgroup("blkio", {}, {"io.max": f"{device} wbps={SLOW_BYTES_A_SECOND}"}))


def slow(bench):
    with slow_store(bench) as (folder, enter):

        def ours(*lines):
            return Corecatch("", bench.work, folder, *lines, prologue=enter and f"{enter} exec")

        trials = {
            "the least, into memory": lambda: least("memory", bench.out),
            "the defaults": lambda: tight_hold(ours()),
            "`Release=hold`, `Method=direct`": lambda: tight_hold(ours(HOLD, "Method=direct")),
        }
        title = "1 GiB, in a cgroup without room, to a slow store"
        into_memory, default, _ = bench.compare(title, warmed(trials), bench.rounds + 2)
        bench.target("the defaults to the least", default / into_memory, at_most=1.2)


CASES = {case.__name__: case for case in (tight, slow)}
