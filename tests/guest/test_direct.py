"""Direct capture and early release, set against the kernel's own stream of the same crash, on every system."""

import errno

import pytest
from deaths import build_go
from guest import EVERY_SYSTEM, STOPPED, STORE, booted
from product import TOP

RIGHTS, FILES = ("none", "writeonly"), ("sharedfile", "cleanfile")
EVERYTHING = "heap=1M shared sysv privatefile=/tmp/p sharedfile=/tmp/s hugetlb"


@pytest.fixture(scope="module", params=EVERY_SYSTEM)
def machine(request):
    with booted(request.param, cpus=2) as guest:
        guest.install()
        guest.run(
            """fallocate -l 64M /swap; chmod 600 /swap; mkswap /swap; swapon /swap
            sysctl -q vm.nr_hugepages=8 vm.max_map_count=200000 fs.suid_dumpable=2 kernel.core_pipe_limit=0
            install -m 4755 /usr/local/bin/crasher /usr/local/bin/setid-crasher"""
        )
        # There, /proc/PID/mem does not serve memory without read permission.
        guest.is_strict = guest.has_kernel((7, 2))
        yield guest


@pytest.fixture
def guest(machine):
    yield machine
    machine.run(f"rm -f {STORE}/* /tmp/kernel* /tmp/line")


def configure(guest, *lines):
    guest.configure("Method=direct", "Release=hold", *lines)


def use(guest, *lines):
    configure(guest, *lines)
    guest.route()


def both_ways(guest, command, *lines):
    configure(guest, *lines)
    guest.route(both_ways=True)
    return compare_with_kernel(guest, command)


def compare_with_kernel(guest, command):
    # The crasher exits with 3 if it cannot set itself up.
    guest.run(f"{command} || test $? != 3; until test -e /tmp/kernel.done; do sleep 0.1; done")
    record = guest.record()
    assert record["outcome"] == "complete", record["reason"]
    guest.run(f"cmp /tmp/kernel {record['core']}")
    return record


@pytest.mark.parametrize(
    "command",
    [
        "crasher heap=40M spread=80M",
        "crasher dontdump=x zeropage thp",
        *(f"crasher {kind} protect={rights}" for kind in ("shared", "sysv") for rights in RIGHTS),
        *(f"crasher {kind}=/tmp/p protect={rights} filter=0x3f" for kind in FILES for rights in RIGHTS),
        "crasher swapped",
        "crasher protnone",
        "crasher protnone heap=1M mainexit",
        "crasher shared sysv",
        "crasher hugetlb",
        "crasher privatefile=/tmp/p privatefile=/dev/shm/p",
        "crasher uffd",
        "crasher heap=1M uring aio",
        "crasher heap=1M mainexit",
        pytest.param("crasher threads=2000", marks=pytest.mark.long),
        pytest.param("crasher mappings=70000", marks=pytest.mark.long),
        "tiny32",
        "setpriv --reuid=1001 setid-crasher heap=1M",
        *(f"crasher {EVERYTHING} filter={1 << bit:#x}" for bit in (0, 1, 2, 3, 5)),
        *(f"crasher {EVERYTHING} filter={1 << bit | 1:#x}" for bit in (4, 6, 7, 8)),
    ],
)
def test_the_direct_core_is_the_kernels(guest, command):
    record = both_ways(guest, command)
    assert record["method"] == "direct", record.get("not_direct")


@pytest.mark.long
@pytest.mark.parametrize(
    "words",
    [
        "protnone protnone",  # one alone is little enough to be copied
        "thp=protnone",
        "hugetlb protect=none",
        "privatefile=/tmp/p protect=none filter=0x37",
        *(f"{kind} protect={rights}" for kind in ("privatefile=/tmp/p", "protnone swapped") for rights in RIGHTS),
    ],
)
def test_private_data_without_read_permission_is_the_kernels(guest, words):
    record = both_ways(guest, f"crasher {words}")
    assert ("read permission" in record.get("not_direct", "")) == guest.is_strict
    # This file ends before its mapping does. Unless the filter has it opened, a failed read there proves nothing.
    is_unsure = "privatefile" in words and "filter" not in words
    assert (record["method"] != "direct") == (guest.is_strict or is_unsure)


