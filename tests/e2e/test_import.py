"""corecatch import."""

import json
import os
import shutil

import pytest
from cores import make_core
from helpers import as_user, backtrace, build_twins, installed_copy, refusal
from product import CRASHER, MIB, TOP, Store, free_bytes, run, running, small_filesystem

BOOT = "0123456789abcdef0123456789abcdef"


def holds_the_core(store, core):
    return store.cli("dump", text=False).stdout == core.path.read_bytes()


def compressed(core, target, tool):
    with open(target, "wb") as file:
        run(tool, "-1", "-c", core, stdout=file)
    return target


@pytest.mark.parametrize("tool", [None, "zstd", "xz", "lz4", "gzip", "bzip2"])
def test_a_core_becomes_one_traced_crash(store, core, scratch, tool):
    given = compressed(core, scratch / "packed", tool) if tool else core
    assert store.cli("import", given).stdout.startswith("Imported ")
    record = store.only_record()
    assert (record["outcome"], record["pid"], record["signal"]) == ("complete", core.pid, 11)
    assert record["frames"][0] == "write_through_bad_pointer"
    assert record["imported_from"] == str(given)

    store.once()
    assert f"already, as {record['id']}" in store.cli("import", core).stdout
    assert store.only_record()
    assert holds_the_core(store, core)
    assert not store.files("import*")


def test_an_import_is_not_counted_hooked_uploaded_or_aged_out(store, core, tiny_core, scratch):
    hook = ["[Hook note]", f"Command=sh -c 'cat >>{scratch}/hooked'"]
    store.configure("MaxAge=1d", "Burst=1", f"UploadTo={scratch}/remote", *hook)
    os.utime(shutil.copy(core, scratch / "old"), (1_500_000_000, 1_500_000_000))
    store.cli("import", scratch / "old")
    store.once()
    assert not (scratch / "hooked").exists()
    assert not (scratch / "remote").exists()
    assert "crashes_total{" not in store.cli("metrics").stdout

    # The newest core would stay in any case.
    store.handle(tiny_core)
    assert store.add(core)["outcome"] == "complete"
    store.once()
    store.cli("prune")
    old = json.loads(store.cli("info", "--json", "2017").stdout)
    assert old["core"]
    assert old["time"].startswith("2017-07-14")
    assert old["id"] not in (scratch / "hooked").read_text()


@pytest.mark.parametrize("has_attributes", [True, False])
def test_the_store_of_systemd_coredump(store, core, tiny_core, scratch, has_attributes):
    """tests/guest/test_paged.py imports one that systemd-coredump itself has written."""
    theirs = scratch / "coredump"
    theirs.mkdir()
    path = compressed(core, theirs / f"core.my\\x2eapp.1001.{BOOT}.4711.1700000000000000.zst", "zstd")
    shutil.copy(tiny_core, theirs / f"core.tiny32.0.{BOOT}.4712.1700000060000000")
    (theirs / ".#core.unfinished").write_text("x")
    if has_attributes:
        for key, value in {"gid": "1002", "hostname": "db7", "comm": "my.app", "signal": "11"}.items():
            os.setxattr(path, f"user.coredump.{key}", value.encode())

    for _ in range(2):
        store.cli("import", theirs)
    first, second = store.records()
    assert [first[key] for key in ("pid", "uid", "boot_id", "time")] == [4711, 1001, BOOT, "2023-11-14T22:13:20Z"]
    assert second["pid"] == 4712
    assert len(os.listdir(theirs)) == 3
    if has_attributes:
        assert [first[key] for key in ("gid", "hostname", "comm")] == [1002, "db7", "my.app"]


