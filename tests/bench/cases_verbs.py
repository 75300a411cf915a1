"""Each verb beside the tool that one would take instead, and the daemon in a crash loop."""

import concurrent.futures
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import time

from cases_after import fill_with_records, timed
from contenders import PEER, borrowed_pattern
from cores import allow_cores
from measure import AS_SERVICE, crash, warm_memory
from product import CLI, CRASHER, disk_bytes, free_port, run, running, wait_for
from servers import RedisWithText

QUIET = {"stdout": subprocess.DEVNULL}
SMALL = ["/usr/bin/python3", "-c", "import json, os, ssl; os.abort()"]


def crash_python(contender):
    """Its last argument tells it from any other Python on the machine."""
    argv = [*SMALL, contender.work]
    with borrowed_pattern(contender.pattern(), contender.pipe_limit), running(*argv, **AS_SERVICE) as process:
        process.wait()
    return process.pid


def crash_redis(bench, contender):
    server, port = RedisWithText(bench.work), free_port()
    with server.started(port, "") as supervisor:
        server.wait_until_filled(supervisor, port)
        pid = int(run("pgrep", "-P", supervisor.pid).stdout)
        with borrowed_pattern(contender.pattern(), contender.pipe_limit):
            os.kill(pid, contender.signal)
            supervisor.wait()
    return pid


def settled(ours, pid):
    ours.core(pid)
    ours.store.once()
    return ours.store.record({"id": pid})


class Table:
    """Each row runs two shell commands in turns, in an empty folder."""

    def __init__(self, bench, title):
        self.bench, self.folder = bench, bench.out / "verbs"
        print(f"\n### {title}\n\n| verb | ms | its peer | ms | ratio |\n|---|--:|---|--:|--:|")

    def seconds(self, command):
        self.folder.mkdir()
        os.sync()
        seconds = timed("sh", "-ec", command, cwd=self.folder, **QUIET)
        shutil.rmtree(self.folder)
        return seconds

    def row(self, verb, command, peer, peers_command):
        trials = {name: lambda text=text: self.seconds(text) for name, text in enumerate([command, peers_command])}
        ours, theirs = map(statistics.median, self.bench.take_turns(trials).values())
        print(f"| `{verb}` | {ours * 1000:.0f} | {peer} | {theirs * 1000:.0f} | {ours / theirs:.2f} |", flush=True)
        return ours / theirs


def importer(bench):
    """The command for a store in the current folder, so that each import is the first."""
    (bench.work / "importing").write_text(f"Directory={bench.out}/verbs/store\nKeepFree=0\n")
    return f"{CLI} --config={bench.work}/importing import"


def time_verbs_on_core(bench, ours, record, title):
    cli, core, exe = f"{CLI} {ours.store.option}", record["core"], record["exe"]
    bundle = bench.out / "bundle.tar.zst"
    ours.store.cli("export", record["id"], "-o", bundle)
    unpack, gdb = f"zstd -qd --sparse -o core {core}", f"gdb -nx -batch -ex bt {exe}"
    warm_memory()
    table = Table(bench, title)
    ratios = {
        "dump": table.row("dump", f"{cli} dump -o core", "`zstd -d`", unpack),
        "debug": table.row("debug", f"{cli} debug -- -nx -batch -ex bt", "`zstd -d`, gdb", f"{unpack}; {gdb} core"),
        "export": table.row("export", f"{cli} export -o bundle", "`tar` of its core", f"tar -cf bundle {core}"),
    }
    (bench.out / "files").mkdir()
    run("tar", "-xf", bundle, "-C", bench.out / "files")
    table.row(
        "export",
        f"{cli} export -o bundle",
        "`tar --zstd` of all its files",
        f"tar --zstd -Scf bundle {bench.out}/files",
    )
    shutil.rmtree(bench.out / "files")
    table.row("import", f"{importer(bench)} {bundle}", "`tar -x`, `sync`", f"tar -xf {bundle}; sync -f .")
    table.row("retrace", f"{cli} retrace", "gdb, on the stacks", f"{gdb} {record['stacks']}")
    table.row("export --redact", f"{cli} export --redact -o bundle", "gdb, on the stacks", f"{gdb} {record['stacks']}")
    bundle.unlink()
    ours.store.cli("rm", record["id"])
    return ratios


