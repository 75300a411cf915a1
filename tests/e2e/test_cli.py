"""The command: selecting, listing, dump and export, doctor, and manners."""

import json
import os
import re
import shutil
import signal
import subprocess
import time

import pytest
from cores import make_core
from helpers import as_user, at_terminal, backtrace, fault_environment, installed_copy, same_bytes
from product import CLI, CRASHER, MIB, ROOT, TOP, Store, disk_bytes, run, running

VERBS = re.findall(r"^  ([a-z]+)  ", run(CLI, "--help").stdout, re.M)


@pytest.fixture
def three(store, core, tiny_core):
    store.configure("Compress=no", "MaxAge=infinity")
    store.handle(core, "P=101", "s=11", "u=0", "t=1700000000")
    store.admit_user(store.add(tiny_core, "P=102", "s=6", "u=1001", "g=1001", f"t={int(time.time()) - 7200}"))
    store.handle(core, "P=103", "s=11", "u=1002", "d=1", "c=1000000")
    return store


@pytest.mark.parametrize(
    ("words", "pids"),
    [
        ("", [101, 102, 103]),
        ("-n|1", [103]),
        ("crasher", [101, 103]),
        (f"--program={CRASHER}|--outcome|stacks", [103]),
        ("--pid=101|--pid=102", [101, 102]),
        ("--user=root", [101]),
        ("--user=1001", [102]),
        ("--signal=abrt", [102]),
        ("--signal=SIGSEGV", [101, 103]),
        ("--unit=none", []),
        ("--since|-1h", [103]),
        ("--since=3 hours ago|--until=-1h", [102]),
        ("-S|yesterday", [102, 103]),
        ("--until=2023-11-14 22:13:20 UTC", [101]),
        ("--since=2023-11-14T23:13:21+01:00|--until=2024-01-01", []),
    ],
)
def test_filters(three, words, pids):
    listed = json.loads(three.cli("list", "--json", *filter(None, words.split("|"))).stdout)
    assert [record["pid"] for record in listed] == pids


def test_selecting(three):
    for words, pid in [([], 103), (["101"], 101), (["tiny32"], 102), (["crasher"], 103), (["202311"], 101)]:
        assert json.loads(three.cli("info", "--json", *words).stdout)["pid"] == pid
    ambiguous = three.cli("info", "202", check=False)
    assert ambiguous.returncode == 1
    assert all(record["id"] in ambiguous.stderr for record in three.records())
    assert three.cli("info", "nothing", check=False).returncode == 1


def test_no_store_is_no_failure_and_none_is_made(store):
    assert store.records() == []
    assert store.cli("list").stdout == ""
    assert "corecatch_" in store.cli("metrics").stdout
    assert store.cli("prune").stdout == ""
    assert store.cli("pin", check=False).returncode == 1
    assert not store.path.exists()


def test_a_user_sees_and_debugs_only_their_own(three, scratch):
    program = installed_copy(scratch) / "bin/corecatch"
    three.once()
    listed = run(program, three.option, "list", **as_user(1001))
    assert "-102" in listed.stdout
    assert "crasher" not in listed.stdout
    assert "2 crashes of other users" in listed.stderr
    assert "tiny_fault" in run(program, three.option, "debug", "--", "-batch", "-ex", "bt", **as_user(1001)).stdout
    for words in (["dump", three.records()[0]["id"]], ["rm", "102"]):
        assert run(program, three.option, *words, check=False, **as_user(1001)).returncode == 1


def test_rm_touches_nothing_outside_the_store(store, tiny_core, scratch):
    record = store.add(tiny_core)
    for name in ("precious", "precious.json"):
        (scratch / name).write_text("{")
    path = store.crashes / f"{record['id']}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"core": "../../precious", "stacks": f"{scratch}/conf"}))
    assert store.cli("rm", "../../precious", check=False).returncode == 1
    store.cli("rm", record["id"])
    assert sorted(os.listdir(scratch)) == ["conf", "precious", "precious.json", "store"]
    assert not store.files()


def test_follow(store, tiny_core):
    with running(CLI, store.option, "list", "--follow", "--json", "--signal=6", stdout=subprocess.PIPE) as follower:
        for pid in (1, 2):
            store.handle(tiny_core, "P=9", "s=11")
            store.handle(tiny_core, f"P={pid}", "s=6")
            assert json.loads(follower.stdout.readline())["pid"] == pid
            store.once()


