"""A kept binary is the one that ran, whatever happens to its file before and after the crash."""

import json

import pytest
from guest import BOTH_INTAKES, STOPPED, STORE, as_service, booted
from helpers import build_twins

PLUGIN = "/usr/local/bin/plugin.so"


@pytest.fixture(scope="module", params=BOTH_INTAKES)
def machine(request):
    with booted(request.param) as guest:
        guest.install()
        guest.configure("Keep=stacks")
        guest.run("modprobe overlay")
        yield guest


@pytest.fixture
def guest(machine):
    machine.register()
    machine.run("rm -rf /tmp/line /srv/* /var/lib/corecatch")
    return machine


def traced(guest):
    guest.wait('corecatch info --json | grep -q \'"outcome": "stacks\'')
    guest.run("/usr/libexec/corecatchd --once")
    return guest.record()


def entry(record, path):
    (binary,) = (each for each in record["binaries"] if each["path"] == path)
    return binary


def assert_kept_as(guest, binary, original):
    guest.run(f"cmp /var/lib/corecatch/binaries/{binary['file']} {original}")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize(
    ("command", "change", "is_kept"),
    [
        ("/srv/app", "cp new app", True),
        (as_service("/srv/app"), "cp new app", False),
        (as_service("/srv/app"), "touch -r app new; cp -p new app", False),
        (as_service("/srv/app"), "mv new app", True),
        (as_service("/srv/app"), "rm app", True),
    ],
)
def test_a_program_that_is_replaced_right_after_its_crash(guest, scratch, build_id, command, change, is_kept):
    build_twins(scratch, f"-Wl,--build-id={build_id}")
    guest.copy_in(scratch, "/srv", "ran", "new")
    # That stops the handler once the process has been let go, before it copies the binaries.
    guest.route_with_fault("stop", 1, "fsync")
    guest.run(f"cp /srv/ran /srv/app; {command} || true")
    guest.wait(f'test -n "{STOPPED}"')
    guest.run(f"cd /srv; {change}; kill -CONT {STOPPED}")

    record = traced(guest)
    binary, shown = entry(record, "/srv/app"), guest.run("corecatch debug -- -batch -ex bt 2>&1 || true")
    assert " new (" not in record["trace"] + shown
    assert (" ran (" in record["trace"]) == (" ran (" in shown) == is_kept
    if is_kept:
        assert_kept_as(guest, binary, "/srv/ran")
    else:
        assert binary["file"] is None
        assert "changed since the crash" in binary["error"]


def crash_after(guest, words, change):
    guest.run(
        f"""crasher {words} wait >/tmp/line & until test -s /tmp/line; do sleep 0.1; done
        sleep 0.1; {change}; kill -USR1 $!; wait || true"""
    )
    return traced(guest)


@pytest.mark.parametrize(
    ("change", "is_kept"),
    [
        ("cp other lib.so", False),
        ("touch -r lib.so other; cp -p other lib.so", False),
        ("dd if=other of=lib.so conv=notrunc", False),
        ("mv other lib.so", True),
        ("chmod 700 lib.so; ln lib.so twin.so", True),
    ],
)
def test_a_library_that_is_changed_while_the_process_runs(guest, change, is_kept):
    guest.run(f"cp {PLUGIN} /srv/lib.so; sed s/plugin_call/plugin_next/g {PLUGIN} >/srv/other; sleep 0.1")
    binary = entry(crash_after(guest, "load=/srv/lib.so", f"cd /srv; {change}"), "/srv/lib.so")
    if is_kept:
        assert_kept_as(guest, binary, PLUGIN)
    else:
        assert binary["file"] is None
        assert "changed while the process ran" in binary["error"]


def test_a_library_that_the_process_itself_unpacked_is_kept(guest):
    guest.run(f"sh -c 'sleep 0.2; cp {PLUGIN} /srv/lib.so; exec crasher through=/srv/lib.so' || true")
    record = traced(guest)
    assert_kept_as(guest, entry(record, "/srv/lib.so"), PLUGIN)
    assert " plugin_call (" in record["trace"]


def test_a_library_that_overlayfs_has_copied_up_under_the_process(guest, scratch):
    build_twins(scratch, "-shared", "-fPIC", "-Wl,--build-id=none")
    guest.copy_in(scratch, "/srv/lower", "ran", "new")
    guest.run("cd /srv; mkdir upper work top; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none top")
    try:
        binary = entry(crash_after(guest, "load=/srv/top/ran", "cp /srv/top/new /srv/top/ran"), "/srv/top/ran")
    finally:
        guest.run("umount -l /srv/top")
    assert binary["file"] is None
    assert "changed while the process ran" in binary["error"]


def test_a_filesystem_that_hangs_in_the_midst_of_a_binary_costs_only_that_binary(guest):
    guest.configure("Compress=no")
    server = guest.run("modprobe fuse; HANGS=1 fuseserver /mnt &>/dev/null & echo $!").strip()
    try:
        guest.wait("test -e /mnt/file")
        pid = guest.run("crasher readfile=/mnt/file >/dev/null & echo $!").split()[0]
        guest.wait(f"test -e {STORE}/*-{pid}.core")
        record = guest.finished(pid)
    finally:
        guest.run(f"kill {server}; umount -l /mnt")
        guest.configure("Keep=stacks")
    assert record["outcome"] == "complete"
    assert "did not answer" in entry(record, "/mnt/file")["error"]
    assert_kept_as(guest, entry(record, "/usr/local/bin/crasher"), "/usr/local/bin/crasher")


def test_of_1100_libraries_those_on_the_stack_are_kept(guest):
    guest.run(f"ulimit -n 2000; tee /srv/lib{{1..1100}}.so <{PLUGIN} >/dev/null")
    guest.run(f"cp {PLUGIN} /srv/last.so; crasher 'load=/srv/lib*.so' through=/srv/last.so || true")
    record = traced(guest)
    assert all(f" {name} (" in record["trace"] for name in ("abort", "plugin_call", "main")), record["trace"]
    assert sum(binary["file"] is not None for binary in record["binaries"]) == 1024
    assert all(binary["file"] or "1,024" in binary["error"] for binary in record["binaries"])


def test_under_yamas_strictest_setting_binaries_are_kept_and_doctor_is_right(guest):
    """It comes last, since the setting cannot be undone."""
    guest.configure()
    guest.run("sysctl -q kernel.yama.ptrace_scope=3; cp /usr/local/bin/crasher /srv/app")
    pid = guest.run("/srv/app heap=16M wait >/tmp/line & until test -s /tmp/line; do sleep 0.1; done; echo $!").strip()
    diagnosis = guest.run(f"corecatch doctor --json {pid} || true")
    assert "no direct capture" in diagnosis
    assert "read a process directly" not in diagnosis

    record = guest.crash(f"rm /srv/app; kill -USR1 {pid}; cat /tmp/line")
    guest.check_heap(record, "heap=16M")
    assert record["method"] == json.loads(diagnosis)["process"]["method"] != "direct"
    assert_kept_as(guest, entry(record, "/srv/app"), "/usr/local/bin/crasher")