@pytest.mark.long
def test_protected_data_of_a_process_that_has_a_tracer_already_is_the_kernels(guest):
    record = both_ways(guest, "gdb -q -batch -ex 'handle SIGSEGV nostop pass' -ex run --args crasher heap=1M protnone")
    assert (record["method"] != "direct") == guest.is_strict


@pytest.mark.long
def test_the_protected_memory_of_a_jvm_does_not_stop_a_direct_capture(guest):
    abort = "-XX:+UnlockDiagnosticVMOptions -XX:AbortVMOnException=java.lang.ClassNotFoundException"
    record = both_ways(guest, f"cd /tmp; java -Xint -Xms8m -Xmx1g {abort} -XX:+SuppressFatalErrorMessage Missing")
    assert (record["comm"], record["method"]) == ("java", "direct"), record.get("not_direct")


@pytest.mark.long
def test_the_empty_reservations_of_a_go_program_do_not_stop_a_direct_capture(guest, scratch):
    build_go(scratch / "reserver", source=TOP / "tests/programs/reserver.go", for_arm64=guest.is_arm64)
    guest.copy_in(scratch, "/usr/local/bin", "reserver")
    record = both_ways(guest, "GOTRACEBACK=crash reserver")
    assert (record["comm"], record["method"]) == ("reserver", "direct"), record.get("not_direct")


@pytest.mark.long
def test_writes_past_the_cache_give_the_kernels_core(guest):
    assert both_ways(guest, "crasher heap=40M spread=80M")["method"] == "direct"
    guest.route_with_fault("short", -1, "splice-direct")
    guest.crash("crasher heap=40M spread=80M")
    assert int(guest.run("od -An -N8 -td8 /tmp/counter")) > 0


@pytest.mark.parametrize(
    ("words", "why"),
    [("hugetlb=shared filter=0x73", "huge pages"), ("pkey=TERCES-YEK", "key"), ("execonly=TERCES-YEK", "key")],
)
def test_it_falls_back_when_it_cannot_be_sure(guest, words, why):
    if guest.is_arm64 and "KEY" in words[::-1]:
        # This processor has no keys, and the kernel dumps what may only be executed.
        assert both_ways(guest, "crasher heap=1M execonly=TERCES-YEK")["outcome"] == "complete"
        return
    record = both_ways(guest, f"crasher heap=1M {words}")
    assert record["method"] in ("splice", "copy")
    assert why in record["not_direct"]
    guest.assert_nowhere("KEY-SECRET", record["stacks"])


