"""The cause of a hang: who waits for what, who holds that, and what the holder is doing."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys

import pytest
from deaths import SOURCES, build_c, build_go, line_with, live_answer, long
from product import CLI, run, running, wait_for


@pytest.fixture(scope="module")
def waits(shared):
    return build_c(shared / "waits", "-g", compiler="g++", source="waits.cc")


@contextlib.contextmanager
def ready(*argv, **options):
    """Gives the process once it has printed a line. It has to outlive the test, and to print nothing more."""
    with running(*argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options) as process:
        process.stdout.readline()
        yield process
        assert process.poll() is None
        process.kill()
        assert process.stdout.read() == b""


def snapshot(store, process):
    store.cli("snapshot", process.pid)
    return json.loads(store.cli("info", "--json").stdout)


def python(text):
    return [sys.executable, "-uc", f"import ctypes, fcntl, os, sys, threading, time\n{text}"]


def cause_of_command(*argv, folder):
    done = run(CLI, "run", "--timeout=1s", "--", *argv, check=False, cwd=folder)
    assert done.returncode == 124
    return re.search("Cause: (.*)", done.stderr)[1]


@pytest.mark.parametrize(
    ("how", "cause", "place"),
    [
        ("rwlock", r"A deadlock: .*in deliver waits for routes, which thread \d+ holds", "reroute|deliver"),
        ("join", r"A deadlock: .*post waits for outbox, .*shut_down waits for thread \d+ to end", "post"),
        ("convoy", r"12 threads wait for outbox, .* is reading from a socket to 127.0.0.1:\d+", "ask_relay"),
        ("busy", r"Thread \d+ in search_for_ever is busy", "search_for_ever"),
        ("handler", "It has crashed, and is stuck in its own handler. A null pointer.*holds itself", "spoil"),
        ("idle", "Nothing stands out: 7 threads are waiting in pause", "none"),
    ],
)
def test_threads(store, waits, how, cause, place):
    with ready(waits, how) as process:
        record = snapshot(store, process)
    assert re.match(cause, record["cause"])
    assert re.match(place, record.get("location") or "none")


def test_what_halts_a_process_comes_first(store, waits):
    with ready(waits, "rwlock") as process:
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        assert re.match(rf"waits \(PID {process.pid}\) is stopped.*A deadlock", snapshot(store, process)["cause"])


def test_a_second_snapshot_shows_the_same_wait(store):
    with ready(*python("print()\nctypes.CDLL(None).poll(None, 0, 600000)")) as process:
        wait_for(lambda: "poll" in open(f"/proc/{process.pid}/wchan").read())
        first, second = (snapshot(store, process)["cause"] for _ in range(2))
    assert first == second
    assert "poll" in first


def test_a_snapshot_does_not_end_or_lengthen_a_timed_wait(store):
    script = "libc = ctypes.CDLL(None)\nprint()\nstart = time.monotonic()\n"
    script += "print(libc.epoll_wait(libc.epoll_create1(0), bytes(99), 1, 3000), time.monotonic() - start)"
    with running(*python(script), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        run("sleep", 1.5)
        snapshot(store, process)
        result, seconds = process.stdout.read().split()
    assert int(result) == 0
    assert 3 <= float(seconds) < 4.4


def test_a_deadlock_through_pythons_global_lock(store):
    script = """free, held, lock = ctypes.CDLL(None), ctypes.PyDLL(None), ctypes.create_string_buffer(64)
def with_lock():
    free.pthread_mutex_lock(lock)
    print()
    free.usleep(100000)
threading.Thread(target=with_lock).start()
time.sleep(0.05)
held.pthread_mutex_lock(lock)"""
    with ready(*python(script)) as process:
        wait_for(lambda: re.match("A deadlock.*waits for the GIL", snapshot(store, process)["cause"]), timeout=20)


def test_two_python_locks(store):
    script = """a, b = threading.Lock(), threading.Lock()
def sell():
    with a: time.sleep(0.1); b.acquire()
def restock():
    with b: time.sleep(0.1); a.acquire()
for work in sell, restock: threading.Thread(target=work).start()
time.sleep(0.4)
print()"""
    with ready(*python(script)) as process:
        cause = snapshot(store, process)["cause"]
    assert "in sell waits for a Python lock" in cause
    assert "in restock waits for a Python lock" in cause


def test_two_processes_wait_for_each_others_file_lock(scratch):
    script = """names = "ab" if os.fork() else "ba"
