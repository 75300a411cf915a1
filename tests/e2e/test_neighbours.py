"""One service's trouble never costs another: fair space, prompt hooks, and nothing deleted on a guess."""

import json
import os
import random
import re
import shutil
import time

import pytest
from cores import make_core
from deaths import edit
from helpers import Journal, fault_environment, same_bytes
from product import DAEMON, MIB, Store, run, running, small_filesystem, wait_for


def renamed(core, name):
    """The bytes of tiny32's core, as if another program had crashed."""
    return core.path.read_bytes().replace(b"tiny32", name.encode().ljust(6, b"_"))


def ids(store, *words):
    return [record["id"] for record in json.loads(store.cli("list", "--all", "--json", *words).stdout)]


def store_bytes(store):
    return int(run("du", "-sB1", store.path, check=False).stdout.split()[0])


def crash_of_new_build(scratch, number):
    """A program with 8 MiB of data that differ from build to build."""
    (scratch / "data").write_bytes(random.Random(number).randbytes(8 * MIB))
    source = (
        f'asm(".section .rodata; .incbin \\"{scratch}/data\\"; .text"); int main(void) {{ *(volatile int *)0 = 1; }}'
    )
    run("cc", "-x", "c", "-o", scratch / "rebuilt", "-", input=source)
    return make_core(scratch / f"build{number}", program=scratch / "rebuilt")


def test_binaries_count_against_the_crashes_that_need_them(store, cores, scratch):
    store.configure("MaxUse=100M", "Compress=no")
    quiet_core = cores("heap=16M")
    quiet = store.add(quiet_core)
    for number in range(20):
        store.handle(crash_of_new_build(scratch, number))
        store.once()
        assert store_bytes(store) <= 101 * MIB
    assert same_bytes(store.record(quiet)["core"], quiet_core)
    assert "main" in store.cli("debug", "--", "-nx", "-batch", "-ex", "bt").stdout


def test_a_binary_goes_with_its_last_crash_while_the_tracer_is_busy(store, tiny_core, scratch):
    store.handle(crash_of_new_build(scratch, 0))
    store.once()
    (binary,) = (each["file"] for each in store.only_record()["binaries"] if each["path"].endswith("rebuilt"))
    binary = store.path / "binaries" / binary
    assert binary.exists()

    # The daemon runs the tracer that lies beside it. This one takes its time.
    daemon = shutil.copy(DAEMON, scratch)
    (scratch / "corecatch-tracer").write_text(f"#!/bin/sh\n: >{scratch}/tracing; exec /bin/sleep 50")
    (scratch / "corecatch-tracer").chmod(0o755)
    store.handle(tiny_core)
    with running(daemon, store.option):
        wait_for((scratch / "tracing").exists)
        store.configure("MaxRecords=1")
        store.cli("prune")
        assert "tiny32" in store.only_record()["id"] and not binary.exists()


def test_a_loop_keeps_within_the_limits_and_another_service_goes_first(store, tiny_core, scratch):
    """The hook cannot keep up: it hangs for the loop's crashes until they are over."""
    (scratch / "hook").write_text(
        f"""#!/bin/sh
        case $CORECATCH_ID in *loop*) until test -e {scratch}/over; do sleep 0.2; done; esac
        echo $CORECATCH_ID >>{scratch}/ran"""
    )
    (scratch / "hook").chmod(0o755)
    (scratch / "ran").touch()
    store.configure("MaxRecords=30", "MaxUse=2M", "[Hook page]", f"Command={scratch}/hook", "Timeout=10min")
    looping = renamed(tiny_core, "loop")

    with open(scratch / "log", "w") as log, store.daemon(stdout=log, stderr=log):
        for _ in range(4):
            for _ in range(40):
                store.handle(looping)
            wait_for(lambda: len(store.files("*.json")) <= 30 and store_bytes(store) < 2.2 * MIB)
        store.handle(tiny_core)
        wait_for(lambda: "tiny32" in (scratch / "ran").read_text())
        (scratch / "over").touch()
        wait_for(lambda: "corecatch_hooks_pending 0" in store.cli("metrics").stdout)

        def accounted():
            skipped = re.search(r'hooks_skipped_total\{hook="page"\} (\d+)', store.cli("metrics").stdout)
            return int(skipped[1]) + len((scratch / "ran").read_text().split())

        wait_for(lambda: accounted() == 161)
    assert "[Hook page] is skipped" in (scratch / "log").read_text()


