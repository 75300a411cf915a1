"""The units, the journal, coredumpctl and real crashes, under a real systemd."""

import json
import re

import pytest
from deaths import build_c
from guest import EVERY_SYSTEM, KNOBS, STOPPED, STORE, arm64_options, booted

USER1, USER2 = (f"setpriv --reuid={uid} --regid={uid} --clear-groups" for uid in (1001, 1002))
STARTED, OUTCOME = "3f0c6a1d8b7e4c59a2d4e67b91c05f38", "b85e2c47d9a34f06913c7fa0e4d26b15"


FILL_QUEUE = b"""
import socket
sender = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
sender.setsockopt(socket.SOL_SOCKET, 32, 1 << 24)  # SO_SNDBUFFORCE
while True:
    sender.sendto(b"A=b\\n", socket.MSG_DONTWAIT, "/run/systemd/journal/socket")
"""


@pytest.fixture(scope="module", params=EVERY_SYSTEM)
def machine(request):
    with booted(request.param) as guest:
        guest.install()
        guest.before = guest.run(KNOBS)
        guest.run("journalctl --update-catalog")
        guest.start_units()
        yield guest


@pytest.fixture
def guest(machine):
    machine.configure()
    return machine


def test_the_start_is_verified_by_a_crash_that_leaves_no_trace(guest):
    assert guest.await_verification() == "success"
    assert guest.run(KNOBS).startswith({"pipe": "|/usr/libexec/", "socket": "@@/run/corecatch/"}[guest.intake])
    assert "Verified: a crash has passed" in guest.run("journalctl --sync; journalctl -u corecatch-verify")
    assert guest.run(f"ls {STORE}") == ""
    assert "crashes_total{" not in guest.run("corecatch metrics")
    assert not [entry for entry in guest.journal("-t corecatch") if "crashed" in entry["MESSAGE"]]


def test_a_crash_goes_from_the_kernel_to_the_journal_and_gdb(guest):
    record = guest.crash("crasher heap=16M", "announce")
    assert (record["outcome"], record["method"], record["unit"]) == ("complete", "direct", "test-agent.service")
    guest.check_heap(record, "heap=16M")
    assert "write_through_bad_pointer" in guest.run("corecatch debug -- -batch -ex bt")

    start, end, _ = guest.journal("-t corecatch", f"CORECATCH_ID={record['id']}")
    assert (start["MESSAGE_ID"], end["MESSAGE_ID"], end["CORECATCH_OUTCOME"]) == (STARTED, OUTCOME, "complete")
    explained = guest.run("journalctl -x -t corecatch")
    assert "is being captured" in explained
    assert "ended: complete" in explained


def test_coredumpctl_works_on_a_service_and_the_journal_shows_its_trace(guest):
    guest.run("systemd-run -q --unit=cache -p Type=exec redis-server --enable-debug-command yes --crash-log-enabled no")
    guest.wait("redis-cli ping")
    pid = guest.run("systemctl show -P MainPID cache").strip()
    assert json.loads(guest.run("corecatch doctor --json cache.service"))["process"]["keep"] == "full"
    guest.run("redis-cli debug segfault || true")
    record = guest.finished(pid, "announce")

    assert "debugCommand" in guest.run("journalctl --sync; journalctl -u cache")
    assert re.search(rf"{pid} +0 +0 SIGSEGV present +/usr/bin/redis", guest.run("coredumpctl list"))
    assert "debugCommand" in guest.run(f"coredumpctl info {pid}")
    (entry,) = guest.journal(f"COREDUMP_PID={pid}")
    assert "socket:[" in entry["COREDUMP_OPEN_FDS"]
    assert f"Tgid:\t{pid}" in entry["COREDUMP_PROC_STATUS"]
    assert "Max open files" in entry["COREDUMP_PROC_LIMITS"]
    assert "libc.so.6" in entry["COREDUMP_PROC_MAPS"]
    assert "socket:[" in guest.run(f"corecatch info --all {pid}")
    guest.run(f"coredumpctl dump {pid} | cmp - <(corecatch dump {record['id']})")
    assert "debugCommand" in guest.run(f"coredumpctl debug {pid} -A '-batch -ex bt'")
    assert record["id"] in guest.run("corecatch list --unit cache")


@pytest.mark.long
def test_an_ordinary_user_finds_their_own_crash_in_coredumpctl_and_nobody_elses(guest):
    own = guest.crash(f"{USER1} crasher heap=1M", "announce")
    others = [guest.crash(f"{user} crasher heap=2M", "announce") for user in (USER2, "")]
    listed = guest.run(f"journalctl --sync; {USER1} coredumpctl -q list --no-legend")
    assert [int(line.split()[4]) for line in listed.splitlines()] == [own["pid"]]
    guest.run(f"{USER1} coredumpctl -q dump | cmp - <(corecatch dump {own['id']})")
    assert all(f" {record['pid']} " in guest.run("coredumpctl list") for record in (own, *others))


