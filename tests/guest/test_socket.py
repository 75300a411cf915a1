"""What is particular to Intake=socket. test_direct.py, test_system.py and others run through the socket too."""

import errno
import json

import pytest
from guest import HANDLER, KNOBS, STOPPED, STORE, as_service, booted

pytestmark = pytest.mark.long

SOCKET, PIPE = "@@/run/corecatch/socket\n", f"|{HANDLER} "
LISTENER = "$(systemctl show -P MainPID corecatch-listener)"


@pytest.fixture(scope="module")
def machine():
    with booted("testing+socket") as guest:
        guest.install()
        guest.start_units()
        guest.run("systemctl stop corecatchd")
        yield guest


@pytest.fixture
def guest(machine):
    yield machine
    machine.configure()
    machine.run(f"rm -f {STORE}/* /tmp/line*; corecatch register")


def test_a_crash_in_a_thread_is_read_directly_and_released_early(guest):
    assert guest.run(KNOBS).startswith(SOCKET)
    assert "listener" in guest.run("corecatch doctor || true")
    record = guest.crash(
        "ulimit -Sc 90000; " + as_service("setpriv --reuid=1001 --regid=1002 --clear-groups crasher heap=16M mainexit")
    )
    assert (record["outcome"], record["method"], record["released_early"]) == ("complete", "direct", True)
    assert [record[key] for key in ("uid", "gid", "signal", "dumpable", "core_limit")] == [
        1001,
        1002,
        11,
        1,
        90000 << 10,
    ]
    assert record["tid"] != record["pid"]
    assert record["unit"] == "test-agent.service"
    guest.check_heap(record, "heap=16M")


@pytest.mark.parametrize("version", ["6.17", "6.19"])
def test_the_first_kernels_with_the_socket_tell_less_and_in_other_places(guest, version):
    guest.route("LD_PRELOAD=/usr/local/bin/mocks.so", f"MOCK_LINUX={version}")
    record = guest.crash("crasher heap=8M how=abort")
    assert (record["outcome"], record["signal"]) == ("complete", 6)
    guest.configure("Keep=record")
    assert guest.crash("crasher")["signal"] == 11


def test_a_limit_of_1_is_skipped_as_for_a_pipe_and_a_peer_that_has_not_crashed_gets_nothing(guest):
    guest.run("prlimit --core=1 crasher || true; test $(stat -c %a /run/corecatch/socket) = 600")
    script = (
        "import socket; s = socket.socket(socket.AF_UNIX); s.connect('/run/corecatch/socket'); assert not s.recv(1)"
    )
    guest.run("python3", script.encode())
    guest.wait("! pgrep -x corecatch-handl")
    assert guest.run(f"ls {STORE}") == ""


@pytest.mark.parametrize("signal", ["SEGV", pytest.param("TERM", marks=pytest.mark.long)])
def test_a_crash_that_waits_while_the_listener_dies_is_not_lost(guest, signal):
    guest.run(f"kill -STOP {LISTENER}; crasher heap=8M >/tmp/line &")
    guest.wait("grep -qs 'CoreDumping:.1' /proc/$(cut -d' ' -f1 /tmp/line)/status")
    guest.run(f"pid={LISTENER}; kill -{signal} $pid; kill -CONT $pid")
    record = guest.crash("cat /tmp/line")
    guest.check_heap(record, "heap=8M")
    assert len(json.loads(guest.run("corecatch list --json"))) == 1


def test_restarts_under_a_stream_of_crashes_lose_none(guest):
    guest.run(
        """(for i in $(seq 20); do crasher heap=1M || true; done >/tmp/lines) &
        for i in 1 2 3 4; do systemctl reset-failed; systemctl restart corecatch-listener; sleep 1; done; wait"""
    )
    guest.wait("! pgrep -x corecatch-handl")
    assert [record["outcome"] for record in json.loads(guest.run("corecatch list --json"))] == ["complete"] * 20


@pytest.mark.parametrize("unit", ["service", pytest.param("socket", marks=pytest.mark.long)])
def test_without_the_listener_the_pattern_is_the_pipe(guest, unit):
    guest.run(f"systemctl reset-failed; systemctl stop corecatch-listener.{unit}")
    assert guest.run(f"sysctl -q --system; {KNOBS}").startswith(PIPE)
    assert guest.crash("crasher")["outcome"] == "complete"
    guest.run("systemctl start corecatch-listener")
    guest.wait("grep -q @@ /proc/sys/kernel/core_pattern")


def test_captures_at_once_and_the_wait_for_one_are_bounded(guest):
    guest.configure("SocketCaptures=1", "SocketWait=2s")
    guest.write("/tmp/counter", bytes(64))
    guest.route_with_fault("stop", 0, "pwrite")
    guest.run("crasher heap=1M name=first >/tmp/line1 &")
    guest.wait(f'test -n "{STOPPED}"')

    # The second gets only its stacks, and is then stuck as well. The third is let go with a message.
    guest.run("crasher heap=1M name=second >/tmp/line2 & sleep 1; crasher name=third || true")
    guest.wait("journalctl -t corecatch | grep -q 'third.*nothing was saved.*SocketCaptures'")
    guest.run("while pgrep -x corecatch-handl; do pkill -CONT ^corecatch-; done")
    first, second = json.loads(guest.run("corecatch list --json"))
    assert (first["outcome"], second["outcome"]) == ("complete", "stacks")
    assert "SocketWait=2s" in second["reason"]


def test_no_crash_is_let_go_while_the_captures_make_progress(guest):
    guest.configure("SocketCaptures=1", "SocketWait=1s")
    guest.route_with_fault("stop", 0, "pwrite")
    guest.run(
        f"""for name in one two three; do crasher heap=1M threads=20 name=$name >/dev/null & done
        for i in $(seq 15); do sleep 0.3; kill -CONT {STOPPED} || true; done
        while pgrep -x 'one|two|three|corecatch-handl'; do pkill -CONT ^corecatch-; done"""
    )
    assert len(json.loads(guest.run("corecatch list --json"))) == 3


def test_a_listener_that_cannot_accept_gives_the_pattern_back(guest):
    drop_in = "/etc/systemd/system/corecatch-listener.service.d/fail.conf"
    fault = f"FAULT_COUNTER=/tmp/counter FAULT_KIND={errno.ENOMEM} FAULT_AT=0 FAULT_CALL=accept4"
    restart = "systemctl daemon-reload; systemctl reset-failed; systemctl restart corecatch-listener"
    guest.write("/tmp/counter", bytes(64))
    guest.write(drop_in, f"[Service]\nEnvironment=LD_PRELOAD=/usr/local/bin/faults.so {fault}\n")
    try:
        guest.run(restart)
        guest.await_intake()
        guest.run("crasher >/tmp/line &")
        guest.wait("grep -q '^|' /proc/sys/kernel/core_pattern", timeout=30)
        assert guest.crash("sleep 1; crasher")["outcome"] == "complete"
    finally:
        guest.run(f"rm {drop_in}; {restart}")
    assert guest.crash("cat /tmp/line")["outcome"] == "complete"
    guest.await_intake()


def test_a_listener_that_cannot_start_leaves_a_verified_pipe(guest):
    guest.write("/etc/systemd/system/corecatch-listener.service.d/break.conf", "[Service]\nExecStartPre=false\n")
    guest.run("systemctl stop corecatch; systemctl daemon-reload; systemctl start corecatch")
    assert guest.await_verification() == "success"
    assert guest.run(KNOBS).startswith(PIPE)
    assert "listener is not in use" in " ".join(guest.run("corecatch doctor || true").split())