# The same program crashes twice, at the same addresses. Only the notes and the stack tell the two processes apart.
SAME_BUT_FOR_THE_PROCESS = """
import struct, sys
def segments(path):
    data = open(path, "rb").read()
    count, notes = struct.unpack_from("H", data, 56)[0], struct.unpack_from("Q", data, 72)[0]
    headers = list(struct.iter_unpack("2I6Q", data[64:notes]))
    large = [data[offset : offset + size] for _, _, offset, _, _, size, *_ in headers[1:] if size >= 1 << 20]
    return data[:notes], len(data), data[-64:] * (count == 0xFFFF), large
assert segments(sys.argv[1]) == segments(sys.argv[2])
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("words", "line"),
    [
        *((f"{EVERYTHING} hugetlb=shared", f"Method={method}") for method in ("direct", "splice", "copy")),
        ("heap=1M shared protect=none sharedread=/usr/bin/gdb", "Release=early"),
        pytest.param("shared mappings=70000", "Method=direct", marks=pytest.mark.long),
    ],
)
def test_exclude_shared_gives_the_core_of_that_filter(guest, words, line):
    guest.run(f"sysctl -q kernel.core_pattern=/tmp/kernel; ulimit -c unlimited; crasher {words} filter=0x35 || true")
    use(guest, "Exclude=shared", line)
    record = guest.crash(f"crasher {words} filter=0x7f")
    assert (record["outcome"], record["excluded"]) == ("complete", ["shared"])
    method = line.removeprefix("Method=").replace("splice", guest.dense_method)
    assert record["method"] == method or record["released_early"]
    guest.run(f"python3 - /tmp/kernel* {record['core']}", SAME_BUT_FOR_THE_PROCESS.encode())
    assert "Left out: shared memory" in guest.run("corecatch info")


def test_the_record_names_what_the_processs_own_filter_left_out(guest):
    use(guest)
    assert guest.crash("crasher heap=1M shared filter=0x31")["excluded"] == ["shared"]
    assert "excluded" not in guest.crash("crasher heap=1M shared")


def test_a_process_that_is_gone_before_the_handler_looks(guest):
    use(guest)
    record = guest.crash("crasher filter=0")
    assert (record["outcome"], record["comm"]) == ("complete", "crasher")
    # The socket holds a process however small its core is.
    assert (record["method"] == "direct") == (guest.intake == "socket")


def test_a_few_pages_in_a_huge_address_space(guest):
    # Without PAGEMAP_SCAN the time goes by the address space, and the guest is emulated.
    words = f"heap=4M spread={'1T' if guest.has_kernel((6, 7)) else '16G'}"
    use(guest, "Method=auto")
    record = guest.crash(f"crasher {words} shared=8G")
    # Each of the heap's four islands may have become a huge page.
    huge_page = int(guest.run("cat /sys/kernel/mm/transparent_hugepage/hpage_pmd_size"))
    assert record["method"] == "direct"
    assert record["disk_bytes"] < (8 << 20) + 4 * huge_page
    guest.run(f"corecheck {record['core']} {record['heap']} {words}")


@pytest.mark.parametrize("how", ["segv", "overflow", "altstack"])
def test_stacks_give_every_thread_and_nothing_more(guest, how):
    use(guest, "Keep=stacks")
    record = guest.crash(f"crasher threads=3 heap=8M secret=PAEH-TERCES dontdump=PMUD-TERCES how={how}")
    shown = guest.run("corecatch debug -- -batch -ex 'set backtrace limit 40' -ex 'thread apply all bt'")
    assert shown.count(" idle_thread (") == 3
    assert " main (" in shown or shown.count(" recurse_odd (") > 10
    guest.assert_nowhere("SECRET-(HEAP|DUMP)", record["stacks"])


def with_fault(guest, kind, at, call, *lines):
    configure(guest, "ChunkSize=1M", *lines)
    # On one CPU the handler reads with one thread. With more, an earlier call may not have ended when this one comes.
    guest.route_with_fault(kind, at, call, under="taskset 1")


def stopped_midway(guest, words, at, call, *lines):
    """Gives the crashed process's PID and heap."""
    with_fault(guest, "stop", at, call, *lines)
    guest.run(f"crasher {words} >/tmp/line &")
    guest.wait(f'test -n "{STOPPED}"')
    return guest.run("cat /tmp/line").split()[:2]


@pytest.mark.parametrize("at", [2, 4, 6])
def test_sigkill_in_mid_capture_never_gives_complete(guest, at):
    pid, _ = stopped_midway(guest, "heap=4M", at, "process_vm_readv")
    guest.run(f"kill -KILL {pid}; while test -e /proc/{pid}/exe; do sleep 0.1; done; kill -CONT {STOPPED}")
    record = guest.finished(pid)
    assert record["outcome"] == "truncated"
    assert "killed" in record["reason"]
    assert int(guest.run(f"stat -c %s {record['core']}")) < record["core_bytes"]


@pytest.mark.parametrize(("call", "at", "outcome"), [("process_vm_readv", 1, "truncated"), ("shutdown", 1, "complete")])
def test_a_cgroup_that_is_frozen_cuts_the_dump_but_not_what_was_taken(guest, call, at, outcome):
    cgroup = "/sys/fs/cgroup/frozen"
    with_fault(guest, "stop", at, call, "Release=early")
    guest.run(f"mkdir {cgroup}; (echo 0 >{cgroup}/cgroup.procs; exec crasher heap=16M) >/tmp/line &")
    guest.wait(f'test -n "{STOPPED}"')
    pid, heap, _ = guest.run(f"echo 1 >{cgroup}/cgroup.freeze; cat /tmp/line").split()
    guest.wait(f"! test -e /proc/{pid}/exe")
    guest.run(f"kill -CONT {STOPPED}")
    guest.wait(f"rmdir {cgroup}")
    record = guest.finished(pid)
    assert record["outcome"] == outcome
    if outcome == "complete":
        guest.check_heap(record | {"heap": heap}, "heap=16M")
    else:
        assert "frozen" in record["reason"]


