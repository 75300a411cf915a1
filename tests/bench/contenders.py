"""The handlers that are compared. Each gives a pattern, and then the core that it stored."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

from product import CACHE, CRASHER, ROOT, Store, run, running, wait_for
from roots import builder_root

ARGUMENTS = "P=%P I=%I u=%u g=%g s=%s t=%t c=%c d=%d F=%F"
KNOBS = [Path("/proc/sys/kernel/core_pattern"), Path("/proc/sys/kernel/core_pipe_limit")]
PEER = CACHE / "peer"


@contextlib.contextmanager
def borrowed_pattern(pattern, pipe_limit=0):
    assert len(pattern) < 128, "the folder's path is too long for core_pattern"
    saved = [knob.read_text() for knob in KNOBS]
    try:
        for knob, value in zip(KNOBS, [pattern, pipe_limit], strict=True):
            knob.write_text(f"{value}\n")
        yield
    finally:
        for knob, value in zip(KNOBS, saved, strict=True):
            knob.write_text(value)


def processes_naming(text):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if str(text).encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found


def unpacked(path):
    plain = path.with_suffix(".plain")
    run("zstd", "-q", "-d", "--sparse", "-o", plain, path)
    return plain


class Contender:
    """work is a folder with a short path, for programs and configs; out is where cores go."""

    pipe_limit = 0
    signal = signal.SIGABRT  # for programs that are crashed from outside

    def __init__(self, name, work, out):
        self.name, self.work, self.out = name, work, out

    def script(self, text):
        path = self.work / "pipe"
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return f"|{path}"

    def clear(self):
        for path in self.out.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()


class NoCore(Contender):
    """Closes the pipe unread. What remains is the kernel's own work, which every contender pays."""

    def pattern(self):
        return "|/bin/true"


class Killed(NoCore):
    """No dump at all."""

    signal = signal.SIGKILL


class KernelFile(Contender):
    def pattern(self):
        return f"{self.out}/core.%P"

    def core(self, pid):
        return self.out / f"core.{pid}"


class Filter(Contender):
    def __init__(self, name, work, out, command, prologue=""):
        super().__init__(name, work, out)
        self.command, self.prologue = command, prologue

    def pattern(self):
        return self.script(f"{self.prologue}\n{self.command} >{self.out}/core.$1; : >{self.out}/done.$1") + " %P"

    def core(self, pid):
        wait_for((self.out / f"done.{pid}").exists, 600)
        return unpacked(self.out / f"core.{pid}") if "zstd" in self.command else self.out / f"core.{pid}"


class Corecatch(Contender):
    """Keeps the cores of the benchmark's own programs, and only a record of any other."""

    def __init__(self, name, work, out, *lines, prologue=None, directory=None, root=ROOT):
        super().__init__(name, work, out)
        self.lines, self.prologue, self.root = lines, prologue, root
        self.store = Store(work, directory=directory or out / "store")
        self.record = None

    def pattern(self):
        own = [f"MatchExe={path}" for path in (CRASHER, "/crasher", f"{self.work}/*", f"{CACHE}/postgresql/*")]
        rules = ["[Rule own]", *own, "Keep=full", "[Rule own-java]", f"MatchCommand=java *{self.work} *", "Keep=full"]
        self.store.configure("KeepFree=auto", "Burst=1000000", "Keep=record", *self.lines, *rules)
        link = self.work / "handler"
        link.unlink(missing_ok=True)
        link.symlink_to(self.root / "usr/libexec/corecatch-handler")
        if self.prologue is None:
            return f"|{link} {self.store.option} {ARGUMENTS}"
        return self.script(f'{self.prologue} {link} {self.store.option} "$@"') + f" {ARGUMENTS}"

    def handlers(self):
        """The captures that are under way. A listener and the daemon have that option too."""
        found = []
        for pid in processes_naming(self.store.option):
            with contextlib.suppress(OSError):
                if not Path(f"/proc/{pid}/comm").read_text().startswith(("corecatch-liste", "corecatchd")):
                    found.append(pid)
        return found

    def core(self, pid):
        wait_for(lambda: not self.handlers(), 600)
        self.record = self.store.record({"id": pid})
        assert self.record["outcome"] == "complete", self.record
        assert self.record["released_early"] or "Release=early" not in self.lines, self.record
        if self.record["core"].endswith(".zst"):
            self.store.cli("dump", self.record["id"], "-o", self.work / "dumped")
            return self.work / "dumped"
        return Path(self.record["core"])

    def clear(self):
        # The store stays, as it would on a machine that has crashed before.
        self.store.cli("rm", self.record["id"])
        (self.work / "dumped").unlink(missing_ok=True)


