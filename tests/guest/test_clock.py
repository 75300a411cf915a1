"""A wrong clock deletes nothing, and MaxAge still applies."""

import json

import pytest
from guest import STORE, booted

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def machine():
    with booted() as guest:
        guest.install()
        guest.route()
        yield guest


@pytest.fixture
def guest(machine):
    machine.configure("Keep=record")
    machine.run("rm -rf /var/lib/corecatch; date -s 2030-01-01")
    return machine


def left_after_pruning(guest, before="true"):
    return len(json.loads(guest.run(f"({before}; corecatch prune) >&2; corecatch list --all --json")))


def crash_twice(guest):
    return [guest.crash("crasher") for _ in range(2)]


def pretend_reboot(guest):
    """What the store holds is then of an earlier boot."""
    guest.run(
        f"""cd {STORE}; boot=$(tr -d - </proc/sys/kernel/random/boot_id)
        sed -i s/$boot/0123456789abcdef0123456789abcdef/ *.json; rm -f ../ages.json"""
    )


@pytest.mark.parametrize("origin", ["this boot", "an earlier boot", "the last release"])
def test_setting_the_clock_deletes_nothing(guest, origin):
    guest.run("date -s @900000")
    crash_twice(guest)
    guest.run("date -s 2030-01-01")
    crash_twice(guest)
    if origin == "an earlier boot":
        pretend_reboot(guest)
    if origin == "the last release":
        guest.run(f"sed -i /boottime_usec/d {STORE}/*.json")
    assert left_after_pruning(guest) == 4
    assert left_after_pruning(guest, "date -s '+400 days'") == 4
    assert left_after_pruning(guest, "date -s @900000") == 4
    assert left_after_pruning(guest, "date -s 2030-01-02") == 4

    guest.configure("MaxAge=1s")
    assert left_after_pruning(guest, "sleep 1.5") == 0


@pytest.mark.parametrize(("days_off", "left"), [(2, 0), (400, 2)])
def test_the_time_that_a_machine_was_off_counts_only_if_it_is_likely(guest, days_off, left):
    guest.configure("Keep=record", "MaxAge=1d")
    crash_twice(guest)
    pretend_reboot(guest)
    assert left_after_pruning(guest) == 2
    reboot = f"""sed -i 's/"boot_id":"/&0/' /var/lib/corecatch/ages.json; date -s '+{days_off} days'"""
    assert left_after_pruning(guest, reboot) == left
