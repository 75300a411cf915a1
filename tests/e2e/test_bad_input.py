"""What is no core, no config or no store gives a clear record or log line, and never a file that passes for whole."""

import os
import resource
import struct

import pytest
from helpers import same_bytes
from product import MIB, Store, run, small_filesystem


def test_empty_stdin(store):
    record = store.add(b"")
    assert (record["outcome"], record["core"]) == ("failed", None)
    assert "empty" in record["reason"]


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("length", [3, 40, 500, 3000, MIB, -1])
def test_a_cut_stream(store, core, scratch, length, pipe):
    (scratch / "cut").write_bytes(core.path.read_bytes()[:length])
    record = store.add(scratch / "cut", pipe=pipe)
    assert record["outcome"] == "truncated"
    assert "cut" in record["reason"]
    assert same_bytes(record["core"], scratch / "cut")
    store.once()
    assert store.only_record()["outcome"] == "truncated"


@pytest.mark.parametrize("data", [b"x", os.urandom(3 * MIB) + bytes(MIB), open("/bin/true", "rb").read()], ids=len)
def test_no_elf_core(store, data):
    record = store.add(data)
    assert record["outcome"] == "failed"
    assert "not an ELF core" in record["reason"]
    assert open(record["core"], "rb").read() == data


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (128 * MIB, 128 * MIB))


@pytest.mark.parametrize(
    "changes",
    [
        [("H", 56, 0)],
        [("H", 56, 0xFFFE)],
        [("H", 54, 1)],
        [("Q", 32, 2**63)],
        [("H", 56, 0xFFFF), ("Q", 72, 2**60)],
        [("H", 56, 0xFFFF), ("Q", 72, 56 * 9_000_000)],
        [("Q", 96, 2**40)],
        [("Q", 152, 2**62), ("Q", 160, 2**62)],
        [("Q", 128, 2**64 - 1)],
    ],
    ids=str,
)
def test_absurd_headers(store, core, changes):
    data = bytearray(core.path.read_bytes())
    for layout, offset, value in changes:
        struct.pack_into(layout, data, offset, value)
    record = store.add(bytes(data), preexec_fn=limit_memory, timeout=60)
    assert record["outcome"] in ("failed", "truncated", "stacks")
    assert record["reason"]
    store.once()


def synthetic_core(segments, notes=b""):
    count = segments + 1
    notes_offset = 64 + 56 * count
    data_offset = notes_offset + len(notes)
    tail = (data_offset + 16, 0, 64, 56, 0xFFFF, 64, 1, 0) if count >= 0xFFFF else (0, 0, 64, 56, count, 0, 0, 0)
    header = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack("<HHI3QI6H", 4, 62, 1, 0, 64, *tail)
    headers = [struct.pack("2I6Q", 4, 0, notes_offset, 0, 0, len(notes), 0, 4)]
    headers += [struct.pack("2I6Q", 1, 6, data_offset, 4096 * n, 0, 16 * (n == 1), 4096, 1) for n in range(1, count)]
    return header + b"".join(headers) + notes + b"sixteen bytes..." + bytes(64 * (count >= 0xFFFF))


@pytest.mark.parametrize(("segments", "notes"), [(260_000, 16), (300_000, 0), (700_000, 0), (3, 80)])
def test_a_core_at_or_past_the_limits_is_still_stored_whole(store, scratch, segments, notes):
    data = synthetic_core(segments, bytes(notes * MIB))
    record = store.add(data, wrapper=["/usr/bin/time", "-f", "%M", "-o", scratch / "peak"], timeout=60)
    assert record["outcome"] == "complete"
    assert open(record["core"], "rb").read() == data
    assert int((scratch / "peak").read_text()) < 64 * 1024
    store.once()


def test_a_broken_config_costs_no_core(store, core):
    store.configure("KeepFree=99", "Methd=copy", "nonsense", "[Rule typo]", "MatchExee=/nowhere", "Keep=record")
    done = store.handle(core)
    assert f"{store.config}:6: KeepFree=99 has no unit; write 99G or 99%." in done.stderr
    assert store.only_record()["outcome"] == "complete"


def lost(store, core):
    done = store.handle(core, check=False)
    assert done.returncode == 1
    assert "nothing was saved" in done.stderr
    return done.stderr


def test_a_missing_parent_is_not_made(scratch, core):
    assert "parent folder" in lost(Store(scratch, directory=scratch / "mount/store"), core)
    assert not (scratch / "mount").exists()


def test_a_linked_store_works_until_the_link_dangles(store, scratch, core):
    (scratch / "elsewhere").mkdir()
    store.path.symlink_to(scratch / "elsewhere")
    assert same_bytes(store.add(core)["core"], core)
    (scratch / "elsewhere").rename(scratch / "gone")
    assert "is a link to" in lost(store, core)


def test_a_read_only_store(scratch, core):
    with small_filesystem(scratch / "fs", "tmpfs", 64) as folder:
        store = Store(scratch, directory=folder)
        store.handle(core)
        run("mount", "-o", "remount,ro", folder)
        assert "Read-only" in lost(store, core)
        assert store.only_record()["outcome"] == "complete"


@pytest.mark.parametrize("options", ["nr_inodes=3", "size=4k"])
def test_a_store_without_inodes_or_blocks(scratch, core, options):
    with small_filesystem(scratch / "fs", "tmpfs", 64, mount_options=options) as folder:
        (folder / "filler").write_bytes(b"x")
        store = Store(scratch, directory=folder)
        assert "No space" in lost(store, core)
        assert not store.files()


def test_a_store_without_acls_or_fallocate_or_figures(scratch, core):
    with small_filesystem(scratch / "fs", "ramfs", 64) as folder:
        store = Store(scratch, "KeepFree=10G", "Method=splice", "MaxUse=10%", directory=folder)
        assert same_bytes(store.add(core, "u=1001", "d=1", pipe=True)["core"], core)
        store.once()
        assert store.only_record()["outcome"] == "complete"


@pytest.mark.parametrize("name", ["crashes", "lock"])
def test_planted_links_in_place_of_the_stores_own_parts(store, scratch, core, name):
    (scratch / "victim").mkdir()
    store.path.mkdir()
    (store.path / name).symlink_to(scratch / "victim" / ("file" if name == "lock" else ""))
    assert "holds a link" in lost(store, core)
    assert not list((scratch / "victim").iterdir())


def test_planted_links_in_place_of_a_crashs_files(store, scratch, core):
    victim = scratch / "victim"
    victim.write_text("untouched")
    store.crashes.mkdir(parents=True)
    for suffix in ("core", "core.partial", "stacks", "stacks.partial", "json.partial", "core.zst", "core.zst.partial"):
        (store.crashes / f"20261225T054335Z-crasher-7.{suffix}").symlink_to(victim)
    for name in ("counters.json", "counters.json.partial", "corecatch.prom", "corecatch.prom.partial"):
        (store.path / name).symlink_to(victim)
    (store.path / "binaries").symlink_to(scratch)

    record = store.add(core, "P=7", "t=1798177415")
    store.once(check=False)
    store.cli("dump", "-o", scratch / "dumped")
    assert same_bytes(scratch / "dumped", core)

    os.unlink(store.only_record()["core"])
    os.symlink(victim, store.only_record()["core"] or record["core"] + ".zst")
    assert "untouched" not in store.cli("dump", check=False).stdout
    store.cli("rm", record["id"])
    assert victim.read_text() == "untouched"
    assert sorted(path.name for path in scratch.iterdir()) == ["conf", "dumped", "store", "victim"]
