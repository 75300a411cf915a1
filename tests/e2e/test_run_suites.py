"""A test suite ends under "corecatch run" as it does without, and its log can be read."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
from deaths import long
from product import CLI, MIB, TOP, run, running, small_filesystem
from runner import USER, answers, build_from_text

SECCOMP = """#include <linux/seccomp.h>
    #include <seccomp.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int main(int count, char **words) {
        scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
        seccomp_rule_add(filter, *words[1] == 't' ? SCMP_ACT_TRACE(0) : SCMP_ACT_NOTIFY, SCMP_SYS(chdir), 0);
        if (*words[1] == 'l') return seccomp_load(filter) || seccomp_notify_fd(filter) < 0;
        if (*words[1] == 't') return seccomp_load(filter) ? 1 : 9 + chdir("/");
        if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) < 0) return 1;
        write(1, "strict", 6);
        syscall(*words[1] == 's' ? SYS_exit : SYS_getpid, 7);
    }"""

DEATH_TESTS = """#include <cassert>
    #include <gtest/gtest.h>
    void withdraw(int sum) { assert(sum > 0); }
    TEST(Till, RefusesDebts) { for (int i = 0; i < 20; i++) EXPECT_DEATH(withdraw(-i), ""); }
    TEST(Till, Closes) { *(volatile int *)0 = 1; }"""


def build_suite(folder, text, *options):
    run("g++", "-g", "-x", "c++", "-o", folder / "suite", "-", *options, input=text)
    return folder / "suite"


def assert_same(watched, *argv):
    theirs, ours = watched.bare(*argv), watched("--", *argv)
    assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout)
    return ours


@pytest.mark.parametrize(("how", "status"), [("listener", 0), ("trace", 8), ("strict", 7), ("breach", -9)])
def test_the_commands_own_use_of_seccomp(watched, scratch, how, status):
    program = build_from_text(scratch / "confined", SECCOMP, "-Wl,--no-as-needed", "-lseccomp")
    done = assert_same(watched, program, how)
    assert done.returncode == status
    assert ("seccomp listener" in done.stderr) == (how == "listener")


@pytest.mark.parametrize("how", ["heap=1M", "how=abort"])
def test_the_first_process_of_a_pid_namespace_dies(watched, how):
    argv = ["unshare", "-pf", watched.program.parents[2] / "crasher", how]
    done = run("timeout", "-sKILL", 60, CLI, "run", "--", *argv, check=False)
    assert done.returncode == -signal.SIGSEGV  # abort() cannot kill it, and ends in a fault
    assert answers(done) == ["crasher"]


def test_a_childs_exit_neither_ends_nor_lengthens_a_timed_wait(watched):
    script = """import ctypes, os, time
if os.fork() == 0:
    time.sleep(1.5)
    os._exit(0)
