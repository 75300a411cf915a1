"""A bug is remembered, has a state, pages once, and keeps a core."""

import concurrent.futures
import itertools
import json
import os
import shutil

import pytest
from cores import make_core
from deaths import build_c, build_go, build_rust, edit
from helpers import Journal, as_user, installed_copy, receiver, refusal
from product import DAEMON, ROOT, TOP, Store, disk_bytes, run, wait_for

NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def crash(shared):
    """Gives the core of a bug. Every build has the same path."""
    (shared / "bugs").mkdir()
    program, made = shared / "bugs/shop", {}

    def get(how, number, build=1, **variables):
        if not (binary := program.with_name(f"build{build}")).exists():
            build_c(binary, "-O1", f"-Wl,--build-id=0x{build:040x}", source="bugs.c")
        shutil.copy(binary, program)
        os.utime(program, (1e9, 1e9))
        key = how, number, build, str(variables)
        if key not in made:
            folder = shared / f"bugs/core{len(made)}"
            made[key] = make_core(folder, how, number, program=program, env=os.environ | variables)
        return made[key]

    return get


def add(store, core, user=0):
    record = store.add(core, f"P={900000 + next(NUMBERS)}", f"u={user}", f"g={user}", "d=1")
    return store.admit_user(record) if user else record


def settled(store, core, user=0):
    record = add(store, core, user)
    store.once()
    return store.record(record)


def top(store, *words):
    return json.loads(store.cli("top", "--json", *words).stdout)


def hook(scratch, *novelties):
    matches = [f"MatchNovelty={novelty}" for novelty in novelties]
    return ["[Hook page]", *matches, "When=traced", f"Command=sh -c 'echo $CORECATCH_ID >>{scratch}/pages'"]


def test_a_fixed_bug_regresses_once_in_each_build_that_came_after_the_mark(store, crash, scratch):
    store.configure("Compress=no", *hook(scratch, "new", "Regressed"))
    records = [settled(store, crash("fault", 0, build)) for build in (1, 2)]
    store.cli("mark", records[0]["signature"][:8], "fixed", "https://bugs.example.org/7")
    assert top(store)[0]["state"] == "fixed"
    assert not top(store)[0]["regressed"]
    records += [settled(store, crash("fault", 0, build)) for build in (1, 2, 3, 3)]

    assert [record["novelty"] for record in records] == ["new", *["repeat"] * 3, "regressed", "repeat"]
    assert (scratch / "pages").read_text().split() == [records[0]["id"], records[4]["id"]]
    for verb in ("info", "report"):
        shown = " ".join(store.cli(verb, records[4]["id"]).stdout.split())
        assert "regressed; marked fixed at" in shown
        assert "come back in a later build: https://bugs.example.org/7" in shown
    assert "regressed" in store.cli("top").stdout
    assert "bugs.example.org/7" in store.cli("top").stdout
    metrics = store.cli("metrics").stdout
    assert all(
        f'novelty="{word}"}} {count}\n' in metrics for word, count in (("new", 1), ("regressed", 1), ("repeat", 4))
    )


def test_ten_crashes_at_once_page_once_and_the_journal_has_their_novelty(store, tiny_core, scratch):
    store.configure("Compress=no", *hook(scratch, "new"))
    journal, entries = Journal(scratch), []
    with store.daemon(), concurrent.futures.ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda pid: store.handle(tiny_core, f"P={pid}"), range(900000, 900010)))
        wait_for(
            lambda: all(
                record.get("steps", {}).get("announce", {}).get("state") == "done" for record in store.records()
            )
        )
        wait_for(lambda: "corecatch_hooks_pending 0" in store.cli("metrics").stdout)
    assert sorted(record["novelty"] for record in store.records()) == ["new", *["repeat"] * 9]
    assert len((scratch / "pages").read_text().split()) == 1

    store.handle(tiny_core)
    run(*journal.wrapper, DAEMON, store.option, "--once")
    entries += journal.entries()
    assert [entry["CORECATCH_NOVELTY"] for entry in entries if "COREDUMP_PID" in entry] == ["repeat"]


def test_the_first_of_a_backlog_is_the_new_one(store, tiny_core):
    records = [add(store, tiny_core) for _ in range(6)]
    store.once()
    assert [store.record(record)["novelty"] for record in records] == ["new", *["repeat"] * 5]


def test_a_bug_outlives_its_records(store, tiny_core):
    first = settled(store, tiny_core)
    store.cli("rm", first["id"])
    store.cli("mark", first["signature"], "known", "ticket 7")
    assert settled(store, tiny_core)["novelty"] == "repeat"
    assert [(bug["count"], bug["total_count"], bug["note"]) for bug in top(store)] == [(1, 2, "ticket 7")]
    assert "Seen: 2 times" in store.cli("info").stdout