# Kills the process, and lets the stopped handler go on while its pipe, if it has one, still has a writer.
KILL_WITH_PIPE_OPEN = """
import os, signal, sys, time
pid, handler = map(int, sys.argv[1:])
if os.readlink(f"/proc/{handler}/fd/0").startswith("pipe"):
    pipe = os.open(f"/proc/{handler}/fd/0", os.O_WRONLY)
os.kill(pid, signal.SIGKILL)
while os.path.exists(f"/proc/{pid}/exe"):
    time.sleep(0.1)
os.kill(handler, signal.SIGCONT)
for _ in range(50):
    time.sleep(0.2 * os.path.exists(f"/proc/{handler}/exe"))
"""


@pytest.mark.parametrize(
    ("words", "at", "lines", "method"),
    [
        ("heap=31M", 24, [], "direct"),
        ("heap=32M", 24, ["Method=auto", "KeepFree=2M"], "compress"),
        ("heap=40M sysv", 10, ["Release=auto"], "direct"),
    ],
    ids=["direct", "compress", "through memory"],
)
def test_sigkill_keeps_what_was_read_while_the_process_was_held(guest, words, at, lines, method):
    # A killed process frees its memory first, and closes the pipe only afterwards. A second writer draws that out.
    if method == "compress":
        guest.run(f"mkdir -p {STORE}; mount -t tmpfs -o size=24M,mode=755 none /var/lib/corecatch")
    try:
        pid, heap = stopped_midway(guest, words, at, "process_vm_readv", *lines)
        guest.run(f"python3 - {pid} {STOPPED}", KILL_WITH_PIPE_OPEN.encode())
        record = guest.finished(pid)
        assert (record["outcome"], record["method"]) == ("truncated", method)
        assert "killed" in record["reason"]
        assert record.get("through_memory", False) == ("Release=auto" in lines)
        guest.run(f"corecatch dump {pid} -o /tmp/dumped; truncate -s {record['core_bytes']} /tmp/dumped")
        guest.run(f"corecheck /tmp/dumped {heap} heap=12M")
    finally:
        guest.run("umount -l /var/lib/corecatch" if method == "compress" else "true")


@pytest.mark.long
def test_every_other_page_stays_above_the_floor_of_xfs(guest):
    guest.run(
        """modprobe -a loop xfs; truncate -s 320M /xfs; mkfs.xfs -q /xfs; mount -o loop /xfs /var/lib/corecatch
        (while sleep 0.05; do stat -f -c '%a' /var/lib/corecatch; done >/tmp/free & echo $! >/tmp/watcher)"""
    )
    try:
        floor = int(guest.run("stat -f -c %a /var/lib/corecatch")) * 4 - 60 * 1024
        record = both_ways(guest, "crasher striped=80M", f"KeepFree={floor}K")
        assert record["method"] == "direct"
        assert min(map(int, guest.run("cat /tmp/free").split())) * 4 >= floor
    finally:
        guest.run("kill $(cat /tmp/watcher); umount -l /var/lib/corecatch; rm /xfs")


def test_a_core_that_only_just_fits_is_whole(guest):
    """tmpfs counts each page as it is written, and small runs of pages are not preallocated."""
    guest.run("mount -t tmpfs -o size=200M,mode=755 none /var/lib/corecatch")
    try:
        use(guest, "KeepFree=131M")
        record = guest.crash("crasher striped=128M")
        assert (record["outcome"], record["method"]) == ("complete", "direct")
    finally:
        guest.run("umount -l /var/lib/corecatch")