@pytest.mark.parametrize("compressed", [False, True])
def test_dump(store, cores, scratch, compressed):
    core = cores("heap=4M", "spread=256M")
    store.configure("Method=splice" if compressed else "Method=copy")
    store.handle(core)
    if compressed:
        store.once()
    target = scratch / "dumped"
    target.write_bytes(b"x" * 5 * MIB)
    store.cli("dump", "-o", target)
    assert same_bytes(target, core)
    assert disk_bytes(target) < 6 * MIB
    assert target.stat().st_mode & 0o777 == 0o600

    dump = f"{CLI} {store.option} dump"
    run("bash", "-ec", f"strace -f -o {scratch}/calls {dump} | cmp - {core}; : >{target}; {dump} >>{target}")
    calls = (scratch / "calls").read_text()
    assert same_bytes(target, core)
    assert "vmsplice(" in calls
    assert ("sendfile(" in calls) != compressed
    assert run("bash", "-c", f"{dump} | head -c 1 >/dev/null").stderr == ""


@pytest.mark.parametrize("stacks", [False, True])
def test_a_bundle_outlives_the_store_and_the_program(store, scratch, stacks):
    program = shutil.copy(CRASHER, scratch / 'odd "name"\nshell touch ran')
    record = store.add(make_core(scratch / "core", "heap=4M", "secret=TERCES-PAEH", "how=assert", program=program))
    store.once()
    store.cli("export", "-o", scratch / "b.tar.zst", *["--stacks"] * stacks)
    shutil.rmtree(store.path)
    os.unlink(program)

    run("tar", "-xf", "b.tar.zst", cwd=scratch)
    folder = scratch / record["id"]
    shown = run("gdb", "-batch", "-x", "gdbinit", "-ex", "bt", "-ex", "info sharedlibrary", cwd=folder).stdout
    assert "check_invariant" in shown
    assert "abort" in shown
    assert re.search(r"sysroot/.*libc.so.6", shown)
    assert json.loads((folder / "record.json").read_text())["id"] == record["id"]
    assert (b"HEAP-SECRET" in (folder / "core").read_bytes()) != stacks
    assert not (folder / "ran").exists()
    assert "check_invariant" in backtrace(store, scratch / "b.tar.zst")


@pytest.mark.parametrize("words", ["dump -o out", "export -o out", "debug"])
def test_ctrl_c_leaves_nothing(store, cores, scratch, words):
    store.handle(cores("heap=40M"))
    store.once()
    (scratch / "here").mkdir()
    environment = fault_environment(scratch, "stop", 1, "pidfd_open")  # as the first reader has been started
    environment["TMPDIR"] = str(scratch / "here")
    heeding = ["env", "--default-signal=INT"]
    with running(*heeding, CLI, store.option, *words.split(), env=environment, cwd=scratch / "here") as process:
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        assert os.listdir(scratch / "here")
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGCONT)
        assert process.wait() == -signal.SIGINT
    assert not os.listdir(scratch / "here")


def test_at_a_terminal(three):
    three.once()
    assert "\x1b[32mcomplete" in at_terminal(three, "list")
    assert "\x1b" not in three.cli("list").stdout
    for words in [["list"], ["top"], ["config"], ["doctor"], ["--help"], *([verb, "--help"] for verb in VERBS)]:
        output = at_terminal(three, *words, NO_COLOR="1")
        assert "\x1b" not in output, output
        assert max(map(len, output.splitlines())) <= 80, output
    assert "-o FILE" in at_terminal(three, "dump", "101")


def test_at_80_columns_the_service_is_the_last_thing_to_be_cut(store, tiny_core):
    service = "payments-production/settlement-batch-worker"
    path = store.crashes / f"{store.add(tiny_core, 'P=22591')['id']}.json"
    store.once()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"service": service}))
    for verb in ("list", "top"):
        output = at_terminal(store, verb, NO_COLOR="1")
        assert service in output, output
        assert max(map(len, output.splitlines())) <= 80, output


