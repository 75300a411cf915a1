"""The policy module, enforcing, on Debian's policy."""

import json
import re

import pytest
from guest import STORE, as_service, booted
from product import TOP

pytestmark = pytest.mark.long

ENFORCING = "security=selinux selinux=1 enforcing=1 audit=1"
# Debian's policy denies a few things to Debian's own programs, which are none of ours.
DENIALS = "dmesg | grep 'avc: *denied' | grep corecatch || true"


@pytest.fixture(scope="module", params=["6.12", "testing-on-13+socket"])
def guest(request):
    with booted(request.param, cpus=2, options=ENFORCING) as guest:
        assert guest.run("getenforce") == "Enforcing\n"
        guest.install()
        # Under its own label, a service's journalctl may not read the journal.
        guest.run("cp /usr/bin/journalctl /usr/local/bin")
        guest.run("restorecon -R /usr/local /usr/bin/corecatch /usr/lib/systemd/system /etc/corecatch*")
        guest.run("sysctl -q kernel.printk_ratelimit=0; systemctl daemon-reload")
        yield guest


def test_a_capture_a_trace_a_hook_and_a_prune_meet_no_denial(guest):
    guest.run("/usr/libexec/corecatch-selinux install", timeout=800)
    guest.configure("MaxRecords=3", "[Hook note]", "Command=sh -c 'cat >/dev/null'")
    guest.start_units()
    assert guest.await_verification() == "success", guest.run(DENIALS)
    guest.await_intake()
    assert "corecatch_daemon_t" in guest.run("ps -o label -C corecatchd")
    assert "corecatch_store_t" in guest.run(f"ls -dZ {STORE}")

    commands = {
        "crasher heap=1M how=assert 2>>/var/log/crasher.log": (guest.dense_method, False),
        as_service("crasher heap=16M threads=2 shared privatefile=/tmp/p"): ("direct", True),
        "setpriv --reuid=1001 --regid=1001 --clear-groups crasher heap=8M sysv": ("direct", False),
    }
    for command, expected in commands.items():
        record = guest.crash(command, "note")
        assert record["outcome"] == "complete", record
        assert (record["method"], record["released_early"]) == expected, record
        assert "crasher.c" in record["trace"]
        assert all(binary["file"] for binary in record["binaries"])

    # A service that has a confined domain of its own, and a package.
    guest.run("systemctl start redis-server; systemctl kill -s ABRT redis-server")
    guest.wait("corecatch info --json redis-server | grep -q announce")
    record = guest.finished(guest.record("redis-server")["pid"], "note")
    assert record["outcome"] == "complete"
    assert record["package"].startswith("redis")
    assert "aeMain" in record["trace"]

    assert "aeMain" in guest.run("journalctl --sync; journalctl -t corecatch")

    guest.wait(f"test $(ls {STORE}/*.json | wc -l) = 3")
    assert len(json.loads(guest.run("corecatch prune >/dev/null; corecatch list --json"))) == 3
    assert guest.run(DENIALS) == ""


def test_a_policy_that_has_a_type_for_userfaultfd_allows_an_early_release(guest):
    """Fedora's policy has such a type and such a transition, for every domain."""
    rules = """(type userfaultfd_t) (roletype object_r userfaultfd_t)
        (typetransition corecatch_handler_t corecatch_handler_t anon_inode "[userfaultfd]" userfaultfd_t)"""
    guest.write("/tmp/fedora.cil", rules)
    guest.run("semodule -i /tmp/fedora.cil", timeout=800)
    record = guest.crash(as_service("crasher heap=16M"))
    assert record["released_early"], record["not_early"]
    assert guest.run(DENIALS) == ""


def test_the_docs_command_lets_the_store_be_elsewhere(guest):
    (command,) = re.findall(r"semanage fcontext.*", (TOP / "docs/installing.md").read_text())
    guest.run(f"mkdir /srv/cores; {command}")
    guest.configure("Directory=/srv/cores")
    guest.run("crasher heap=1M || true")
    guest.wait("""corecatch info --json | grep -q '"outcome": "complete"'""")
    assert guest.record()["core"].startswith("/srv/cores/")
    assert guest.run(DENIALS) == ""


def test_the_daemon_is_confined(guest):
    guest.configure("[Hook stray]", "Command=cp /etc/shadow /var/lib/stolen")
    guest.run("systemctl reload corecatchd")
    pid = guest.crash("crasher", "announce")["pid"]
    guest.wait(f"corecatch info {pid} | grep -q 'exited with status 1'")
    assert "corecatch_daemon_t" in guest.run(DENIALS)
    assert guest.run("ls /var/lib/stolen 2>/dev/null || true") == ""


def test_the_handler_is_confined(guest):
    guest.configure("Directory=/etc/crashes")
    guest.run("crasher || true")
    guest.wait("journalctl -t corecatch | grep -q 'nothing was saved.*/etc/crashes'")
    assert "corecatch_handler_t" in guest.run(DENIALS)