time.sleep(0.1)
libc, start = ctypes.CDLL(None), time.monotonic()
print(libc.epoll_wait(libc.epoll_create1(0), bytes(99), 1, 2000), time.monotonic() - start)"""
    result, seconds = watched("--", sys.executable, "-c", script).stdout.split()
    assert int(result) == 0
    assert 2 <= float(seconds) < 3.3


def test_file_capabilities_are_not_lost_in_silence(watched, scratch):
    program = shutil.copy("/usr/bin/true", scratch)
    os.setxattr(program, "security.capability", bytes([1, 0, 0, 2, 0, 4]) + bytes(14))
    assert "has file capabilities" in watched("--", program).stderr
    assert watched("--", "true").stderr == ""


def test_a_break_into_the_debugger_is_no_crash_but_a_real_trap_is(watched, scratch):
    text = """#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
        #include <doctest/doctest.h>
        TEST_CASE("allowed" * doctest::may_fail()) { CHECK(1 > 2); CHECK(2 > 3); }
        TEST_CASE("trap") { if (getenv("TRAP")) asm("int3"); }"""
    suite = build_suite(scratch, text)
    assert answers(assert_same(watched, suite)) == []
    done = watched("--", "env", "TRAP=1", suite)
    assert (done.returncode, answers(done)) == (-signal.SIGTRAP, ["suite"])


@pytest.mark.long
@pytest.mark.parametrize(
    "text",
    [
        "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n"
        'TEST_CASE("a", "[!mayfail]") { CHECK(1 > 2); }\nTEST_CASE("b") { raise(SIGSEGV); }',
        "#define BOOST_TEST_MODULE m\n#include <boost/test/included/unit_test.hpp>\n"
        "BOOST_AUTO_TEST_CASE(a) { BOOST_TEST(1 > 2); }\nBOOST_AUTO_TEST_CASE(b) { abort(); }",
    ],
    ids=["Catch2", "Boost.Test"],
)
def test_other_frameworks_for_cxx(watched, scratch, text):
    assert assert_same(watched, build_suite(scratch, text)).stdout


@pytest.mark.long
@pytest.mark.parametrize("suite", ["test_signal", "test_subprocess", "test_epoll", "test_wait4", "test_fork1"])
def test_cpythons_own_tests(watched, suite):
    argv = [sys.executable, "-m", "test", suite]
    theirs, ours = (
        re.findall(r"(?:Tests r|R)esult: \w+", done.stdout) for done in (watched.bare(*argv), watched("--", *argv))
    )
    assert theirs
    assert ours == theirs


@pytest.mark.parametrize("package", long("os/signal", "os/exec", "syscall"))
def test_gos_own_tests(watched, scratch, package):
    run("go", "test", "-c", "-o", scratch / "suite", package)
    source = run("go", "list", "-f", "{{.Dir}}", package).stdout.strip()
    # Go's tests end their children with SIGINT, which a shell's background job ignores.
    argv = ["env", "--default-signal", "-C", source, scratch / "suite", "-test.short", "-test.v"]
    theirs, ours = (
        sorted(re.findall(r"--- \w+: \S+", done.stdout)) for done in (watched.bare(*argv), watched("--", *argv))
    )
    assert len(theirs) > 10
    assert ours == theirs


def test_each_bug_is_printed_once_and_the_one_that_failed_the_command_comes_last(watched, scratch, store):
    suite = build_suite(scratch, DEATH_TESTS, "-lgtest", "-lgtest_main")
    script = f"{suite} --gtest_filter=*Closes secret=ARGUMENT; failed=$?; {suite} --gtest_filter=*Debts; exit $failed"
    done = watched("--output=out", "--", "sh", "-c", script)
    assert answers(done) == ["suite", "suite"]
    assert done.stderr.count("the same bug again") == 19
    assert re.search(
        r"did not fail.*\n +20 x .*assertion.*\n.*withdraw.*\n.*\n.*has failed.*\n +1 x .*\n.*\n"
        r".*Closes secret=ARGUMENT\n$",
        done.stderr,
    )

    text = (watched.home / "out/summary.json").read_text()
    summary = json.loads(text)
    assert [(bug["count"], bug["failed_command"]) for bug in summary] == [(20, False), (1, True)]
    assert sorted(os.listdir(watched.home / "out")) == sorted(["summary.json", *(bug["bundle"] for bug in summary)])
    assert "ARGUMENT" not in text
    assert "summary.json" in store.cli("top", watched.home / "out", check=False).stderr


def test_repeats_on_a_busy_machine_leave_no_folder_behind(watched, scratch):
    program = build_from_text(scratch / "large", "char data[3 << 20] = { 1 }; int main() { *(volatile int *)0 = 1; }")
    with running("sha1sum", "/dev/zero"), running("sha1sum", "/dev/zero"):
        done = watched("--", "sh", "-c", f"for i in $(seq 300); do {program}; done")
    assert done.stderr.count("the same bug again") == 299


def test_bugs_that_share_a_native_stack_are_not_taken_for_repeats(watched, scratch):
    text = """#include <stdexcept>
        int main(int count, char **) {
            std::exception_ptr all[] = { std::make_exception_ptr(std::range_error("a")), std::make_exception_ptr(7) };
            std::rethrow_exception(all[count - 1]);
        }"""
    suite = build_suite(scratch, text)
    assert answers(watched("--", "sh", "-c", f"{suite}; {suite} other; {suite}")) == ["suite", "suite"]


def test_fail_on_crash(watched):
    statuses = [
        watched("--fail-on-crash", "--", "sh", "-c", line).returncode
        for line in ("true", "crasher; true", "crasher; exit 5")
    ]
    assert statuses == [0, 1, 5]


def test_a_timeout_leaves_time_to_clean_up_and_names_each_command(watched):
    done = watched("--timeout=1s", "--", "sh", "-c", "trap 'sleep 0.3; echo cleaned' TERM; sleep 101 | sleep 102")
    assert (done.returncode, done.stdout) == (124, "cleaned\n")
    assert re.search(r"child of PID \d+\n *Command: sleep 101", done.stderr)
    assert re.search(r"sleep 102, child of PID \d+", done.stderr)


@pytest.mark.long
def test_what_ignores_the_sigterm_is_killed(watched):
    assert watched("--timeout=1s", "--", "sh", "-c", "trap '' TERM; sleep 3600").returncode == 124


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_cancelled_job_gets_its_snapshot(watched, send):
    with watched.start("--", "hangs", "deadlock", stderr=subprocess.PIPE, process_group=0) as front:
        front.stdout.readline()
        send(front.pid, signal.SIGTERM)
        assert b"Cause: A deadlock" in front.stderr.read()
        assert front.wait() == -signal.SIGTERM


def test_a_large_crash_needs_little_room(watched, scratch):
    with small_filesystem(scratch / "disk", "ext4", 48) as disk:
        os.chown(disk, USER, USER)
        done = watched("--", "crasher", f"heap={256 * MIB}", env=watched.options["env"] | {"TMPDIR": str(disk)})
    assert "Where: write_through_bad_pointer" in done.stderr
    assert "KeepFree" not in done.stderr


def test_a_nested_run_answers_once(watched):
    done = watched("--", watched.program, "run", "--", "crasher")
    assert (done.returncode, answers(done)) == (-signal.SIGSEGV, ["crasher"])
    assert "no answer" not in done.stderr


def test_without_its_helpers_it_does_not_start(scratch):
    done = run(shutil.copy(CLI, scratch), "run", "--", "echo", "ran", check=False)
    assert (done.returncode, done.stdout) == (125, "")
    assert "corecatch-reader" in done.stderr


PROJECTS = {
    "cmake": {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.10)\nproject(p C)\nenable_testing()\n"
        "add_executable(t t.c)\nadd_test(NAME hangs COMMAND t x)\nadd_test(NAME passes COMMAND t)\n",
        "t.c": "#include <unistd.h>\nvoid never_ends(void) { pause(); }\n"
        "int main(int n, char **w) { if (n > 1) never_ends(); }",
    },
    "cargo": {
        "Cargo.toml": '[package]\nname = "p"\nversion = "1.0.0"\n[lib]\npath = "p.rs"\n',
        "p.rs": "#[test] fn never_ends() { loop { std::thread::park() } }\n#[test] fn passes() {}",
    },
    "go": {
        "go.mod": "module p\n",
        "p_test.go": 'package p\nimport ("testing"; "time")\n'
        "func Test_never_ends(*testing.T) { time.Sleep(time.Hour) }\nfunc Test_passes(*testing.T) {}",
    },
}


@pytest.mark.parametrize("tool", PROJECTS)
def test_the_recipes_limit_each_single_test(scratch, tool):
    for name, text in PROJECTS[tool].items():
        (scratch / name).write_text(text)
    blocks = re.findall(r"```sh\n(.*?)```", (TOP / "docs/without-a-core.md").read_text(), re.S)
    (limit,) = (block for block in blocks if block.startswith("limit="))
    (recipe,) = (block for block in blocks if block.startswith(tool))
    environment = os.environ | {"PATH": f"{CLI.parent}:{os.environ['PATH']}"}
    done = run(
        "sh",
        "-c",
        limit.replace("60s", "2s") + recipe,
        check=False,
        cwd=scratch,
        env=environment,
        stderr=subprocess.STDOUT,
    )
    assert done.returncode != 0
    assert "never_ends at" in done.stdout
    assert re.search(r"passes \.+ +(Passed|ok)|PASS: Test_passes", done.stdout)
    assert len(json.loads((scratch / "crashes/summary.json").read_text())) == 1
