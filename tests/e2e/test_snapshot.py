"""corecatch snapshot: the answer for a living process, which has to outlive it."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from deaths import build_c, long
from helpers import Journal, as_user, backtrace, calls_counted, fault_environment, installed_copy, refusal
from product import CLI, DAEMON, MIB, Store, free_bytes, run, running, small_filesystem, wait_for

SECRET = b"NEVERXINXAXDUMPX"


@pytest.fixture(scope="module")
def hangs(shared):
    return build_c(shared / "hangs", "-g", source="hangs.c")


@contextlib.contextmanager
def hanging(*argv, **options):
    """Gives the process, with the IDs of its two threads as .tids."""
    with running(*argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        process.tids = process.stdout.readline().decode().split()[1:]
        yield process


def snapshot(store, process, *options):
    printed = store.cli("snapshot", *options, process.pid).stdout
    record = json.loads(store.cli("info", "--json").stdout)
    assert record["kind"] == "snapshot"
    assert record["pid"] == process.pid
    assert "Stack trace of thread" in printed
    assert goes_on(process)
    return record


def goes_on(process):
    statuses = []
    for path in Path(f"/proc/{process.pid}/task").glob("*/status"):
        with contextlib.suppress(OSError):  # the thread has just ended
            statuses.append(path.read_text())
    is_held = any(re.search(r"^(State:\s[tT]|TracerPid:\s[1-9])", status, re.M) for status in statuses)
    return process.poll() is None and not is_held


@pytest.mark.parametrize("how", ["deadlock", "robust", "recursive", "orphaned"])
def test_a_deadlock_is_named_with_who_holds_and_who_waits(store, hangs, how):
    with hanging(hangs, how) as process:
        record = snapshot(store, process)
    right, left = process.tids
    assert record["cause"].startswith("A deadlock")
    assert record["outcome"] == "stacks"
    assert record["signal"] is None
    assert f"thread {right} in go_right waits for right_lock, which thread {left} holds" in record["cause"]
    assert f"thread {left} in go_left waits for left_lock, which thread {right} holds" in record["cause"]
    assert "go_left" in backtrace(store, command="thread apply all bt")


@pytest.mark.parametrize(
    ("how", "is_deadlock", "words"),
    [
        ("twice", True, "waits for left_lock, which it holds itself"),
        ("blocked", False, "in keep_right is waiting in pause"),
        ("timed", False, "in go_right waits for right_lock, which thread"),
        ("epoll", False, "waiting in epoll_wait"),
        ("stuck", False, "in wait_for_vfork is stuck in the kernel"),
    ],
)
def test_otherwise_it_says_what_the_threads_wait_in(store, hangs, how, is_deadlock, words):
    with hanging(hangs, how) as process:
        for _ in range(2):  # a wait that the first has disturbed would have ended the process
            record = snapshot(store, process)
    assert words in record["cause"]
    assert ("deadlock" in record["cause"]) == is_deadlock
    assert how != "stuck" or "wait_for_vfork" in record["trace"]


@pytest.mark.parametrize("option", ["-static", "-s"])
def test_a_static_or_a_stripped_program(store, scratch, option):
    with hanging(build_c(scratch / "hangs", option, source="hangs.c"), "deadlock") as process:
        cause = snapshot(store, process)["cause"]
    assert cause.startswith("A deadlock")
    assert all(f"which thread {tid} holds" in cause for tid in process.tids)


def test_a_full_one_is_what_gcore_sees_without_the_hidden_memory(store, hangs, scratch):
    def look(core):
        commands = ["-ex", "thread apply all bt", "-ex", "x/2s heap + (16 << 20) - 4", "-ex", "p left_lock"]
        output = run("gdb", "-nx", "-batch", *commands, hangs, core).stdout
        return sorted(set(re.findall(r"^(?:#\d.*|0x.*|\$1.*)", output, re.M)))

    with hanging(hangs, "deadlock", 16) as process:
        assert snapshot(store, process, "--full")["outcome"] == "complete"
        run("gcore", "-o", scratch / "theirs", process.pid)
    store.cli("dump", "-o", scratch / "ours")
    ours, content = look(scratch / "ours"), (scratch / "ours").read_bytes()
    assert ours == look(scratch / f"theirs.{process.pid}")
    assert any("go_left" in line for line in ours)
    assert b"h" * 16 * MIB in content
    assert SECRET not in content


def test_pythons_frames_come_without_the_heap(store, scratch):
    script = scratch / "orders.py"
    script.write_text(
        "import threading, time\n"
        "def wait_for_orders():\n    time.sleep(600)\n"
        "def größe(worker):\n    print(flush=True)\n    worker.join()\n"
        "heap = bytes([104]) * (64 << 20)\n"
        "worker = threading.Thread(target=wait_for_orders)\nworker.start()\ngröße(worker)\n"
    )
    with hanging(sys.executable, script) as process:
        wait_for(lambda: Path(f"/proc/{process.pid}/syscall").read_text().split()[0] != "running")
        record = snapshot(store, process)
    assert re.search(r"wait_for_orders.*orders.py:3", record["trace"])
    assert "größe" in record["trace"]
    assert record["program"] == str(script)
    assert Path(record["stacks"]).stat().st_size < 8 * MIB


def test_threads_that_come_and_go_and_signals_are_not_disturbed(store, hangs):
    with hanging(hangs, "busy") as process:
        for _ in range(8):
            assert "signal_itself" in snapshot(store, process)["trace"]


def test_a_stopped_process_stays_stopped(store, hangs):
    with hanging(hangs, "deadlock") as process:
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        assert "A deadlock" in store.cli("snapshot", process.pid).stdout
        wait_for(lambda: "T (stopped)" in Path(f"/proc/{process.pid}/status").read_text())
        process.send_signal(signal.SIGCONT)
        wait_for(lambda: goes_on(process))


@pytest.mark.parametrize("step", [29, *long(1)])
def test_the_process_goes_on_wherever_corecatch_is_killed(store, hangs, scratch, step):
    with hanging(hangs, "deadlock", 8) as process:
        words = ["snapshot", "--full", process.pid]
        store.cli(*words, env=fault_environment(scratch, "short", -1))
        count, failures = calls_counted(scratch), 0
        for at in range(1, count, step):
            # The fault kills the whole process group.
            done = store.cli(*words, env=fault_environment(scratch, "kill", at), check=False, start_new_session=True)
            failures += done.returncode != 0
            wait_for(lambda: goes_on(process), timeout=10)
    assert failures > 3
    store.once()
    assert all(record["outcome"] != "capturing" for record in store.records())


@pytest.mark.parametrize(("send", "number"), [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGTSTP)])
def test_or_if_the_command_alone_is_killed_or_ctrl_z_is_pressed(store, hangs, send, number):
    store.configure("Method=copy")
    with hanging(hangs, "deadlock", 256) as process:
        with running(CLI, store.option, "snapshot", "--full", process.pid, process_group=0) as command:
            wait_for(lambda: store.files("*.core.partial"), pause=0.001)
            send(command.pid, number)
            wait_for(lambda: goes_on(process), timeout=20)


def test_the_floor_holds_and_nothing_is_evicted_for_it(scratch, hangs, core):
    with small_filesystem(scratch / "disk", "ext4", 128) as disk, hanging(hangs, "deadlock", 64) as process:
        store = Store(scratch, "KeepFree=40M", "Compress=no", directory=disk / "store")
        crash = store.add(core)
        store.configure(f"KeepFree={free_bytes(disk) - 62 * MIB}B", "Compress=no")
        done = store.cli("snapshot", "--full", process.pid, check=False)
        assert done.returncode == 1
        assert "A deadlock" in done.stdout
        assert "KeepFree" in done.stdout
        assert store.record(crash)["outcome"] == "complete"
        assert goes_on(process)

        run("dd", "if=/dev/zero", f"of={disk}/filler", "bs=64K", check=False)
        assert store.cli("snapshot", process.pid, check=False).returncode == 1
        assert goes_on(process)


def test_a_user_gets_the_answer_and_a_bundle_of_their_own_process(store, hangs, scratch):
    program, folder = installed_copy(scratch) / "bin/corecatch", scratch / "out"
    folder.mkdir()
    os.chown(folder, 1001, 1001)
    user = as_user(1001) | {"env": {"PATH": os.environ["PATH"], "TMPDIR": str(folder)}}
    with hanging(hangs, "deadlock", **user) as process, hanging(hangs, "deadlock") as roots:
        assert "A deadlock" in run(program, store.option, "snapshot", process.pid, **user).stdout
        assert not os.listdir(folder)
        assert not store.path.exists()
        assert "--output" in run(program, "snapshot", "--full", process.pid, check=False, **user).stderr
        run(program, "snapshot", "--full", f"--output={folder}", process.pid, **user)
        assert "another user's process" in run(program, "snapshot", roots.pid, check=False, **user).stderr
        assert goes_on(process)
        assert goes_on(roots)
    (bundle,) = folder.iterdir()
    assert "A deadlock" in store.cli("info", bundle).stdout
    assert "'h' <repeats" in backtrace(store, bundle, command="p heap")


def test_what_cannot_have_one_is_refused_with_the_reason(store, hangs):
    assert "no such process" in refusal(store, "snapshot", 2**22 + 1)
    assert "no unit" in refusal(store, "snapshot", "nothing.service")
    with hanging(hangs, "deadlock") as process:
        assert f"a thread of the process {process.pid}" in refusal(store, "snapshot", process.tids[0])
        with running("strace", "-qq", "-o", "/dev/null", "-p", process.pid) as tracer:
            wait_for(lambda: not goes_on(process))
            assert f"PID {tracer.pid} is tracing it" in refusal(store, "snapshot", process.pid)
        assert goes_on(process)
        assert store.records() == []


def test_it_is_no_crash_to_hooks_metrics_or_coredumpctl(store, hangs, scratch):
    hooks = ["[Hook page]", f"Command=touch {scratch}/paged", "[Hook file]", "MatchKind=snapshot"]
    store.configure(*hooks, f"Command=touch {scratch}/filed")
    journal = Journal(scratch)
    with hanging(hangs, "deadlock") as process:
        run(*journal.wrapper, CLI, store.option, "snapshot", process.pid)
    run(*journal.wrapper, DAEMON, store.option, "--once")
    assert (scratch / "filed").exists()
    assert not (scratch / "paged").exists()
    assert "crashes_total{" not in store.cli("metrics").stdout
    assert "snapshot" in store.cli("list").stdout
    entries = journal.entries()
    assert any("go_left" in entry["MESSAGE"] and entry.get("CORECATCH_KIND") == "snapshot" for entry in entries)
    assert not any("COREDUMP_PID" in entry or "crashed" in entry["MESSAGE"] for entry in entries)
