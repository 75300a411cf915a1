"""Early release at the defaults: who gets it, the room for a second copy, and real servers that restart at once."""

import contextlib
import json
import os
import re

import pytest
from deaths import build_go
from guest import BOTH_INTAKES, STORE, as_service, booted
from product import CACHE, TOP, run

SERVERS = TOP / "tests/programs/servers"
CGROUPS = "/sys/fs/cgroup"
PAUSE = "LD_PRELOAD=/usr/local/bin/pause.so"
POSTGRES = "setpriv --reuid=postgres --regid=postgres --clear-groups /usr/lib/postgresql/*/bin"
PSQL = "/usr/lib/postgresql/*/bin/psql -h /tmp -U postgres -At -c"


@pytest.fixture(scope="module", params=BOTH_INTAKES)
def machine(request):
    with booted(request.param, cpus=2) as guest:
        guest.install()
        guest.route(PAUSE)
        guest.run(
            f"""echo +memory >{CGROUPS}/cgroup.subtree_control; ip link set lo up
            sysctl -q fs.suid_dumpable=2 kernel.core_pipe_limit=0"""
        )
        yield guest


@pytest.fixture
def guest(machine):
    machine.configure("Compress=no")
    machine.run(f"mkdir -p {CGROUPS}/pod/app; echo +memory >{CGROUPS}/pod/cgroup.subtree_control")
    yield machine
    machine.run(f"rm -f /tmp/pause*; echo 1 >{CGROUPS}/pod/cgroup.kill")
    machine.wait(f"! pgrep -x corecatch-handl && rmdir {CGROUPS}/pod/app {CGROUPS}/pod")
    machine.run(f"rm -f {STORE}/*")


def in_pod(command):
    """Started in the background, it becomes a daemon once its script has ended."""
    return f"""setsid sh -c 'echo $$ >{CGROUPS}/pod/app/cgroup.procs; exec "$@"' - {command}"""


def in_cgroup(name):
    """For guest.route(): the wrapper moves itself there while it sets this variable."""
    return f"MOVED=$(echo $$ >{CGROUPS}/{name}/cgroup.procs)"


@contextlib.contextmanager
def slow_store(guest, after_mib=0):
    """Inside the block, a handler does not get on with its copying once it has let its process go."""
    guest.run(f"rm -f /tmp/paused; truncate -s {after_mib}M /tmp/pause")
    yield
    guest.run("rm /tmp/pause")


def start(guest, words):
    """Gives the PID and the heap's address of a crasher that waits, once its memory is filled."""
    script = f"rm -f /tmp/line; {in_pod(f'crasher {words} wait')} >/tmp/line &\n"
    return guest.run(script + "until test -s /tmp/line; do kill -0 $!; sleep 0.1; done; cat /tmp/line").split()[:2]


def handler_of(pid):
    """For a script: the PID of the handler that has this process's memory open."""
    return f"$(find /proc/[0-9]*/fd -lname '/proc/{pid}/mem*' 2>/dev/null | cut -d/ -f3)"


def crash(guest, pid, signal="USR1"):
    guest.run(f"kill -{signal} {pid}")
    guest.wait(f"! test -e /proc/{pid}")


def test_auto_releases_early_only_where_that_gains(guest):
    record = guest.crash(as_service("crasher heap=32M"))
    assert record["released_early"]
    assert "not_early" not in record
    guest.check_heap(record, "heap=32M")

    small = guest.crash(as_service("crasher heap=5M"))
    assert (small["outcome"], small["released_early"], small.get("not_early")) == ("complete", False, None)


def test_a_32_bit_process_is_held_and_its_record_says_why(guest):
    guest.configure("Release=early")
    record = guest.crash("tiny32 & echo $! 0; wait $!")
    assert (record["outcome"], record["released_early"]) == ("complete", False)
    assert "64-bit" in record["not_early"]


@pytest.mark.long
def test_a_process_with_3000_threads_is_released_early(guest):
    """One page is saved for each. With the guard page beside it, they would pass the limit."""
    record = guest.crash(as_service("crasher threads=3000"))
    assert (record["outcome"], record["released_early"]) == ("complete", True), record.get("not_early")


