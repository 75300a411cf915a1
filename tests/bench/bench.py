"""The benchmark: runs its cases, and prints their figures as Markdown."""

import argparse
import platform
import signal
import sys
import tempfile
from pathlib import Path

import cases_after
import cases_baseline
import cases_cost
import cases_downtime
import cases_fleet
import cases_hold
import cases_living
import cases_load
import cases_neighbours
import cases_patterns
import cases_tight
import cases_verbs
from contenders import Systemd
from measure import Bench

CASES = cases_downtime.CASES | cases_hold.CASES | cases_after.CASES | cases_load.CASES | cases_neighbours.CASES
CASES |= cases_tight.CASES | cases_fleet.CASES | cases_living.CASES | cases_patterns.CASES | cases_baseline.CASES
CASES |= cases_verbs.CASES | cases_cost.CASES
ON_REQUEST = ["threshold", "gain", "patterns", *cases_baseline.CASES]


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/run.sh")
    parser.add_argument("--folder", default="/var/tmp", help="on the disk to measure; needs 12 GiB")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--baseline", default="HEAD", metavar="COMMIT", help="the earlier build, for the case baseline")
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all but {', '.join(ON_REQUEST)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")

    # Each of these then unwinds like Ctrl-C, through the code that restores the pattern.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, lambda *_: sys.exit(1))
    print(f"Linux {platform.release()}. core_pattern is borrowed for each crash, and put back.", flush=True)

    with (
        tempfile.TemporaryDirectory(prefix="cc", dir="/tmp") as work,
        tempfile.TemporaryDirectory(prefix="cc", dir=arguments.folder) as out,
        Systemd.served(Path(work), Path(out)) as server,
    ):
        bench = Bench(Path(work), Path(out), arguments.rounds, server.pid, arguments.baseline)
        for name in arguments.cases or [name for name in CASES if name not in ON_REQUEST]:
            CASES[name](bench)
    return bench.missed


if __name__ == "__main__":
    sys.exit(main())