files = [open(name, "w") for name in names]
fcntl.flock(files[0], fcntl.LOCK_EX)
time.sleep(0.2)
fcntl.flock(files[1], fcntl.LOCK_EX)"""
    cause = cause_of_command(*python(script), folder=scratch)
    assert cause.startswith("A deadlock")
    assert f"the lock on {scratch}/a, which is held by" in cause
    assert f"the lock on {scratch}/b, which is held by" in cause


def test_a_parent_waits_for_a_child_whose_pipe_is_full(scratch):
    script = "import subprocess\nsubprocess.Popen('yes', stdout=subprocess.PIPE).wait()"
    cause = cause_of_command(*python(script), folder=scratch)
    assert re.match(r"A deadlock: .*waits for its child yes", cause)
    assert "waits for room in a pipe, whose other end is with python" in cause


def test_a_single_process_names_the_holder_of_its_file_lock(store, scratch):
    script = (
        "file = open('lock', 'w')\nif sys.argv[1:]: print()\nfcntl.lockf(file, fcntl.LOCK_EX)\nprint()\ntime.sleep(600)"
    )
    with ready(*python(script), cwd=scratch) as holder, ready(*python(script), "-", cwd=scratch) as waiter:
        words = rf"the lock on {scratch}/lock, which is held by python\S* \(PID {holder.pid}\)"
        wait_for(lambda: re.search(words, snapshot(store, waiter)["cause"]), timeout=20)


def test_javascript_that_is_busy(store):
    with ready("node", "-e", "require('fs').writeSync(1, '\\n'); /^(x+)+$/.test('x'.repeat(70) + '!')") as process:
        record = snapshot(store, process)
    assert "is busy" in record["cause"]
    assert "JavaScript's frames are not known" in record["trace"]


@pytest.mark.parametrize("options", [[], ["-ldflags=-s -w"]])
def test_goroutines(store, scratch, options):
    program = build_go(scratch / "stuck", *options, source=SOURCES / "stuck.go")
    with ready(program, 500) as process:
        record = snapshot(store, process)
    assert "main.sell waits for a mutex" in record["cause"]
    assert "main.restock waits for a mutex" in record["cause"]
    assert re.search(f"500  goroutines: .*{line_with(SOURCES / 'stuck.go', '// takeOrders')}", record["overview"])
    assert line_with(SOURCES / "stuck.go", "// restock") in live_answer(scratch, program, 3, "panic")["trace"]


@pytest.mark.parametrize("compiler", long("/usr/lib/go-1.19/bin/go"))
def test_goroutines_are_those_that_delve_shows(store, scratch, compiler):
    program = build_go(scratch / "stuck", compiler=compiler, source=SOURCES / "stuck.go")
    with ready(program, 7) as process:
        trace = snapshot(store, process)["trace"]
        words = ["dlv", "attach", "--allow-non-terminal-interactive", process.pid]
        theirs = run(*words, input="goroutines -t\nquit\nn\n", check=False).stdout
    places = set(re.findall(r"at \S*/(stuck.go:\d+)", theirs))
    assert len(places) >= 4
    assert places == set(re.findall(r"stuck.go:\d+", trace))
    assert "7 goroutines" in trace


@pytest.fixture(scope="module")
def java(shared):
    run("javac", "-d", shared / "stuck-classes", SOURCES / "Stuck.java")
    return ["java", "-cp", shared / "stuck-classes"]


def test_java_frames_are_those_of_jstack(store, java):
    with ready(*java, "Stuck") as process:
        record = snapshot(store, process)
        theirs = run("jstack", process.pid).stdout
    assert re.match(r"A deadlock: .*Stuck.restock waits for <0x\w+> \(a java.lang.Object\)", record["cause"])
    assert "ReentrantLock" in record["cause"]
    frames = re.findall(r"at ([\w.$]+)\((?:\S+/)?(\w+.java:\d+)\)", theirs)
    assert len(frames) > 10
    assert [frame for frame in frames if " at ".join(frame) not in record["trace"]] == []


@pytest.mark.parametrize("option", ["-XX:+DisableAttachMechanism", "-Xrs"])
def test_a_jvm_that_might_not_take_it_well_gets_no_signal(store, java, option):
    with ready(*java, option, "Stuck") as process:
        record = snapshot(store, process)
    assert ("A deadlock" if option == "-Xrs" else "start it without -XX:+DisableAttachMechanism") in record[
        "cause"
    ] + record["trace"]
