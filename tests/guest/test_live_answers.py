"""What only a live process can tell: its output, its threads' names, its state, the sender, and a JVM's report."""

import json
import re

import pytest
from deaths import SOURCES, build_c, build_id_of, build_rust
from guest import BOTH_INTAKES, booted
from product import run

pytestmark = pytest.mark.long

AS_USER = "setpriv --reuid=user1 --regid=user1 --clear-groups"
JAVA = "java -Xint -Xmx16m -Xshare:auto -XX:+UseSerialGC -XX:-UsePerfData -cp /usr/local/bin"


@pytest.fixture(scope="module")
def programs(shared):
    folder = shared / "for-guest"
    folder.mkdir()
    build_c(folder / "deaths", "-g")
    run("strip", "-o", folder / "stripped", folder / "deaths")
    build_c(folder / "reasons", source="reasons.c")
    build_rust(folder / "panics")
    run("javac", "-source", "8", "-target", "8", "-d", folder, SOURCES / "Pokes.java")
    return folder


@pytest.fixture(scope="module", params=BOTH_INTAKES)
def machine(request, programs):
    with booted(request.param) as guest:
        guest.install()
        guest.copy_in(programs, "/usr/local/bin")
        guest.start_units()
        guest.await_intake()
        yield guest


@pytest.fixture
def guest(machine):
    machine.configure("Keep=stacks")
    return machine


def answer(guest, script):
    """Runs a script in which one process crashes, and gives its record once it is announced."""
    before = guest.run("ls /var/lib/corecatch/crashes").split()
    guest.run(f"{script} || true")
    guest.wait(f"test $(ls /var/lib/corecatch/crashes/*.json | wc -l) -gt {sum('.json' in name for name in before)}")
    return guest.finished(guest.record()["pid"], "announce")


def test_the_last_output_comes_from_the_journal(guest):
    record = answer(guest, "systemd-run -q --wait --collect --uid=user1 --unit=ports panics port")
    assert "the port is no number" in record["message"]
    assert "panicked at" in record["last_output"]
    assert "the port is no number" in guest.run("journalctl --sync; journalctl -t corecatch -u ports")


def test_the_last_output_comes_from_the_end_of_a_file(guest):
    guest.run("seq 9000 >/srv/log; chown user1 /srv/log")
    record = answer(guest, f"{AS_USER} panics port 2>>/srv/log")
    assert "the port is no number" in record["message"]
    assert "\n9000\n" in record["last_output"]
    assert 8000 < len(record["last_output"]) <= 8192
    assert len(record["last_output"].split("\n")[0]) == 4

    guest.configure("Keep=stacks", "LastOutput=0")
    assert "last_output" not in answer(guest, "panics port 2>>/srv/log")


def test_a_file_that_its_user_may_not_read_is_not_read_and_nor_is_a_pipe(guest):
    guest.run("echo ROOTS-OWN-LINE >/tmp/closed; chmod 640 /tmp/closed")
    record = answer(guest, f"{AS_USER} deaths assert 2>>/tmp/closed")
    assert "last_output" not in record
    assert "level > 100" in record["message"]
    guest.assert_nowhere("ROOTS-OWN-LINE", "/var/lib/corecatch", "/var/log/journal")

    assert "last_output" not in answer(guest, "deaths assert 2>&1 | (sleep 3; cat >/tmp/piped)")
    assert "level > 100" in guest.run("cat /tmp/piped")


def test_the_last_output_comes_from_a_pods_log(guest):
    uid, container = "aaaaaaaa-7d1a-4a55-9d55-3a1c2b3d4e5f", "a" * 64
    cgroup = f"/sys/fs/cgroup/kubepods/pod{uid}/{container}"
    lines = ["stdout F served", "stderr P the first half, ", "stderr F and the second"]
    log = "".join(f"2020-01-01T00:00:00.123456789Z {line}\n" for line in lines)
    guest.write(f"/var/log/pods/shop_web_{uid}/api/0.log", log + "2100-01-01T00:00:00.1Z stderr F much later\n")
    guest.run(f"mkdir -p /var/log/containers {cgroup}")
    guest.run(f"ln -s /var/log/pods/*/api/0.log /var/log/containers/web_shop_api-{container}.log")
    record = answer(guest, f"echo $$ >{cgroup}/cgroup.procs; deaths store")
    assert record["last_output"] == "the first half, and the second\n"


def test_the_sender_is_named(guest):
    record = answer(guest, "deaths sleep >/tmp/line & sleep 1; echo $$ >/tmp/sender; kill -ABRT $!; sleep 3")
    assert (record["sender_pid"], record["sender_uid"]) == (int(guest.run("cat /tmp/sender")), 0)
    assert record["sender_comm"] == "bash"
    assert "sent by bash" in record["cause"]
    assert "user root" in record["cause"]


def test_the_watchdog_is_told_from_systemctl_kill(guest):
    record = answer(guest, "systemd-run -q --wait --collect --unit=stuck -p WatchdogSec=2 deaths sleep")
    assert "watchdog" in record["cause"]
    assert record["frames"][0] == "sleep_on"
    record = answer(
        guest, "systemd-run -q --collect -p Type=exec --unit=stuck deaths sleep; sleep 1; systemctl kill -s ABRT stuck"
    )
    assert "watchdog" not in record["cause"]
    assert record["sender_pid"] == 1