def test_a_trace_and_a_small_crash_do_not_wait_for_a_large_compression(store, cores, tiny_core, scratch):
    """The compression of the large core is stopped as it starts to write."""
    journal = Journal(scratch)
    store.configure(*["[Hook early]", "Command=true", "When=traced"], *["[Hook late]", "Command=true"])
    large = store.add(cores("heap=40M"))

    def done_hooks(crash):
        return {name for name, hook in store.record(crash).get("hooks", {}).items() if hook["state"] == "done"}

    options = {"env": fault_environment(scratch, "stop", 1, "sched_setscheduler"), "start_new_session": True}
    with running(*journal.wrapper, DAEMON, store.option, **options):
        wait_for(lambda: done_hooks(large) == {"early"})
        small = store.add(tiny_core)
        wait_for(lambda: done_hooks(small) == {"early", "late"})
        assert store.record(large)["core"].endswith(".core") and done_hooks(large) == {"early"}

    told = {entry.get("CORECATCH_ID"): entry["MESSAGE"] for entry in journal.entries()}
    assert "write_through_bad_pointer" in told[large["id"]] and "tiny_fault" in told[small["id"]]
    store.once()
    assert done_hooks(large) == {"early", "late"} and store.record(large)["hooks"]["early"]["attempts"] == 1


def test_a_quoted_command_runs(store, tiny_core, scratch):
    store.configure("[Hook greet]", f'Command="/bin/touch {scratch}/greeted"')
    store.handle(tiny_core)
    store.once()
    assert (scratch / "greeted").exists()


@pytest.mark.parametrize("kind", ["ext4", "tmpfs"])
def test_the_floor_covers_inodes(scratch, tiny_core, kind):
    options = "nr_inodes=200" if kind == "tmpfs" else "defaults"
    with small_filesystem(scratch / "fs", kind, 400, "-N", 200, mount_options=options) as folder:
        store = Store(scratch, "KeepFree=10%", directory=folder / "store")
        store.handle(renamed(tiny_core, "quiet"))
        for _ in range(150):
            store.handle(tiny_core)
            assert os.statvfs(folder).f_favail >= 20
        first, *_, last = store.records()
        assert first["core"] and "quiet" in first["id"] and last["core"]
        assert 'outcome="complete"} 150' in store.cli("metrics").stdout

        # Once other programs have taken the rest, a crash still leaves its record.
        for number in range(os.statvfs(folder).f_favail):
            (folder / str(number)).touch()
        assert store.add(tiny_core)["id"] != last["id"]


@pytest.mark.parametrize(
    ("line", "limit"),
    [
        ("MaxAge=3M", "MaxAge"),
        ("MaxAge 90d", "MaxAge"),
        ("MaxAeg=90d", "MaxAge"),
        ("MaxUse=lots", "MaxUse"),
        ("MaxRecords=-1", "MaxRecords"),
    ],
)
def test_a_limit_whose_line_is_in_error_deletes_nothing(store, tiny_core, line, limit):
    strict = {"MaxAge": "MaxAge=1s", "MaxUse": "MaxUse=1K", "MaxRecords": "MaxRecords=1"}[limit]
    for _ in range(3):
        store.handle(tiny_core, f"t={int(time.time()) - 86400}")
    store.configure(strict, line)
    assert f"{limit} deletes nothing" in store.once().stdout
    assert f"{limit} deletes nothing" in store.cli("doctor", check=False).stdout
    assert [bool(record["core"]) for record in store.records()] == [True] * 3

    store.configure(strict)
    store.once()
    assert sum(bool(record["core"]) for record in store.records()) == 1


@pytest.mark.parametrize("line", ["MaxUse=0", "MaxAge=never"])
def test_these_mean_no_limit(store, tiny_core, line):
    store.configure("MaxAge=1y", line)
    for _ in range(3):
        store.handle(tiny_core, f"t={int(time.time()) - 40 * 86400}")
    store.cli("config")
    store.once()
    assert [bool(record["core"]) for record in store.records()] == [True] * 3


