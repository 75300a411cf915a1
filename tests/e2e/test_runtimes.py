"""Answers for Go, Rust, Python and Node, and for real servers. Delve and pystack are the judges."""

import os
import re
import shutil
import signal
import subprocess

import pytest
from cores import leaving_cores, make_core
from deaths import SOURCES, answer, build_go, build_rust, edit, frames_of, long, trace_with_all_binaries
from helpers import as_user
from product import CACHE, run, running, wait_for

OLD_GO = "/usr/lib/go-1.19/bin/go"
GO_BUGS = {
    "nil": ("main.audit", "nil pointer dereference"),
    "error": ("main.settle", "day 2 is still open"),
    "fatal": ("main.unlockTwice", "sync: unlock of unlocked mutex"),
}


@pytest.mark.parametrize("compiler", ["go", *long(OLD_GO)])
def test_go_with_and_without_symbols(store, scratch, compiler):
    signatures = []
    for options in ([], ["-ldflags=-s -w"], ["-ldflags=-s -w", "-buildmode=pie"]):
        program = build_go(scratch / f"panics-{len(signatures)}", *options, compiler=compiler)
        records = {how: answer(store, program, how, keep="stacks" if options else "full") for how in GO_BUGS}
        for how, (function, message) in GO_BUGS.items():
            assert function in records[how]["frames"][:2], (options, how)
            assert message in records[how].get("message", ""), (options, how)
            assert re.search(r"^main\..* at .*panics.go:\d+$", records[how]["location"])
        assert re.search(r" sync.\(\*Mutex\).Unlock .*\[inlined\]", records["fatal"]["trace"])
        signatures.append([record["signature"] for record in records.values()])
    assert signatures[0] == signatures[1] == signatures[2]
    assert len(set(signatures[0])) == 3


@pytest.mark.long
def test_go_frames_are_those_that_delve_shows(store, scratch):
    program = build_go(scratch / "panics", compiler=OLD_GO)
    record = answer(store, program, "fatal", keep="full")
    shown = run("dlv", "core", "--allow-non-terminal-interactive", program, record["core"], input="bt\nquit\n").stdout
    theirs = [(name, int(line)) for name, line in re.findall(r" in ((?:main|sync)\.\S+)\n +at \S+:(\d+)", shown)]
    assert [frame for frame in frames_of(record) if frame[0].startswith(("main.", "sync."))] == theirs
    assert len(theirs) > 3


@pytest.mark.parametrize("toolchain", ["local", *long("go1.27.3")])
def test_inlined_go_frames_of_a_stripped_program(store, scratch, toolchain):
    program = build_go(scratch / "p", "-ldflags=-s -w", source=SOURCES / "inlined.go", GOTOOLCHAIN=toolchain)
    ours = [frame for frame in frames_of(answer(store, program)) if frame[0].startswith("main.")]
    assert ours == [("main.gramsOf", 6), ("main.weigh", 8), ("main.load", 11), ("main.main", 13)]


def test_a_go_table_that_is_not_known_gives_no_names_and_says_so(store, scratch):
    program = build_go(scratch / "p", "-ldflags=-s -w", source=SOURCES / "inlined.go")
    core = make_core(scratch / "core", program=program, env={"GOTRACEBACK": "crash"}, stderr=subprocess.DEVNULL)
    record = store.add(core)
    store.once()
    kept = store.path / "binaries" / store.record(record)["binaries"][0]["file"]
    kept.write_bytes(kept.read_bytes().replace(b"\xf1\xff\xff\xff\0\0\1\x08", b"\xf9\xff\xff\xff\0\0\1\x08"))
    edit(store, record, trace=None, steps={})
    store.once()
    trace = store.record(record)["trace"]
    assert "this version of Go is not known" in trace
    assert "main." not in trace
    assert "runtime." not in trace


def test_a_fault_in_a_call_of_c_from_go_is_the_same_bug_after_a_rebuild(store, scratch):
    records = []
    for comment in ("one", "two"):
        (scratch / "native.go").write_text((SOURCES / "native.go").read_text() + f"// {comment}\n")
        records.append(
            answer(store, build_go(scratch / f"native.{comment}", source=scratch / "native.go", CGO_ENABLED="1"))
        )
    hashes = {re.search(r"_cgo_(\w+)_Cfunc", record["trace"])[1] for record in records}
    assert len(hashes) == 2
    assert records[0]["signature"] == records[1]["signature"]
    assert records[0]["frames"][0] == "read_grams"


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
        program = build_rust(scratch / f"panics-{len(signatures)}", *options, compiler=compiler)
        records = {how: answer(store, program, how, with_output=True) for how in bugs}
        for how, (function, message) in bugs.items():
            assert message in records[how]["message"]
            assert records[how]["cause"] == "A Rust panic."
            assert "strip=symbols" in options or records[how]["frames"][0] == function
        signatures.append([record["signature"] for record in records.values()])
        assert len(set(signatures[-1])) == 2
    assert signatures[0] == signatures[1]