def test_the_watchdog_of_one_run_is_not_blamed_in_the_next(guest):
    """Only the first run asks for a short timeout. The second starts right after it."""
    guest.write("/srv/twice.sh", "mkdir /run/ran && systemd-notify WATCHDOG_USEC=2000000\nexec deaths sleep\n")
    options = "-p WatchdogSec=900 -p Restart=always -p RestartSec=0 -p NotifyAccess=all -p KillMode=process"
    first = answer(guest, f"systemd-run -q --collect --unit=twice {options} sh /srv/twice.sh")
    guest.wait("pgrep -x deaths")
    second = answer(guest, "systemctl kill -s ABRT twice")
    guest.run("systemctl stop twice")
    assert "watchdog" in first["cause"]
    assert "watchdog" not in second["cause"]


@pytest.mark.parametrize("wrapper", ["", "unshare --pid --fork"])
def test_every_thread_has_its_name(guest, wrapper):
    record = answer(guest, f"{wrapper} sh -c 'deaths named; true'")
    assert re.search(r"Stack trace of 2 threads \(\d+ \S+, \d+ \S+\):", record["trace"])
    assert "mail-sender" in record["trace"]
    assert "disk-checker" in record["trace"]


def test_the_state_at_death_reaches_info_and_coredumpctl(guest):
    limits = "-p LimitNOFILE=77 -p MemoryMax=300M"
    record = answer(guest, f"systemd-run -q --wait --collect --unit=limited {limits} crasher heap=20M threads=2")
    assert (record["threads"], record["open_files"], record["open_files_limit"]) == (3, 3, 77)
    assert record["memory_limit_bytes"] == 300 << 20
    assert 20 << 20 < record["rss_bytes"] < 30 << 20
    assert 0 < record["uptime_usec"] < 300_000_000
    assert "Open files: 3 of 77" in guest.run("corecatch info")
    assert "crasher-package" in guest.run(f"journalctl --sync; coredumpctl info {record['pid']}")
    told = guest.journal(f"COREDUMP_PID={record['pid']}")[-1]
    assert (told["COREDUMP_TID"], told["COREDUMP_THREAD_NAME"]) == (str(record["pid"]), "crasher")


def test_a_jvm_keeps_its_report(guest):
    first = answer(guest, f"cd /home/user1; {AS_USER} {JAVA} Pokes first >/dev/null")
    assert (first["program"], first["original_signal"], first["fault_address"]) == ("Pokes", 11, "0x10")
    assert first["location"] == "Pokes.first"
    assert "null pointer" in first["cause"]
    assert "SIGSEGV" in first["message"]
    guest.run(f"cmp {first['hs_err']} /home/user1/hs_err_pid{first['pid']}.log")
    guest.run(f"corecatch export --stacks | tar --zstd -xO {first['id']}/hs_err.log | cmp - {first['hs_err']}")

    second = answer(guest, f"{JAVA} -XX:ErrorFile=/tmp/report.%p Pokes second >/dev/null")
    assert second["location"] == "Pokes.second"
    assert second["signature"] != first["signature"]
    guest.run(f"corecatch rm {first['id']}; test ! -e {first['hs_err']}")
    assert json.loads(guest.run("corecatch list --json Pokes"))[0]["hs_err"] == second["hs_err"]


def test_a_bus_error_says_that_the_file_was_too_short(guest):
    assert "/srv/routes.db, past its end: it had 0 bytes" in answer(guest, "cd /srv; reasons cut")["cause"]


@pytest.mark.parametrize("start", ["{} 2>>/srv/long", "systemd-run -q --wait --collect {}"], ids=["file", "journal"])
def test_the_start_of_a_long_report_is_kept(guest, start):
    guest.write(
        "/srv/bug.py", 'import os; os.write(2, b"a.rb:3: [BUG] no weight\\n" + b"a frame of it\\n" * 2000); os.abort()'
    )
    output = answer(guest, start.format("python3 /srv/bug.py"))["last_output"]
    assert output.startswith("a.rb:3: [BUG] no weight\n")
    assert len(output) <= 8192
    assert "\n[...]\n" in output or "systemd" in start, "only journald may not have read all of it yet"


def test_a_worker_of_python_belongs_to_its_script_whose_hash_is_its_build(guest):
    script = """import multiprocessing, os
if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=os.abort)
    worker.start()
    worker.join()
"""
    guest.write("/srv/sorter.py", script)
    record = answer(guest, "python3 /srv/sorter.py")
    assert record["program"] == "/srv/sorter.py"
    assert len(record["script_id"]) == 16


def test_a_containers_own_debug_files_are_used_as_far_as_its_user_may_read_them(guest, programs):
    build_id = build_id_of(programs / "stripped")
    for user, has_names in ((AS_USER, False), ("", True)):
        script = f"""mkdir -p /usr/lib/debug; mount -t tmpfs none /usr/lib/debug
            install -D -m 600 /usr/local/bin/deaths /usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug
            {user} stripped inlined"""
        record = answer(guest, f"unshare --mount sh -ec '{script}'")
        assert (record["frames"][0] == "fetch_bit") == has_names == ("debug_files" in record)
    guest.run("corecatch prune")
    assert "fetch_byte" in guest.run("corecatch debug -- -batch -ex bt")