@pytest.mark.parametrize("limit", ["app/memory.max", "app/memory.high", "memory.max"])
def test_every_limit_above_the_process_counts(guest, limit):
    guest.run(f"echo 900M >{CGROUPS}/pod/app/memory.max; echo 70M >{CGROUPS}/pod/{limit}")
    record = guest.crash(as_service(in_pod("crasher heap=32M")))
    assert (record["outcome"], record["released_early"]) == ("complete", False)
    assert "cgroup" in record["not_early"]


def test_clean_page_cache_counts_as_room(guest):
    guest.run(f"echo 150M >{CGROUPS}/pod/memory.max; truncate -s 200M /cached; {in_pod('cat /cached')} >/dev/null")
    assert int(guest.run(f"cat {CGROUPS}/pod/memory.current")) > 140 << 20
    assert guest.crash(as_service(in_pod("crasher heap=24M")))["released_early"]


@pytest.mark.long
def test_replicas_do_not_count_the_same_room_and_a_claim_lapses_with_its_holder(guest):
    guest.run(f"echo 205M >{CGROUPS}/pod/memory.max")
    (first, _), (second, _), (third, heap) = (start(guest, "heap=36M") for _ in range(3))
    with slow_store(guest):
        crash(guest, first)
        holder = guest.run(f"echo {handler_of(first)}").strip()
        guest.run(f"kill -STOP {holder}")
    crash(guest, second)
    assert "cgroup" in guest.finished(second)["not_early"]

    start(guest, "heap=36M")
    guest.run(f"kill -KILL {holder}; while test -e /proc/{holder}; do sleep 0.1; done")
    start(guest, "heap=36M")
    crash(guest, third)
    record = guest.finished(third)
    assert record["released_early"]
    guest.check_heap(record | {"heap": heap}, "heap=36M")
    assert "oom_kill 0" in guest.run(f"cat {CGROUPS}/pod/memory.events")


def test_the_old_memory_is_given_up_before_anything_is_killed_and_what_was_copied_stays(guest):
    guest.run(f"echo 160M >{CGROUPS}/pod/memory.max")
    pid, heap = start(guest, "heap=48M")
    # That stops its copying in the midst of the heap.
    with slow_store(guest, after_mib=20):
        crash(guest, pid)
        guest.wait("test -e /tmp/paused")
        start(guest, "heap=140M")
    record = guest.finished(pid)
    assert (record["outcome"], record["released_early"]) == ("truncated", True)
    assert "oom_kills" not in record
    assert "Memory ran short" in record["reason"]
    assert "oom_kill 0" in guest.run(f"cat {CGROUPS}/pod/memory.events")
    assert 4 << 20 < record["missing_bytes"] < 40 << 20

    guest.check_heap(record | {"heap": heap}, "heap=8M")
    shown = guest.run(f"corecatch debug {pid} -- -batch -ex bt -ex 'x {heap} + {47 << 20}' 2>&1 || true")
    assert "write_through_bad_pointer" in shown
    assert "Cannot access memory" in shown


def test_without_room_in_its_cgroup_a_process_does_not_wait_for_the_disk(guest):
    guest.run(f"echo 70M >{CGROUPS}/pod/memory.max")
    pid, heap = start(guest, "heap=48M")
    with slow_store(guest):
        crash(guest, pid)
        start(guest, "heap=48M")
        assert guest.record(pid)["outcome"] == "capturing"
    record = guest.finished(pid)
    assert (record["outcome"], record["released_early"], record["through_memory"]) == ("complete", False, True)
    guest.check_heap(record | {"heap": heap}, "heap=48M")
    assert "oom_kill 0" in guest.run(f"cat {CGROUPS}/pod/memory.events")


