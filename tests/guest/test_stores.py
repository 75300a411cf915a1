"""Stores that are slow, frozen, far away or under a quota. No service waits for one."""

import contextlib
import json
import re

import pytest
from guest import BOTH_INTAKES, STORE, as_service, booted

FOLDER = "/var/lib/corecatch"
NFS = "mount -t nfs -o vers=4.2,timeo=10 127.0.0.1:/export"


@pytest.fixture(scope="module", params=BOTH_INTAKES)
def machine(request):
    with booted(request.param, cpus=2) as guest:
        guest.install()
        guest.route()
        guest.run(
            f"""mkdir -p {FOLDER} /export; modprobe -a loop quota_v2; ip link set lo up
            sysctl -q kernel.core_pipe_limit=0"""
        )
        yield guest


@pytest.fixture
def guest(machine):
    machine.configure("Compress=no", "KeepFree=0")
    return machine


@contextlib.contextmanager
def mounted(guest, command):
    guest.run(f"{command} {FOLDER}")
    try:
        yield
    finally:
        guest.wait("! pgrep ^corecatch-[hs].... -r R,D,S,T --ignore-ancestors | grep -vx $(cat /tmp/listener; echo 0)")
        guest.run(f"umount -l {FOLDER}")


def on_ext4(guest, size="300M", options=""):
    return mounted(guest, f"rm -f /disk; truncate -s {size} /disk; mkfs.ext4 -q -m 0 {options} /disk; mount /disk")


def on_nfs(guest, export="no_root_squash"):
    script = f"""rm -rf /export/*; echo '/export 127.0.0.1(rw,no_subtree_check,{export})' >/etc/exports
        printf '[nfsd]\\nhost=127.0.0.1\\nvers3=n\\ngrace-time=10\\nlease-time=10\\n' >/etc/nfs.conf
        systemctl start nfs-server; exportfs -r; {NFS}"""
    return mounted(guest, script)


def crash_and_see_it_gone(guest, command):
    """Gives the PID and the heap's address. The pipe of as_service() ends only with the process."""
    return guest.run(as_service(command), timeout=60).split()[:2]


def assert_is_whole(guest, pid, heap, words):
    record = guest.finished(pid)
    assert record["outcome"] == "complete", record["reason"]
    assert all(binary["file"] for binary in record["binaries"])
    guest.check_heap(record | {"heap": heap}, words)


SERVICES = ["heap=1M", "heap=6M", "heap=32M", "heap=32M mappedflock=/tmp/file"]


def test_no_service_waits_for_a_frozen_store_even_past_max_stall(guest):
    guest.configure("Compress=no", "KeepFree=0", "MaxStall=8s")
    with on_ext4(guest):
        guest.run(f"fsfreeze --freeze {FOLDER}")
        try:
            crashes = [crash_and_see_it_gone(guest, f"crasher {words}") for words in SERVICES]
            assert guest.run(f"sleep 9; ls {FOLDER}") == "lost+found\n"
        finally:
            guest.run(f"fsfreeze --unfreeze {FOLDER}")
        for (pid, heap), words in zip(crashes, SERVICES, strict=True):
            assert_is_whole(guest, pid, heap, words.split()[0])


def test_a_process_that_has_to_wait_goes_at_max_stall_and_its_record_says_so(guest):
    guest.configure("Compress=no", "KeepFree=0", "MaxStall=5s", "Release=hold")
    with on_ext4(guest):
        guest.run(f"fsfreeze --freeze {FOLDER}")
        try:
            pid, _ = crash_and_see_it_gone(guest, "crasher heap=32M")
        finally:
            guest.run(f"fsfreeze --unfreeze {FOLDER}")
        record = guest.finished(pid)
        assert "MaxStall" in record["reason"]
        assert record["stacks"]


def test_no_service_waits_for_an_nfs_server_that_is_away(guest):
    with on_nfs(guest):
        guest.crash("crasher")
        guest.run("systemctl stop nfs-server")
        try:
            pid, heap = crash_and_see_it_gone(guest, "crasher heap=32M")
        finally:
            guest.run("systemctl start nfs-server")
        assert_is_whole(guest, pid, heap, "heap=32M")


def test_a_second_machine_on_nfs_leaves_new_crashes_and_a_running_capture_alone(guest):
    """The second has its own mount, whose locks are local, and has been up for 40 days."""
    second = f"""unshare --mount --uts --time --boottime=3456000 --fork sh -ec '
        hostname second; echo 01234567-89ab-cdef-0123-456789abcdef >/tmp/boot_id
        mount --bind /tmp/boot_id /proc/sys/kernel/random/boot_id
        umount -l {FOLDER}; {NFS} -o nosharecache,local_lock=all {FOLDER}
        /usr/libexec/corecatchd --once; corecatch prune'"""
    with on_nfs(guest):
        older = guest.crash("crasher heap=1M")
        guest.route("LD_PRELOAD=/usr/local/bin/pause.so")
        try:
            guest.run("touch /tmp/pause")
            pid, heap = crash_and_see_it_gone(guest, "crasher heap=32M")
            guest.wait(f"test -e {STORE}/*-{pid}.stacks")
            guest.run(second)
        finally:
            guest.run("rm /tmp/pause")
        assert_is_whole(guest, pid, heap, "heap=32M")
        guest.route()
        guest.check_heap(older, "heap=1M")


