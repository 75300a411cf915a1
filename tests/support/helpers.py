"""Small things that several suites need."""

import contextlib
import errno
import fcntl
import http.server
import json
import os
import pty
import select
import shutil
import signal
import socket
import struct
import termios
import threading
from pathlib import Path

from product import BUILD, CLI, PROGRAMS, ROOT, run, running, wait_for

FAULT_KINDS = [errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EINTR, errno.ENOMEM, "short", "kill"]


def same_bytes(a, b):
    return run("cmp", a, b, check=False).returncode == 0


def build_twins(folder, *options):
    """Two programs that differ only past their first page. One crashes in ran(), and the other in new()."""
    for name in ("ran", "new"):
        source = f"void {name}(void) {{ *(volatile int *)0 = '{name[0]}'; }} int main(void) {{ {name}(); }}"
        run("cc", "-x", "c", "-o", folder / name, *options, "-", input=source)
    return folder / "ran", folder / "new"


def backtrace(store, *words, command="bt"):
    return store.cli("debug", *words, "--", "-nx", "-batch", "-ex", command).stdout


def refusal(store, *words, **options):
    """The one line with which a command fails."""
    done = store.cli(*words, check=False, **options)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done
    return done.stderr


def at_terminal(store, *words, meanwhile=lambda process: None, **variables):
    """All that a command prints on a terminal of 80 columns."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm", "PAGER": "cat"} | variables
    output = b""
    with running(CLI, store.option, *words, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        meanwhile(process)
        with contextlib.suppress(OSError):  # as the terminal's other end is closed
            while True:
                output += os.read(ours, 65536)
    os.close(ours)
    return output.decode()


def fault_environment(folder, kind, at=0, call=None):
    """For tests/programs/faults.c. folder/counter counts the calls."""
    (folder / "counter").write_bytes(bytes(64))
    settings = {"FAULT_COUNTER": str(folder / "counter"), "FAULT_KIND": str(kind), "FAULT_AT": str(at)}
    settings |= {"LD_PRELOAD": str(PROGRAMS / "faults.so")}
    return os.environ | settings | ({"FAULT_CALL": call} if call else {})


def struck(folder):
    """The call that was last made to fail, its errno, and how many errors that call has."""
    call, error, count = ["", 0, 0, *(folder / "counter").read_bytes()[8:].partition(b"\0")[0].decode().split()][-3:]
    return call, int(error), int(count)


def family_of(pid):
    """The process and all that descend from it."""
    children = []
    with contextlib.suppress(OSError):
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [int(pid), *(descendant for child in children for descendant in family_of(child))]


def await_stop(handler):
    """Gives the PID of the handler or of its storer, once a fault has stopped that. None if the capture ends first."""

    def look():
        for pid in family_of(handler.pid):
            with contextlib.suppress(OSError):
                if ") T " in Path(f"/proc/{pid}/stat").read_text():
                    return [pid]
        return handler.poll() is not None and [None]

    return wait_for(look)[0]


def kill_capture(handler):
    """Ends the storer too, which would else finish the record."""
    handler.send_signal(signal.SIGSTOP)
    pidfds = [os.pidfd_open(pid) for pid in reversed(family_of(handler.pid))]
    for pidfd in pidfds:
        signal.pidfd_send_signal(pidfd, signal.SIGKILL)
        select.select([pidfd], [], [])
        os.close(pidfd)


def calls_counted(folder):
    return struct.unpack("q", (folder / "counter").read_bytes()[:8])[0]


def as_user(uid):
    """Options for run(). The build may lie where that user cannot reach."""
    return {"user": uid, "group": uid, "extra_groups": [], "cwd": "/"}


def installed_copy(folder):
    """Gives the prefix of a copy of the programs, which any user can reach and a test may change."""
    return shutil.copytree(ROOT / "usr", folder / "usr", ignore=shutil.ignore_patterns("share", "*-static"))


def private_mounts(script):
    """A wrapper that runs the script in a mount namespace of its own, and then the command."""
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "-"]


class Journal:
    """A socket in journald's place, for programs run under .wrapper. The guest tests use the real one."""

    def __init__(self, folder):
        (folder / "journal").mkdir()
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(folder / "journal/socket"))
        self.socket.setblocking(False)
        inside = "/run/systemd/journal"
        self.wrapper = private_mounts(
            f"mount -t tmpfs none /run; mkdir -p {inside}; mount --bind {folder}/journal {inside}"
        )

    def fill(self):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, contextlib.suppress(BlockingIOError):
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 24)
            while True:
                sender.sendto(b"A=b\n", socket.MSG_DONTWAIT, self.socket.getsockname())

    def entries(self):
        found = []
        with contextlib.suppress(BlockingIOError):
            while data := self.socket.recv(1 << 20):
                found.append({})
                while data:
                    line, data = data.split(b"\n", 1)
                    key, plain, value = line.partition(b"=")
                    if not plain:
                        (length,) = struct.unpack_from("<Q", data)
                        value, data = data[8 : 8 + length], data[9 + length :]
                    found[-1][key.decode()] = value.decode()
        return found


STATIC_HANDLER = BUILD / "root/usr/libexec/corecatch-handler-static"


def renamed(core, name):
    """The bytes of tiny32's core, as if another program had crashed."""
    return core.path.read_bytes().replace(b"tiny32", name.encode().ljust(6, b"_"))


def ids(store, *words):
    return [record["id"] for record in json.loads(store.cli("list", "--all", "--json", *words).stdout)]


@contextlib.contextmanager
def receiver(answer=lambda body: (200, {}), tls=None):
    """An HTTP server on loopback. Its .posts has the path, the headers and the body of each request."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.posts.append((self.path, self.headers, body))
            status, headers = answer(body)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": "0"}).items():
                self.send_header(name, value)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts = []
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def wait_until_asleep(process, times=1):
    """Until the process has been seen in a timed sleep after so many naps, as a command is that polls."""

    def naps():
        assert process.poll() is None
        status = open(f"/proc/{process.pid}/status").read()
        is_asleep = "nanosleep" in open(f"/proc/{process.pid}/wchan").read()
        return is_asleep and int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])

    first = wait_for(naps)
    wait_for(lambda: naps() >= first + times)