def test_a_reused_pid_lends_nothing(guest):
    pid, _ = stopped_midway(guest, "heap=4M", 3, "process_vm_readv")
    guest.run(
        f"""kill -KILL {pid}; while test -e /proc/{pid}; do sleep 0.1; done
        echo $(({pid} - 1)) >/proc/sys/kernel/ns_last_pid; crasher name=bystander secret=REHTO how=pause >/dev/null &
        test $! = {pid}; sleep 1; kill -CONT {STOPPED}"""
    )
    record = guest.finished(pid)
    guest.run(f"kill {pid}")
    assert (record["outcome"], record["comm"]) == ("truncated", "crasher")


def test_max_hold_lets_the_process_go_while_the_handler_is_busy(guest):
    use(guest, "MaxHold=1ms")
    record = guest.crash("crasher heap=64M")
    assert record["outcome"] != "complete"
    assert "MaxHold" in record["reason"]


@pytest.mark.parametrize(
    ("words", "call", "at", "kind", "outcome"),
    [
        ("heap=8M", "process_vm_readv", 0, errno.EPERM, "complete"),
        ("heap=8M", "fallocate", 0, errno.EOPNOTSUPP, "complete"),
        ("heap=8M", "fallocate", 3, errno.ENOSPC, "truncated"),
        ("heap=8M", "splice-to-file", 0, "short", "complete"),
        ("heap=8M", "splice-to-file", 0, errno.EINVAL, "complete"),
        ("heap=8M", "vmsplice", 0, errno.ENOSYS, "complete"),
        ("heap=33M", "splice-direct", 1, errno.EIO, "complete"),  # after which the cache is tried
    ],
)
def test_faults_in_a_direct_capture(guest, words, call, at, kind, outcome):
    # A write that a chunk's end cuts goes through the cache, and small chunks cut every one.
    with_fault(guest, kind, at, call, *["ChunkSize=16M"] * (call == "splice-direct"))
    record = guest.crash(f"crasher {words}")
    assert int(guest.run("od -An -N8 -td8 /tmp/counter")) >= max(at, 1)
    assert (record["outcome"], record["method"]) == (outcome, "direct")
    guest.run(f"{'!' * (outcome != 'complete')} corecheck {record['core']} {record['heap']} {words}")


def test_a_direct_capture_compresses_when_only_that_fits(guest):
    guest.run(f"mkdir -p {STORE}; mount -t tmpfs -o size=24M,mode=755 none /var/lib/corecatch")
    try:
        use(guest, "KeepFree=4M")
        record = guest.crash("crasher heap=24M spread=1G")
        assert (record["outcome"], record["method"]) == ("complete", "compress")
        guest.check_heap(record, "heap=24M spread=1G")
        assert guest.crash("crasher heap=24M random")["outcome"] == "stacks"
    finally:
        guest.run("umount -l /var/lib/corecatch")


def test_private_data_without_read_permission_is_never_lost_to_an_early_release(guest):
    record = both_ways(guest, "crasher heap=1M protnone protnone swapped protect=none", "Release=early")
    assert record["released_early"] != guest.is_strict


@pytest.mark.parametrize(
    "words",
    [
        "heap=8M threads=20 robust",
        "heap=1M shared protect=none shared privatefile=/tmp/p swapped",
        "heap=1M sharedread=/usr/bin/gdb filter=0x3f",
        "heap=1M protnone",
        "heap=1M swapped protect=writeonly",
        "sysv timed heap=1M",
    ],
)
def test_a_core_released_early_is_the_kernels(guest, words):
    record = both_ways(guest, f"crasher {words}", "Release=early")
    assert record["released_early"], record.get("not_early")
    assert "oom_unshielded" not in record, record.get("not_early")


@pytest.mark.parametrize(
    "words",
    [
        "heap=9M spread=30M threads=40 robust shared sysv privatefile=/tmp/p sharedfile=/tmp/s hugetlb",
        "heap=9M striped=12M swapped sharedread=/usr/bin/gdb filter=0x3f",
    ],
)
def test_a_core_that_went_through_memory_is_the_kernels(guest, words):
    assert both_ways(guest, f"crasher {words}", "Release=auto").get("through_memory")


