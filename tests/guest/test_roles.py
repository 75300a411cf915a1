"""Release=auto is for services. A command is held, and once it has gone, none of its files is open in the handler."""

import json

import pytest
from guest import STORE, as_service, booted

APP = "crasher heap=16M"
UNIT = "systemd-run -q --pipe --wait"


@pytest.fixture(scope="module")
def machine():
    with booted(cpus=2) as guest:
        guest.install()
        guest.copy_in("/usr/bin", "/usr/local/bin", "tini-static")
        guest.configure("Compress=no")
        guest.route("LD_PRELOAD=/usr/local/bin/pause.so")
        guest.write("/srv/wrapper", f'#!/bin/bash\nset -e\nmkdir -p /run/app\n{APP} "$@" 2>&1\n')
        guest.write("/srv/steps", f'#!/bin/sh\n{APP} "$@"\nrm -f /run/app.pid\n')
        guest.run("chmod +x /srv/wrapper /srv/steps")
        yield guest


@pytest.fixture
def guest(machine):
    yield machine
    machine.run("rm -f /tmp/pause* /tmp/line")
    machine.wait("! pgrep -x corecatch-handl")


@pytest.mark.parametrize(
    ("command", "why_held"),
    [
        (f"{UNIT} {APP}", None),
        (f"{UNIT} /srv/wrapper", None),
        (f"{UNIT} sh -c 'cd /; {APP}; sync'", "next step"),
        (f"{UNIT} runuser -u user1 -- /srv/wrapper", None),
        (f"{UNIT} /srv/steps", "next step"),
        (f"tini-static -s -- {APP}", None),
        (f"unshare --pid --fork {APP}", None),
        (f"{APP} timed", None),
        (APP, "command"),
        ("/srv/wrapper", "command"),
        (f"""python3 -c 'import subprocess; subprocess.run("{APP}".split())'""", "command"),
        (f"""python3 -c 'import pty; pty.spawn("{APP}".split())'""", "terminal"),
    ],
)
def test_only_a_services_process_is_released(guest, command, why_held):
    guest.run(f"rm -f {STORE}/*; mkdir -p -m 777 /run/app; {command} || true")
    record = json.loads(guest.run("corecatch info --json crasher"))
    assert (record["outcome"], record["released_early"]) == ("complete", why_held is None), record.get("not_early")
    assert why_held is None or why_held in record["not_early"]


@pytest.mark.parametrize(("script", "verdict"), [("steps", 'start it with "exec"'), ("wrapper", "be released early")])
def test_doctor_looks_behind_a_units_wrapper_and_says_what_to_change(guest, script, verdict):
    guest.run(f"systemd-run -q --collect --unit=app -p StandardOutput=file:/tmp/line /srv/{script} wait")
    guest.wait("test -s /tmp/line")
    text = " ".join(guest.run("corecatch doctor app || true; systemctl stop app").split())
    assert "crasher[" in text
    assert verdict in text


@pytest.mark.parametrize("setting", ["Method=auto", "Method=splice", "Keep=stacks", "Keep=record"])
def test_a_script_can_overwrite_and_unmount_a_command_whose_binaries_are_kept(guest, setting):
    guest.configure("Compress=no", setting)
    try:
        pid = guest.run(
            """mount -t tmpfs none /mnt; cp /usr/local/bin/{crasher,plugin.so} /mnt; touch /tmp/pause-at-once
            echo $RANDOM >>/mnt/crasher; echo $RANDOM >>/mnt/plugin.so; cp /mnt/* /srv; sleep 0.1
            /mnt/crasher heap=16M load=/mnt/plugin.so sharedfile=/mnt/data >/tmp/line 2>/mnt/log || true
            cp /bin/true /mnt/crasher; umount /mnt; rm /tmp/pause-at-once; cut -d' ' -f1 /tmp/line"""
        ).strip()
    finally:
        guest.configure("Compress=no")
    kept = {binary["path"]: binary["file"] for binary in guest.finished(pid).get("binaries", [])}
    for name in [] if setting == "Keep=record" else ["crasher", "plugin.so"]:
        guest.run(f"cmp /srv/{name} /var/lib/corecatch/binaries/{kept[f'/mnt/{name}']}")


def test_a_library_that_is_in_the_store_is_not_read_again(guest):
    guest.run("mount -t tmpfs none /mnt; cat /usr/local/bin/plugin.so /usr/bin/gdb >/mnt/large.so; sleep 0.1")
    read_bytes = []
    for _ in range(2):
        pid, count = guest.run(
            """touch /tmp/pause-at-once; crasher load=/mnt/large.so >/tmp/line || true; cut -d' ' -f1 /tmp/line
            pgrep -x corecatch-store | xargs -I% cat /proc/%/io | awk '/^rchar/ { n += $2 } END { print n }'
            rm /tmp/pause-at-once"""
        ).split()
        assert all(binary["file"] for binary in guest.finished(pid)["binaries"])
        guest.wait("! pgrep -x corecatch-handl")
        read_bytes.append(int(count))
    guest.run("umount /mnt")
    assert read_bytes[0] > 8 << 20
    assert read_bytes[1] < 2 << 20


def test_a_shutdown_does_not_end_a_handler_that_has_released_its_process(guest):
    pid, heap, _ = guest.run(f"touch /tmp/pause; {as_service(APP)}").split()
    guest.run("pkill -TERM -x corecatch-handl; pkill -HUP -x corecatch-handl; rm /tmp/pause")
    record = guest.finished(pid)
    assert (record["outcome"], record["released_early"]) == ("complete", True)
    guest.check_heap(record | {"heap": heap}, "heap=16M")
