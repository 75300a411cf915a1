"""The floor and claims, on small real filesystems."""

import contextlib
import fcntl
import os
import signal
import subprocess
import threading

import pytest
from helpers import await_stop, fault_environment, kill_capture, same_bytes
from product import MIB, PROGRAMS, Store, free_bytes, run, small_filesystem, wait_for


@contextlib.contextmanager
def watching(folder):
    """Gives a list whose one element is the least free space so far."""
    least, done = [free_bytes(folder)], threading.Event()

    def watch():
        while not done.wait(0.001):
            least[0] = min(least[0], free_bytes(folder))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield least
    finally:
        done.set()
        thread.join()
    run("sync", "-f", folder)
    least[0] = min(least[0], free_bytes(folder))


@contextlib.contextmanager
def tight_store(scratch, room_mib, *lines, kind="ext4"):
    with small_filesystem(scratch / "fs", kind, 400) as folder:
        floor = free_bytes(folder) // MIB - room_mib
        with watching(folder) as least:
            yield Store(scratch, f"KeepFree={floor}M", *lines, directory=folder / "store")
        assert least[0] >= floor * MIB


@pytest.mark.parametrize("method", ["splice", "copy"])
@pytest.mark.parametrize("kind", ["ext4", "xfs", "btrfs", "tmpfs"])
def test_six_crashes_at_once_leave_the_floor(scratch, cores, kind, method):
    core = cores("heap=200M", "random")
    with small_filesystem(scratch / "fs", kind, 600) as folder:
        store = Store(scratch, "KeepFree=200M", f"Method={method}", directory=folder / "store")
        fitting = (free_bytes(folder) - 200 * MIB) // (204 * MIB)
        with watching(folder) as least:
            cats = [subprocess.Popen(["cat", core], stdout=subprocess.PIPE) for _ in range(6)]
            handlers = [store.start_handler(stdin=cat.stdout) for cat in cats]
            for cat, handler in zip(cats, handlers, strict=True):
                cat.stdout.close()
                assert handler.wait() == 0
                cat.wait()

        assert least[0] >= 200 * MIB
        records = store.records()
        complete = [record for record in records if record["outcome"] == "complete"]
        assert len(records) == 6
        assert len(complete) == fitting >= 1
        assert all(same_bytes(record["core"], core) for record in complete)
        assert all("Not enough space" in record["reason"] for record in records if record not in complete)
        assert not store.files("*.partial")


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("kind", ["ext4", "xfs", "btrfs"])
def test_every_other_page_is_kept_whole_above_the_floor(scratch, cores, kind, pipe):
    core = cores("striped=200M")
    with tight_store(scratch, 130, "Compress=no", kind=kind) as store:
        record = store.add(core, pipe=pipe)
        assert record["outcome"] == "complete", record["reason"]
        assert same_bytes(record["core"], core), record["reason"]


@pytest.mark.long
def test_every_other_page_of_800_mib_on_1_gib_of_xfs(scratch, cores):
    core = cores("striped=800M")
    with small_filesystem(scratch / "fs", "xfs", 1024) as folder:
        store = Store(scratch, "KeepFree=300M", directory=folder / "store")
        with watching(folder) as least:
            record = store.add(core)
        assert record["outcome"] == "complete"
        assert same_bytes(record["core"], core)
        assert least[0] >= 300 * MIB


def test_on_btrfs_a_claim_outlasts_what_another_capture_counts_twice(scratch, cores):
    data = cores("heap=200M", "random").path.read_bytes()
    with small_filesystem(scratch / "fs", "btrfs", 600) as folder:
        floor = free_bytes(folder) // MIB - 280
        store = Store(scratch, f"KeepFree={floor}M", "Method=splice", "ChunkSize=64M", directory=folder / "store")
        claimant = store.start_handler()
        claimant.stdin.write(data[: 8 * MIB])

        # The second has no claim. It fills the rest of the room, and is unaware that btrfs has caught up.
        with store.start_handler() as other:
            other.stdin.write(data[: 8 * MIB])
            run("sync", "-f", folder)
            claimant.stdin.write(data[8 * MIB : 120 * MIB])
            rest = threading.Thread(target=claimant.communicate, args=[data[120 * MIB :]])
            rest.start()
            rest.join(2)
            other.communicate(data[8 * MIB :])
        rest.join()
        assert [record["outcome"] for record in store.records()] == ["complete", "stacks"]
        assert free_bytes(folder) >= floor * MIB