def test_a_crash_that_is_remembered_twice_counts_once(store, tiny_core):
    """As when the daemon is killed between the bug's file and the record."""
    record = settled(store, tiny_core)
    path = store.crashes / f"{record['id']}.json"
    stored = json.loads(path.read_text())
    del stored["novelty"], stored["steps"]["announce"]
    path.write_text(json.dumps(stored))
    store.once()
    assert store.record(record)["novelty"] == "new"
    assert top(store)[0]["total_count"] == 1
    assert 'novelty="new"} 1' in store.cli("metrics").stdout


def test_crashes_without_a_signature_have_a_novelty_too(store, tiny_core):
    store.configure("Keep=record")
    assert [settled(store, tiny_core)["novelty"] for _ in range(2)] == ["new", "repeat"]


def test_users_do_not_share_a_novelty_and_only_root_marks(store, tiny_core, scratch):
    assert [settled(store, tiny_core, user)["novelty"] for user in (1001, 1002, 1002)] == ["new", "new", "repeat"]
    store.cli("mark", "tiny32", "known", "ticket 7")
    command = [installed_copy(scratch) / "bin/corecatch", store.option]
    shown = run(*command, "info", **as_user(1001)).stdout
    assert "Seen: 1 time" in shown
    assert "ticket 7" in shown
    refused = [run(*command, *words, check=False, **as_user(1001)) for words in (["mark", "tiny32", "open"], ["pin"])]
    assert refused[0].returncode == 1
    assert refused[0].stderr == refused[1].stderr
    assert run("cat", store.path / "bugs/1002.json", check=False, **as_user(1001)).returncode == 1


def test_a_bug_follows_a_retrace(store, scratch):
    program = build_c(scratch / "shop", "-O1", "-g", source="bugs.c")
    (scratch / "symbols").mkdir()
    shutil.copy(program, scratch / "symbols")
    run("strip", program)
    core = make_core(scratch / "core", "fault", 3, program=program)
    before = settled(store, core)
    store.cli("mark", before["id"], "known", "ticket 7")
    store.configure(f"SymbolPath={scratch}/symbols")
    store.cli("retrace")

    after = settled(store, core)
    assert after["signature"] != before["signature"]
    assert after["novelty"] == "repeat"
    assert [(bug["total_count"], bug["state"]) for bug in top(store)] == [(2, "known")]
    store.cli("mark", before["signature"], "open")
    assert [(bug["state"], bug["note"]) for bug in top(store)] == [("open", "ticket 7")]


@pytest.mark.parametrize("loss", ["older store", "older signature", "damaged file"])
def test_an_upgrade_pages_nobody(store, tiny_core, scratch, loss):
    old = settled(store, tiny_core)
    edit(store, old, novelty=None)
    if loss == "older signature":
        edit(store, old, signature="0123456789abcdef", signature_version=1)
    if loss == "damaged file":
        (store.path / "bugs/0.json").write_text('{"bugs')
    else:
        shutil.rmtree(store.path / "bugs")
    store.configure(*hook(scratch, "new"))
    assert settled(store, tiny_core)["novelty"] == "repeat"
    assert not (scratch / "pages").exists()
    assert top(store)[0]["total_count"] == 2


def test_a_released_store_gets_its_bugs_before_it_is_pruned(scratch):
    run("tar", "-C", scratch, "-xf", TOP / "tests/fixtures/store-1-worked.tar.zst")
    store = Store(scratch, "MaxRecords=1")
    signatures = {record["signature"] for record in store.records()} - {None}
    store.cli("prune")
    assert signatures > {record["signature"] for record in store.records()} - {None}
    for signature in signatures:
        store.cli("mark", signature, "known")


def test_the_bugs_of_a_user_are_bounded_and_marked_ones_stay(store, tiny_core):
    settled(store, tiny_core)
    bugs = {f"{number:016x}": {"count": 1, "last_usec": number + 1} for number in range(1000)}
    bugs[f"{0:016x}"] |= {"state": "known", "marked_usec": 1}
    (store.path / "bugs/0.json").write_text(json.dumps({"bugs": bugs}))
    signature = settled(store, tiny_core)["signature"]
    kept = {key.split(":")[0] for key in json.loads((store.path / "bugs/0.json").read_text())["bugs"]}
    assert kept == {*bugs, signature} - {f"{1:016x}"}