def test_a_rust_crate_may_be_named_like_the_runtime(store, scratch):
    record = answer(store, build_rust(scratch / "shop", "--crate-name=rust_shop"), "port")
    assert record["frames"][0] == "rust_shop::read_port"


@pytest.mark.parametrize("compiler", ["rustc", *long("/usr/bin/rustc")])
def test_a_panic_during_a_panic_gives_the_first_message(store, scratch, compiler):
    run(compiler, "-O", "-o", scratch / "twice", SOURCES / "twice.rs")
    record = answer(store, scratch / "twice", keep="full", with_output=True)
    assert record["message"].startswith("truck 1 is overloaded")
    assert "twice::load_truck" in record["frames"]


def line_of(text):
    lines = (SOURCES / "lookup.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


@pytest.mark.parametrize("version", ["3.11", *long("3.10", "3.12", "3.13", "3.14")])
def test_python(store, version):
    python = "/usr/bin/python3" if version == "3.11" else CACHE / f"python-{version}/bin/python"
    record = answer(store, python, SOURCES / "lookup.py", keep="full")
    ours = frames_of(record)
    assert ours[1] == ("größe", line_of("return ctypes.string_at("))
    assert ("serve", line_of("[größe()")) in ours
    assert record["location"].startswith("größe at ")
    assert f"lookup.py:{line_of('sleep(600)')}" in record["trace"]

    if version != "3.11":
        shown = run(CACHE / "pystack/bin/pystack", "core", "--no-color", record["core"], python).stdout
        (thread,) = (part for part in shown.split("Traceback for thread") if "in serve" in part)
        theirs = re.findall(r"line (\d+), in (\S+)", thread)[::-1]
        assert [line for _, line in ours] == [int(line) for line, _ in theirs]
        # pystack garbles a name that is not ASCII.
        assert all(name == theirs[index][1] for index, (name, _) in enumerate(ours) if name.isascii())

    without_heap = answer(store, python, SOURCES / "lookup.py")
    assert frames_of(without_heap) == ours
    assert without_heap["signature"] == record["signature"]


@pytest.mark.parametrize("version", ["3.11", *long("3.12", "3.13", "3.14", "3.14t", "3.15")])
def test_python_frames_are_those_of_its_own_traceback(store, version):
    python = "/usr/bin/python3" if version == "3.11" else CACHE / f"python-{version}/bin/python"
    record = answer(store, python, SOURCES / "workers.py", keep="full", with_output=True)
    theirs = [(name, int(line)) for line, name in re.findall(r'File ".*", line (\d+), in (\S+)', record["last_output"])]
    assert frames_of(record)[1:] == theirs[::-1]
    assert [name for name, _ in theirs[-2:]] == ["sort", "__init__"]


@pytest.mark.long
def test_a_python_that_is_not_known_gives_no_frames_and_says_so(store, scratch):
    core = make_core(scratch / "core", SOURCES / "workers.py", program=CACHE / "python-3.15/bin/python")
    core.path.write_bytes(re.sub(rb"(?s)(xdebugpy..)\x0f\x03", b"\\1\x63\x03", core.path.read_bytes()))
    trace = trace_with_all_binaries(store, store.add(core))["trace"]
    assert "this version of Python is not known" in trace
    assert "Python frames of" not in trace


def test_python_frames_outlast_the_core_in_a_retrace(store):
    before = answer(store, "/usr/bin/python3", SOURCES / "lookup.py", keep="full")
    os.unlink(before["core"])
    store.cli("retrace")
    after = store.record(before)
    assert frames_of(after) == frames_of(before)
    assert after["location"] == before["location"]


def test_a_script_is_its_own_build(store, scratch):
    seen = []
    for comment in ("one", "one", "two"):
        (scratch / "a.py").write_text(f"import os; os.abort()  # {comment}")
        last = answer(store, "/usr/bin/python3", scratch / "a.py")
        seen.append(store.cli("info").stdout)
    oldest = store.records()[0]["script_id"]
    assert f"first in script {oldest[:12]}\n" in seen[1]
    assert f"first in script {oldest[:12]}, and now in another build" in seen[2]
    assert last["build_id"] == store.records()[0]["build_id"]


def test_the_package_manager_gives_the_version(store):
    record = answer(store, "/bin/dash", "-c", "kill -SEGV $$")
    assert (record["package"], record["version"]) == ("dash", run("dpkg-query", "-Wf", "${Version}", "dash").stdout)


def test_node_out_of_memory(store):
    script = "const kept = []; for (;;) kept.push(new Array(9999).fill(0))"
    record = answer(store, shutil.which("node"), "--max-old-space-size=16", "-e", script, with_output=True)
    assert record["cause"] == "Node ran out of memory."
    assert "JavaScript heap out of memory" in record["message"]


@pytest.mark.parametrize("node", [shutil.which("node"), *long(CACHE / "nodejs/bin/node")], ids=["system", "newest"])
def test_an_exception_of_node_gives_its_text_and_its_frames(store, node):
    words = [node, "--abort-on-uncaught-exception", SOURCES / "uncaught.js"]
    weigh, book, again = (answer(store, *words, how, with_output=True) for how in ("weigh", "book", "book"))
    assert weigh["message"].startswith("TypeError: Cannot read")
    assert book["message"] == "RangeError: no truck is free"
    assert (frames_of(weigh)[0], frames_of(book)[0]) == (("weighParcel", 3), ("bookTruck", 7))
    assert weigh["signature"] != book["signature"] == again["signature"]
    assert "JavaScript" in book["cause"]

    without_log = answer(store, *words, "book", keep="full")
    assert (without_log["message"], without_log["signature"]) == (book["message"], book["signature"])


@pytest.mark.long
def test_ruby_gives_its_verdict_and_the_frame_that_called_its_reporter(store, scratch):
    source = 'void rb_bug(const char *, ...); void weigh(void) { rb_bug("parcel %d has no weight", 7); }'
    run("cc", "-x", "c", "-shared", "-fPIC", "-o", scratch / "scale.so", "-", input=source)
    script = f"""require 'fiddle'
        Fiddle::Function.new(Fiddle.dlopen('{scratch}/scale.so')['weigh'], [], 0, need_gvl: true).call"""
    record = answer(store, "/usr/bin/ruby", "-e", script, keep="full", with_output=True)
    assert record["message"] == "parcel 7 has no weight"
    assert "Ruby" in record["cause"]
    assert record["location"] == "weigh"


@pytest.mark.long
def test_php_gives_its_verdict(store):
    script = """$c = FFI::cdef('void _efree(void *); void *aligned_alloc(size_t, size_t);');
        $c->_efree(FFI::cast('char *', $c->aligned_alloc(1 << 21, 1 << 21)) + 4096);"""
    record = answer(store, "/usr/bin/php", "-r", script, with_output=True)
    assert record["message"] == "zend_mm_heap corrupted"


@pytest.mark.long
def test_dotnet_gives_its_verdicts_and_its_assembly(store, scratch):
    dotnet = CACHE / "dotnet/lib/dotnet/dotnet"
    variables = {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_NOLOGO": "1"}
    variables |= {"DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1", "HOME": str(scratch), "TMPDIR": str(scratch)}
    version = run(dotnet, "--version", env=os.environ | variables).stdout.split(".")[0]
    settings = (
        f"<OutputType>Exe</OutputType><TargetFramework>net{version}.0</TargetFramework><UseAppHost>false</UseAppHost>"
    )
    (scratch / "p").mkdir()
    (scratch / "p/depot.csproj").write_text(
        f'<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>{settings}</PropertyGroup></Project>'
    )
    (scratch / "p/nuget.config").write_text("<configuration><packageSources><clear/></packageSources></configuration>")
    shutil.copy(SOURCES / "failfast.cs", scratch / "p")
    run(dotnet, "build", "--disable-build-servers", "-o", scratch / "o", cwd=scratch / "p", env=os.environ | variables)
    (scratch / "dotnet").symlink_to(dotnet)

    options = {"keep": "full", "with_output": True, "environment": variables}
    thrown, failed = (
        answer(store, scratch / "dotnet", scratch / "o/depot.dll", *words, **options) for words in ([], ["x"])
    )
    assert thrown["message"] == "System.InvalidOperationException: no truck is free"
    assert frames_of(thrown)[0][1] == 4
    assert failed["message"] == "the ledger does not balance"
    assert thrown["program"].endswith("/depot.dll")


def answer_of_server(store, folder):
    (core,) = wait_for(lambda: list(folder.rglob("core")) + list(folder.rglob("core.[0-9]*")))
    return trace_with_all_binaries(store, store.add(core))


def answer_of_redis(store, scratch, command):
    argv = ["redis-server", "--port", 0, "--unixsocket", scratch / "socket", "--enable-debug-command", "yes"]
    argv += ["--crash-memcheck-enabled", "no"]  # that test of its memory now and then crashes itself
    with running(*leaving_cores(), *argv, cwd=scratch, stdout=subprocess.DEVNULL) as server:
        wait_for((scratch / "socket").exists)
        run("redis-cli", "-s", scratch / "socket", "debug", command, check=False)
        server.wait()
    return answer_of_server(store, scratch)


def test_redis_debug_segfault(store, scratch):
    record = answer_of_redis(store, scratch, "segfault")
    assert record["frames"][0] == "debugCommand"
    assert record["fault_address"]
    assert "its own handler" in record["cause"]


@pytest.mark.parametrize(("command", "message"), [("assert", "1 == 2"), ("panic", "DEBUG PANIC called at")])
def test_redis_gives_its_verdict_without_its_log(store, scratch, command, message):
    store.configure("Keep=stacks")
    record = answer_of_redis(store, scratch, command)
    assert message in record["message"]
    assert "debugCommand" in record["frames"][:2]


AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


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
    with running(*leaving_cores(), *AS_NOBODY, programs / "postgres", *options, stderr=subprocess.DEVNULL) as server:
        wait_for(lambda: run(*psql, "select", check=False).returncode == 0)
        with running(*psql, "select pg_sleep(600)", stderr=subprocess.DEVNULL):
            query = "select pid from pg_stat_activity where wait_event = 'PgSleep'"
            backend = int(wait_for(lambda: run(*psql, query).stdout.strip()))
            os.kill(backend, signal.SIGABRT)
            wait_for(lambda: has_ended(backend))
        server.send_signal(signal.SIGQUIT)
        server.wait()
    record = answer_of_server(store, data)
    assert record["sender_pid"] == os.getpid()
    assert f"PID {os.getpid()}" in record["cause"]
    assert all(f" {name} (postgres" in record["trace"] for name in ("pg_sleep", "PostgresMain", "PostmasterMain"))


@pytest.mark.long
def test_a_panic_of_postgresql_is_found_without_its_log(store, scratch):
    programs, data, nobody = CACHE / "postgresql/bin", scratch / "data", as_user(65534)
    data.mkdir()
    os.chown(data, 65534, 65534)
    run(programs / "initdb", "-U", "test", data, **nobody)
    script = f"copy (select) to program 'chmod 0 {data}/global/pg_control'\ncheckpoint\n"
    argv = [programs / "postgres", "--single", "-D", data, "-c", "shared_buffers=1MB", "postgres"]
    run(*leaving_cores(), *AS_NOBODY, *argv, input=script, check=False, cwd="/")
    record = answer_of_server(store, data)
    assert "pg_control" in record["message"]
    assert record["frames"][0] == "update_controlfile"


@pytest.mark.long
def test_an_nginx_worker(store, scratch):
    (scratch / "nginx.conf").write_text(
        f"daemon off; user root; pid {scratch}/pid; working_directory {scratch}; events {{}}"
    )
    argv = [CACHE / "nginx/usr/sbin/nginx", "-e", "stderr", "-p", scratch, "-c", scratch / "nginx.conf"]
    with running(*leaving_cores(), *argv, stderr=subprocess.DEVNULL) as master:
        master_pid = wait_for(lambda: (scratch / "pid").exists() and (scratch / "pid").read_text().strip())
        worker = int(wait_for(lambda: run("pgrep", "-P", master_pid, "-f", "worker", check=False).stdout))
        wait_for(lambda: "poll" in open(f"/proc/{worker}/wchan").read())
        os.kill(worker, signal.SIGSEGV)
        wait_for(lambda: has_ended(worker))
        master.terminate()
        master.wait()
    record = answer_of_server(store, scratch)
    assert "ngx_process_events_and_timers" in record["frames"]
    assert "SIGSEGV was sent by" in record["cause"]