def test_the_room_that_a_copied_process_leaves_is_kept_for_its_successor(guest):
    guest.run(f"echo 140M >{CGROUPS}/pod/memory.max")
    replicas = [start(guest, "heap=48M") for _ in range(2)]
    with slow_store(guest):
        for pid, _ in replicas:
            crash(guest, pid)
        for _ in replicas:
            start(guest, "heap=48M")
    for pid, heap in replicas:
        record = guest.finished(pid)
        assert (record["outcome"], record.get("through_memory")) == ("complete", True), record["reason"]
        guest.check_heap(record | {"heap": heap}, "heap=48M")


@pytest.mark.parametrize("setting", ["Release=auto", "Release=hold", "Keep=record"])
def test_the_room_of_a_replica_that_is_down_is_not_free(guest, setting):
    guest.run(f"echo 140M >{CGROUPS}/pod/memory.max")
    (first, _), (second, heap) = (start(guest, "heap=48M") for _ in range(2))
    guest.configure("Compress=no", setting)
    crash(guest, first)
    guest.wait(f"test -z {handler_of(first)}")
    guest.finished(first)

    guest.configure("Compress=no")
    with slow_store(guest):
        crash(guest, second)
        for _ in range(2):
            start(guest, "heap=48M")
    record = guest.finished(second)
    assert record["outcome"] == "complete", record["reason"]
    guest.check_heap(record | {"heap": heap}, "heap=48M")


def test_room_is_kept_until_the_successor_has_it_or_some_minutes_have_passed(guest):
    def is_released(pid):
        crash(guest, pid)
        return guest.finished(pid)["released_early"]

    guest.configure("Compress=no", "Burst=infinity")
    guest.run(f"echo 200M >{CGROUPS}/pod/memory.max")
    large, small = start(guest, "heap=96M")[0], start(guest, "heap=16M")[0]
    assert not is_released(large)
    large = start(guest, "heap=96M")[0]
    assert is_released(small)

    assert not is_released(large)
    assert not is_released(start(guest, "heap=64M")[0])
    guest.route(PAUSE, under="unshare --time --boottime=660 --fork")
    try:
        assert is_released(start(guest, "heap=64M")[0])
    finally:
        guest.route(PAUSE)
        guest.run("rm /run/corecatch/claims")


def test_a_copy_in_memory_is_given_up_before_anything_is_killed(guest):
    """The handler's cgroup stands for the machine."""
    guest.run(f"echo 70M >{CGROUPS}/pod/app/memory.max; echo 200M >{CGROUPS}/pod/memory.max; mkdir {CGROUPS}/pod/other")
    guest.route(PAUSE, in_cgroup("pod/other"))
    try:
        pid, _ = start(guest, "heap=48M")
        with slow_store(guest):
            crash(guest, pid)
            guest.run(f"(echo 0 >{CGROUPS}/pod/other/cgroup.procs; exec crasher heap=175M wait) >/tmp/greedy &")
            guest.wait("test -s /tmp/greedy")
        record = guest.finished(pid)
        assert (record["outcome"], record["through_memory"]) == ("truncated", True)
        assert record["stacks"]
        assert "Memory ran short" in record["reason"]
        assert record["missing_bytes"] >= 48 << 20
        assert "oom_kill 0" in guest.run(f"cat {CGROUPS}/pod/memory.events")
    finally:
        guest.route(PAUSE)
        guest.wait(f"echo 1 >{CGROUPS}/pod/other/cgroup.kill; rmdir {CGROUPS}/pod/other")


@contextlib.contextmanager
def small_store(guest, mount):
    guest.run(f"mkdir -p {STORE}; {mount} /var/lib/corecatch")
    try:
        yield
    finally:
        guest.run("umount -l /var/lib/corecatch")


