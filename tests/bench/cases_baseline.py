"""This build against an earlier one, taking turns. A change should leave no case more than a tenth slower."""

import shutil
import statistics
import subprocess

from cases_after import fill_with_records, timed
from cases_hold import HOLD, container_hold, throttled_store
from contenders import Corecatch
from measure import crash, hold, hold_of_command
from product import CACHE, ROOT, TOP, run
from servers import Go, Java, Redis, served_postgresql

HOLDS = [
    ("heap=16M", [HOLD], 6),
    ("heap=256M spread=1T", [HOLD], 3),
    ("heap=400M", [HOLD], 3),
    ("heap=1G", [HOLD], 3),
    ("heap=1G", ["Method=splice"], 2),
    ("heap=1G", ["Method=copy"], 2),
    ("heap=2G", [HOLD], 2),
    ("heap=2G", ["Release=early"], 2),
    ("heap=4G", [HOLD], 1),
    ("heap=1M threads=8000", [HOLD], 1),
]
DEFAULT_HOLDS = [("heap=1M", [], 20), ("heap=1M threads=2000", [], 3), ("heap=1M mappings=60000", [], 3)]


def build(commit):
    """Gives the root under which that commit is installed."""
    folder = CACHE / f"baseline-{run('git', '-C', TOP, 'rev-parse', f'{commit}^{{commit}}').stdout.strip()}"
    if not (folder / "root").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        run("tar", "-x", "-C", folder, input=run("git", "-C", TOP, "archive", commit, text=False).stdout, text=False)
        run("meson", "setup", "build", "--prefix=/usr", "-Dtests=disabled", "-Dman=disabled", cwd=folder)
        run("meson", "install", "-C", "build", "--destdir", folder / "root", cwd=folder)
    return folder / "root"


class Duel:
    def __init__(self, bench):
        self.bench, self.roots = bench, {"earlier": build(bench.baseline), "now": ROOT}
        print(f"\n### Against {bench.baseline}\n")
        print("| | earlier, ms | its quartiles | now, ms | its quartiles | now to earlier |\n|---|--:|--:|--:|--:|--:|")

    def row(self, title, trial, rounds, bound=1.1):
        """trial takes a root, and gives seconds. The difference is beyond the noise if the quartiles are apart."""
        trials = {name: lambda root=root: trial(root) for name, root in self.roots.items()}
        earlier, now = (statistics.quantiles(times) for times in self.bench.take_turns(trials, rounds).values())
        is_slower = now[1] > bound * earlier[1] and now[0] > earlier[2]
        self.bench.missed |= is_slower
        cells = " | ".join(
            f"{mid * 1e3:.1f} | {low * 1e3:.1f} to {high * 1e3:.1f}" for low, mid, high in (earlier, now)
        )
        print(f"| {title} | {cells} | {now[1] / earlier[1]:.2f}{' (SLOWER)' * is_slower} |", flush=True)


def compare_crashers(bench, duel, holds):
    for words, lines, factor in holds:

        def trial(root, words=words, lines=lines):
            return hold(bench.corecatch(*lines, root=root), words)

        duel.row(", ".join(f"`{each}`" for each in [words, *lines]), trial, factor * bench.rounds + 2)


def compare_holds(bench, duel):
    compare_crashers(bench, duel, DEFAULT_HOLDS + HOLDS)
    with throttled_store(bench) as (slow, enter):

        def throttled(root):
            return hold(Corecatch("", bench.work, slow, HOLD, prologue=f"{enter} exec", root=root), "heap=512M")

        duel.row("512 MiB, throttled", throttled, 2 * bench.rounds + 1)

    duel.row("1 MiB, in a container", lambda root: container_hold(bench, bench.corecatch(root=root), "heap=1M"), 41)
    redis = Redis(bench.work)
    duel.row("Redis with 1 GiB", lambda root: redis.downtime(bench.corecatch(HOLD, root=root)), bench.rounds)


def compare_afterwards(bench, duel):
    ours = bench.corecatch()

    def command(root, *words):
        return timed(root / "usr/bin/corecatch", ours.store.option, *words, stdout=subprocess.DEVNULL)

    def daemon(root):
        ours.core(crash(ours, "heap=256M")[0])
        seconds = timed(root / "usr/libexec/corecatchd", ours.store.option, "--once")
        assert "write_through_bad_pointer" in ours.store.only_record()["trace"]
        ours.clear()
        return seconds

    duel.row("tracing and compressing 256 MiB", daemon, bench.rounds)
    ours.core(crash(ours, "heap=1G")[0])
    ours.store.once()
    duel.row("`dump` of 1 GiB", lambda root: command(root, "dump"), bench.rounds)
    ours.clear()

    fill_with_records(ours, 10_000)
    for words in ("list --all", "list --all --json", "top", "info", "prune"):
        duel.row(f"`{words}` of 10,000", lambda root, words=words: command(root, *words.split()), 2 * bench.rounds + 1)
    shutil.rmtree(ours.store.path)


def baseline(bench):
    compare_holds(bench, Duel(bench))


def baseline_verbs(bench):
    compare_afterwards(bench, Duel(bench))


def baseline_defaults(bench):
    duel = Duel(bench)

    def command(root):
        return hold_of_command(bench.corecatch(root=root), "heap=1M")

    # Since its executable is kept during the hold, it may take a little longer.
    duel.row("a command of 1 MiB", command, 20 * bench.rounds + 1, bound=1.2)
    compare_crashers(bench, duel, DEFAULT_HOLDS)


def baseline_programs(bench):
    duel = Duel(bench)

    def row(title, server, *lines):
        duel.row(title, lambda root: server.downtime(bench.corecatch(*lines, root=root)), bench.rounds + 2, bound=1.15)

    row("Redis, 1 GiB", Redis(bench.work))
    row("A JVM, 1 GiB", Java(bench.work))
    row("A Go server, 1 GiB", Go(bench.work))
    with served_postgresql(bench) as database:
        row("PostgreSQL, with `Exclude=shared`", database, "Exclude=shared")


CASES = {case.__name__: case for case in (baseline, baseline_verbs, baseline_defaults, baseline_programs)}
