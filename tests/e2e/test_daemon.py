"""The daemon: its loop, compression, retention, hooks and metrics."""

import json
import os
import re
import signal
import socket
import subprocess
import time

import pytest
from deaths import edit
from helpers import await_stop, calls_counted, family_of, fault_environment, kill_capture, receiver, same_bytes
from product import CLI, GIB, MIB, ROOT, disk_bytes, run, running, wait_for


def outcomes(store):
    return [record["outcome"] for record in store.records()]


def test_it_notifies_catches_up_follows_and_reloads(store, tiny_core, scratch):
    store.handle(tiny_core)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(scratch / "notify"))
        manager.settimeout(30)
        environment = os.environ | {"NOTIFY_SOCKET": str(scratch / "notify"), "WATCHDOG_USEC": "1000000"}
        with store.daemon(env=environment) as daemon:
            assert {manager.recv(99) for _ in range(3)} == {b"READY=1", b"WATCHDOG=1"}
            assert os.sched_getscheduler(daemon.pid) == os.SCHED_OTHER
            store.handle(tiny_core)
            wait_for(lambda: len(store.files("*.zst")) == 2)

            store.configure("MaxRecords=1")
            daemon.send_signal(signal.SIGHUP)
            wait_for(lambda: len(store.records()) == 1)
            daemon.terminate()
            assert daemon.wait() == 0


def test_it_recovers_a_capture_that_dies_while_it_runs(store, core, scratch):
    with store.daemon(), open(core, "rb") as file:
        handler = store.start_handler(stdin=file, env=fault_environment(scratch, "stop", 2, "renameat"))
        assert await_stop(handler)
        kill_capture(handler)
        handler.wait()
        wait_for(lambda: outcomes(store) == ["failed"] and len(store.files()) == 1)
    assert "died" in store.only_record()["reason"]


def test_a_step_is_given_up_after_three_deaths(store, tiny_core, scratch):
    store.handle(tiny_core)
    for _ in range(3):
        store.once(env=fault_environment(scratch, "kill", 1, "fallocate"), check=False, start_new_session=True)
    assert "given up" in store.once().stdout
    record = store.only_record()
    assert record["steps"]["compress"]["state"] == "failed"
    assert same_bytes(record["core"], tiny_core)
    assert not store.files("*.partial")


def test_an_orderly_stop_is_no_attempt(store, tiny_core, scratch):
    store.handle(tiny_core)
    for _ in range(4):
        with store.daemon(env=fault_environment(scratch, "stop", 1, "fallocate")) as daemon:
            worker = await_stop(daemon)
            assert worker in family_of(daemon.pid)[1:]
            daemon.terminate()
            wait_for(lambda worker=worker: "ShdPnd:\t0000000000004000" in open(f"/proc/{worker}/status").read())
            os.kill(worker, signal.SIGCONT)
            assert daemon.wait() == 0
    store.once()
    assert store.only_record()["steps"]["compress"]["state"] == "done"


def test_compression_gives_seekable_zstd(store, cores, scratch):
    core = cores("heap=4M", "spread=256M")
    store.handle(core)
    store.once()
    record = store.only_record()
    assert record["disk_bytes"] == disk_bytes(record["core"]) < 2 * MIB
    assert not store.files("*.core")
    assert open(record["core"], "rb").read()[-4:] == bytes.fromhex("b1ea928f")
    run("zstd", "-d", record["core"], "-o", scratch / "plain")
    assert same_bytes(scratch / "plain", core)


@pytest.mark.parametrize(("call", "at"), [("faccessat", 1), ("faccessat", 2), ("openat", 1)])
@pytest.mark.parametrize("verb", ["dump", "info --no-wait"])
def test_a_reader_that_a_compression_overtakes_still_gets_the_core(store, tiny_core, scratch, verb, call, at):
    """The reader is stopped after it has read the record: at its looks for the files, or as it opens the core."""
    crash = store.add(tiny_core)["id"]
    argv = [CLI, store.option, *verb.split(), crash]
    if call == "openat":
        run(*argv, env=fault_environment(scratch, "short", -1, call))
        at = calls_counted(scratch)

    options = {"env": fault_environment(scratch, "stop", at, call), "stdout": subprocess.PIPE}
    with running(*argv, **options) as reader:
        os.waitid(os.P_PID, reader.pid, os.WSTOPPED)
        store.once()
        assert store.files("*.zst")
        assert not store.files("*.core")
        reader.send_signal(signal.SIGCONT)
        output = reader.communicate()[0]
    assert output == tiny_core.path.read_bytes() if verb == "dump" else b"Outcome: complete" in output


