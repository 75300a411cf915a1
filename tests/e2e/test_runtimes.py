"""Answers for Go, Rust, Python and Node, and for real servers. Delve and pystack are the judges."""

import os
import re
import shutil
import signal
import subprocess

import pytest
from cores import allow_cores
from deaths import SOURCES, answer, build_go, build_rust, frames_of, trace_with_all_binaries
from helpers import as_user
from product import CACHE, run, running, wait_for

OLD_GO = "/usr/lib/go-1.19/bin/go"
GO_BUGS = {
    "nil": ("main.audit", "nil pointer dereference"),
    "error": ("main.settle", "day 2 is still open"),
    "fatal": ("main.unlockTwice", "sync: unlock of unlocked mutex"),
}


def long(*values):
    return [pytest.param(value, marks=pytest.mark.long) for value in values]


@pytest.mark.parametrize("compiler", ["go", *long(OLD_GO)])
def test_go_with_and_without_symbols(store, scratch, compiler):
    signatures = []
    for options in ([], ["-ldflags=-s -w"], ["-ldflags=-s -w", "-buildmode=pie"]):
        program = build_go(scratch / f"panics{len(signatures)}", *options, compiler=compiler)
        records = {how: answer(store, program, how, keep="stacks" if options else "full") for how in GO_BUGS}
        for how, (function, message) in GO_BUGS.items():
            assert function in records[how]["frames"][:2] and message in records[how].get("message", ""), (options, how)
            assert re.search(r"^main\..* at .*panics.go:\d+$", records[how]["location"])
        assert re.search(r" sync.\(\*Mutex\).Unlock .*\[inlined\]", records["fatal"]["trace"])
        signatures.append([record["signature"] for record in records.values()])
    assert signatures[0] == signatures[1] == signatures[2] and len(set(signatures[0])) == 3


@pytest.mark.long
def test_go_frames_are_those_that_delve_shows(store, scratch):
    program = build_go(scratch / "panics", compiler=OLD_GO)
    record = answer(store, program, "fatal", keep="full")
    shown = run("dlv", "core", "--allow-non-terminal-interactive", program, record["core"], input="bt\nquit\n").stdout
    theirs = [(name, int(line)) for name, line in re.findall(r" in ((?:main|sync)\.\S+)\n +at \S+:(\d+)", shown)]
    assert [frame for frame in frames_of(record) if frame[0].startswith(("main.", "sync."))] == theirs and len(
        theirs
    ) > 3


def test_a_go_module_gives_its_version(store, scratch):
    (scratch / "go.mod").write_text("module example.org/ledger\ngo 1.18\n")
    shutil.copy(SOURCES / "panics.go", scratch)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "go.mod", "panics.go"], ["commit", "-m", "First"]):
        run(*git, *words, cwd=scratch)
    run("go", "build", "-buildvcs=true", "-o", "ledger", cwd=scratch, env=os.environ | {"GOCACHE": "/tmp/corecatch-go"})
    record = answer(store, scratch / "ledger", "nil")
    assert record["package"] == "example.org/ledger"
    assert run("git", "rev-parse", "HEAD", cwd=scratch).stdout[:12] in record["version"]


@pytest.mark.parametrize("compiler", ["rustc", *long("/usr/bin/rustc")])
def test_rust(store, scratch, compiler):
    bugs = {"port": ("panics::read_port", "the port is no number"), "shard": ("panics::pick_shard", "out of bounds")}
    signatures = []
    for options in ([], ["-C", "metadata=other", "-C", "symbol-mangling-version=v0"], ["-C", "strip=symbols"]):
        program = build_rust(scratch / f"panics{len(signatures)}", *options, compiler=compiler)
        records = {how: answer(store, program, how, with_output=True) for how in bugs}
        for how, (function, message) in bugs.items():
            assert message in records[how]["message"] and records[how]["cause"] == "A Rust panic."
            assert "strip=symbols" in options or records[how]["frames"][0] == function
        signatures.append([record["signature"] for record in records.values()])
        assert len(set(signatures[-1])) == 2
    assert signatures[0] == signatures[1]