def test_a_unit_of_an_ordinary_user_shows_its_crash(guest):
    guest.run("systemd-run -q --wait --unit=till --uid=user2 crasher name=till || true")
    record = guest.finished(guest.record("till")["pid"], "announce")
    assert "write_through_bad_pointer" in guest.run("journalctl --sync; journalctl -u till")
    assert "write_through_bad_pointer" in guest.run("systemctl status -n 50 till || true")
    assert f" {record['pid']} " in guest.run(f"{USER2} coredumpctl -q list")


@pytest.mark.long
def test_the_crashes_of_a_loop_reach_coredumpctl_in_order(guest):
    """The first ones are compressed, and those past Burst are not, so they would overtake."""
    guest.configure("Burst=2")
    pids = guest.run("cp /usr/local/bin/crasher /tmp/loop; for i in 1 2 3 4 5; do /tmp/loop heap=12M || true; done")
    pids = [line.split()[0] for line in pids.splitlines()]
    guest.wait("test $(coredumpctl -q list --no-legend loop | wc -l) = 5")
    assert [line.split()[4] for line in guest.run("coredumpctl -q list --no-legend loop").splitlines()] == pids


def test_the_trace_and_debug_use_the_file_that_really_ran(guest):
    record = guest.crash(
        """cp /usr/local/bin/crasher /tmp/app; /tmp/app wait >/tmp/line & until test -s /tmp/line; do sleep 0.1; done
        rm /tmp/app; cp /bin/true /tmp/app; kill -USR1 $!; cat /tmp/line""",
        "trace",
    )
    assert record["exe"] == "/tmp/app"
    assert "write_through_bad_pointer" in record["trace"]
    assert "write_through_bad_pointer" in guest.run("corecatch debug -- -batch -ex bt")


def test_a_process_that_opted_out_leaves_no_memory(guest):
    record = guest.crash("ulimit -c 0; crasher heap=8M secret=TUO-DETPO", "announce")
    assert record["outcome"] == "skipped"
    assert guest.run(f"ls {STORE}/{record['id']}*").count("\n") == 1
    guest.assert_nowhere("OPTED-OUT", "/var/lib/corecatch", "/var/log/journal")
    guest.wait(f"journalctl -q CORECATCH_ID={record['id']} | grep -q RLIMIT_CORE")
    assert (
        len([each for each in guest.journal(f"CORECATCH_ID={record['id']}") if "RLIMIT_CORE" in each["MESSAGE"]]) == 1
    )

    agent = guest.crash("ulimit -Sc 0; crasher name=gpg-agent")
    assert (agent["outcome"], agent["rule"]) == ("skipped", "key-agents")


@pytest.mark.long
def test_64_real_crashes_at_once(guest):
    guest.configure("Compress=no")
    guest.run(
        "systemctl stop corecatchd; for i in $(seq 64); do crasher heap=${i}00K name=many >/tmp/many.$i & done; wait"
    )
    guest.wait("! pgrep -x corecatch-handl")
    assert len(json.loads(guest.run("corecatch list --json --outcome complete many"))) == 64
    guest.run(
        f"""for i in $(seq 64); do
            read pid heap _ </tmp/many.$i; corecheck {STORE}/*-many-$pid.core $heap heap=${{i}}00K
        done
        corecatch rm $(cut -d' ' -f1 /tmp/many.*); systemctl start corecatchd"""
    )


def test_a_crash_while_journald_is_not_reading(guest):
    guest.run("systemctl kill --kill-whom=main -s STOP systemd-journald")
    try:
        guest.run("python3 2>&1 | grep BlockingIOError", FILL_QUEUE)
        record = guest.crash("crasher heap=1M")
        guest.wait(f"dmesg | grep -q 'kept the whole core.*{record['id']}'")
    finally:
        guest.run("systemctl kill --kill-whom=main -s CONT systemd-journald")
    guest.check_heap(record, "heap=1M")


@pytest.mark.long
@pytest.mark.parametrize("unit", ["systemd-journald", "corecatchd"])
def test_a_crash_of_journald_or_of_the_daemon_itself(guest, unit):
    pid = guest.run(f"systemctl show -P MainPID {unit}").strip()
    guest.run(f"kill -SEGV {pid}")
    assert guest.finished(pid, "announce")["outcome"] == "complete"
    assert len(json.loads(guest.run(f"corecatch list --json --unit {unit}"))) == 1