@pytest.mark.parametrize(("words", "flag"), [("heap=16M", "released_early"), ("heap=6M", "through_memory")])
def test_an_eviction_waits_until_the_process_has_gone(guest, words, flag):
    with small_store(guest, "mount -t tmpfs -o size=100M,mode=755 none"):
        guest.configure("Compress=no", "KeepFree=0")
        older = [guest.crash("crasher heap=20M")["core"] for _ in range(2)]
        guest.configure("Compress=no", f"KeepFree={int(guest.run(f'stat -f -c %a {STORE}')) * 4 - 4096}K")
        pid, heap = start(guest, words)
        guest.run("touch /tmp/pause-at-once")
        crash(guest, pid)
        guest.run(f"ls {' '.join(older)}; rm /tmp/pause-at-once")
        record = guest.finished(pid)
        assert (record["outcome"], record["method"], record[flag]) == ("complete", "direct", True)
        guest.check_heap(record | {"heap": heap}, words)
        guest.run(f"! test -e {older[0]} && test -e {older[1]}")


@pytest.mark.parametrize(
    ("limit", "method"), [("max", "compress"), pytest.param("700M", "direct", marks=pytest.mark.long)]
)
def test_a_large_core_is_never_written_raw_if_there_is_memory_to_spare(guest, limit, method):
    guest.run(f"echo {limit} >{CGROUPS}/pod/memory.max")
    guest.configure()
    record = guest.crash(as_service(in_pod("crasher heap=260M")))
    assert (record["outcome"], record["method"], record["released_early"]) == ("complete", method, True)
    assert record["core"].endswith(".zst") == (method == "compress")
    guest.check_heap(record, "heap=260M")
    guest.run("rm /tmp/dumped")


@pytest.mark.long
def test_memory_that_is_given_up_while_it_is_compressed_leaves_a_true_core(guest):
    guest.run(f"echo 1500M >{CGROUPS}/pod/memory.max")
    guest.configure()
    pid, heap = start(guest, "heap=260M")
    with slow_store(guest, after_mib=40):
        crash(guest, pid)
        guest.wait("test -e /tmp/paused")
        guest.run(f"echo $(($(<{CGROUPS}/pod/memory.current) + 1000000)) >{CGROUPS}/pod/memory.max")
        guest.wait(f"test $(<{CGROUPS}/pod/memory.current) -lt 100000000")
    record = guest.finished(pid)
    assert (record["outcome"], record["method"]) == ("truncated", "compress")
    assert "Memory ran short" in record["reason"]
    # A compressed core is written in order, so it is cut short. The check wants a file of the whole length.
    guest.run(f"corecatch dump {pid} -o /tmp/dumped; truncate -s 1G /tmp/dumped; corecheck /tmp/dumped {heap} heap=8M")
    assert "write_through_bad_pointer" in guest.run(f"corecatch debug {pid} -- -batch -ex bt 2>&1 || true")


@pytest.mark.parametrize(("limit", "flag"), [("max", "released_early"), ("70M", "through_memory")])
def test_a_core_that_fits_only_compressed_is_written_after_the_process_has_gone(guest, limit, flag):
    guest.run(f"echo {limit} >{CGROUPS}/pod/memory.max")
    with small_store(guest, "mount -t tmpfs -o size=24M,mode=755 none"):
        guest.configure("KeepFree=2M")
        record = guest.crash(as_service(in_pod("crasher heap=32M")))
        assert (record["outcome"], record["method"], record[flag]) == ("complete", "compress", True)
        guest.check_heap(record, "heap=32M")


def test_a_service_that_is_in_swap_restarts_at_once_and_keeps_its_core(guest):
    guest.run("fallocate -l 100M /swap; chmod 600 /swap; mkswap -q /swap; swapon /swap")
    try:
        guest.run(f"echo 85M >{CGROUPS}/pod/memory.max")
        pid, heap = start(guest, "heap=50M")
        guest.wait(f"echo 45M >{CGROUPS}/pod/memory.reclaim; grep -q 'VmSwap:.*[0-9]\\{{5\\}} kB' /proc/{pid}/status")
        with slow_store(guest):
            crash(guest, pid)
            start(guest, "heap=50M")
        record = guest.finished(pid)
    finally:
        guest.run(f"echo 1 >{CGROUPS}/pod/cgroup.kill; swapoff /swap; rm /swap")
    assert record["outcome"] == "complete", record["reason"]
    guest.check_heap(record | {"heap": heap}, "heap=50M")