class CorecatchOnSocket(Corecatch):
    """The same behind the coredump socket, with a listener that runs for as long as the block."""

    @contextlib.contextmanager
    def listening(self):
        super().pattern()
        argv = [self.work / "handler", self.store.option, f"--listen={self.work}/socket"]
        with running(*argv, stderr=subprocess.DEVNULL):
            wait_for((self.work / "socket").exists)
            yield self
        (self.work / "socket").unlink()

    def pattern(self):
        super().pattern()
        return f"@@{self.work}/socket"


class Systemd(Contender):
    """Debian's systemd-coredump, served without systemd, and with a journald and a store that only it sees."""

    SOCKET = Path("/run/systemd/coredump")

    def __init__(self, name, work, out, as_shipped=False):
        super().__init__(name, work, out / "systemd")
        self.as_shipped, self.pipe_limit = as_shipped, 16 * as_shipped

    def pattern(self):
        (self.work / "etc/coredump.conf").write_text("" if self.as_shipped else "[Coredump]\nCompress=no\n")
        link = self.work / "systemd-coredump"
        if not link.exists():
            link.symlink_to(PEER / "lib/systemd/systemd-coredump")
        return f"|{link} %P %u %g %s %t 9223372036854775808 %h %d"

    def stored(self, pid):
        wait_for(lambda: list(self.out.glob(f"core.*.{pid}.*")), 600)
        wait_for(lambda: len(processes_naming("lib/systemd/systemd-coredump")) == 1, 600)
        return next(self.out.glob(f"core.*.{pid}.*"))

    def core(self, pid):
        return unpacked(self.stored(pid)) if self.as_shipped else self.stored(pid)

    @classmethod
    @contextlib.contextmanager
    def served(cls, work, out):
        assert not cls.SOCKET.exists(), "stop systemd-coredump.socket first: the benchmark serves its own"
        for folder in (out / "systemd", work / "journal", work / "etc", cls.SOCKET.parent):
            folder.mkdir(exist_ok=True)
        script = f"""
            mount -t tmpfs none /var/lib; mkdir -p /var/lib/systemd/coredump /run/systemd/journal /run/log/journal
            mount --bind {out}/systemd /var/lib/systemd/coredump
            mount -t tmpfs none /var/log; mount -t tmpfs none /run/systemd/journal
            mount --bind {work}/journal /run/log/journal; mount --bind {work}/etc /etc/systemd
            echo {os.urandom(16).hex()} >{work}/machine-id; mount --bind {work}/machine-id /etc/machine-id
            setpriv --pdeathsig KILL {work}/journald &
            exec {work}/activate --seqpacket -a -l {cls.SOCKET} {PEER}/lib/systemd/systemd-coredump"""
        (work / "journald").symlink_to(PEER / "lib/systemd/systemd-journald")
        (work / "activate").symlink_to(PEER / "usr/bin/systemd-socket-activate")
        try:
            with running("unshare", "--mount", "sh", "-ec", script, stderr=subprocess.DEVNULL) as server:
                wait_for(cls.SOCKET.exists)
                yield server
        finally:
            cls.SOCKET.unlink(missing_ok=True)


class NewSystemd(Contender):
    """Debian testing's systemd-coredumpd behind the kernel's socket, with a journald, in a root of that release."""

    def __init__(self, name, work, out, *lines):
        super().__init__(name, work, out / "new-systemd")
        self.lines, self.root = lines, builder_root("testing", "systemd-coredump")

    @contextlib.contextmanager
    def serving(self):
        for folder in (self.out, self.work / "socket-of-systemd"):
            folder.mkdir(exist_ok=True)
        (self.root / "etc/systemd/coredump.conf").write_text("\n".join(["[Coredump]", *self.lines, ""]))
        script = f"""cd {self.root}; mount --rbind /proc proc; mount --rbind /dev dev; mount --rbind /sys sys
            mount -t tmpfs none run; mkdir -p run/systemd/coredumpd run/log/journal var/lib/systemd/coredump
            mount --bind {self.out} var/lib/systemd/coredump; echo {os.urandom(16).hex()} >etc/machine-id
            mount --bind {self.work}/socket-of-systemd run/systemd/coredumpd
            setpriv --pdeathsig KILL chroot . /usr/lib/systemd/systemd-journald &
            exec chroot . nice -n 9 /usr/lib/systemd/systemd-coredump --manager"""
        socket = self.work / "socket-of-systemd/kernel"
        with running("unshare", "--mount", "sh", "-ec", script, stderr=subprocess.DEVNULL) as self.server:
            wait_for(socket.exists)
            yield self
        socket.unlink(missing_ok=True)

    def pattern(self):
        return f"@@{self.work}/socket-of-systemd/kernel"

    def stored(self, pid):
        children = Path(f"/proc/{self.server.pid}/task/{self.server.pid}/children")
        wait_for(lambda: list(self.out.glob(f"core.*.{pid}.*")) and len(children.read_text().split()) == 1, 600)
        return next(self.out.glob(f"core.*.{pid}.*"))

    def core(self, pid):
        path = self.stored(pid)
        return unpacked(path) if path.suffix == ".zst" else path