@pytest.mark.parametrize("options", ["", "-o blkdev,fsname=$(losetup -f --show /tmp/disk)"], ids=["fuse", "fuseblk"])
@pytest.mark.long
def test_a_fuse_server_that_maps_its_own_file(guest, options):
    guest.configure("MaxStall=10s")
    guest.run("modprobe -a fuse loop; mkdir -p /mnt/fuse; truncate -s 1M /tmp/disk")
    pid = guest.run(f"fuseserver /mnt/fuse {options} & echo $!").strip()
    try:
        record = guest.finished(pid)
    finally:
        guest.run(f"umount -f /mnt/fuse || umount -l /mnt/fuse; kill -KILL {pid} || true")
    assert record["stacks"]
    assert record["outcome"] == "complete" or "MaxStall" in record["reason"]
    assert "FUSE" in record["not_direct"]


def test_the_storer_is_confined(guest):
    guest.route_with_fault("stop", 1, "splice-to-file")
    guest.run("crasher heap=8M >/tmp/line 2>/dev/null &")
    guest.wait(f'test -n "{STOPPED}"')
    root, status = guest.run(f"readlink /proc/{STOPPED}/root; cat /proc/{STOPPED}/status").split("\n", 1)
    guest.run(f"kill -CONT {STOPPED}; systemctl reload corecatch")
    assert guest.await_verification() == "success"
    assert root == "/var/lib/corecatch"
    assert {int(mask, 16) for mask in re.findall(r"Cap\w+:\s(\w+)", status)} == {0}
    assert "NoNewPrivs:\t1" in status
    assert guest.crash("cat /tmp/line")["method"] == "direct"


@pytest.mark.long
@pytest.mark.parametrize(("plan", "method"), [("stream hang once", "copy"), ("stacks die once", "direct")])
def test_a_reader_that_fails_during_a_hold_costs_no_core(guest, plan, method):
    reader = "/usr/libexec/corecatch-reader"
    guest.run(f"echo {plan} >{reader}.plan; mount --bind /usr/local/bin/hostile-reader {reader}")
    try:
        record = guest.crash("crasher heap=8M", "trace")
    finally:
        guest.run(f"umount --lazy {reader}; rm -r {reader}.*")
    assert (record["outcome"], record["method"]) == ("complete", method)
    assert "reader" in record["reader_error"]
    assert "write_through_bad_pointer" in record["trace"]
    guest.check_heap(record, "heap=8M")


def test_the_daemons_unit_is_hardened_and_hooks_still_run(guest):
    score = re.search(r"corecatchd.service: (\d+\.\d)", guest.run("systemd-analyze security corecatchd"))
    print("exposure", score[1])
    assert float(score[1]) <= 4.0
    guest.configure("[Hook copy]", "Command=dd of=/home/user1/record", "User=user1")
    guest.run("systemctl reload corecatchd")
    record = guest.crash("crasher", "copy")
    assert json.loads(guest.run("cat /home/user1/record"))["id"] == record["id"]
    guest.configure()
    guest.run("systemctl reload corecatchd")


def test_selftest_and_doctor(guest):
    # By ID, since the daemon may still be at work on the files of earlier crashes.
    traces = f"ls {STORE} | cut -d. -f1 | sort -u; corecatch metrics | grep crashes_total"
    before = guest.run(traces)
    report = json.loads(guest.run("corecatch selftest --json"))
    assert [(check["check"], check["status"]) for check in report["checks"]] == [
        (name, "ok") for name in ("crash", "core", "trace", "journal")
    ]
    assert guest.run(traces) == before
    assert "No problems" in guest.run("corecatch doctor")


def test_the_pattern_survives_sysctl_and_its_loss_is_noticed(guest):
    ours = guest.run(KNOBS)
    assert guest.run(f"sysctl -q --system; systemctl restart systemd-sysctl; {KNOBS}") == ours

    guest.run("sysctl -q kernel.core_pattern='|/usr/share/apport/apport %p' fs.suid_dumpable=0")
    guest.wait("journalctl -q -t corecatch | grep -q 'something else has taken.*apport'")
    diagnosis = guest.run("! corecatch doctor")
    assert "disable --now apport.service" in diagnosis
    assert "never reaches a handler" in diagnosis
    assert guest.run(f"corecatch register; {KNOBS}") == ours