@pytest.mark.parametrize("release", ["auto", "hold"])
def test_the_holes_of_a_file_on_tmpfs_are_not_read(guest, release):
    guest.configure("Compress=no", f"Release={release}")
    record = guest.crash(as_service("crasher heap=16M sparsefile=/dev/shm/sparse"))
    assert record["outcome"] == "complete"
    assert int(guest.run("du -k /dev/shm/sparse; rm /dev/shm/sparse").split()[0]) < 100


def test_the_oom_killer_would_take_the_handler_before_a_larger_best_effort_pod(guest):
    rival, _ = start(guest, "heap=200M")
    guest.run(f"echo 1000 >/proc/{rival}/oom_score_adj")
    pid, _ = start(guest, "heap=32M")
    with slow_store(guest):
        crash(guest, pid)
        guest.wait(f"test $(cat /proc/{handler_of(pid)}/oom_score) -gt $(cat /proc/{rival}/oom_score)", timeout=30)
    assert guest.finished(pid)["outcome"] == "complete"


def test_the_record_says_if_the_kernel_has_killed_meanwhile(guest):
    pid, _ = start(guest, "heap=16M")
    with slow_store(guest):
        crash(guest, pid)
        guest.run("systemd-run -q --scope -p MemoryMax=8M -p MemorySwapMax=0 crasher heap=64M || true")
    assert guest.finished(pid)["oom_kills"] == 1
    assert "OOM" in guest.run(f"corecatch info --all {pid}")


def test_a_tmpfs_with_huge_pages_means_a_hold_only_under_a_limit(guest):
    command = as_service(
        in_pod("""unshare -m sh -c 'mount -t tmpfs -o huge=always none /mnt; exec crasher heap=16M'""")
    )
    assert guest.crash(command)["released_early"]
    guest.run(f"echo 200M >{CGROUPS}/pod/memory.max")
    assert "huge pages" in guest.crash(command)["not_early"]


@pytest.mark.long
def test_a_machine_that_runs_out_loses_a_stopped_handler_and_not_the_successor(guest):
    pid, _ = start(guest, "heap=300M")
    with slow_store(guest):
        crash(guest, pid)
        guest.run(
            f"""kill -STOP {handler_of(pid)}; mkdir -p /ballast; mount -t tmpfs -o size=2G none /ballast
            fallocate -l $(($(sed -n 's/MemAvailable: *\\([0-9]*\\).*/\\1/p' /proc/meminfo) - 150000))K /ballast/file"""
        )
        try:
            start(guest, "heap=300M")
        finally:
            guest.run("umount /ballast")
    guest.run("/usr/libexec/corecatchd --once")
    record = guest.record(pid)
    assert record["outcome"] != "complete"
    assert record["stacks"]
    assert "handler died" in record["reason"]


def test_a_file_whose_lease_the_kernel_takes_away_is_missing_and_not_wrong(guest):
    guest.run("head -c 4M /dev/urandom >/tmp/table; touch -d yesterday /tmp/table; sysctl -q fs.lease-break-time=1")
    pid, heap = start(guest, "heap=16M sharedread=/tmp/table filter=0x37")
    guest.run("touch /tmp/pause-at-once")
    crash(guest, pid)
    guest.run("echo changed | dd of=/tmp/table conv=notrunc; rm /tmp/pause-at-once; sysctl -q fs.lease-break-time=45")
    record = guest.finished(pid)
    assert (record["outcome"], record["missing_bytes"]) == ("truncated", 4 << 20)
    assert "writing" in record["reason"]
    guest.check_heap(record | {"heap": heap}, "heap=16M")


def diagnose(guest, pid):
    """Gives the prediction, and the text that a person sees."""
    as_json, text = (guest.run(f"corecatch doctor {option} {pid} || true") for option in ("--json", ""))
    return json.loads(as_json)["process"], " ".join(text.split())