def test_a_record_whose_time_cannot_be_read_is_left_alone(store, tiny_core):
    first, second = store.add(tiny_core), store.add(tiny_core)
    edit(store, first, time="last Tuesday")
    store.once()
    assert ids(store) == [first["id"], second["id"]] and store.record(first)["time"] == "last Tuesday"


def test_a_crash_that_is_dated_ahead_is_ordered_by_its_arrival(store, tiny_core):
    ahead, later = store.add(tiny_core, "t=2130000000"), store.add(tiny_core)
    assert ahead["id"].startswith("2037") and ids(store) == [ahead["id"], later["id"]]
    assert later["id"] in store.cli("info").stdout
    store.configure("MaxRecords=1")
    store.once()
    assert ids(store) == [later["id"]]


def test_a_service_a_unit_or_a_signature_stands_for_a_crash(store, tiny_core, core):
    billing, other = store.add(tiny_core), store.add(core)
    store.once()
    edit(store, billing, service="billing@.service", unit="billing@eu.service", program="/srv/bill.py")
    for name in ("billing", "billing@eu", "billing@eu.service", "bill.py", store.record(billing)["signature"][:6]):
        assert store.record({"id": name})["id"] == billing["id"] and ids(store, name) == [billing["id"]]
    assert ids(store, "--service=bill*") == [billing["id"]] and ids(store, "--command=*heap=4M*") == [other["id"]]
    for verb in ("list", "top", "info"):
        assert (
            "billing@.service" in store.cli(verb, "billing").stdout and "bill.py" in store.cli(verb, "billing").stdout
        )


@pytest.mark.parametrize("match", ["MatchProgram=tiny*", "MatchService=tiny32", "MatchCommand=*/tiny32*"])
def test_rules_and_hooks_match_by_program_service_and_command(store, tiny_core, core, match):
    store.configure("[Rule small]", match, "Keep=stacks", "[Hook page]", match, "Command=true")
    store.handle(tiny_core)
    store.handle(core)
    store.once()
    assert [(each["outcome"], "hooks" in each) for each in store.records()] == [("stacks", True), ("complete", False)]


def test_rm_takes_filters(store, tiny_core):
    pinned, removed, other = store.add(tiny_core), store.add(tiny_core), store.add(renamed(tiny_core, "other"))
    store.cli("pin", pinned["id"])
    assert store.cli("rm", check=False).returncode == 2
    assert (
        removed["id"] in store.cli("rm", "--service=tiny32", "--dry-run", check=False).stdout and len(ids(store)) == 3
    )
    assert "pinned" in store.cli("rm", "--service=tiny32", check=False).stderr
    assert ids(store) == [pinned["id"], other["id"]]
    assert "no crash matches" in store.cli("rm", "--service=nothing", check=False).stderr


def test_the_index_never_changes_an_answer(store, tiny_core):
    first = store.add(tiny_core)
    store.once()
    template = json.loads((store.crashes / f"{first['id']}.json").read_text()) | {"core": None, "stacks": None}
    for number in range(400):
        copy = template | {"id": f"{first['id']}-{number}", "service": f"s{number % 7}", "outcome": "skipped"}
        (store.crashes / f"{copy['id']}.json").write_text(json.dumps(copy))
    index = store.path / "index"

    def answers():
        return store.cli("top", "--json").stdout, ids(store, "--service=s3")

    expected = answers()
    wait_for(lambda: answers() == expected and index.exists() and index.stat().st_size > 1000)
    assert index.stat().st_mode & 0o777 == 0o600
    whole = index.read_bytes()
    for damaged in (b"", whole[:-9], whole[:200] + b"junk" + whole[204:], bytes(len(whole))):
        index.write_bytes(damaged)
        assert answers() == expected
    index.unlink()
    assert answers() == expected and index.exists()

    edit(store, {"id": f"{first['id']}-0"}, service="s3")
    (store.crashes / f"{first['id']}-3.json").unlink()
    assert set(ids(store, "--service=s3")) ^ set(expected[1]) == {f"{first['id']}-0", f"{first['id']}-3"}