def test_cores_past_4_gib(store, cores, scratch):
    core = cores("heap=8M", "spread=5G")
    store.handle(core)
    store.once()
    store.cli("dump", "-o", scratch / "dumped")
    core.check(scratch / "dumped")
    assert (scratch / "dumped").stat().st_size == core.size > 5 * GIB
    assert disk_bytes(scratch / "dumped") < 10 * MIB

    store.cli("export", "-o", scratch / "bundle.tar.zst")
    run("tar", "-xf", "bundle.tar.zst", cwd=scratch)
    (unpacked,) = scratch.glob("2*/core")
    core.check(unpacked)
    assert disk_bytes(unpacked) < 12 * MIB


def test_a_crash_loop_never_costs_another_its_only_core(store, core, tiny_core):
    store.configure("MaxUse=12M", "Compress=no")
    store.handle(core)
    with store.daemon():
        for _ in range(100):
            store.handle(tiny_core)
    store.once()

    first, *loop = store.records()
    kept = [record for record in loop if record["core"]]
    assert same_bytes(first["core"], core)
    assert len(loop) == 100
    assert 1 <= len(kept) <= 3
    assert kept[-1] is loop[-1]
    assert "evicted" in loop[0]["reason"]
    assert "MaxUse" in loop[0]["reason"]
    assert 'program="tiny32",signal="SIGSEGV",outcome="complete"} 100' in store.cli("metrics").stdout
    assert int(run("du", "-sB1", store.path).stdout.split()[0]) < 12.2 * MIB


def test_age_and_count_spare_the_pinned_and_the_newest(store, tiny_core):
    old = [store.add(tiny_core, f"t={int(time.time()) - days * 86400}") for days in (50, 40, 35)]
    store.cli("pin", old[0]["id"])
    assert old[1]["id"] in store.cli("prune", "--dry-run").stdout
    assert len(store.records()) == 3
    store.once()
    assert [record["id"] for record in store.records()] == [old[0]["id"], old[2]["id"]]

    store.cli("unpin", old[0]["id"])
    store.configure("MaxAge=infinity", "MaxRecords=1")
    assert "MaxRecords" in store.cli("prune").stdout
    assert store.only_record()["id"] == old[2]["id"]
    assert len(store.files()) == 3


def test_a_core_deleted_by_hand(store, tiny_core):
    os.unlink(store.add(tiny_core)["core"])
    assert "gone" in store.only_record()["reason"]
    assert store.only_record()["core"] is None
    assert "gone" in store.cli("dump", check=False).stderr
    store.once()
    assert "gone" in next(store.crashes.glob("*.json")).read_text()


@pytest.mark.parametrize(("text", "cause"), [("{", "damaged"), ("", "damaged"), ('{"format": 2}', "newer format")])
def test_an_unreadable_record_is_named_and_left(store, core, tiny_core, text, cause):
    bad = store.add(core)
    store.once()
    (store.crashes / f"{bad['id']}.json").write_text(text)
    before = store.files(), sorted(os.listdir(store.path / "binaries"))
    store.configure("MaxUse=1K", "MaxAge=1s")

    assert f"{bad['id']}.json" in store.once().stdout
    assert (store.files(), sorted(os.listdir(store.path / "binaries"))) == before
    assert cause in store.cli("info", bad["id"], check=False).stderr
    store.handle(tiny_core)
    assert f"{bad['id']}.json" in store.cli("list").stderr
    assert "tiny32" in store.cli("list").stdout


def test_fields_of_a_later_version_survive(store, tiny_core):
    path = store.crashes / f"{store.add(tiny_core)['id']}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"later": {"x": [1]}}))
    store.once()
    store.cli("pin")
    assert store.only_record()["later"] == {"x": [1]}


