"""An operator's way: from systemd-coredump to corecatch, and from an alert to a ticket."""

import json
import re

import pytest
from guest import booted
from product import TOP


@pytest.fixture(scope="module")
def guest():
    with booted() as guest:
        guest.install()
        yield guest


@pytest.mark.long
def test_the_store_that_systemd_coredump_wrote_is_imported(guest):
    line = guest.run("ulimit -c unlimited; setpriv --reuid=1001 --regid=1002 --clear-groups crasher heap=1M || true")
    pid, heap, *_ = line.split()
    guest.wait(f"coredumpctl -q list {pid}")
    guest.run("corecatch import /var/lib/systemd/coredump")

    record = guest.record()
    assert [record[key] for key in ("pid", "uid", "gid", "signal", "hostname")] == [int(pid), 1001, 1002, 11, "guest"]
    assert record["frames"][0] == "write_through_bad_pointer"
    guest.check_heap(record | {"heap": heap}, "heap=1M")


def test_the_commands_of_the_page_you_were_paged_in_a_crash_loop(guest):
    guest.configure("Burst=2")
    guest.start_units()
    unit = "[Service]\nEnvironment=TOKEN=SECRET-ONE\nExecStart=/usr/local/bin/crasher how=assert secret=ARGUMENT\n"
    loop = "Restart=always\nRestartSec=1\n[Unit]\nStartLimitIntervalSec=0\n"
    guest.write("/etc/systemd/system/shop.service", unit + loop)
    guest.run("systemctl start shop")
    guest.wait("test $(corecatch list --outcome stacks shop.service | grep -c check_invariant) -ge 2")

    blocks = re.findall(r"```sh\n(.*?)```", (TOP / "docs/paged.md").read_text(), re.S)
    blocks[0] = f"{blocks[0].strip()} || test $? = 3"  # by which systemctl says that the service is down
    blocks[5] = f"{blocks[5].strip()} || test $? = 1"  # and doctor, that the next crash would get no core
    status, info, top, _, debug, doctor, _ = (guest.run(f"cd /root; {block}") for block in blocks)
    guest.run("systemctl stop shop")
    assert "shop.service" in status
    assert "Cause: An assertion failed" in info
    assert "Outcome: stacks" in info
    assert ", of the same bug" in info
    assert re.search(r"shop\.service .*check_invariant.* build ID", top)
    records = json.loads(guest.run("corecatch list --json shop.service"))
    assert [record["outcome"] for record in records if record.get("pinned")] == ["complete", "stacks"]
    assert "check_invariant" in debug
    assert "Crashes go to" in doctor
    # In the loop, it may have met a process that systemd had not yet turned into the service's program.
    assert "Burst" in guest.run(blocks[5])

    assert "marked known" in guest.run("corecatch info shop.service")
    assert "check_invariant" in guest.run("cat /root/ticket.md")
    assert "check_invariant" in guest.run(
        "corecatch debug /root/crash.tar.zst -- -batch -ex bt; cd /root; unzstd -q *.zst"
    )
    guest.assert_nowhere("SECRET-ONE|secret=ARGUMENT", "/root/ticket.md", "/root/crash.tar")


def test_doctor_judges_a_stopped_unit_by_its_settings(guest):
    guest.write("/etc/systemd/system/quiet.service", "[Service]\nLimitCORE=0\nExecStart=/usr/local/bin/crasher\n")
    diagnosis = json.loads(guest.run("corecatch doctor --json quiet.service || true"))
    assert diagnosis["process"]["keep"] == "record"
    assert "RLIMIT_CORE" in json.dumps(diagnosis)
    assert "no such process or unit" in " ".join(guest.run("! corecatch doctor missing.service").split())
