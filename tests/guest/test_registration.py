"""Proving that crashes arrive, giving the pattern back, and keeping it beside systemd's own units."""

import pytest
from guest import HANDLER, KNOBS, booted

pytestmark = pytest.mark.long

OURS = f"|{HANDLER} "


@pytest.fixture(scope="module")
def machine():
    with booted() as guest:
        guest.install()
        guest.before = guest.run(f"cp {HANDLER} /root/handler; {KNOBS}")
        yield guest


@pytest.fixture
def guest(machine):
    yield machine
    machine.run(f"systemctl stop corecatch corecatchd; install /root/handler {HANDLER}")
    machine.run("umount -l /var/lib/corecatch || true; rm -rf /var/lib/corecatch")
    machine.configure()


def diagnosis(guest):
    return " ".join(guest.run("corecatch doctor || true").split())


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (f"head -c 100 /root/handler >{HANDLER}", "The kernel could not start"),
        (f"cp /bin/true {HANDLER}", "The handler started, but did not write"),
        (
            f"""printf '#!/bin/sh\\nexec /root/handler --config=/tmp/other "$@"' >{HANDLER}
            echo Directory=/tmp/elsewhere >/tmp/other""",
            "The handler started, but did not write to /var/lib/corecatch",
        ),
    ],
    ids=["broken", "another-program", "another-store"],
)
def test_a_handler_that_gets_no_crash_gives_the_pattern_back_and_says_why(guest, damage, why):
    guest.run(f"{damage}\nsystemctl start corecatch")
    assert guest.await_verification() == "exit-code"
    assert guest.run(KNOBS) == guest.before
    assert why in guest.run("journalctl --sync; journalctl -n 8 -u corecatch-verify")
    assert why in diagnosis(guest)
    guest.wait("grep -qx 'corecatch_registered 0' /var/lib/corecatch/corecatch.prom")
    assert guest.run(f"sysctl -q --system; {KNOBS}") == guest.before

    guest.run(f"install /root/handler {HANDLER}; systemctl reload corecatch")
    assert guest.await_verification() == "success"
    assert guest.run(KNOBS).startswith(OURS)
    assert "No problems" in diagnosis(guest)


def test_a_full_disk_and_the_tightest_time_limits_are_no_failure(guest):
    guest.configure("MaxHold=1ms", "MaxStall=1ms", "Keep=record")
    guest.run(
        """mkdir -p /var/lib/corecatch; mount -t tmpfs -o size=1M,mode=755 none /var/lib/corecatch
        /usr/libexec/corecatchd --once; ! cat /dev/zero >/var/lib/corecatch/ballast; systemctl start corecatch"""
    )
    assert guest.await_verification() == "success"
    assert guest.run(KNOBS).startswith(OURS)


def test_a_store_that_comes_late_delays_only_the_trial(guest):
    guest.configure("Directory=/late/store")
    guest.run("systemctl enable corecatch")
    guest.reboot()
    guest.wait("journalctl -b -u corecatch-verify | grep -q 'waits for the store'")
    guest.wait("systemctl -q is-active multi-user.target")
    assert guest.run(KNOBS).startswith(OURS)
    guest.run("mkdir /late")
    assert guest.await_verification() == "success"
    assert guest.run(KNOBS).startswith(OURS)
    guest.run("systemctl disable corecatch")


def test_beside_the_socket_of_systemd_262(guest):
    theirs = "@@/run/systemd/coredumpd/kernel"
    # As systemd's own build starts it.
    wants = "/usr/lib/systemd/system/sysinit.target.wants"
    guest.run(f"ln -s ../systemd-coredumpd.service {wants}; systemctl enable corecatch")
    guest.reboot()
    assert guest.await_verification() == "success"
    assert guest.run(KNOBS).startswith(OURS)

    guest.run("systemctl restart systemd-coredumpd")
    guest.wait("systemctl -q is-active systemd-coredump-register")
    assert guest.run(KNOBS).startswith(OURS)
    assert guest.crash("crasher")["outcome"] == "complete"

    guest.run("systemctl disable --now corecatch")
    assert guest.run(KNOBS).startswith(theirs)
    advice = diagnosis(guest).split("Fix: ")[1].split(" ok ")[0].split(" problem ")[0]
    guest.run(advice)
    guest.reboot()
    assert guest.await_verification() == "success"
    assert guest.run(KNOBS).startswith(OURS)
    assert guest.run("systemctl is-active systemd-coredumpd || true") == "inactive\n"


def test_a_socket_that_nobody_listens_on_any_more_is_not_given_back(guest):
    guest.run("systemctl stop corecatch; systemctl unmask systemd-coredumpd; systemctl start systemd-coredumpd")
    guest.wait("systemctl -q is-active systemd-coredump-register")
    guest.run("corecatch register; systemctl stop systemd-coredumpd; corecatch register; corecatch unregister")
    assert guest.run(KNOBS).startswith("|/usr/lib/systemd/systemd-coredump ")


def test_the_socket_on_an_older_kernel_gives_a_message_and_the_pipe():
    with booted("6.1+socket") as guest:
        guest.install()
        guest.start_units()
        assert guest.await_verification() == "success"
        assert guest.run(KNOBS).startswith(OURS)
        assert "needs Linux 6.17" in guest.run("journalctl --sync; journalctl -u corecatch")
        assert all(part in diagnosis(guest) for part in ("needs Linux 6.17", "Without PAGEMAP_SCAN", "No problems"))
        assert "Linux 6.17" in guest.run(f"! {HANDLER} --listen=/run/test.socket 2>&1")
        guest.check_heap(guest.crash("crasher heap=8M"), "heap=8M")