def line_of(text):
    lines = (SOURCES / "lookup.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


@pytest.mark.parametrize("version", ["3.11", *long("3.10", "3.12", "3.13", "3.14")])
def test_python(store, version):
    python = "/usr/bin/python3" if version == "3.11" else CACHE / f"python-{version}/bin/python"
    record = answer(store, python, SOURCES / "lookup.py", keep="full")
    ours = frames_of(record)
    assert ours[1] == ("größe", line_of("return ctypes.string_at(")) and ("serve", line_of("[größe()")) in ours
    assert record["location"].startswith("größe at ") and f"lookup.py:{line_of('sleep(600)')}" in record["trace"]

    if version != "3.11":
        shown = run(CACHE / "pystack/bin/pystack", "core", "--no-color", record["core"], python).stdout
        (thread,) = (part for part in shown.split("Traceback for thread") if "in serve" in part)
        theirs = re.findall(r"line (\d+), in (\S+)", thread)[::-1]
        assert [line for _, line in ours] == [int(line) for line, _ in theirs]
        # pystack garbles a name that is not ASCII.
        assert all(name == theirs[index][1] for index, (name, _) in enumerate(ours) if name.isascii())

    without_heap = answer(store, python, SOURCES / "lookup.py")
    assert "need the full core" in without_heap["trace"] and without_heap["signature"] == record["signature"]


def test_the_package_manager_gives_the_version(store):
    record = answer(store, "/bin/dash", "-c", "kill -SEGV $$")
    assert (record["package"], record["version"]) == ("dash", run("dpkg-query", "-Wf", "${Version}", "dash").stdout)


def test_node_out_of_memory(store):
    script = "const kept = []; for (;;) kept.push(new Array(9999).fill(0))"
    record = answer(store, shutil.which("node"), "--max-old-space-size=16", "-e", script, with_output=True)
    assert record["cause"] == "Node ran out of memory." and "JavaScript heap out of memory" in record["message"]


def answer_of_server(store, folder):
    (core,) = wait_for(lambda: list(folder.rglob("core")) + list(folder.rglob("core.[0-9]*")))
    return trace_with_all_binaries(store, store.add(core))


def test_redis_debug_segfault(store, scratch):
    argv = ["redis-server", "--port", 0, "--unixsocket", scratch / "socket", "--enable-debug-command", "yes"]
    with running(*argv, cwd=scratch, stdout=subprocess.DEVNULL, preexec_fn=allow_cores) as server:
        wait_for((scratch / "socket").exists)
        run("redis-cli", "-s", scratch / "socket", "debug", "segfault", check=False)
        server.wait()
    record = answer_of_server(store, scratch)
    assert record["frames"][0] == "debugCommand" and record["fault_address"] and "its own handler" in record["cause"]


def has_ended(pid):
    return not os.path.exists(f"/proc/{pid}")


@pytest.mark.long
def test_a_postgresql_backend(store, scratch):
    programs, data, nobody = CACHE / "postgresql/bin", scratch / "data", as_user(65534)
    data.mkdir()
    os.chown(data, 65534, 65534)
    run(programs / "initdb", "-U", "test", data, **nobody)
    options = ["-D", data, "-k", data, "-c", "listen_addresses=", "-c", "shared_buffers=1MB"]
    psql = [programs / "psql", "-h", data, "-U", "test", "-At", "postgres", "-c"]
    with running(
        programs / "postgres", *options, stderr=subprocess.DEVNULL, preexec_fn=allow_cores, **nobody
    ) as server:
        wait_for(lambda: run(*psql, "select", check=False).returncode == 0)
        with running(*psql, "select pg_sleep(600)", stderr=subprocess.DEVNULL):
            query = "select pid from pg_stat_activity where wait_event = 'PgSleep'"
            backend = int(wait_for(lambda: run(*psql, query).stdout.strip()))
            os.kill(backend, signal.SIGABRT)
            wait_for(lambda: has_ended(backend))
        server.send_signal(signal.SIGQUIT)
        server.wait()
    record = answer_of_server(store, data)
    assert record["sender_pid"] == os.getpid() and f"PID {os.getpid()}" in record["cause"]
    assert all(f" {name} (postgres" in record["trace"] for name in ("pg_sleep", "PostgresMain", "PostmasterMain"))


@pytest.mark.long
def test_an_nginx_worker(store, scratch):
    (scratch / "nginx.conf").write_text(
        f"daemon off; user root; pid {scratch}/pid; working_directory {scratch}; events {{}}"
    )
    argv = [CACHE / "nginx/usr/sbin/nginx", "-e", "stderr", "-p", scratch, "-c", scratch / "nginx.conf"]
    with running(*argv, stderr=subprocess.DEVNULL, preexec_fn=allow_cores) as master:
        worker = int(wait_for(lambda: run("pgrep", "-P", master.pid, "-f", "worker", check=False).stdout))
        wait_for(lambda: "poll" in open(f"/proc/{worker}/wchan").read())
        os.kill(worker, signal.SIGSEGV)
        wait_for(lambda: has_ended(worker))
        master.terminate()
        master.wait()
    record = answer_of_server(store, scratch)
    assert "ngx_process_events_and_timers" in record["frames"] and "SIGSEGV was sent by" in record["cause"]
