"""The privileged programs parse nothing, and a reader that has been taken over can harm nothing but its own crash."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from cores import make_core
from helpers import as_user, installed_copy, same_bytes
from product import BUILD, CLI, DAEMON, HANDLER, PROGRAMS, STORER, run, running, wait_for

READER_UID = 65533  # where no package has made the user
ESCAPES = "crash store host create input socket signal peek fork exec"


class Hostile:
    """A copy of the installed programs, in which one has been replaced."""

    def __init__(self, scratch, store):
        self.store = store
        self.root = installed_copy(scratch)

    def replace(self, name, *plan):
        program = shutil.copy(PROGRAMS / f"hostile-{name}", self.root / f"libexec/corecatch-{name}")
        Path(f"{program}.plan").write_text("\n".join(map(str, plan)))
        return program

    def handle(self, core, pipe, through=()):
        """Gives the new record."""
        argv = [*through, self.root / "libexec/corecatch-handler", self.store.option]
        with open(core, "rb") as file:
            run(*argv, text=False, **({"input": file.read()} if pipe else {"stdin": file}))
        return max(self.store.records(), key=lambda record: record["received_usec"])

    def once(self):
        return run(self.root / "libexec/corecatchd", self.store.option, "--once", stderr=subprocess.STDOUT).stdout

    def cli(self, *words, **options):
        return run(self.root / "bin/corecatch", self.store.option, *words, check=False, **options)


@pytest.fixture
def hostile(scratch, store):
    return Hostile(scratch, store)


@pytest.fixture
def targets(scratch, store, tiny_core):
    """What the escapes aim at, in the order of a plan. Nothing but the sandbox guards the last three."""
    other = store.add(tiny_core)
    store.once()
    (scratch / "public").mkdir()
    (scratch / "public").chmod(0o777)
    (scratch / "public/file").write_text("anybody may read this")
    with running("sleep", "600", **as_user(READER_UID)) as neighbour:
        files = store.record(other)["core"], store.crashes / f"{other['id']}.json", scratch / "public/file"
        yield *files, scratch / "public", neighbour.pid


def defined_functions(*files):
    lines = run("nm", "--defined-only", "--extern-only", *files).stdout
    return set(re.findall(r" T (\w+)", lines))


def test_the_handler_has_no_code_of_the_store_and_the_storer_none_that_takes_a_process():
    of_store, of_handler = (defined_functions(BUILD / f"src/{name}/lib{name}.a") for name in ("store", "handler"))
    assert "writer_open" in of_store & defined_functions(STORER)
    assert not of_store & defined_functions(HANDLER)
    assert not (of_handler | {"process_open", "process_open_memory"}) & defined_functions(STORER)


@pytest.mark.parametrize(
    "program", [HANDLER, STORER, DAEMON, CLI, Path(f"{HANDLER}-static")], ids=lambda path: path.name
)
def test_a_privileged_program_links_no_parser(program):
    parsers = defined_functions(*(BUILD / "src/confined").glob("*.a"))
    assert {"core_head_read", "link_map_read", "script_ends_with", "job_unpack", "runtimes_explain"} <= parsers
    assert "main" in defined_functions(program)
    assert not parsers & defined_functions(program)
    assert not re.search(r"lib(archive|elf|dw)\b", run("readelf", "--dynamic", program).stdout)


def test_every_escape_works_without_the_sandbox(hostile, targets, scratch):
    with open(scratch / "input", "w+") as file:
        print("text", file=file, flush=True)
        assert run(hostile.replace("reader", "unconfined", *targets), stdin=file).stdout.strip() == ESCAPES


def test_a_reader_that_is_taken_over_cannot_escape(hostile, targets, core):
    hostile.replace("reader", "file escape", *targets)
    assert hostile.handle(core, pipe=False)["cmdline"] == "none"


@pytest.mark.parametrize(
    ("plan", "without", "worked"),
    [
        ("unconfined", "", "crash store host create socket signal peek fork exec climb set-id capability"),
        ("confined", "", "none"),
        ("confined", "-sys_chroot", "crash store"),  # Landlock takes the place of chroot, and both are in the store
    ],
    ids=["unconfined", "chroot", "landlock"],
)
def test_a_storer_that_is_taken_over_cannot_escape(hostile, targets, store, core, plan, without, worked):
    if without and "landlock" not in run("sh", "-c", "dmesg; cat /proc/kallsyms").stdout:
        pytest.skip("this kernel has no Landlock")
    hostile.replace("storer", plan, *targets)
    hostile.handle(core, pipe=True, through=["setpriv", f"--bounding-set={without or '-wake_alarm'}"])
    assert (store.path / "escapes").read_text().split() == worked.split()


def test_a_packer_that_is_taken_over_cannot_escape(hostile, targets):
    hostile.replace("packer", "record escape", *targets)
    assert hostile.cli("info", targets[1]).stderr.endswith("cannot be read: none\n")


def test_a_tracer_that_is_taken_over_cannot_escape(hostile, targets, store, tiny_core):
    hostile.replace("tracer", "", *targets)
    record = store.add(tiny_core)
    hostile.once()
    assert store.record(record)["message"].strip() == "none"


def test_a_courier_that_is_taken_over_has_only_the_network(hostile, targets, store, scratch):
    run("strip", "-o", scratch / "stripped", PROGRAMS / "crasher")
    store.configure("DebuginfodURLs=http://127.0.0.1:1")
    hostile.replace("courier", "download escape", *targets)
    record = store.add(make_core(scratch / "core", program=scratch / "stripped"))
    hostile.once()
    assert store.record(record)["symbols_error"].endswith("failed: socket .")


def test_a_reader_has_no_privileges_and_only_its_socket_before_it_is_asked(store, core):
    with open(core, "rb") as unrelated, store.start_handler(pass_fds=[unrelated.fileno()]) as handler:
        children = Path(f"/proc/{handler.pid}/task/{handler.pid}/children")
        reader = Path("/proc", wait_for(children.read_text).strip())
        wait_for(lambda: re.search(r"(?s)State:\tS.*NoNewPrivs:\t1.*Seccomp:\t2", (reader / "status").read_text()))
        status = dict(line.split(":", 1) for line in (reader / "status").read_text().splitlines())
        held = {fd.readlink() for fd in (reader / "fd").iterdir()}
        environment = (reader / "environ").read_bytes()
        is_dumpable = (reader / "mem").stat().st_uid != 0
        handler.communicate(core.path.read_bytes())
    assert set(status["Uid"].split() + status["Gid"].split()) == {str(READER_UID)}
    assert not status["Groups"].strip()
    assert {int(status[name], 16) for name in ("CapPrm", "CapEff", "CapInh", "CapAmb")} == {0}
    assert [str(path)[:7] for path in held] == ["socket:"]
    assert not environment
    assert not is_dumpable


FAILURES = {
    "die": "was killed by SIG",
    "hang": "timed out",
    "spin": "timed out",
    "chatter": "timed out",
    "babble": "cannot be right",
    "flood": "cannot be right",
    "far": "cannot be right",
}
LIES = dict.fromkeys(["notes", "count", "offset", "tail"], "cannot be right")


@pytest.mark.parametrize(
    ("job", "deed"),
    [*(("stream", deed) for deed in FAILURES | LIES), *(("stacks", deed) for deed in FAILURES), ("file", "die")],
)
def test_a_reader_that_fails_costs_no_core(hostile, store, core, job, deed):
    store.configure("MaxStall=4s")
    hostile.replace("reader", f"{job} {deed} once")
    record = hostile.handle(core, pipe=job == "stream")
    assert record["outcome"] == "complete"
    assert same_bytes(record["core"], core)
    assert record["comm"] == "crasher"
    assert (FAILURES | LIES)[deed] in record["reader_error"]
    assert store.files() == [f"{record['id']}.core", f"{record['id']}.json"]
    store.once()
    assert "write_through_bad_pointer" in store.record(record)["trace"]


@pytest.mark.parametrize(("job", "deed"), [("stream", "spin"), ("stacks", "spin"), ("stacks", "chatter")])
def test_a_reader_that_hangs_on_a_busy_cpu_costs_no_core(hostile, store, core, job, deed):
    """It would use up its own time only after MaxStall had ended the capture."""
    store.configure("MaxStall=8s")
    hostile.replace("reader", f"{job} {deed} once")
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0))]
    busy = [*pinned, "sh", "-c", "while :; do :; done"]
    with running(*busy), running(*busy):
        record = hostile.handle(core, pipe=job == "stream", through=pinned)
    assert record["outcome"] == "complete"
    assert same_bytes(record["core"], core)
    assert "timed out" in record["reader_error"]


def test_without_any_reader_the_stream_is_kept_and_not_called_complete(hostile, store, core):
    os.unlink(hostile.root / "libexec/corecatch-reader")
    record = hostile.handle(core, pipe=True)
    assert record["outcome"] == "truncated"
    assert "could not be checked" in record["reason"]
    assert same_bytes(record["core"], core)
    assert "No such file" in record["reader_error"]


@pytest.mark.parametrize("deed", ["die", "far", "flood"])
def test_a_compression_that_goes_wrong_leaves_the_raw_core(hostile, store, core, deed):
    record = store.add(core)
    hostile.replace("reader", f"compress {deed}")
    assert FAILURES[deed] in hostile.once()
    assert same_bytes(store.record(record)["core"], core)
    assert not store.files("*.zst*")


def test_binaries_are_not_given_up_for_a_reader_that_failed(hostile, store, core):
    record = store.add(core)
    hostile.replace("reader", "page die once")
    hostile.once()
    store.once()
    assert "write_through_bad_pointer" in store.record(record)["trace"]


@pytest.mark.parametrize("deed", ["climb", "link", "far"])
def test_a_packer_cannot_have_root_write_outside_the_folder(hostile, store, tiny_core, scratch, deed):
    store.handle(tiny_core)
    store.cli("export", "-o", scratch / "bundle.tar.zst")
    (scratch / "tmp").mkdir()
    hostile.replace("packer", f"unpack {deed}")
    done = hostile.cli("import", scratch / "bundle.tar.zst", env={"TMPDIR": str(scratch / "tmp")})
    assert done.returncode == 1
    assert "cannot be right" in done.stderr
    assert not os.listdir(scratch / "tmp")
    assert len(json.loads(store.cli("list", "--json").stdout)) == 1
