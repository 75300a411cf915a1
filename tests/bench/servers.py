"""Real programs with about 1 GiB of data. Each can be started, crashed, and set against its core."""

import contextlib
import os
import random
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import time
from pathlib import Path

from contenders import Corecatch, borrowed_pattern
from deaths import build_go
from helpers import as_user
from measure import AS_SERVICE, SUPERVISOR
from product import CACHE, CRASHER, MIB, TOP, free_port, run, running, wait_for

SOURCES = TOP / "tests/programs/servers"
QUIETLY = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
SAMPLES = 500


def ask(port, request):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"{request}\r\n\r\n".encode())
        return connection.recv(100)


def sample_memory(pid, mark):
    """Pages of the process's data, drawn at random, by their addresses."""
    places = []
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        start, end = (int(each, 16) for each in line.split()[0].split("-"))
        if line.split()[1] == "rw-p" and end - start >= MIB:
            places += range(start, end - 4096, 64 << 10)
    pages = {}
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for address in random.sample(places, min(len(places), 4 * SAMPLES)):
            page = os.pread(memory.fileno(), 4096, address)
            if mark in page and len(pages) < SAMPLES:
                pages[address] = page
    assert pages
    return pages


def check_samples(core, pages):
    with open(core, "rb", buffering=0) as file:
        count = struct.unpack("H", os.pread(file.fileno(), 2, 56))[0]
        headers = list(struct.iter_unpack("2I6Q", os.pread(file.fileno(), 56 * count, 64)))
        assert max(header[2] + header[5] for header in headers) <= os.fstat(file.fileno()).st_size
        for address, page in pages.items():
            (place,) = (at + address - start for _, _, at, start, _, size, *_ in headers if 0 <= address - start < size)
            assert os.pread(file.fileno(), 4096, place) == page, f"the core is wrong at {address:#x}"


class Server:
    """Its downtime is the time from a signal until its supervisor has seen it go. A successor must answer at once."""

    mark, request = b"ballast", "GET / HTTP/1.0"
    small_request = request

    def wait_until_filled(self, process, port):
        wait_for(lambda: ask(port, self.request))

    def started(self, port, prologue):
        argv = ["sh", "-c", f'{prologue} exec "$@"', "-", *SUPERVISOR, *self.argv(port)]
        return running(*argv, stdout=subprocess.PIPE, **AS_SERVICE)

    def downtime(self, contender, prologue=""):
        port = free_port()
        with self.started(port, prologue) as supervisor:
            self.wait_until_filled(supervisor, port)
            time.sleep(0.3)
            pid = int(run("pgrep", "-P", supervisor.pid).stdout)
            pages = sample_memory(pid, self.mark)
            os.sync()
            with borrowed_pattern(contender.pattern(), contender.pipe_limit):
                start = time.monotonic()
                os.kill(pid, contender.signal)
                supervisor.wait()
                seconds = time.monotonic() - start
        if isinstance(contender, Corecatch) and not prologue:
            with self.started(port, prologue) as successor:
                self.wait_until_filled(successor, port)
                assert successor.poll() is None
        if contender.signal != signal.SIGKILL:
            check_samples(contender.core(pid), pages)
            contender.clear()
        return seconds


class Crasher(Server):
    mark = b":"

    def __init__(self, words):
        self.words = words

    def argv(self, _):
        return [CRASHER, *self.words.split(), "how=pause"]

    def wait_until_filled(self, process, _):
        process.stdout.readline()


class Redis(Server):
    mark, request = b"value:", "DEBUG POPULATE 3300000 key 250"
    small_request = "PING"

    def __init__(self, work):
        self.program, self.work = shutil.copy(shutil.which("redis-server"), work), work

    def argv(self, port):
        options = ["--port", port, "--bind", "127.0.0.1", "--save", "", "--dir", self.work, "--logfile", "/dev/null"]
        return [self.program, *options, "--enable-debug-command", "yes", "--crash-log-enabled", "no"]

    def wait_until_filled(self, process, port):
        super().wait_until_filled(process, port)
        time.sleep(2)  # its timer finishes the rehashing of its table