def verbs(bench):
    ours = bench.corecatch("[Rule python]", f"MatchCommand=*python3 * {bench.work}", "Keep=full")
    time_verbs_on_core(bench, ours, settled(ours, crash_python(ours)), "The verbs on a small crash of Python")
    ratios = time_verbs_on_core(bench, ours, settled(ours, crash_redis(bench, ours)), "The verbs on Redis with 1 GiB")
    print()
    for verb, bound in (("dump", 0.75), ("debug", 0.75), ("export", 2)):
        bench.target(f"`{verb}` of 1 GiB, to its peer", ratios[verb], at_most=bound)

    their_pid = crash_python(bench.as_shipped)
    bench.as_shipped.stored(their_pid)
    record = settled(ours, crash_python(ours))
    cli, theirs = f"{CLI} {ours.store.option}", f"nsenter -t {bench.server_pid} -m {PEER}/usr/bin/coredumpctl"
    table = Table(bench, "The verbs that read no core")
    for verb, peer in (("list", "list"), ("top", "list"), ("info", "info"), ("report", "info"), ("metrics", "list")):
        table.row(verb, f"{cli} {verb}", f"`coredumpctl {peer}`", f"{theirs} {peer}")
    for verb in ("pin", "unpin", f"mark {record['pid']} known", "prune", "config", "doctor"):
        table.row(verb.split()[0], f"{cli} {verb} || test $? = 1", "`touch`, `sync`", "touch file; sync file")
    ours.store.cli("rm", record["id"])
    bench.systemd.clear()


def holes(bench):
    ours, bundles = bench.corecatch(), []
    for words in ("heap=16M", "heap=16M spread=16G"):
        record = settled(ours, crash(ours, words)[0])
        bundles.append(bench.out / f"{len(bundles)}.tar.zst")
        ours.store.cli("export", "-o", bundles[-1])
        ours.store.cli("rm", record["id"])
    dense, sparse = (f"{importer(bench)} {bundle}" for bundle in bundles)
    ratio = Table(bench, "16 MiB of data in 16 GiB").row("import", sparse, "the same without holes", dense)
    print()
    bench.target("with holes to without", ratio, at_most=2)

    record = settled(ours, crash(ours, "heap=1M threads=5000")[0])
    stacks, core = disk_bytes(record["stacks"]), disk_bytes(record["core"])
    bench.target(f"5,000 threads: the stacks' {stacks >> 10} KiB on disk, to the core's", stacks / core, at_most=1)
    ours.store.cli("rm", record["id"])


def backlog(bench):
    """At the default Burst, so most of these keep only their stacks."""
    rate, seconds, ages = 50, 20, []
    allow_cores()
    ours = bench.corecatch("Burst=5", directory=bench.out / "backlog")

    def watch(ended):
        """A record is read only until it has its answer."""
        answered = set()
        while not ended.done():
            oldest = now = time.time()
            for name in sorted(set(os.listdir(ours.store.crashes)) - answered):
                with contextlib.suppress(OSError):
                    record = json.loads((ours.store.crashes / name).read_text()) if name.endswith(".json") else None
                    if record and not record.get("novelty"):
                        oldest = record["received_usec"] / 1e6
                        break
                    answered.add(name)
            ages.append(now - oldest)
            time.sleep(0.2)

    def crash_steadily():
        start = time.monotonic()
        crashes = []
        for number in range(rate * seconds):
            time.sleep(max(0, start + number / rate - time.monotonic()))
            crashes.append(subprocess.Popen([CRASHER, "heap=1M"], start_new_session=True, **QUIET))
        for process in crashes:
            process.wait()

    with borrowed_pattern(ours.pattern()), ours.store.daemon(), concurrent.futures.ThreadPoolExecutor(1) as pool:
        wait_for(ours.store.crashes.exists)
        watch(pool.submit(crash_steadily))
        wait_for(lambda: not ours.handlers(), 600)
    print(f"\n### {rate} small crashes a second, for {seconds} s\n")
    bench.target("crashes with a record", len(ours.store.records()), at_least=rate * seconds)
    bench.target("seconds that the oldest crash without an answer was old, at most", max(ages), at_most=2)
    shutil.rmtree(ours.store.path)


def many_records(bench):
    stores = [bench.corecatch("MaxRecords=infinity", directory=bench.out / str(count)) for count in (10_000, 100_000)]
    for each in stores:
        fill_with_records(each, int(each.store.path.name))
    os.sync()
    time.sleep(0.1)  # a record that has only just changed is not indexed

    def seconds(contender, verb):
        contender.pattern()  # the contenders share one config file
        return timed(CLI, contender.store.option, *verb.split(), check=False, **QUIET)

    print("\n### The verbs by the records in the store\n\n| | 10,000, ms | 100,000, ms | ratio |\n|---|--:|--:|--:|")
    worst = 0
    for verb in (
        "list",
        "list --all",
        "list --all --json",
        "top",
        "info",
        "report",
        "pin",
        "prune",
        "metrics",
        "doctor",
    ):
        trials = {each.store.path: lambda each=each, verb=verb: seconds(each, verb) for each in stores}
        few, many = map(statistics.median, bench.take_turns(trials, max(bench.rounds, 3)).values())
        print(f"| `{verb}` | {few * 1000:.0f} | {many * 1000:.0f} | {many / few:.1f} |", flush=True)
        worst = max(worst, many / few)
    print()
    bench.target("the worst ratio", worst, at_most=10)
    for each in stores:
        shutil.rmtree(each.store.path)


CASES = {case.__name__: case for case in (verbs, holes, backlog, many_records)}
