"""Hold time and the handler's memory."""

import contextlib
import functools
import json
import os
import re
import shutil
from pathlib import Path

from contenders import Corecatch, CorecatchOnSocket, Filter, NoCore
from measure import crash, hold, warmed
from product import CRASHER, MIB, PROGRAMS, run, small_filesystem, wait_for

# These cases measure the copying itself, so the process waits for it.
HOLD = "Release=hold"
MOUNTS = {"/proc": "proc", "/dev": "tmpfs"}


def small(bench):
    contenders = [bench.corecatch(), bench.systemd, bench.cat, bench.zstd, bench.kernel]
    ours, systemd, cat, *_ = bench.compare_holds("A 1 MiB process", contenders, "heap=1M", 10 * bench.rounds + 1)
    bench.target("corecatch to `cat`", ours / cat, at_most=1.25)
    bench.target("corecatch to systemd-coredump", ours / systemd, at_most=0.5)


def dense(bench):
    methods = [bench.corecatch(HOLD), bench.corecatch("Method=splice"), bench.corecatch("Method=copy")]
    contenders = [*methods, bench.systemd, bench.cat, bench.zstd, bench.kernel]
    trials = {each.name: lambda each=each: hold(each, "heap=1G") for each in contenders}
    nothing = NoCore("no core at all", bench.work, bench.out)
    trials[nothing.name] = lambda: crash(nothing, "heap=1G")[2]
    ours, splice, _, systemd, cat, _, kernel, _ = bench.compare("1 GiB, dense", trials)
    bench.target("systemd-coredump to corecatch", systemd / ours, at_least=5)
    bench.target("the kernel's file to corecatch", kernel / ours, at_least=2.5)
    bench.target("`Method=splice` to `cat`", splice / cat, at_most=0.85)


def intakes(bench):
    """The socket needs Linux 6.17."""
    for words, line in (
        ("heap=1M", "Release=auto"),
        ("heap=1G", "Release=auto"),
        ("heap=1G", HOLD),
        ("heap=1G", "Method=splice"),
    ):
        with CorecatchOnSocket("the socket", bench.work, bench.out, line).listening() as on_socket:
            contenders = [bench.corecatch(line, name="the pipe"), on_socket]
            trials = {each.name: functools.partial(hold, each, words) for each in contenders}
            pipe, socket = bench.compare(f"`{words}`, with `{line}`", warmed(trials), 2 * bench.rounds + 1)
        bench.target("the socket to the pipe", socket / pipe, at_most=1.2)


def sparse(bench):
    ours = bench.corecatch(HOLD)
    trials = {
        "corecatch, packed": lambda: hold(ours, "heap=256M"),
        "corecatch, over 1 TiB": lambda: hold(ours, "heap=256M spread=1T"),
        "corecatch, over 2 GiB": lambda: hold(ours, "heap=256M spread=2G"),
        "systemd-coredump, over 2 GiB": lambda: hold(bench.systemd, "heap=256M spread=2G"),
    }
    packed, spread, *_ = bench.compare("256 MiB, in islands of 1 MiB", trials)
    bench.target("over 1 TiB to packed", spread / packed, at_most=2)


def peak_mib(bench, words, *lines):
    hold(bench.corecatch(*lines, prologue=f"exec /usr/bin/time -f %M -o {bench.work}/peak"), words)
    return int((bench.work / "peak").read_text()) / 1024


@contextlib.contextmanager
def cgroup(controller, legacy_settings, unified_settings):
    """Gives a line of shell that moves the shell into it."""
    legacy = Path("/sys/fs/cgroup", controller)
    folder = (legacy if legacy.is_dir() else legacy.parent) / f"corecatch-bench-{os.getpid()}"
    folder.mkdir()
    try:
        for name, value in (legacy_settings if legacy.is_dir() else unified_settings).items():
            (folder / name).write_text(str(value))
        yield f"echo $$ >{folder}/cgroup.procs;"
    finally:
        wait_for(lambda: not (folder / "cgroup.procs").read_text())
        folder.rmdir()


def memory_cgroup(mib):
    return cgroup("memory", {"memory.limit_in_bytes": mib * MIB}, {"memory.max": mib * MIB})