@pytest.mark.parametrize("pipe", [False, True])
def test_random_data_that_does_not_fit_leaves_stacks(scratch, cores, pipe):
    with tight_store(scratch, 50) as store:
        done = store.handle(cores("heap=200M", "random"), pipe=pipe)
        record = store.only_record()
        assert record["outcome"] == "stacks"
        assert "KeepFree" in record["reason"]
        assert record["reason"] in done.stderr
        assert len(store.files()) == 2


@pytest.mark.parametrize("pipe", [False, True])
def test_a_core_that_fits_only_compressed(scratch, cores, pipe):
    core = cores("heap=40M")
    with tight_store(scratch, 25) as store:
        record = store.add(core, pipe=pipe)
        assert (record["outcome"], record["method"]) == ("complete", "compress")
        run("zstd", "-d", record["core"], "-o", scratch / "plain")
        assert same_bytes(scratch / "plain", core)
        store.once()
        assert "write_through_bad_pointer" in store.only_record()["trace"]


def test_holes_need_no_room(scratch, cores):
    core = cores("heap=4M", "spread=256M")
    with tight_store(scratch, 20, "Compress=no", "Method=splice") as store:
        core.check(store.add(core, pipe=True)["core"])


def test_what_is_no_core_stops_at_the_floor(scratch):
    data = os.urandom(30 * MIB)
    with tight_store(scratch, 20) as store:
        record = store.add(data)
        kept = open(record["core"], "rb").read()
        assert "KeepFree" in record["reason"]
        assert len(kept) > 10 * MIB
        assert data.startswith(kept)


def test_below_the_floor_only_a_record_is_written(scratch, core):
    with small_filesystem(scratch / "fs", "tmpfs", 64) as folder:
        store = Store(scratch, "KeepFree=100M", directory=folder)
        assert store.add(core)["outcome"] == "skipped"
        store.once()
        assert len(store.files()) == 1
        assert not list(folder.glob("binaries/*"))


def test_another_program_fills_the_disk_meanwhile(scratch, cores):
    data = cores("heap=200M", "random").path.read_bytes()
    with small_filesystem(scratch / "fs", "ext4", 400) as folder:
        store = Store(scratch, "KeepFree=50M", "Method=splice", directory=folder / "store")
        handler = store.start_handler()
        handler.stdin.write(data[: 40 * MIB])
        run("fallocate", "-l", free_bytes(folder) - 55 * MIB, folder / "filler")
        handler.communicate(data[40 * MIB :])

        record = store.only_record()
        assert record["outcome"] == "truncated"
        assert "KeepFree" in record["reason"]
        assert open(record["core"], "rb").read() == data[: 48 * MIB]
        assert record["disk_bytes"] < 49 * MIB
        assert free_bytes(folder) >= 50 * MIB


def test_a_dead_handlers_claim_lapses(scratch, cores):
    core = cores("heap=40M")
    with tight_store(scratch, 70, "Compress=no", "Method=splice", "ChunkSize=1M") as store:
        with store.start_handler() as handler:
            handler.stdin.write(core.path.read_bytes()[: 4 * MIB])
            handler.stdin.flush()
            assert store.add(core)["outcome"] == "stacks"
            kill_capture(handler)
        assert store.add(core)["outcome"] == "complete"
        store.once()
        assert [record["outcome"] for record in store.records()] == ["failed", "stacks", "complete"]
        assert not store.files("*.partial")


@pytest.mark.parametrize(("room_mib", "suffix"), [(50, "core"), (25, "core.zst")])
def test_a_dead_capture_is_settled_on_a_full_disk(scratch, cores, room_mib, suffix):
    with small_filesystem(scratch / "fs", "tmpfs", 64) as folder:
        store = Store(scratch, f"KeepFree={64 - room_mib}M", directory=folder / "store")
        with store.start_handler() as handler:
            handler.stdin.write(cores("heap=40M").path.read_bytes()[: 16 * MIB])
            handler.stdin.flush()
            wait_for(lambda: store.files(f"*.{suffix}.partial"))
            kill_capture(handler)
        assert store.files(f"*.{suffix}.partial")
        run("fallocate", "-l", free_bytes(folder), folder / "filler")
        store.once()
        assert store.only_record()["outcome"] == "failed"
        assert not store.files("*.partial")


