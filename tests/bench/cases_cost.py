"""What a crash costs the machine until its core is safe, and what its successor notices meanwhile."""

import contextlib
import json
import os
import signal
import statistics
import threading
import time
from pathlib import Path

from contenders import Corecatch, Killed, NewSystemd, borrowed_pattern
from measure import warm_memory
from product import MIB, free_bytes, free_port, run, wait_for
from servers import Go, Java, Redis, RedisWithText, ask, check_samples, sample_memory

LATENCY_SECONDS = 3


def busy_seconds():
    """Of all CPUs, so that the kernel's own work counts too."""
    user, nice, system, _, _, interrupts, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + interrupts + soft) / os.sysconf("SC_CLK_TCK")


def written_bytes(folder):
    os.sync()
    device = folder.stat().st_dev
    return int(Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text().split()[6]) * 512


@contextlib.contextmanager
def watching_disk(folder):
    """Gives a list of how much more of the disk was in use from moment to moment."""
    before, used, stopped = free_bytes(folder), [0], threading.Event()

    def watch():
        while not stopped.wait(0.05):
            used.append(before - free_bytes(folder))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield used
    finally:
        stopped.set()
        thread.join()


def await_safety(contender, pid):
    """Until the core has its final form and its trace."""

    def is_announced():
        records = [json.loads(path.read_text()) for path in contender.store.crashes.glob(f"*-{pid}.json")]
        return records and records[0].get("steps", {}).get("announce", {}).get("state") == "done"

    if isinstance(contender, Corecatch):
        wait_for(is_announced, 600, pause=0.05)
    elif not isinstance(contender, Killed):
        contender.stored(pid)


def serving(contender):
    if isinstance(contender, Corecatch):
        contender.pattern()
        return contender.store.daemon()
    return contender.serving() if isinstance(contender, NewSystemd) else contextlib.nullcontext()


@contextlib.contextmanager
def filled(server, contender):
    """Gives the supervisor, PID and port of the server, which is stopped. Afterwards its core is checked."""
    port = free_port()
    with serving(contender), server.started(port, "") as supervisor:
        server.wait_until_filled(supervisor, port)
        pid = int(run("pgrep", "-P", supervisor.pid).stdout)
        os.kill(pid, signal.SIGSTOP)  # or its allocator may give back a page of the sample
        pages = sample_memory(pid, server.mark)
        warm_memory()
        with borrowed_pattern(contender.pattern(), contender.pipe_limit):
            yield supervisor, pid, port
        if isinstance(contender, Killed):
            return
        await_safety(contender, pid)
        core = contender.core(pid)
        check_samples(core, pages)
        contender.clear()


def crash(supervisor, pid, contender):
    os.kill(pid, contender.signal)
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGCONT)
    supervisor.wait()


def cost_of_crash(bench, server, contender):
    with filled(server, contender) as (supervisor, pid, _), watching_disk(bench.out) as used:
        written = written_bytes(bench.out)
        start, busy = time.monotonic(), busy_seconds()
        crash(supervisor, pid, contender)
        held = time.monotonic() - start
        await_safety(contender, pid)
        safe = time.monotonic() - start
        written = written_bytes(bench.out) - written
        return held * 1000, busy_seconds() - busy, written / MIB, max(used) / MIB, safe


def cost(bench):
    rivals = [bench.as_shipped, NewSystemd("systemd-coredump 262", bench.work, bench.out)]
    fastest = [bench.systemd, NewSystemd("262 with `Compress=no`", bench.work, bench.out, "Compress=no")]
    servers = {"Redis": RedisWithText(bench.work), "A JVM": Java(bench.work), "A Go server": Go(bench.work)}
    for title, server in servers.items():
        contenders = [bench.corecatch(), *rivals, *fastest]
        trials = {each.name: lambda e=each, s=server: cost_of_crash(bench, s, e) for each in contenders}
        print(f"\n### The whole cost: {title} with 1 GiB\n")
        print("| | hold, ms | CPU, s | written, MiB | peak on disk, MiB | safe after, s |\n|---|--:|--:|--:|--:|--:|")
        medians = []
        for name, rounds in bench.take_turns(trials).items():
            medians.append([statistics.median(column) for column in zip(*rounds, strict=True)])
            print("| {} | {:.0f} | {:.2f} | {:.0f} | {:.0f} | {:.1f} |".format(name, *medians[-1]))
        print()
        for column, what in ((1, "CPU time"), (2, "bytes written")):
            least = min(rival[column] for rival in medians[1 : 1 + len(rivals)])
            bench.target(f"{what}, to the better systemd-coredump's", medians[0][column] / least, at_most=0.5)


def successors_latency(server, contender):
    """The 99th percentile of requests, each on a new connection, from the successor's first answer on."""
    with filled(server, contender) as (supervisor, pid, port):
        crash(supervisor, pid, contender)
        with server.started(port, ""):
            wait_for(lambda: ask(port, server.small_request), pause=0.002)
            times, end = [], time.monotonic() + LATENCY_SECONDS
            while (start := time.monotonic()) < end:
                assert ask(port, server.small_request)
                times.append(time.monotonic() - start)
                time.sleep(0.001)
        return statistics.quantiles(times, n=100)[98]


def successor(bench):
    contenders = [Killed("after a SIGKILL", bench.work, bench.out), bench.corecatch()]
    for title, server in {"Redis": Redis(bench.work), "A JVM": Java(bench.work), "A Go server": Go(bench.work)}.items():
        trials = {each.name: lambda e=each, s=server: successors_latency(s, e) for each in contenders}
        killed, ours = bench.compare(f"The successor's 99th percentile: {title}", trials)
        bench.target("to that after a SIGKILL", ours / killed, at_most=1.2)


CASES = {case.__name__: case for case in (cost, successor)}