def test_long_work_shows_a_progress_bar(store, core, scratch):
    def delay(process):
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        time.sleep(0.3)  # no event is awaited: a bar is only for work that takes this long
        process.send_signal(signal.SIGCONT)

    store.handle(core)
    slowed = fault_environment(scratch, "stop", 1, "pidfd_open")
    assert re.search(
        r"Writing \[#* *\] +\d+%", at_terminal(store, "dump", "-o", scratch / "x", meanwhile=delay, **slowed)
    )


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("", "verb is missing"),
        ("lsit", 'did you mean "list"'),
        ("list --jsno", "did you mean --json"),
        ("list -z", "-z"),
        ("list --since", "needs a value"),
        ("list --since soon", "soon"),
        ("list --signal SEGFAULT", "SEGFAULT"),
        ("list --outcome good", "complete"),
        ("list --json=1", "takes no value"),
        ("info a b", '"b"'),
        ("info --dry-run", "no option --dry-run"),
        ("rm", "needs the ID"),
    ],
)
def test_wrong_usage_gets_one_line(words, complaint):
    done = run(CLI, *words.split(), check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert complaint in done.stderr


def problems(store, *words):
    done = store.cli("doctor", "--json", *words, check=False)
    report = json.loads(done.stdout)
    found = {check["check"]: check for check in report["checks"] if check["status"] == "problem"}
    assert done.returncode == bool(found) == (not report["ok"])
    return found, report.get("process")


def test_doctor_on_the_config_the_store_and_the_daemon(store, scratch):
    store.configure("KeepFree=900T", "Kep=full")
    found, _ = problems(store)
    assert all(found[name]["fix"] for name in ("config", "room", "daemon"))
    assert "parent" in problems(Store(scratch, directory=scratch / "no/store"))[0]["store"]["message"]


def test_doctor_on_a_process(store):
    words = ["heap=32M", "spread=1G", "dontdump=x", "how=pause"]
    with running(CRASHER, *words, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        _, told = problems(store, process.pid)
        assert told["keep"] == "full"
        assert 32 * MIB < told["disk_bytes"] < 33 * MIB < 1024 * MIB < told["core_bytes"]

        store.configure("[Rule small]", "MatchComm=crasher", "MaxSize=10M")
        assert "[Rule small]" in problems(store, process.pid)[0]["process"]["message"]
        run("prlimit", "--core=0:0", "-p", process.pid)
        assert problems(store, process.pid)[1]["keep"] == "record"
    assert "No such process" in problems(store, process.pid)[0]["process"]["message"]


def test_every_verb_option_and_key_is_in_the_manual_and_the_completions(store):
    def manual(name):
        return (ROOT / f"usr/share/man/man{name[-1]}/{name}").read_text().replace("\\-", "-")

    bash = (ROOT / "usr/share/bash-completion/completions/corecatch").read_text()
    zsh = (ROOT / "usr/share/zsh/site-functions/_corecatch").read_text()
    assert len(VERBS) == 22
    for verb in VERBS:
        usage = run(CLI, verb, "--help").stdout
        assert f"Examples:\n  corecatch {verb}" in usage
        assert f"\\fB{verb}\\fR" in manual("corecatch.1")
        assert re.search(rf'verbs=".*\b{verb}\b', bash)
        assert f"'{verb}:" in zsh
        for option in re.findall(r"^  .{4}(--[a-z-]+)", usage, re.M):
            assert option in manual("corecatch.1")
            assert option in zsh

    sources = (TOP / "src/config/settings.c").read_text() + (TOP / "src/config/config.c").read_text()
    keys = set(re.findall(r'\.key = "(\w+)"', sources) + re.findall(r'"(Match\w+)"', sources))
    assert keys > set(json.loads(store.cli("config", "--json").stdout)) - {"Rules"}
    for key in keys:
        assert f"\\fB{key}" in manual("corecatch.conf.5")
        assert f"`{key}`" in (TOP / "docs/configuration.md").read_text()
    assert "--once" in manual("corecatchd.8")
    assert "%P" in manual("corecatch-handler.8")


def test_completion(three):
    def complete(*words):
        script = f"""source {ROOT}/usr/share/bash-completion/completions/corecatch
            COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _corecatch "$1"; echo "${{COMPREPLY[*]}}" """
        return run("bash", "-c", script, "-", CLI, *words).stdout.split()

    assert complete("un") == ["unpin", "unregister"]
    assert complete("prune", "--d") == ["--dry-run"]
    assert complete("--config", "=", three.config, "info", "2023") == ["20231114T221320Z-crasher-101"]
    run("zsh", "-n", ROOT / "usr/share/zsh/site-functions/_corecatch")


def test_a_crash_whose_id_ends_in_a_number_of_its_own(store, tiny_core):
    first, second = (store.add(tiny_core, "P=4711", "t=1700000000") for _ in range(2))
    assert second["id"] == first["id"] + "-2"
    assert [store.record(each)["id"] for each in (first, second)] == [first["id"], second["id"]]

    # After a power loss the ID may be all that is left of it.
    for name in store.files(f"{second['id']}.*"):
        (store.crashes / name).unlink()
    (store.crashes / f"{second['id']}.json").touch()
    assert (store.record(second)["pid"], store.record(second)["comm"]) == (4711, "tiny32")