def test_an_idle_io_uring_is_released_early_where_the_kernel_shows_that_it_is_idle(guest):
    record = both_ways(guest, "crasher heap=1M uring", "Release=early")
    assert record["released_early"] == guest.has_kernel((5, 16)), record.get("not_early")
    assert record["released_early"] != ("io_uring" in guest.run("corecatch doctor || true"))


def test_the_successor_has_the_port_and_the_lock_while_the_core_is_written(guest):
    words = "heap=16M listen=7000 lockfile=/tmp/lock"
    pid, heap = stopped_midway(guest, words, 8, "fallocate", "Release=early")
    guest.wait(f"! test -e /proc/{pid}/exe")
    guest.run(f"crasher {words} wait >/tmp/next & until test -s /tmp/next; do kill -0 $!; sleep 0.1; done; kill $!")
    assert guest.record(pid)["outcome"] == "capturing"

    guest.run(f"kill -CONT {STOPPED}")
    record = guest.finished(pid)
    assert record["released_early"]
    assert record["outcome"] == "complete"
    guest.run(f"corecheck {record['core']} {heap} heap=16M")


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("crasher heap=1M sysv", "SysV"),
        ("crasher heap=1M hugetlb", "huge pages"),
        ("crasher heap=1M uring=polling", "io_uring"),
        ("crasher heap=1M uring=files", "io_uring"),
        ("crasher heap=1M aio", "AIO"),
        ("crasher heap=1M mappedflock=/tmp/f", "lock"),
        ("crasher heap=1M mappedofd=/tmp/f", "lock"),
        ("crasher heap=1M sharevm", "shares its address space"),
        ("systemd-run -q --scope -p MemoryMax=48M crasher heap=32M", "cgroup"),
    ],
)
def test_a_failed_guard_holds_instead(guest, command, why):
    use(guest, "Release=early")
    record = guest.crash(command)
    assert (record["outcome"], record["released_early"]) == ("complete", False)
    assert why in record["not_early"]


@pytest.mark.long
def test_without_memory_for_a_second_copy_it_holds(guest):
    use(guest, "Release=early")
    guest.run(
        """mkdir -p /ballast; mount -t tmpfs -o size=2G none /ballast; echo 3 >/proc/sys/vm/drop_caches
        available=$(sed -n 's/MemAvailable: *\\([0-9]*\\).*/\\1/p' /proc/meminfo)
        fallocate -l $((available - 150000))K /ballast/file"""
    )
    try:
        record = guest.crash("crasher heap=100M")
    finally:
        guest.run("umount /ballast")
    assert (record["outcome"], record["released_early"]) == ("complete", False)
    assert "machine" in record["not_early"]
    assert "through_memory" not in record


# Catches the process between its dump and its exit, and has the kernel reap its memory as the OOM reaper would.
REAP = """
import ctypes, os, signal, subprocess, sys, time
libc, pid = ctypes.CDLL(None), int(sys.argv[1])
SEIZE, CONTINUE, AT_EXIT, PROCESS_MRELEASE = 0x4206, 7, 0x40, 448
assert libc.ptrace(SEIZE, pid, 0, AT_EXIT) == 0
os.kill(pid, signal.SIGUSR1)
while not (status := os.waitpid(pid, 0x40000000)[1]) >> 16:
    libc.ptrace(CONTINUE, pid, 0, os.WSTOPSIG(status))
while subprocess.call(["pgrep", "-r", "T", "^corecatch-"]):
    time.sleep(0.1)
assert libc.syscall(PROCESS_MRELEASE, os.pidfd_open(pid), 0) == 0
"""


def test_memory_that_is_wiped_after_the_release_gives_no_core(guest):
    if not guest.has_kernel((5, 15)):
        pytest.skip("there is no process_mrelease() to stand in for the OOM reaper")
    with_fault(guest, "stop", 8, "fallocate", "Release=early")
    pid = guest.run("crasher heap=16M wait >/tmp/line & until test -s /tmp/line; do sleep 0.1; done; echo $!").strip()
    guest.run(f"python3 - {pid}", REAP.encode())
    guest.run(f"kill -CONT {STOPPED}")
    record = guest.finished(pid)
    assert (record["outcome"], record["core"]) == ("stacks", None)
    assert "wiped" in record["reason"]
