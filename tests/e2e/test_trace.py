"""Traces, signatures, kept binaries and debug."""

import os
import re
import resource
import shutil

import pytest
from cores import make_core
from helpers import Journal, backtrace, build_twins, private_mounts
from product import CRASHER, DAEMON, PROGRAMS, run


def traced(store, core, *arguments, **options):
    record = store.add(core, *arguments, **options)
    store.once()
    return store.record(record)


@pytest.mark.parametrize("pipe", [False, True])
def test_a_trace_has_functions_lines_threads_and_packages(store, core, pipe):
    record = traced(store, core, pipe=pipe)
    first = record["trace"].splitlines()[1]
    assert " write_through_bad_pointer (crasher + 0x" in first
    assert "crasher.c:" in first
    assert record["trace"].count("idle_thread") == 1
    assert "Stack trace of 2 threads" in record["trace"]
    assert record["stacks"]
    exe = record["binaries"][0]
    assert exe["build_id"] in run("readelf", "-n", CRASHER).stdout
    assert exe["package"]["name"] == "crasher-package"
    shown = store.cli("info", "--all").stdout
    assert first in shown
    assert "address not mapped) at 0x1234" in shown
    assert "crasher-package 1.2-3" in shown


@pytest.mark.parametrize("pipe", [False, True])
def test_the_stacks_of_very_many_threads_are_compressed_and_serve_every_verb(store, cores, scratch, pipe):
    record = traced(store, cores("threads=3000"), pipe=pipe)
    assert "Stack trace of 3000 threads" in record["trace"]
    assert record["stacks"].endswith(".stacks.zst")
    assert os.path.getsize(record["stacks"]) <= os.path.getsize(record["core"])

    store.cli("dump", "--stacks", "-o", scratch / "stacks")
    assert (scratch / "stacks").read_bytes() == run("zstd", "-dc", record["stacks"], text=False).stdout
    store.cli("export", "--redact", "-o", scratch / "bundle.tar.zst")
    assert "write_through_bad_pointer" in store.cli("info", scratch / "bundle.tar.zst").stdout
    store.cli("rm", record["id"])
    assert store.files() == []


BUGS = {
    "segv": "write_through_bad_pointer",
    "other": "read_through_bad_pointer",
    "assert": "check_invariant",
    "abort": "fail_now",
    "nullcall": "call_through_null",
    "overflow": "recurse_even",
    "altstack": "write_through_bad_pointer",
}


def test_one_signature_for_each_bug(store, scratch):
    store.configure("Keep=stacks")
    for how in BUGS:
        for again in range(2):
            store.handle(make_core(scratch / f"{how}{again}", f"how={how}", env={"PADDING": "x" * 333 * again}))
    store.once()

    records = store.records()
    assert [record["frames"][0] for record in records] == [name for name in BUGS.values() for _ in range(2)]
    signatures = [record["signature"] for record in records]
    assert signatures[::2] == signatures[1::2]
    assert len(set(signatures)) == len(set(BUGS.values()))
    assert [line.split()[0] for line in store.cli("top").stdout.splitlines()] == ["COUNT", "4"] + ["2"] * 5
    for record in records[::2]:
        assert " main (" in backtrace(store, record["id"], command="bt -3"), record["cmdline"]


def test_cxx_that_terminates(store, scratch):
    record = traced(store, make_core(scratch / "core", program=PROGRAMS / "terminate"))
    assert "shop::Basket::price(unsigned int) const" in record["trace"]
    assert not any("terminate" in name or "abort" in name for name in record["frames"])


def test_python(store, scratch):
    core = make_core(scratch / "core", "-c", "import ctypes; ctypes.string_at(0)", program="/usr/bin/python3")
    store.configure("Keep=stacks")
    assert "ffi_call" in traced(store, core)["trace"]
    assert "ffi_call" in backtrace(store)
    assert "Py_BytesMain" in backtrace(store)


def test_binaries_are_kept_once_and_go_with_the_last_crash(store, scratch):
    program = shutil.copy(CRASHER, scratch)
    core = make_core(scratch / "core", program=program)
    first, second = traced(store, core), traced(store, core)
    assert len(os.listdir(store.path / "binaries")) == len(first["binaries"]) == 3

    shutil.copy("/bin/true", program)
    store.cli("rm", first["id"])
    assert "write_through_bad_pointer ()" in backtrace(store, second["id"])
    store.cli("rm", second["id"])
    assert not os.listdir(store.path / "binaries")


@pytest.mark.parametrize("is_replaced_first", [False, True])
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_another_file_at_the_path_is_never_taken_for_the_program(store, scratch, build_id, is_replaced_first):
    program, successor = build_twins(scratch, f"-Wl,--build-id={build_id}")
    core = make_core(scratch / "core", program=program)
    if not is_replaced_first:
        store.handle(core)
    shutil.copy(successor, program)
    if is_replaced_first:
        store.handle(core)

    assert " new (" not in store.cli("debug", "--", "-nx", "-batch", "-ex", "bt", check=False).stdout
    store.once()
    record = store.only_record()
    assert record["binaries"][0]["file"] is None
    assert " new (" not in record["trace"]
    assert re.search(rf"Not kept: {program}: The file has (changed|no build ID)", store.cli("info").stdout)


