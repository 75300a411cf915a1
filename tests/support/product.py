"""The installed programs, a store to run them on, and other things that tests and benchmarks share."""

import contextlib
import json
import os
import socket
import subprocess
import time
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
BUILD = TOP / "build"
ROOT = Path(os.environ.get("CORECATCH_ROOT", BUILD / "root"))
CACHE = Path(os.environ.get("CORECATCH_CACHE", "/var/cache/corecatch-tests"))
PROGRAMS = BUILD / "tests/programs"
CRASHER = PROGRAMS / "crasher"
CLI = ROOT / "usr/bin/corecatch"
HANDLER = ROOT / "usr/libexec/corecatch-handler"
STORER = ROOT / "usr/libexec/corecatch-storer"
DAEMON = ROOT / "usr/libexec/corecatchd"
MIB = 1 << 20
GIB = 1 << 30


def run(*argv, check=True, text=True, timeout=300, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("stderr", subprocess.PIPE)
    errors = "replace" if text else None
    done = subprocess.run([str(word) for word in argv], text=text, errors=errors, timeout=timeout, **options)
    assert not check or done.returncode == 0, f"{argv} gave {done.returncode}: {done.stderr}\n{done.stdout!s:.2000}"
    return done


def wait_for(condition, timeout=60, pause=0.02):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "what was awaited did not happen"
        time.sleep(pause)
    return value


@contextlib.contextmanager
def running(*argv, **options):
    options.setdefault("stdin", subprocess.DEVNULL)
    with subprocess.Popen([str(word) for word in argv], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def free_bytes(path):
    figures = os.statvfs(path)
    return figures.f_bavail * figures.f_frsize


def disk_bytes(path):
    return os.stat(path).st_blocks * 512


@contextlib.contextmanager
def small_filesystem(folder, kind, megabytes, *mkfs_options, mount_options="defaults"):
    """Mounts a new filesystem on the folder, from a loop file beside it."""
    image = Path(f"{folder}.img")
    Path(folder).mkdir()
    if kind in ("tmpfs", "ramfs"):
        run("mount", "-t", kind, "-o", f"size={megabytes}M,mode=755,{mount_options}", kind, folder)
    else:
        run("truncate", "-s", f"{megabytes}M", image)
        run(f"mkfs.{kind}", "-q", *mkfs_options, image)
        run("mount", "-o", f"loop,{mount_options}", image, folder)
    try:
        yield Path(folder)
    finally:
        run("umount", "--lazy", folder)
        Path(folder).rmdir()
        image.unlink(missing_ok=True)


class Store:
    """A store with its config file."""

    def __init__(self, folder, *lines, directory=None):
        self.path = Path(directory or folder / "store")
        self.crashes = self.path / "crashes"
        self.config = Path(folder) / "conf"
        self.option = f"--config={self.config}"
        self.configure(*lines)

    def configure(self, *lines):
        base = [f"Directory={self.path}", "KeepFree=0", "Burst=infinity", "MaxUse=infinity"]
        base += ["OOMKills=no"]  # the machine's own are no part of a test
        # By rename: a program that is starting would take an empty file for the defaults.
        draft = self.config.with_name(f".{self.config.name}")
        draft.write_text("\n".join([*base, *lines, ""]))
        draft.rename(self.config)

    def cli(self, *words, **options):
        return run(CLI, self.option, *words, **options)

    def records(self):
        return json.loads(self.cli("list", "--all", "--json").stdout)

    def only_record(self):
        (record,) = self.records()
        return record

    def files(self, pattern="*"):
        return sorted(path.name for path in self.crashes.glob(pattern))

    def start_handler(self, *arguments, stdin=subprocess.PIPE, **options):
        return subprocess.Popen([HANDLER, self.option, *arguments], stdin=stdin, stderr=subprocess.PIPE, **options)

    def handle(self, core, *arguments, pipe=False, wrapper=(), **options):
        """Runs the handler on a core's path or on bytes."""
        argv = [*wrapper, HANDLER, self.option, *arguments]
        if isinstance(core, bytes):
            done = run(*argv, input=core, text=False, **options)
            done.stderr = done.stderr.decode()
            return done
        if pipe:
            with running("cat", core, stdout=subprocess.PIPE) as cat:
                return run(*argv, stdin=cat.stdout, **options)
        with open(core, "rb") as file:
            return run(*argv, stdin=file, **options)

    def add(self, core, *arguments, **options):
        """The same, and gives the new record."""
        self.handle(core, *arguments, **options)
        return max(self.records(), key=lambda record: record["received_usec"])

    def admit_user(self, crash):
        """Lets the crash's user read it, as the handler does only for a process that it has seen in /proc."""
        path = self.crashes / f"{crash['id']}.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"access": "user"}, indent=1) + "\n")
        run("setfacl", "-m", f"user:{crash['uid']}:r", *self.crashes.glob(f"{crash['id']}.*"))
        return crash

    def record(self, crash):
        return json.loads(self.cli("info", "--no-wait", "--json", crash["id"]).stdout)

    def once(self, **options):
        return run(DAEMON, self.option, "--once", stderr=subprocess.STDOUT, **options)

    def daemon(self, **options):
        options.setdefault("stdout", subprocess.DEVNULL)
        return running(DAEMON, self.option, **options)