def test_wrong_uses_are_named(store, tiny_core):
    store.handle(tiny_core)
    for words, text in [
        ([], "needs a crash"),
        (["tiny32", "done"], "known, fixed or open"),
        (["tiny32", "open", "x" * 501], "longer"),
    ]:
        done = store.cli("mark", *words, check=False)
        assert done.returncode == 2
        assert text in done.stderr
    assert "no crash matches" in refusal(store, "mark", "abcdef123456", "known")
    for lines, text in [
        (["[Rule r]", "MatchNovelty=new"], "below [Hook"),
        (["[Hook h]", "Command=true", "MatchNovelty=old"], "write new,"),
    ]:
        store.configure(*lines)
        assert text in store.cli("config", check=False).stderr


@pytest.mark.parametrize("how", ["fault", "check"])
def test_a_new_bug_gets_a_core_past_burst_and_made_up_ones_three_times_as_many(store, crash, how):
    store.configure("Burst=2", "Compress=no")
    numbers = [0, 0, 0, 1, 1, 0, 2, 3, 4, 5, 6]
    cores = [bool(add(store, crash(how, number))["core"]) for number in numbers]
    assert cores == [True, True, False, True, False, False, True, True, True, False, False]
    store.once()
    assert [bool(record["core"]) for record in store.records()] == cores


def test_a_bug_whose_stack_varies_still_leaves_only_burst_cores(store, crash):
    store.configure("Burst=1", "Compress=no")
    for noise in range(4):
        assert add(store, crash("check", 0, NOISE=str(noise)))["core"]
        store.once()
    assert [record["outcome"] for record in store.records()] == ["complete", "stacks", "stacks", "stacks"]
    assert "Burst=1" in store.records()[-1]["reason"]
    assert len(store.files("*.core")) == 1
    assert not add(store, crash("check", 0, NOISE="2"))["core"]
    assert settled(store, crash("check", 1))["outcome"] == "complete"


@pytest.mark.long
@pytest.mark.parametrize("build, looping, new", [(build_go, "nil", "number"), (build_rust, "index", "port")])
def test_the_panics_of_a_runtime_are_told_apart(store, scratch, build, looping, new):
    program = build(scratch / "shop")
    store.configure("Burst=1", "Compress=no")
    for number, how in enumerate([looping] * 5 + [new]):
        environment = os.environ | {"GOTRACEBACK": "crash"}
        settled(store, make_core(scratch / f"core{number}", how, program=program, env=environment))
    assert [bool(record["core"]) for record in store.records()] == [True, False, False, False, False, True]


def test_eviction_takes_known_bugs_first_and_an_only_core_last(store, crash):
    store.configure("Compress=no")
    names = ["only", "open 1", "open 2", "known 1", "known 2", "newest"]
    records = {name: add(store, crash("fault", number)) for name, number in zip(names, (0, 1, 1, 2, 2, 3), strict=True)}
    store.once()
    store.cli("mark", records["known 1"]["id"], "known")
    used = int(store.cli("metrics").stdout.split("\ncorecatch_store_bytes ")[1].split()[0])
    core_bytes = disk_bytes(records["only"]["core"])

    gone = []
    for count in range(4):
        store.configure("Compress=no", f"MaxUse={used - count * core_bytes - core_bytes // 2}B")
        store.cli("prune")
        gone += [name for name in names if name not in gone and not store.record(records[name])["core"]]
    assert gone == ["known 1", "open 1", "known 2", "only"]


def test_a_chat_message_mentions_nobody_and_makes_no_link(store, tiny_core, scratch):
    record = settled(store, tiny_core)
    words = "```\n<!channel> @all <https://example.org|here> [a](https://example.org) &lt; \U0001f600" + "x" * 5000
    with receiver() as server:
        (scratch / "curl").write_text(f'url = "http://127.0.0.1:{server.server_port}/"\n')
        record |= {"message": words, "service": words, "cmdline": "hunter2"}
        run(ROOT / "usr/share/corecatch/webhook.sh", "--chat", scratch / "curl", input=json.dumps(record))
    ((_, _, body),) = server.posts
    message = json.loads(body)
    first, *lines, last = message["text"].split("\n")
    assert (first, last) == ("```", "```")
    assert lines[0].startswith("A new bug: ")
    assert record["id"] in lines[-1]
    assert not any(mark in line for line in lines for mark in ("`", "<", ">", "@", "&", "://", "hunter2"))
    assert message["blocks"][0]["text"] == {"type": "plain_text", "text": "\n".join(lines), "emoji": False}
    assert len(message["text"]) < 3000