@pytest.mark.parametrize("where", [0, 1000, -30, -2, None])
def test_a_damaged_zst_is_named_and_kept(store, tiny_core, scratch, where):
    store.handle(tiny_core)
    store.once()
    path = store.only_record()["core"]
    data = bytearray(open(path, "rb").read())
    if where is None:
        del data[-100:]
    else:
        data[where] ^= 0x55
    open(path, "wb").write(data)

    done = store.cli("dump", "-o", scratch / "dumped", check=False)
    assert done.returncode == 1
    assert path in done.stderr
    assert sorted(os.listdir(scratch)) == ["conf", "store"]
    store.once()
    assert os.path.exists(path)


def test_a_pipe_gets_nothing_past_a_damaged_frame_and_may_be_closed(store, cores):
    core = cores("heap=40M")
    store.handle(core)
    store.once()
    for megabytes in range(1, 30, 4):
        script = f"{CLI} {store.option} dump | head -c {megabytes}M >/dev/null; echo ${{PIPESTATUS[0]}}"
        assert int(run("bash", "-c", script).stdout) == 128 + signal.SIGPIPE

    path = store.only_record()["core"]
    with open(path, "r+b") as file:
        file.seek(os.path.getsize(path) // 2)
        file.write(b"damage")
    done = store.cli("dump", check=False, text=False)
    assert done.returncode == 1
    assert path.encode() in done.stderr
    assert 10 * MIB < len(done.stdout) < 30 * MIB
    assert core.path.read_bytes().startswith(done.stdout)


def test_a_corrupt_core_is_named_and_the_others_are_served(store, tiny_core):
    bad = store.add(tiny_core, pipe=True)
    with open(bad["core"], "r+b") as file:
        file.write(b"junk")
    good = store.add(tiny_core)
    assert bad["core"] in store.once().stdout
    assert "tiny_fault" in store.record(good)["trace"]
    assert store.record(bad)["core"]


def script(scratch, name, text):
    (scratch / name).write_text(f"#!/bin/sh\n{text}\n")
    (scratch / name).chmod(0o755)
    return scratch / name


def test_a_hook_gets_the_record_as_its_user_and_no_shell(store, tiny_core, scratch):
    (scratch / "out").mkdir()
    (scratch / "out").chmod(0o777)
    hook = script(scratch, "hook", f'cd {scratch}/out; cat >>record; printf "%s|" "$(id -u)" "$@" >words; env >env')
    store.configure(
        *["[Hook tell]", f"Command={hook} 'a b' $HOME * \";x\"", "User=nobody", "MatchSignal=11"],
        *["[Hook never]", "MatchComm=other", f"Command=touch {scratch}/never"],
    )
    store.handle(tiny_core)
    store.once(env=os.environ | {"AWS_SECRET_ACCESS_KEY": "hunter2"})
    store.once()
    variables = (scratch / "out/env").read_text()
    assert "hunter2" not in variables
    assert "CORECATCH_ID=" in variables
    given = json.loads((scratch / "out/record").read_text())
    assert given["core"] == store.only_record()["core"]
    assert "tiny_fault" in given["trace"]
    assert (scratch / "out/words").read_text() == "65534|a b|$HOME|*|;x|"
    assert not (scratch / "never").exists()
    assert "tell: done" in store.cli("info").stdout


def test_a_quoted_command_runs(store, tiny_core, scratch):
    store.configure("[Hook greet]", f'Command="/bin/touch {scratch}/greeted"')
    store.handle(tiny_core)
    store.once()
    assert (scratch / "greeted").exists()


def test_a_failing_hook_is_retried_across_restarts_with_growing_delays(store, tiny_core, scratch):
    hook = ["[Hook flaky]", f"Command={script(scratch, 'hook', f'echo no luck; test -e {scratch}/mended')}"]
    store.configure(*hook, "RetryAfter=0")
    store.handle(tiny_core)
    for _ in range(4):
        assert "no luck" in store.once().stdout
    assert "flaky: pending after 4 attempts" in store.cli("info").stdout
    assert "corecatch_hooks_pending 1" in store.cli("metrics").stdout

    store.configure(*hook, "RetryAfter=100ms")
    start = time.time()
    store.once()
    assert store.only_record()["hooks"]["flaky"]["next_usec"] / 1e6 - start >= 1.6
    (scratch / "mended").touch()
    with store.daemon():
        wait_for(lambda: store.only_record()["hooks"]["flaky"]["state"] == "done")


def test_a_slow_hook_delays_no_other_work_and_is_ended(store, tiny_core, scratch):
    store.configure(
        *["[Hook slow]", "Command=sleep 600", "Timeout=10min", "[Hook quick]", "Command=true"],
        *["[Hook endless]", "Command=yes", "Timeout=100ms"],
    )

    def all_served():
        hooks = [record.get("hooks", {}) for record in store.records()]
        return all(each and each["quick"]["state"] == "done" and "error" in each["endless"] for each in hooks)

    with store.daemon():
        for _ in range(6):
            store.handle(tiny_core)
        wait_for(all_served)
    assert "timed out" in store.cli("info").stdout


def test_the_webhook_example(store, tiny_core, scratch):
    with receiver(lambda body: (204 if len(server.posts) > 1 else 503, {})) as server:
        (scratch / "curl").write_text(f'url = "http://127.0.0.1:{server.server_port}/"\n')
        store.configure("[Hook web]", f"Command={ROOT}/usr/share/corecatch/webhook.sh {scratch}/curl", "RetryAfter=0")
        record = store.add(tiny_core)
        edit(store, record, cmdline='app --key="hunter2" \\', last_output='"hunter2",\n\\"' * 9000)
        for _ in range(3):
            store.once()
    bodies = [json.loads(body) for _, _, body in server.posts]
    assert [body["id"] for body in bodies] == [record["id"]] * 2
    assert "hunter2" not in json.dumps(bodies)
    assert "tiny_fault" in bodies[0]["trace"]


def test_counters_never_go_down(store, tiny_core, scratch):
    store.handle(tiny_core)
    store.configure("Keep=record", "MaxRecords=1", f"MetricsFile={scratch}/node.prom")
    store.handle(tiny_core)
    store.cli("prune")
    store.cli("rm", "tiny32")
    store.once()
    for text in (store.cli("metrics").stdout, (scratch / "node.prom").read_text()):
        assert 'outcome="complete"} 1' in text
        assert 'outcome="skipped"} 1' in text
        assert "corecatch_hold_seconds_count 2" in text
        assert "corecatch_store_records 0" in text


def test_the_daemon_counts_and_the_metrics_do_not_wait_for_it(store, tiny_core):
    assert store.add(tiny_core)["uncounted"]
    assert store.add(tiny_core)["uncounted"]
    assert not (store.path / "counters.json").exists()
    assert 'outcome="complete"} 2' in store.cli("metrics").stdout
    for _ in range(2):
        store.once()
        assert 'outcome="complete"} 2' in store.cli("metrics").stdout
    assert not any("uncounted" in record for record in store.records())


def test_crashes_that_are_evicted_together_are_counted_with_few_writes(store, tiny_core, scratch):
    store.configure("Keep=record", "MaxRecords=10")
    data = tiny_core.path.read_bytes()
    for _ in range(100):
        store.handle(data)
    run("strace", "-f", "-e", "trace=/rename", "-o", scratch / "calls", CLI, store.option, "prune")
    assert len(store.records()) == 10
    assert 'outcome="skipped"} 100' in store.cli("metrics").stdout
    assert 1 <= (scratch / "calls").read_text().count("counters.json.partial") <= 3


def test_the_number_of_programs_in_the_metrics_is_bounded_for_each_user(store, tiny_core):
    store.configure("Keep=record")
    data = tiny_core.path.read_bytes()[:16384]
    for number in range(110):
        store.handle(data.replace(b"tiny32", b"p%05d" % number))
    series = re.findall(r'program="(\w+)".* (\d+)', store.cli("metrics").stdout)
    assert len(dict(series)) == 101
    assert sum(int(count) for program, count in series if program == "other") == 10

    store.handle(data.replace(b"tiny32", b"anothr"), "u=1234")
    assert 'service="anothr",program="anothr"' in store.cli("metrics").stdout