def test_doctor_says_whether_a_process_would_be_released_and_what_would_change_that(guest):
    pid, _ = start(guest, "heap=32M")
    prediction, text = diagnose(guest, pid)
    assert prediction["released_early"]
    assert "would be released early" in text
    assert "Exclude" not in text

    guest.run(f"echo 60M >{CGROUPS}/pod/memory.max")
    prediction, text = diagnose(guest, pid)
    assert not prediction["released_early"]
    assert "cgroup" in prediction["not_early"]
    assert "MemoryMax=" in text
    prediction, text = diagnose(guest, start(guest, "heap=12M mappedflock=/tmp/f")[0])
    assert "lock" in prediction["not_early"]
    assert "POSIX locks" in text


def serve(guest, command):
    """Gives the server's PID once it answers on port 7000."""
    ask = r"exec 3<>/dev/tcp/127.0.0.1/7000 && printf 'GET / HTTP/1.0\r\n\r\n' >&3 && read -r -t 20 <&3"
    script = f"cd /tmp; {in_pod(command)} >>/tmp/server.log 2>&1 &\n"
    return guest.run(script + f"until ({ask}) 2>/dev/null; do kill -0 $!; sleep 0.2; done; echo $!").strip()


@pytest.fixture(scope="module")
def servers(machine, shared):
    folder = shared / f"servers-{machine.intake}"
    folder.mkdir()
    run("javac", "-source", "8", "-target", "8", "-d", folder, SERVERS / "Cache.java")
    build_go(folder / "cache", source=SERVERS / "cache.go")
    machine.copy_in(folder, "/srv")
    machine.copy_in(SERVERS, "/srv", "cache.js", "orders.py")
    machine.write(
        "/srv/nginx.conf",
        """daemon off; master_process off; pid /tmp/nginx.pid; events {}
        http { limit_req_zone $uri zone=one:2m rate=9r/s; server { listen 127.0.0.1:7000; return 200; } }""",
    )


@pytest.mark.long
@pytest.mark.parametrize(
    "command",
    [
        "python3 /srv/orders.py 7000 8 /tmp/orders.db",
        *(
            command
            for command in (
                "java -Xint -Xmx64m -XX:+UseSerialGC -cp /srv Cache 7000 4",
                "redis-server --port 7000 --bind 127.0.0.1 --crash-log-enabled no",
                "/usr/sbin/nginx -c /srv/nginx.conf",
                "node /srv/cache.js 7000 8",
                "/srv/cache 7000 8",
            )
        ),
    ],
    ids=["sqlite", "java", "redis", "nginx", "node", "go"],
)
def test_a_real_server_restarts_while_its_core_is_written(guest, servers, command):
    guest.configure("Compress=no", "Release=early")
    if "orders.db" in command:
        # Another reader holds POSIX locks on the files that the server maps.
        reader = "import sqlite3, time; d = sqlite3.connect('/tmp/orders.db'); d.execute('pragma journal_mode=wal')"
        reader += "; d.execute('select * from sqlite_master'); time.sleep(600)"
        guest.write("/tmp/reader.py", reader)
        guest.run(f"{in_pod('python3 /tmp/reader.py')} &>/dev/null &")
        guest.wait("test -e /tmp/orders.db-shm")

    assert_restarts_at_once(guest, serve(guest, command), command)


@pytest.mark.long
def test_a_new_node_restarts_although_it_has_an_io_uring(guest, servers):
    folder = CACHE / "nodejs"
    libraries = [
        os.path.normpath(path) for path in re.findall(rf"{folder}/\S+", run("ldd", folder / "bin/node").stdout)
    ]
    files = {os.path.relpath(name, folder) for path in libraries for name in (path, os.path.realpath(path))}
    guest.copy_in(folder, "/opt/node", "bin/node", *files)

    command = "/opt/node/bin/node /srv/cache.js 7000 8"
    pid = serve(guest, command)
    guest.run(f"grep -q io_uring /proc/{pid}/maps")
    assert_restarts_at_once(guest, pid, command)


def assert_restarts_at_once(guest, pid, command):
    with slow_store(guest):
        crash(guest, pid, "ABRT")
        serve(guest, command)
        assert guest.record(pid)["outcome"] == "capturing"
    record = guest.finished(pid)
    assert (record["outcome"], record["released_early"]) == ("complete", True), record.get("not_early")


