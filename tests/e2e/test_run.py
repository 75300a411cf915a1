"""corecatch run, as an ordinary user. The same command without it is the reference."""

import contextlib
import ctypes
import os
import pty
import re
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
from deaths import SOURCES, build_go
from helpers import backtrace
from product import run, running, wait_for
from runner import USER, answers, build_from_text


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


@pytest.mark.parametrize(
    "script",
    [
        "cat; echo trouble >&2; exit 7",
        "kill -TERM $$",
        "kill -KILL $$",
        "trap 'echo caught' SEGV; kill -SEGV $$; trap '' ABRT; kill -ABRT $$; echo alive",
        "ls /proc/self/fd; env | sort; grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -a; umask",
        "for i in 1 2 3 4 5 6 7 8; do (sleep 0.1; exit $i) & done; wait $!",
        "sleep 5 & kill -STOP $!; sleep 0.1; cut -d' ' -f3 /proc/$!/stat | tr t T; kill -KILL $!",
        "(sleep 0.3; echo late) &",
    ],
)
def test_a_command_ends_as_it_does_without(watched, script):
    theirs, ours = watched.bare("sh", "-c", script, input="in\n"), watched("--", "sh", "-c", script, input="in\n")
    assert (ours.returncode, ours.stdout, ours.stderr) == (theirs.returncode, theirs.stdout, theirs.stderr)


def test_a_command_that_cannot_be_run(watched):
    assert [watched("--", name).returncode for name in ("./no-such-thing", "/etc/passwd")] == [127, 126]
    assert watched().returncode == 2
    assert watched("--timeout=soon", "--", "true").returncode == 2
    done = watched("--output=/proc/none", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert "/proc/none" in done.stderr


def test_each_crash_in_the_tree_gets_an_answer_and_a_bundle(watched, store):
    script = "crasher threads=3 heap=4M & setsid -w crasher how=assert; wait; tiny32; echo $?; exit 3"
    done = watched("--output=out", "--", "sh", "-c", script)
    assert done.returncode == 3
    assert done.stdout.endswith("139\n")
    assert "Crashed" not in done.stdout
    assert sorted(answers(done)) == ["crasher", "crasher", "tiny32"]
    assert all(words in done.stderr for words in ("write_through_bad_pointer", "assertion", "tiny_fault"))
    traces = "".join(backtrace(store, bundle) for bundle in (watched.home / "out").glob("*.zst"))
    assert all(name in traces for name in ("write_through_bad_pointer", "__assert_fail", "tiny_fault"))


@pytest.mark.parametrize(
    ("words", "number", "cause"),
    [("how=overflow", 11, "stack overflow"), ("mainexit", 11, "0x1234"), ("how=abort threads=50", 6, "abort")],
)
def test_the_commands_own_crash_is_its_status(watched, words, number, cause):
    done = watched("--", "crasher", *words.split())
    assert done.returncode == -number
    assert answers(done) == ["crasher"]
    assert cause in done.stderr


def test_a_kill_by_a_seccomp_filter(watched, scratch):
    text = """#include <seccomp.h>
        #include <unistd.h>
        int main(void) {
            scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
            seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, SCMP_SYS(chdir), 0);
            return seccomp_load(filter) || chdir("/");
        }"""
    done = watched("--", build_from_text(scratch / "jailed", text, "-Wl,--no-as-needed", "-lseccomp"))
    assert done.returncode == -signal.SIGSYS
    assert answers(done) == ["jailed"]
    assert re.search("Cause: .*chdir", done.stderr)


def test_a_bundle_has_the_jobs_token_only_if_the_whole_core_is_asked_for(watched):
    watched.options["env"]["TOKEN"] = "the-jobs-own-token"
    for folder, options in (("full", ["--full"]), ("default", []), ("redacted", ["--redact"])):
        watched(f"--output={folder}", *options, "--", "crasher")
        (bundle,) = (watched.home / folder).glob("*.zst")
        assert (b"the-jobs-own-token" in run("zstdcat", bundle, text=False).stdout) == (folder == "full")


def test_a_timeout_shows_and_ends_every_process(watched):
    done = watched("--timeout=1", "--output=out", "--", "sh", "-c", "setsid -f hangs deadlock; hangs blocked; true")
    assert done.returncode == 124
    assert sorted(answers(done)) == ["hangs", "hangs", "sh"]
    assert re.search("Processes: 3\n *Cause: A deadlock", done.stderr)
    assert len(list(watched.home.glob("out/*.zst"))) == 3
    pids = [line.split()[0] for line in done.stdout.splitlines()]
    assert len(pids) == 2
    assert not any(os.path.exists(f"/proc/{pid}/exe") for pid in pids)


COUNT_SIGNALS = """import os, signal, sys, time
signal.signal(signal.SIGRTMIN, lambda *_: os.write(1, b"+"))
signal.signal(signal.SIGTERM, lambda *_: sys.exit(9))
os.write(1, b"%d\\n" % os.getpid())
for _ in range(6000):
    time.sleep(0.1)  # Python handles a signal that comes just before a sleep only after it
"""


def stop_signal_of(process):
    return wait_for(lambda: os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOHANG), timeout=20).si_status


