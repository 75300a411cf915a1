"""Every I/O call of a direct capture fails in turn, or is the handler's last. The kernel's stream is the judge."""

import errno
import json
import os
import re

import pytest
from guest import DEFAULTS, STORE, booted
from helpers import FAULT_KINDS

WRAPPER = """#!/bin/sh
read -r FAULT_AT FAULT_KIND </tmp/fault
read -r only </tmp/only
[ -z "$only" ] || export FAULT_CALL="$only"
export FAULT_AT FAULT_KIND LD_PRELOAD=/usr/local/bin/faults.so FAULT_COUNTER=/tmp/counter
exec /usr/libexec/corecatch-handler "$@"
"""
# Takes lines of "CALL KIND". Leaves each crash's stream in /tmp/PID, and prints the PIDs.
CRASH_EACH = """while read -r fault; do
    echo "$fault" >/tmp/fault; printf '\\0%.0s' {1..64} >/tmp/counter
    $(</tmp/victim) >/dev/null & wait $! || true
    until test -e /tmp/$!.done; do read -rt 0.02 <>/tmp/never || true; done
    tail -c +9 /tmp/counter | tr -d '\\0' >/tmp/$!.struck; echo $!
done"""

# A core that lacks some memory has other headers than the kernel's. Each segment must have the kernel's bytes.
SAME_SEGMENTS = """import struct, sys
ours, kernels = (open(path, "rb").read() for path in sys.argv[1:])
for _, _, at, _, _, size, *_ in struct.iter_unpack("2I6Q", ours[64 : 64 + 56 * struct.unpack_from("H", ours, 56)[0]]):
    assert ours[at : at + size] == kernels[at : at + size]
"""


def crash_with(guest, faults):
    guest.run(f"rm -f {STORE}/* /tmp/[0-9]*")
    lines = "".join(f"{at} {kind}\n" for at, kind in faults)
    return dict(zip(map(int, guest.run(CRASH_EACH, lines.encode(), 800).split()), faults, strict=True))


def assert_sound(guest, faults):
    """Gives the records."""
    guest.run("/usr/libexec/corecatchd --once", timeout=800)
    records = json.loads(guest.run("corecatch list --json"))
    named = {record[key] for record in records for key in ("core", "stacks") if record[key]}
    named |= {f"{STORE}/{record['id']}.json" for record in records}
    assert set(guest.run(f"find {STORE} -type f; find {STORE}/.. -name '*.partial'").split()) == named

    lines = guest.run("cd /tmp; grep -sH . *.struck || true").splitlines()
    errors = {int(line.split(".")[0]): int(line.split()[1]) for line in lines}

    # A handler leaves no record if it is killed before its first. If it cannot reach the store, it logs why.
    recorded = {record["pid"] for record in records}
    first_recorded = min(faults[pid][0] for pid in recorded)
    for pid in faults.keys() - recorded:
        at, kind = faults[pid]
        if kind == "kill":
            assert at < first_recorded or "capturing it" in guest.journal(f"CORECATCH_PID={pid}")[0]["MESSAGE"]
        else:
            message = guest.journal(f"CORECATCH_PID={pid}")[-1]["MESSAGE"]
            assert re.search(f"nothing was saved.*{os.strerror(errors[pid])}", message), (at, kind)

    script = []
    for record in records:
        fault = faults[record["pid"]]
        if record["reason"]:
            cause = "died during the capture" if fault[1] == "kill" else os.strerror(errors[record["pid"]])
            assert cause in record["reason"], fault
        assert record["outcome"] != "capturing", fault
        assert (record["outcome"] == "complete") != bool(record["reason"]), fault
        if record["core"] and "missing_bytes" in record:
            script.append(f"python3 /tmp/segments.py {record['core']} /tmp/{record['pid']} || echo '{fault}'")
        elif record["core"]:
            limit = "" if record["outcome"] == "complete" else f"-n $(stat -c %s {record['core']})"
            script.append(f"cmp {limit} {record['core']} /tmp/{record['pid']} || echo '{fault}'")
    assert guest.run("bash", "\n".join(script).encode()) == ""
    return records


def count_calls(guest, victim="tiny32", release="hold", only=""):
    """Sets what crashes from here on. With only, just the calls of that name count."""
    guest.configure("Method=direct", "ChunkSize=1M", "Compress=no", f"Release={release}")
    guest.write("/tmp/victim", victim)
    guest.write("/tmp/only", f"{only}\n")
    unharmed = assert_sound(guest, crash_with(guest, [(-1, "short")] * 2))
    assert [(record["outcome"], record["method"]) for record in unharmed] == [("complete", "direct")] * 2
    return int(guest.run("od -An -N8 -td8 /tmp/counter"))


def fail_each(guest, calls, kind):
    """The kind "draw:N" is a different error of each call's own, from one call to the next."""
    faults = [(at, f"{kind}{at}" if str(kind).startswith("draw:") else kind) for at in range(1, calls + 1)]
    return assert_sound(guest, crash_with(guest, faults))


@pytest.fixture(scope="module")
def guest():
    with booted("6.12", cpus=2) as guest:
        guest.install()
        # A fault may hide one of the config's files, so both have these.
        guest.write("/etc/corecatch.conf", "\n".join(DEFAULTS))
        guest.write("/tmp/w", WRAPPER)
        guest.write("/tmp/segments.py", SAME_SEGMENTS)
        guest.run(
            """chmod +x /tmp/w; mkfifo /tmp/never
            sysctl -q kernel.core_pipe_limit=0 \\
                kernel.core_pattern='|/usr/local/bin/bothways /tmp/%P /tmp/w P=%P I=%I u=%u g=%g s=%s c=%c d=%d F=%F'"""
        )
        yield guest


@pytest.mark.long
def test_a_read_that_fails_once_is_not_taken_for_a_missing_page(guest):
    calls = count_calls(guest, only="pread")
    assert calls > 3
    assert "complete" in {record["outcome"] for record in fail_each(guest, calls, errno.EIO)}


@pytest.mark.long
@pytest.mark.parametrize("kind", [errno.EIO, errno.ENOMEM])
def test_a_read_that_fails_before_an_early_release(guest, kind):
    # On one CPU, with the handler last in line, the exit marks the mutex before its page is copied.
    guest.run("chcpu -d 1; echo 'exec chrt --fifo 1 crasher heap=1M robust' >/tmp/eager")
    try:
        calls = count_calls(guest, "sh /tmp/eager", "early", only="pread")
        assert any(record.get("released_early") for record in fail_each(guest, calls, kind))
    finally:
        guest.run("chcpu -e 1")


@pytest.mark.long
@pytest.mark.parametrize("kind", [*FAULT_KINDS, "draw:1"])
def test_a_direct_capture(guest, kind):
    calls = count_calls(guest)
    print(f"{calls} calls")
    assert calls > 100
    outcomes = {record["outcome"] for record in fail_each(guest, calls, kind)}
    assert (outcomes == {"complete"}) if kind == "short" else (len(outcomes) > 1)