@pytest.mark.long
def test_crashes_outlast_the_journal(guest):
    record = guest.crash("crasher heap=1M", "announce")
    guest.run("journalctl --rotate; rm -r /var/log/journal/*; systemctl restart systemd-journald")
    assert not guest.journal(f"CORECATCH_ID={record['id']}")
    guest.check_heap(record, "heap=1M")


@pytest.mark.long
def test_crashes_late_in_shutdown_and_early_in_boot(guest):
    guest.write(
        "/etc/systemd/system/edges.service",
        """[Unit]
        DefaultDependencies=no
        After=corecatch.service
        Before=sysinit.target shutdown.target systemd-journal-flush.service
        Conflicts=shutdown.target
        [Service]
        Type=oneshot
        RemainAfterExit=yes
        ExecStart=-/usr/local/bin/crasher name=early
        ExecStop=-/usr/local/bin/crasher name=late
        [Install]
        WantedBy=sysinit.target""",
    )
    guest.run("systemctl enable --now edges")
    guest.reboot()
    for name, count in (("late", 1), ("early", 2)):
        guest.wait(f"test $(corecatch list --outcome complete {name} | wc -l) = {count + 1}")
    assert guest.run("systemctl is-active corecatch corecatchd || true").split()[0] == "active"
    assert guest.await_verification() == "success"


def test_stopping_the_unit_gives_the_old_pattern_back(guest):
    assert guest.run(f"corecatch register; systemctl stop corecatch; {KNOBS}") == guest.before
    assert "systemd-coredump" in guest.before
    assert "50-coredump.conf" in guest.run("! corecatch doctor")

    long_path = "/tmp/" + "x" * 60
    refusal = guest.run(f"touch {long_path}; ! corecatch --config={long_path} register 2>&1")
    assert "127 characters" in refusal
    assert guest.run(KNOBS) == guest.before

    guest.before = guest.run(f"sysctl -q fs.suid_dumpable=0; {KNOBS}")
    taken = guest.run(f"corecatch register; sysctl -q kernel.core_pattern=other; corecatch unregister; {KNOBS}")
    assert taken.split("\n") == ["other", *guest.before.split("\n")[1:]]


def test_a_snapshot_takes_every_process_of_a_unit_and_folds_those_that_are_alike(guest):
    script = "for i in 1 2 3 4; do flock /run/ledger sleep 600 & done; wait"
    guest.write("/root/pool.sh", script)
    guest.run("systemd-run -q --collect -u pool sh /root/pool.sh")
    guest.wait("test $(pgrep -c -r S -x flock) = 4 && pgrep -fx 'sleep 600'")
    shown = guest.run("corecatch snapshot pool")
    # An older kernel lists only the first of those that wait.
    waiters = "3 threads wait" if guest.has_kernel((5, 13)) else r"flock \(PID \d+\) waits"
    assert re.match(rf" *Processes: 6\n *Cause: {waiters} for the lock on /run/ledger, .* sleep \(PID", shown)
    assert shown.count("Snapshot: ") == 4
    assert re.search(r"PIDs: \d+, \d+: flock /run/ledger", shown)
    frozen = guest.run("systemctl freeze pool; corecatch snapshot pool; systemctl thaw pool; systemctl stop pool")
    assert re.match(r" *Processes: 6\n *Cause: pool.sh \(PID \d+\) is in a frozen cgroup", frozen)


def test_a_units_snapshot_and_run_under_yama(guest, scratch):
    options, compiler = (arm64_options(), "clang") if guest.is_arm64 else ([], "gcc")
    build_c(scratch / "hangs", "-g", *options, source="hangs.c", compiler=compiler)
    guest.copy_in(scratch, "/usr/local/bin", "hangs")
    guest.run("systemd-run -q --collect --uid=user1 -u ledger hangs deadlock")
    guest.wait("journalctl -u ledger -o cat | grep -E '^[0-9]+ [0-9]+'")
    assert "A deadlock" in guest.run("corecatch snapshot --full ledger.service")
    record = guest.record()
    assert (record["kind"], record["service"], record["outcome"]) == ("snapshot", "ledger.service", "complete")
    assert "go_left" in guest.run("corecatch debug -- -batch -ex 'thread apply all bt'")

    guest.run("sysctl -q kernel.yama.ptrace_scope=1")
    assert "ptrace_scope=1" in guest.run(f"! {USER1} corecatch snapshot ledger 2>&1")
    assert "write_through_bad_pointer" in guest.run(f"! {USER1} corecatch run -- crasher 2>&1")
    assert "A deadlock" in guest.run(f"! {USER1} corecatch run --timeout=5s -- hangs deadlock 2>&1")
    guest.run("sysctl -q kernel.yama.ptrace_scope=0; systemctl is-active ledger; systemctl stop ledger")