def test_a_storer_that_is_stopped_with_the_lock_blocks_nobody(store, core):
    store.configure("Method=splice", "ChunkSize=256K")
    store.handle(core)
    with open(store.path / "lock", "r+") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX, 1 << 58)
        assert store.add(core, timeout=60)["outcome"] == "complete"
    assert all(same_bytes(record["core"], core) for record in store.records())


def test_the_handler_evicts_spare_cores_but_not_an_only_one(scratch, cores, tiny_core):
    core = cores("heap=40M")
    with tight_store(scratch, 100, "Compress=no") as store:
        only = store.add(tiny_core)
        for _ in range(5):
            assert store.add(core)["outcome"] == "complete"
        assert [record["outcome"] for record in store.records()] == ["complete"] + ["stacks"] * 3 + ["complete"] * 2
        assert "evicted" in store.records()[1]["reason"]
        assert same_bytes(only["core"], tiny_core)


def test_beside_another_capture_the_handler_evicts_for_both(scratch, cores):
    core = cores("heap=40M")
    with tight_store(scratch, 230, "Compress=no", "Method=splice", "ChunkSize=1M", kind="tmpfs") as store:
        for _ in range(4):
            store.handle(core)
        with open(core, "rb") as file:
            rival = store.start_handler(stdin=file, env=fault_environment(scratch, "stop", 2, "splice-to-file"))
        storer = await_stop(rival)

        # One spare core would have made room for this one.
        store.handle(core)
        os.kill(storer, signal.SIGCONT)
        assert rival.wait() == 0
        assert [record["outcome"] for record in store.records()] == ["stacks"] * 2 + ["complete"] * 4


def test_room_that_another_capture_took_is_made_again(scratch, cores):
    core = cores("heap=40M")
    with tight_store(scratch, 150, "Compress=no", "Method=splice", kind="tmpfs") as store:
        oldest, *_ = (store.add(core) for _ in range(3))
        (scratch / "rival").mkdir()

        def start(*fault):
            with open(core, "rb") as file:
                return store.start_handler(stdin=file, env=fault_environment(*fault))

        evictor = start(scratch, "stop", 0, "unlinkat")
        while (storer := await_stop(evictor)) and os.path.exists(oldest["core"]):
            os.kill(storer, signal.SIGCONT)
        rival = start(scratch / "rival", "stop", 2, "fallocate")
        assert await_stop(rival)

        for handler in (evictor, rival):
            while storer := await_stop(handler):
                os.kill(storer, signal.SIGCONT)
            assert handler.wait() == 0
        assert [record["outcome"] for record in store.records()] == ["stacks"] * 2 + ["complete"] * 3


def test_compression_waits_for_room(scratch, cores):
    core = cores("heap=40M")
    with tight_store(scratch, 70) as store:
        run("fallocate", "-l", 20 * MIB, scratch / "fs/filler")
        store.handle(core)
        for _ in range(4):
            store.once()
        assert same_bytes(store.only_record()["core"], core)
        assert not store.files("*.zst*")

        (scratch / "fs/filler").unlink()
        run("sync", "-f", store.path)
        store.once()
        assert store.only_record()["core"].endswith(".zst")


def test_zfs_shows_freed_space_late_and_the_new_core_is_still_kept(scratch, cores):
    core = cores("heap=20M", "random")
    with small_filesystem(scratch / "zfs", "tmpfs", 100) as folder, open(scratch / "figure", "wb", 0) as figure:
        store = Store(scratch, "KeepFree=50M", directory=folder / "store")
        environment = os.environ | {"LD_PRELOAD": str(PROGRAMS / "mocks.so"), "MOCK_ZFS": figure.name}

        def end_transaction_group():
            os.pwrite(figure.fileno(), os.statvfs(folder).f_bavail.to_bytes(8, "little"), 0)

        for _ in range(2):
            store.handle(core)
        end_transaction_group()
        with open(core, "rb") as file, store.start_handler(stdin=file, env=environment) as handler:
            while handler.poll() is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    handler.wait(5)
                end_transaction_group()
        assert [bool(record["core"]) for record in store.records()] == [False, True, True]
        assert store.records()[-1]["outcome"] == "complete"
        assert free_bytes(folder) >= 50 * MIB