@pytest.mark.parametrize(("words", "outcome"), [([], "complete"), (["--stacks"], "stacks"), (["--redact"], "stacks")])
def test_a_bundle_brings_its_record_and_its_binaries(store, scratch, words, outcome):
    (scratch / "there").mkdir()
    there, program = Store(scratch / "there"), shutil.copy(CRASHER, scratch / "shop")
    there.handle(make_core(scratch / "core", "heap=1M", program=program))
    there.once()
    there.cli("export", "-o", scratch / "b.tar.zst", *words)
    os.unlink(program)

    for _ in range(2):
        store.cli("import", scratch / "b.tar.zst")
    store.once()
    record, original = store.only_record(), there.only_record()
    assert record["outcome"] == outcome
    assert all(record[key] == original[key] for key in ("id", "signature", "trace"))
    assert "write_through_bad_pointer" in backtrace(store)
    assert "already" in there.cli("import", scratch / "b.tar.zst").stdout
    assert there.only_record()


def test_a_bundle_of_the_first_release(store):
    store.cli("import", TOP / "tests/fixtures/bundle-1.tar.zst")
    record = store.only_record()
    assert (record["hostname"], record["frames"][0]) == ("example", "tiny_fault")
    assert "tiny_fault" in backtrace(store)


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_exe_names_the_program_and_another_is_refused(store, scratch, build_id):
    ran = build_twins(scratch, f"-Wl,--build-id={build_id}")[0]
    core = make_core(scratch / "core", program=ran)
    moved = ran.rename(scratch / "moved")
    assert f"{CRASHER} does not match" in refusal(store, "import", core, "--exe", CRASHER)
    assert not store.files()
    if build_id != "none":
        assert f"{scratch}/new does not match" in refusal(store, "import", core, "--exe", scratch / "new")
    store.cli("import", core, "--exe", moved)
    moved.unlink()
    assert store.only_record()["frames"][0] == "ran"
    assert " ran (" in backtrace(store)


def test_a_sysroot_gives_the_files_that_match_and_the_others_are_named(store, scratch):
    ran, new = build_twins(scratch)
    core = make_core(scratch / "core", program=ran)
    root = scratch / "root"
    (libc,) = (line.split()[2] for line in run("ldd", ran).stdout.splitlines() if "libc.so" in line)
    libc = os.path.realpath(libc)
    for source, place in ((ran, ran), (new, libc)):
        os.makedirs(f"{root}{os.path.dirname(place)}")
        shutil.copy(source, f"{root}{place}")
    ran.unlink()

    assert f"{libc} was not kept" in store.cli("import", core, "--sysroot", root).stderr
    record = store.only_record()
    kept = {binary["path"] for binary in record["binaries"] if binary.get("file")}
    assert record["frames"][0] == "ran"
    assert kept == {str(ran)}


def test_what_is_no_core_gets_one_line_and_leaves_nothing(store, core, scratch):
    (scratch / "empty").touch()
    os.mkfifo(scratch / "fifo")
    packed = compressed(TOP / "README.md", scratch / "text.gz", "gzip")
    for path in (CRASHER, TOP / "README.md", packed, *(scratch / name for name in ("empty", "fifo", "missing"))):
        assert str(path) in refusal(store, "import", path)
    assert not store.path.exists()

    (scratch / "cut.zst").write_bytes(compressed(core, scratch / "whole.zst", "zstd").read_bytes()[:-5000])
    (scratch / "headers").write_bytes(core.path.read_bytes()[:200])
    for name in ("cut.zst", "headers"):
        assert f"{name} is damaged" in refusal(store, "import", scratch / name)
    assert not store.files()
    assert not list(store.path.glob("binaries/*"))


def test_a_bundle_with_a_changed_byte_is_refused(store, cores, scratch):
    (scratch / "there").mkdir()
    there = Store(scratch / "there")
    there.handle(cores("heap=4M", "random"))
    content = bytearray(there.cli("export", text=False).stdout)
    content[-MIB] ^= 1
    (scratch / "b.tar.zst").write_bytes(content)
    assert "damaged" in refusal(store, "import", scratch / "b.tar.zst")
    assert not store.path.exists()