def test_root_squash_is_named_with_its_cure(guest):
    with on_nfs(guest, "root_squash"):
        guest.run("crasher >/dev/null || true")
        guest.wait("journalctl -q -t corecatch | grep -q 'root_squash.*export it with no_root_squash'")
        assert "export it with no_root_squash" in " ".join(guest.run("! corecatch doctor").split())


def test_roots_quota_is_a_full_disk(guest):
    with on_ext4(guest, options="-O quota"):
        guest.run(f"quotaon {FOLDER}; setquota -u root 0 60M 0 0 {FOLDER}")
        records = [guest.crash("crasher heap=20M") for _ in range(4)]
        assert [record["outcome"] for record in records] == ["complete"] * 4
        assert int(guest.run(f"du -sm {FOLDER}").split()[0]) <= 60
        assert guest.record(records[0]["pid"])["core"] is None
        assert "quota" in guest.crash("crasher heap=80M random")["reason"]

        guest.run(f"setquota -u root 0 1M 0 0 {FOLDER}")
        checks = json.loads(guest.run("corecatch doctor --json || true"))["checks"]
        assert [check["status"] for check in checks if "quota" in check["message"]] == ["problem"]


def test_a_filesystem_that_is_shut_down_is_not_taken_for_a_machine_that_went_down(guest):
    with mounted(guest, "rm -f /disk; truncate -s 400M /disk; mkfs.xfs -q /disk; mount /disk"):
        guest.route("LD_PRELOAD=/usr/local/bin/pause.so")
        try:
            guest.run("touch /tmp/pause")
            pid, _ = crash_and_see_it_gone(guest, "crasher heap=32M")
            guest.wait(f"test -e {STORE}/*-{pid}.stacks")
            guest.run(f"xfs_io -x -c 'shutdown -f' {FOLDER}")
        finally:
            guest.run("rm /tmp/pause")
        guest.wait(f"umount {FOLDER}")
        guest.route()
        guest.run(f"mount /disk {FOLDER}; /usr/libexec/corecatchd --once")
        record = guest.record(pid)
        assert record["outcome"] == "failed"
        # The second is for a first record that had not reached the disk.
        assert re.search("Input/output error|filesystem lost what the capture had written", record["reason"])


@contextlib.contextmanager
def handlers_in_cgroup(guest, *limits):
    settings = "".join(f"; echo {value} >handlers/{name}" for name, value in limits)
    guest.run(f"cd /sys/fs/cgroup; echo +memory +io >cgroup.subtree_control; mkdir handlers{settings}")
    guest.route("MOVED=$(echo $$ >/sys/fs/cgroup/handlers/cgroup.procs)")
    try:
        yield
        assert "oom_kill 0" in guest.run("cat /sys/fs/cgroup/handlers/memory.events")
    finally:
        guest.route()
        guest.wait("rmdir /sys/fs/cgroup/handlers")


def test_a_store_on_tmpfs_counts_as_the_handlers_memory(guest):
    with mounted(guest, "mount -t tmpfs -o mode=755 none"), handlers_in_cgroup(guest, ("memory.max", "90M")):
        pid, heap = crash_and_see_it_gone(guest, "crasher heap=60M mappedflock=/tmp/file")
        assert_is_whole(guest, pid, heap, "heap=60M")


@pytest.mark.parametrize("method", ["auto", "splice", "copy"])
def test_twelve_crashes_on_a_slow_disk_get_no_handler_killed(guest, method):
    guest.configure("Compress=no", "KeepFree=0", f"Method={method}")
    slow = ("io.max", "$(cat /sys/block/nvme0n1/dev) wbps=20000000")
    with handlers_in_cgroup(guest, ("memory.max", "64M"), slow):
        lines = guest.run(f"for i in $(seq 12); do {as_service('crasher heap=20M')} & done; wait").splitlines()
        records = [guest.finished(line.split()[0]) for line in lines]
    assert [record["outcome"] for record in records] == ["complete"] * 12
    guest.run(f"rm -r {FOLDER}/*")


def test_a_process_that_is_held_does_not_wait_for_a_slow_disk_while_there_is_memory(guest):
    guest.configure("Compress=no", "KeepFree=0", "Release=hold")
    disk = "$(cat /sys/block/nvme0n1/dev)"
    with handlers_in_cgroup(guest, ("io.max", f"{disk} wbps=1000000")):
        pid, heap = crash_and_see_it_gone(guest, "crasher heap=32M")
        written = guest.run(f"cd /sys/fs/cgroup/handlers; cat io.stat; echo {disk} wbps=max >io.max")
        assert_is_whole(guest, pid, heap, "heap=32M")
    assert int(re.search(r"wbytes=(\d+)", written)[1]) < 20_000_000