@contextlib.contextmanager
def kept_off_the_cpu(pid):
    """As on a busy machine, the process does not run, and its signals wait for it."""
    seize, interrupt, detach = 0x4206, 0x4207, 17
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(seize, pid, None, None) == 0
    assert ptrace(interrupt, pid, None, None) == 0
    os.waitpid(pid, 0)
    yield
    assert ptrace(detach, pid, None, None) == 0


def test_signals_and_stops_pass_through_once(watched):
    with watched.start("--", sys.executable, "-c", COUNT_SIGNALS, process_group=0) as front:
        pid = int(front.stdout.readline())
        for send in (os.kill, os.killpg):
            send(front.pid, signal.SIGRTMIN)
            assert front.stdout.read(1) == b"+"
            send(front.pid, signal.SIGTSTP)
            assert stop_signal_of(front) == signal.SIGTSTP
            assert state_of(pid) in "tT"
            send(front.pid, signal.SIGCONT)
            wait_for(lambda: state_of(pid) == "S")
        front.terminate()
        assert front.wait() == 9
        assert front.stdout.read() == b""


@pytest.mark.parametrize("number", [signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU])
def test_the_job_stops_although_its_command_has_stopped_first(watched, number):
    with watched.start("--", sys.executable, "-c", COUNT_SIGNALS, process_group=0) as front:
        pid = int(front.stdout.readline())
        with kept_off_the_cpu(front.pid):
            os.killpg(front.pid, number)
            wait_for(lambda: state_of(pid) in "tT")
            watcher = int(run("pgrep", "-P", front.pid).stdout)
            wait_for(lambda: "poll" in open(f"/proc/{watcher}/wchan").read())  # it has seen that
        assert stop_signal_of(front) == number
        os.killpg(front.pid, signal.SIGCONT)
        front.terminate()
        assert front.wait(20) == 9


@pytest.mark.parametrize("number", [signal.SIGTSTP, signal.SIGSTOP])
def test_the_job_follows_signals_that_only_its_command_gets(watched, number):
    with watched.start("--", sys.executable, "-c", COUNT_SIGNALS, process_group=0) as front:
        pid = int(front.stdout.readline())
        os.kill(pid, number)
        assert stop_signal_of(front) == number
        os.kill(pid, signal.SIGCONT)
        for pause in range(300):
            os.kill(pid, number)
            time.sleep(pause / 1e6)
            os.kill(pid, signal.SIGCONT)
        front.terminate()
        assert front.wait(20) == 9


def test_a_kill_reaches_the_command(watched):
    with watched.start("--", sys.executable, "-c", COUNT_SIGNALS) as front:
        pid = int(front.stdout.readline())
        front.kill()
        wait_for(lambda: not os.path.exists(f"/proc/{pid}/exe"))