@pytest.fixture
def postgres(guest):
    """Gives a function that starts the server, and gives its PID."""
    guest.run(f"cd /tmp; test -d /tmp/data || {POSTGRES}/initdb --no-sync --no-locale /tmp/data", timeout=600)

    def start_server():
        options = "-D /tmp/data -k /tmp -c listen_addresses= -c shared_buffers=64MB -c fsync=off"
        script = f"cd /tmp; {in_pod(f'{POSTGRES}/postgres {options}')} &>>/tmp/postgres.log &\n"
        return guest.run(script + f"until {PSQL} select >/dev/null; do kill -0 $!; sleep 0.3; done; echo $!").strip()

    return start_server


def start_backend(guest):
    """It has filled most of the buffers."""
    fill = "drop table if exists t; create unlogged table t as select repeat('x', 1000) from generate_series(1, 40000)"
    guest.run(f"""{PSQL} "{fill}"; {PSQL} "select pg_sleep(600), 'the last query'" &>/dev/null &""")
    query = f"""{PSQL} "select pid from pg_stat_activity where wait_event = 'PgSleep'" | grep ."""
    guest.wait(query)
    return guest.run(query).strip()


@pytest.mark.long
def test_postgresql_recovers_while_a_backends_core_is_written(guest, postgres):
    guest.configure("Compress=no", "Release=early")
    postgres()
    backend = start_backend(guest)
    assert "Exclude=shared" in diagnose(guest, backend)[1]
    with slow_store(guest):
        crash(guest, backend, "SEGV")
        guest.wait(f"{PSQL} select")
    record = guest.finished(backend)
    assert (record["outcome"], record["released_early"]) == ("complete", True), record.get("not_early")


@pytest.mark.long
def test_postgresqls_main_process_is_held_so_that_it_can_restart(guest, postgres):
    guest.configure("Compress=no", "Release=early")
    pid = postgres()
    with slow_store(guest):
        crash(guest, pid, "SEGV")
        guest.wait(f"! grep -q . {CGROUPS}/pod/app/cgroup.procs")
        postgres()
    assert "SysV" in guest.finished(pid)["not_early"]


@pytest.mark.long
def test_a_backend_without_its_shared_memory_is_small_and_has_its_query(guest, postgres):
    guest.configure("Compress=no", "[Rule database]", "MatchComm=postgres", "Exclude=shared")
    postgres()
    backend = start_backend(guest)
    assert diagnose(guest, backend)[0]["disk_bytes"] < 8 << 20
    crash(guest, backend, "SEGV")
    record = guest.finished(backend)
    assert (record["outcome"], record["excluded"]) == ("complete", ["shared"])
    assert record["disk_bytes"] < 8 << 20
    assert "the last query" in guest.run("corecatch debug -- -batch -ex 'print (char *)debug_query_string'")


@pytest.mark.long
@pytest.mark.parametrize(("crashes", "troubles"), [(200, "none"), (100, "kill neighbour")])
def test_crashes_in_tight_cgroups_kill_no_successor_and_give_no_wrong_core(guest, crashes, troubles):
    guest.copy_in(TOP / "tests/support", "/srv", "stress.py")
    options = f"--cgroup {CGROUPS}/pod/app --mib 12 --spare 0.3 3 5 9 --crashes {crashes} --troubles {troubles}"
    options += " --traits '' hugeheap 'hugeheap dirty' threads=8 hugetlb"
    guest.run("sysctl -q vm.nr_hugepages=24")
    counts = json.loads(guest.run(f"python3 /srv/stress.py {options}", timeout=880))
    print(counts)
    assert not any(counts.get(bad) for bad in ("wrong cores", "killed successors", "unexplained")), counts
    assert counts["released early"] > crashes / 6, counts
    if troubles == "none":
        assert counts["right cores"] == crashes, counts
    else:
        assert counts["right cores"] > crashes / 2, counts
        assert counts.get("lost with their handler"), counts