class RedisWithText(Redis):
    """A million values of 1,000 bytes. Their words are drawn from the manual, each as often as it is used there."""

    request = "PING"
    script = """local text = redis.call('get', 'text')
        for i = 1, 1000000 do
            local at = math.random(#text - 1000)
            redis.call('set', 'key:' .. i, 'value:' .. string.sub(text, at, at + 993))
        end"""

    def wait_until_filled(self, process, port):
        Server.wait_until_filled(self, process, port)
        words = " ".join(path.read_text() for path in sorted(TOP.glob("docs/*.md"))).split()
        run("redis-cli", "-p", port, "-x", "set", "text", input=" ".join(random.choices(words, k=2_000_000)))
        run("redis-cli", "-p", port, "-e", "eval", self.script, 0)
        time.sleep(1)


class Java(Server):
    def __init__(self, work):
        self.work = work
        run("javac", "-d", work, SOURCES / "Cache.java")

    def argv(self, port):
        return ["java", "-Xmx1400m", "-XX:+UseG1GC", "-cp", self.work, "Cache", port, 1000]


class Go(Server):
    def __init__(self, work):
        self.program = build_go(work / "cache", source=SOURCES / "cache.go")

    def argv(self, port):
        return [self.program, port, 1000]


class PostgreSQL:
    """A backend that has read 1 GiB into the buffers crashes. The downtime lasts until the server answers again."""

    programs = CACHE / "postgresql/bin"

    def __init__(self, folder):
        self.data = folder / "data"
        self.data.mkdir()
        os.chown(self.data, 65534, 65534)
        run(self.programs / "initdb", "-U", "bench", self.data, **as_user(65534))
        self.psql = [self.programs / "psql", "-h", self.data, "-U", "bench", "-At", "postgres", "-c"]

    def answers(self):
        return run(*self.psql, "select", check=False).returncode == 0

    @contextlib.contextmanager
    def served(self):
        argv = [self.programs / "postgres", "-D", self.data, "-k", self.data, "-c", "listen_addresses="]
        argv += ["-c", "shared_buffers=1GB", "-c", "autovacuum=off", "-c", "pg_prewarm.autoprewarm=off"]
        with running(*SUPERVISOR, *argv, **QUIETLY, **AS_SERVICE, **as_user(65534)) as server:
            try:
                wait_for(self.answers)
                run(*self.psql, "create extension pg_prewarm")
                run(*self.psql, "create table t as select repeat('x', 1000) from generate_series(1, 910000)")
                run(*self.psql, "vacuum freeze t")
                yield
            finally:
                server.send_signal(signal.SIGQUIT)
                server.wait()

    def downtime(self, contender):
        run(*self.psql, "checkpoint")
        with running(*self.psql, "select pg_prewarm('t'), pg_sleep(600), 'the last query'", **QUIETLY):
            query = "select pid from pg_stat_activity where wait_event = 'PgSleep'"
            backend = int(wait_for(lambda: run(*self.psql, query).stdout.strip()))
            os.sync()
            with borrowed_pattern(contender.pattern(), contender.pipe_limit):
                start = time.monotonic()
                os.kill(backend, contender.signal)
                wait_for(lambda: not os.path.exists(f"/proc/{backend}"), pause=0.001)
            wait_for(self.answers, pause=0.002)
            seconds = time.monotonic() - start

        if contender.signal != signal.SIGKILL:
            question = ["-ex", "print (char *)debug_query_string", self.programs / "postgres", contender.core(backend)]
            assert "the last query" in run("gdb", "-batch", "-nx", *question).stdout
            contender.clear()
        return seconds


@contextlib.contextmanager
def served_postgresql(bench):
    with tempfile.TemporaryDirectory(dir=bench.out.parent) as folder:
        os.chmod(folder, 0o755)
        bench.out.chmod(0o755)
        bench.kernel.out.chmod(0o1777)  # the kernel writes its file as the crashed user
        database = PostgreSQL(Path(folder))
        with database.served():
            yield database