def test_job_control_on_a_terminal(watched):
    def type_and_await(keys, expected):
        os.write(ours, keys.encode())
        seen = b""
        while expected.encode() not in seen:
            seen += os.read(ours, 4096)

    ours, theirs = pty.openpty()
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    argv = ["timeout", "-sKILL", 60, "setsid", "-wc", "bash", "--norc", "-i"]
    with running(*argv, **terminal, **watched.options) as shell:
        os.close(theirs)
        type_and_await(f"{watched.program} run -- sed -u s/ping/pong/\nping1\n", "pong1")
        type_and_await("\x1a", "Stopped")
        type_and_await("fg\nping2\n", "pong2")
        type_and_await("\x03", "$ ")
        type_and_await("echo status $?; exit\n", "status 130")
        shell.wait()  # it still writes its history into the scratch folder
    os.close(ours)


def test_leak_sanitizer_still_works_and_a_later_crash_is_answered(watched, scratch):
    text = """#include <sanitizer/lsan_interface.h>
        #include <stdlib.h>
        #include <unistd.h>
        int main(int count, char **words) {
            for (int i = 0; i < 9; i++) words[0] = malloc(77);
            if (count > 1 && __lsan_do_recoverable_leak_check()) usleep(100000), abort();
        }"""
    program = build_from_text(scratch / "leaky", text, "-fsanitize=address")
    done = watched("--", program)
    assert done.returncode == watched.bare(program).returncode
    assert "detected memory leaks" in done.stderr
    assert answers(done) == []
    assert answers(watched("--", program, "abort")) == ["leaky"]


def test_debuggers_inside_the_command_work(watched):
    done = watched("--", "sh", "-c", "gdb -nx -batch -ex run -ex bt crasher; strace -f sh -c 'sleep 0; true'; crasher")
    assert "in write_through_bad_pointer" in done.stdout
    assert "exit_group(0)" in done.stderr
    assert answers(done) == ["crasher"]


def test_what_cannot_be_watched_runs_with_a_message(watched, scratch):
    program = Path(shutil.copy("/usr/bin/id", scratch))
    program.chmod(0o4755)
    done = watched("--", program, "-u")
    assert done.stdout == f"{USER}\n"
    assert "set-id" in done.stderr
    assert run(watched.program, "run", "--", "setpriv", f"--reuid={USER}", program, "-u").stdout == "0\n"

    done = watched.bare("strace", "-fo", "/dev/null", watched.program, "run", "--", "sh", "-c", "exit 5")
    assert done.returncode == 5
    assert "get no answer" in done.stderr


def test_the_recipe_for_pytest(watched):
    (watched.home / "test_it.py").write_text("import ctypes\ndef test_lookup():\n    ctypes.string_at(0)\n")
    done = watched("--timeout=20min", "--output=crashes", "--", sys.executable, "-m", "pytest")
    assert done.returncode == -signal.SIGSEGV
    assert len(answers(done)) == 1
    assert re.search(r"#\d+ +test_lookup.*test_it.py:3", done.stderr)
    assert list(watched.home.glob("crashes/*.zst"))


def test_a_jvms_own_faults_are_no_crashes(watched, scratch):
    (scratch / "Nulls.java").write_text(
        """public class Nulls { public static void main(String[] words) {
            int count = 0;
            for (int i = 0; i < 999; i++) try { words = null; count += words.length; } catch (Exception e) { count++; }
            System.out.println(count);
        } }"""
    )
    run("javac", "-d", scratch, scratch / "Nulls.java", SOURCES / "Pokes.java")
    done = watched("--", "java", "-cp", scratch, "Nulls")
    assert (done.returncode, done.stdout, done.stderr) == (0, "999\n", "")
    assert answers(watched("--", "java", "-cp", scratch, "Pokes", "first")) == ["Pokes"]


def test_go_crashes_only_if_it_wants_to(watched, scratch):
    program = build_go(scratch / "panics")
    done = watched("--", program, "nil")
    assert done.returncode == 2
    assert answers(done) == []
    done = watched("--", "env", "GOTRACEBACK=crash", program, "nil")
    assert answers(done) == ["panics"]
    assert re.search(r"Where: main\.", done.stderr)