def scale(bench):
    ours = bench.corecatch(HOLD)
    trials = {size: lambda size=size: hold(ours, f"heap={size}") for size in ("400M", "4G")}
    little, large = bench.compare("400 MiB and 4 GiB", trials)
    bench.target("4 GiB to 400 MiB", large / little, at_most=12)

    for words in ("heap=400M", "heap=4G", "heap=1M mappings=65000"):
        bench.target(f"the handler's or the storer's peak MiB for `{words}`", peak_mib(bench, words), at_most=64)
    # An early release saves a page for each thread, and claims room for that.
    words = "heap=1M threads=8000"
    bench.target(f"the same for `{words}` and `{HOLD}`", peak_mib(bench, words, HOLD), at_most=64)
    print(f"- at the defaults, with the pages that it saves: {peak_mib(bench, words):.0f}")
    with memory_cgroup(128) as enter:
        for method in ("direct", "splice"):
            seconds = hold(bench.corecatch(HOLD, f"Method={method}", prologue=f"{enter} exec"), "heap=2G")
            print(f"- 2 GiB by {method}, with the handler in a 128 MiB cgroup: a whole core, in {seconds:.1f} s")


def growth(bench):
    ours, nothing = bench.corecatch(), NoCore("", bench.work, bench.out)
    for word, few, bound in (("threads", 2000, 10), ("mappings", 6000, 12)):
        trials = {f"{n:,}": lambda words=f"heap=1M {word}={n}": hold(ours, words) for n in (few, 10 * few)}
        for n in (few, 10 * few):
            trials[f"{n:,}, no core at all"] = lambda words=f"heap=1M {word}={n}": crash(nothing, words)[2]
        little, large, *least = bench.compare(f"Hold time by {word}", trials)
        if word == "threads":
            bench.target(
                "the worse one, to a handler that reads nothing", max(little / least[0], large / least[1]), 1.5
            )
        bench.target(f"ten times the {word}", large / little, at_most=bound)


@contextlib.contextmanager
def throttled_store(bench, mount_options="defaults"):
    """Gives a folder on a disk of 100 MB/s, and a line of shell that puts the shell under that limit."""
    with small_filesystem(bench.out / "slow", "ext4", 3072, mount_options=mount_options) as slow:
        device = "{}:{}".format(*divmod(slow.stat().st_dev, 256))
        limits = {"blkio.throttle.write_bps_device": f"{device} 100000000"}, {"io.max": f"{device} wbps=100000000"}
        with cgroup("blkio", *limits) as enter:
            yield slow, enter


def throttled(bench):
    with throttled_store(bench) as (slow, enter):
        (slow / "plain").mkdir()
        contenders = [
            Corecatch("corecatch", bench.work, slow, HOLD, prologue=f"{enter} exec"),
            Filter(bench.cat.name, bench.work, slow / "plain", "cat", prologue=enter),
        ]
        ours, cat = bench.compare_holds("512 MiB, to a store throttled to 100 MB/s", contenders, "heap=512M")
    bench.target("corecatch to `cat`", ours / cat, at_most=1)


def container_hold(bench, contender, words):
    bundle = bench.work / "bundle"
    if not bundle.exists():
        for library in re.findall(r"(/\S+) \(0x", run("ldd", CRASHER).stdout):
            (bundle / f"rootfs{library}").parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, bundle / f"rootfs{library}")
        shutil.copy(CRASHER, bundle / "rootfs")

    spec = {
        "ociVersion": "1.0.0",
        "root": {"path": "rootfs"},
        "process": {"args": ["/crasher", "timed", words], "cwd": "/", "user": {"uid": 0, "gid": 0}},
        "mounts": [{"destination": path, "type": kind, "source": kind} for path, kind in MOUNTS.items()],
        "linux": {"namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc", "uts", "network")]},
    }
    (bundle / "config.json").write_text(json.dumps(spec))
    # crun refuses a machine that mounts both cgroup versions, so it is shown only the new one.
    script = f"mount -t cgroup2 none /sys/fs/cgroup; exec crun --root {bundle}/state --cgroup-manager=disabled run -b {bundle} bench"  # noqa: E501
    _, address, seconds = crash(contender, words, launcher=("unshare", "--mount", "sh", "-ec", script))
    run(PROGRAMS / "corecheck", contender.core("crasher"), address, words)
    contender.clear()
    return seconds


def container(bench):
    ours = bench.corecatch(HOLD)
    for size, rounds in (("1M", 4 * bench.rounds + 1), ("256M", 2 * bench.rounds + 1)):
        trials = {
            "on the host": lambda words=f"heap={size}": hold(ours, words),
            "in a container": lambda words=f"heap={size}": container_hold(bench, ours, words),
        }
        host, contained = bench.compare(f"{size[:-1]} MiB, in a crun container", trials, rounds)
        bench.target("container to host", contained / host, at_most=1.2)


def threshold(bench):
    contenders = [bench.corecatch(HOLD, f"Method={method}") for method in ("direct", "splice", "copy")]
    for size in ("1M", "4M", "16M", "64M"):
        bench.compare_holds(f"The methods at {size}", contenders, f"heap={size}", 4 * bench.rounds + 1)


CASES = {
    case.__name__: case for case in (small, dense, intakes, sparse, scale, growth, throttled, container, threshold)
}