def test_of_1100_libraries_those_on_the_stack_are_kept(store, scratch):
    for name in ["last", *(f"lib{number}" for number in range(1100))]:
        shutil.copy(PROGRAMS / "plugin.so", scratch / f"{name}.so")
    record = traced(store, make_core(scratch / "core", f"load={scratch}/lib*.so", f"through={scratch}/last.so"))
    assert all(f" {name} (" in record["trace"] for name in ("abort", "plugin_call", "main"))
    assert sum(binary["file"] is not None for binary in record["binaries"]) == 1024
    shown = store.cli("debug", "--", "-nx", "-batch", "-ex", "bt", preexec_fn=limit_descriptors).stdout
    assert " plugin_call (" in shown
    assert " main (" in shown


def limit_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 4096))


def test_a_build_id_proves_nothing(store, scratch):
    data = CRASHER.read_bytes()
    for name, content in {"real": data, "forged": data.replace(b"unknown how=", b"UNKNOWN HOW=")}.items():
        (scratch / name).write_bytes(content)
        (scratch / name).chmod(0o755)
        kept = traced(store, make_core(scratch / f"core-{name}", program=scratch / name))["binaries"][0]
        assert (store.path / "binaries" / kept["file"]).read_bytes() == content


@pytest.mark.parametrize(
    ("mode", "rights", "is_kept"),
    [
        (0o700, "--clear-groups", False),
        (0o750, "--groups=0", False),
        (0o750, "--groups=0 --bounding-set=-setgid", False),
        (0o700, "--clear-groups --bounding-set=-setuid", False),
        (0o755, "--groups=0", True),
    ],
)
def test_a_path_in_the_notes_is_opened_as_the_user_who_crashed(store, scratch, mode, rights, is_kept):
    program = shutil.copy(CRASHER, scratch)
    store.handle(make_core(scratch / "core", program=program), "u=1001", "g=1001", "d=1")
    os.chmod(program, mode)
    run("setpriv", *rights.split(), DAEMON, store.option, "--once")
    record = store.only_record()
    assert (record["binaries"][0]["file"] is not None) == is_kept
    assert ("write_through_bad_pointer" in record.get("trace", "")) == is_kept


def test_the_tracer_is_confined_before_it_reads(store, core, scratch):
    store.handle(core)
    run("strace", "-ff", "-o", scratch / "calls", DAEMON, store.option, "--once")
    (calls,) = (text for path in scratch.glob("calls.*") if 'corecatch-tracer", [' in (text := path.read_text()))
    before_reading = calls[: calls.index('"\\177", 1, 0')]
    for step in (
        "setresuid(65533",
        "RLIMIT_DATA, {",
        "RLIMIT_CPU, {",
        "SECCOMP_SET_MODE_FILTER",
    ):
        assert step in before_reading


def test_a_tracer_keeps_within_its_cgroup(store, core, scratch):
    store.handle(core)
    limits = "mkdir memory; echo 2000000000 | tee memory.max >memory/memory.limit_in_bytes"
    wrapper = private_mounts(f"mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup; {limits}")
    run(*wrapper, "strace", "-f", "-e", "prlimit64", "-o", scratch / "calls", DAEMON, store.option, "--once")
    limits = re.findall(r"RLIMIT_DATA, \{rlim_cur=(\d+),", (scratch / "calls").read_text())
    assert 400e6 < min(map(int, limits)) < 450e6


def test_once_prints_each_trace_once(store, cores):
    store.handle(cores("heap=40M"))
    assert store.once().stdout.count("write_through_bad_pointer (") == 1


def test_a_core_that_is_compressed_late_is_announced_under_its_new_name(store, core, scratch):
    store.handle(core)
    journal = Journal(scratch)
    for setting in ("Compress=no", "Compress=yes", "Compress=yes"):
        store.configure(setting)
        run(*journal.wrapper, DAEMON, store.option, "--once")
    first, second = journal.entries()
    assert second["COREDUMP_FILENAME"] == store.only_record()["core"] == first["COREDUMP_FILENAME"] + ".zst"
    assert second["COREDUMP_TIMESTAMP"] == first["COREDUMP_TIMESTAMP"]


def test_the_entry_that_coredumpctl_reads_is_sent_once(store, core, scratch):
    store.handle(core)
    journal = Journal(scratch)
    for _ in range(2):
        run(*journal.wrapper, DAEMON, store.option, "--once")
    (entry,) = journal.entries()
    assert (entry["MESSAGE_ID"], entry["PRIORITY"]) == ("fc2e22bc6ee647b6b90729ab34a250b1", "2")
    assert entry["COREDUMP_FILENAME"] == store.only_record()["core"]
    assert "write_through_bad_pointer" in entry["MESSAGE"]


def test_debug_cleans_up_and_runs_nothing_that_the_program_brought(store, scratch):
    source = f"""asm(".pushsection .debug_gdb_scripts, \\"MS\\",@progbits,1\\n.byte 4\\n"
        ".ascii \\"inline\\\\n\\"\\n.asciz \\"open('{scratch}/ran', 'w')\\\\n\\"\\n.popsection");
        int main(void) {{ __builtin_trap(); }}"""
    run("cc", "-g", "-x", "c", "-o", scratch / "sly", "-", input=source)
    (scratch / "home").mkdir()
    (scratch / "home/.gdbinit").write_text("set auto-load safe-path /\n")
    environment = os.environ | {"HOME": str(scratch / "home"), "TMPDIR": str(scratch / "home")}
    traced(store, make_core(scratch / "core", program=scratch / "sly"))

    assert " main (" in store.cli("debug", "--", "-batch", "-ex", "bt", env=environment).stdout
    assert not (scratch / "ran").exists()
    assert os.listdir(scratch / "home") == [".gdbinit"]
    run("gdb", "-batch", scratch / "sly", env=environment)
    assert (scratch / "ran").exists(), "plain gdb runs it, or this test shows nothing"