def test_a_core_that_ends_early_says_so_and_a_bad_file_stops_no_other(store, core, scratch):
    (scratch / "short").write_bytes(core.path.read_bytes()[:-MIB])
    assert store.cli("import", TOP / "README.md", scratch / "short", check=False).returncode == 1
    assert store.only_record()["outcome"] == "truncated"


def test_an_import_stays_above_the_floor_and_evicts_nothing(scratch, cores, core):
    with small_filesystem(scratch / "disk", "tmpfs", 64) as disk:
        store = Store(scratch, "KeepFree=32M", directory=disk / "store")
        store.handle(core)
        assert "does not fit" in refusal(store, "import", cores("heap=40M"))
        assert free_bytes(disk) >= 32 * MIB
        assert holds_the_core(store, core)
        assert not store.files("import*")


def test_an_ordinary_user_can_neither_import_nor_read_an_import_that_names_them(store, tiny_core, scratch):
    program = installed_copy(scratch) / "bin/corecatch"
    path = shutil.copy(tiny_core, scratch / f"core.tiny32.1001.{BOOT}.1.1700000000000000")
    os.chmod(path, 0o644)
    store.cli("import", path)
    before = store.files()
    for words in (["import", path], ["dump", store.only_record()["id"]]):
        assert run(program, store.option, *words, check=False, **as_user(1001)).returncode == 1
    assert store.files() == before


def changed(core, target, *replacements):
    """A copy of the core in which some bytes are replaced, where they first stand."""
    data = core.path.read_bytes()
    for old, new in replacements:
        assert old in data
        data = data.replace(old, new, 1)
    target.write_bytes(data)
    return target


@pytest.mark.parametrize("has_first_page", [True, False])
def test_a_core_that_lists_no_files_is_placed_by_its_auxiliary_vector(store, scratch, has_first_page):
    core = make_core(scratch / "core", "how=assert" if has_first_page else "how=segv")
    without_page = [(CRASHER.read_bytes()[:64], bytes(64))] * (not has_first_page)
    old = changed(core, scratch / "old", (b"ELIFCORE", b"NONECORE"), *without_page)
    assert "does not match" in refusal(store, "import", old, "--exe", "/bin/true")
    store.cli("import", old, "--exe", CRASHER)
    assert store.only_record()["frames"][0] == ("check_invariant" if has_first_page else "write_through_bad_pointer")


def test_a_core_that_is_not_supported_is_named_for_what_it_is(store, core, scratch):
    start = core.path.read_bytes()[:18]
    big = changed(core, scratch / "big", (start, start[:5] + b"\2" + start[6:16] + b"\0\4"))
    assert "big-endian machine, which is not supported" in refusal(store, "import", big)

    note = b"\5\0\0\0\x50\1\0\0\1\0\0\0CORE\0\0\0\0"
    bsd = changed(core, scratch / "bsd", (note, b"\x08" + note[1:12] + b"FreeBSD\0"))
    assert "a core of FreeBSD, which is not supported" in refusal(store, "import", bsd)


@pytest.mark.parametrize("machine", [8, 21], ids=["mips", "ppc64"])
def test_an_architecture_that_cannot_be_traced_says_so(store, core, scratch, machine):
    other = changed(core, scratch / "other", (b"\4\0\x3e\0", bytes([4, 0, machine, 0])))
    assert "this architecture is not supported" in store.cli("import", other).stderr
    assert "trace" not in store.only_record()
    assert "this architecture is not supported" in store.cli("info").stdout


def test_a_file_from_gcore_is_a_snapshot(store, scratch):
    with running("sleep", "600") as sleeper:
        run("gcore", "-o", scratch / "taken", sleeper.pid)
    store.cli("import", scratch / f"taken.{sleeper.pid}")
    record, shown = store.only_record(), store.cli("info").stdout
    assert (record["kind"], record["signal"], record["signature"]) == ("snapshot", None, None)
    assert "Snapshot: sleep" in shown
    assert "Crashed" not in shown
    assert "nanosleep" in record["trace"]
    assert store.cli("top").stdout == ""
