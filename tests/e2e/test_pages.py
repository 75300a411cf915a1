"""No page is lost: a bug is one service's, comes back with any of its code, and survives an upgrade."""

import json
import os
import shutil

import pytest
from cores import make_core
from deaths import build_c, edit, live_answer
from helpers import at_terminal
from product import CRASHER, TOP, Store, run, running, wait_for

PYTHON = "/usr/bin/python3"


def settled(store, program, *words):
    folder = store.config.parent / f"core{len(list(store.config.parent.glob('core*')))}"
    record = store.add(make_core(folder, *words, program=program))
    store.once()
    return store.record(record)


def top(store):
    return json.loads(store.cli("top", "--json").stdout)


def compiled(path, source, *options):
    path.with_suffix(".c").write_text(source)
    run("gcc", "-g", "-w", "-Wl,--build-id", "-o", path, path.with_suffix(".c"), *options)
    return path


def test_two_programs_that_fault_in_main_are_two_bugs(store, scratch):
    programs = [compiled(scratch / name, "int main(void) { return *(int *)0; }") for name in ("billing", "search")]
    store.cli("mark", settled(store, programs[0])["id"], "known", "ticket 7")
    assert settled(store, programs[1])["novelty"] == "new"
    assert "ticket 7" not in store.cli("info", "search").stdout
    assert len(top(store)) == 2


def test_a_shared_bug_is_one_line_but_news_to_each_service(store, tiny_core):
    def crash_in(service):
        record = store.add(tiny_core)
        edit(store, record, service=service)
        store.once()
        return store.record(record)["novelty"], "ticket 7" in store.cli("info", service).stdout

    assert [crash_in(service) for service in ("a.service", "b.service")] == [("new", False)] * 2
    store.cli("mark", "a.service", "known", "ticket 7")
    assert [crash_in(service) for service in ("b.service", "c.service")] == [("repeat", True), ("new", False)]
    assert [(bug["service_count"], bug["total_count"]) for bug in top(store)] == [(3, 4)]


def test_two_python_functions_are_two_bugs_with_or_without_the_core(store, scratch):
    source = "import os, sys\ndef charge(): os.abort()\ndef refund(): os.abort()\n"
    source += "(refund if sys.argv[1:] else charge)()\n"
    (scratch / "billing.py").write_text(source)
    signatures = []
    for keep in ("full", "stacks"):
        store.configure(f"Keep={keep}")
        signatures.append([settled(store, PYTHON, scratch / "billing.py", *word)["signature"] for word in ("", "r")])
    signatures.append([live_answer(scratch, PYTHON, scratch / "billing.py", *word)["signature"] for word in ("", "r")])
    assert signatures[0] == signatures[1] == signatures[2]
    assert signatures[0][0] != signatures[0][1]


@pytest.mark.parametrize("changed", ["library", "module"])
def test_a_bug_regresses_under_a_launcher_that_stays_the_same(store, scratch, changed):
    (scratch / "launcher.py").write_text("import app\napp.serve()\n")

    def release(number):
        versions = {"library": 1, "module": 1, changed: number}
        compiled(scratch / "ext.so", f"int weigh(int *p) {{ return *p + {versions['library']}; }}", "-shared")
        body = f"import ctypes\ndef serve(): ctypes.CDLL('{scratch}/ext.so').weigh(None)  # {versions['module']}\n"
        (scratch / "app.py").write_text(body)
        return settled(store, PYTHON, "-B", scratch / "launcher.py")

    store.cli("mark", release(1)["id"], "fixed")
    assert [release(number)["novelty"] for number in (1, 2, 2, 1)] == ["repeat", "regressed", "repeat", "repeat"]


def test_a_fixed_bug_that_symbols_join_with_a_later_one_has_regressed(store, scratch):
    (scratch / "symbols").mkdir()
    for number, extra in enumerate(["", "if (p == (int *)8) puts(0);"]):
        source = f"int price(int *p) {{ {extra} return *p; }} int main(void) {{ return price(0); }}"
        shutil.copy(compiled(scratch / "shop", source), scratch / f"symbols/{number}")
        run("strip", scratch / "shop")
        record = settled(store, scratch / "shop")
        if number == 0:
            store.cli("mark", record["id"], "fixed")
    assert len(top(store)) == 2
    store.configure(f"SymbolPath={scratch}/symbols")
    store.cli("retrace")
    assert [(bug["count"], bug["state"], bug["regressed"]) for bug in top(store)] == [(2, "fixed", True)]


def test_a_bug_is_new_in_a_build_only_if_an_earlier_one_ran_without_it(store, scratch):
    def crash(build, number):
        program = build_c(scratch / "shop", f"-Wl,--build-id=0x{build:02x}{0:038x}", source="bugs.c")
        return store.cli("info", settled(store, program, "fault", number)["id"]).stdout

    assert "first in build ID 01" in crash(1, 0)
    assert "new in build ID 02" in crash(2, 1)
    assert "this build" not in store.cli("top").stdout
    assert "first in build ID 02" in crash(1, 1)


def test_in_a_crash_loop_a_name_leads_to_a_core(store, scratch):
    (scratch / "loop.py").write_text("import ctypes\ndef decode_header(): ctypes.string_at(0)\ndecode_header()\n")
    store.configure("Burst=2", "Compress=no")
    records = [settled(store, PYTHON, scratch / "loop.py") for _ in range(5)]
    with_core = [record["id"] for record in records if record["core"]][-1]
    assert not records[-1]["core"]
    for verb in ("info", "report"):
        shown = store.cli(verb, "loop.py").stdout
        assert "decode_header at" in shown.split("ID")[0]
        assert with_core in shown
    assert with_core in store.cli("dump", "loop.py", "-o", scratch / "dumped").stderr
    assert with_core in store.cli("dump", records[-1]["id"], "-o", scratch / "dumped", check=False).stderr

    store.cli("pin", "loop.py")
    assert [record["id"] for record in store.records() if record.get("pinned")] == [with_core, records[-1]["id"]]
    settled(store, PYTHON, scratch / "loop.py")
    store.cli("unpin", "loop.py")
    assert not any(record.get("pinned") for record in store.records())


def test_a_name_stands_for_a_crash_and_not_for_a_later_snapshot(store, core):
    crash = store.add(core)
    with running(CRASHER, "how=pause") as process:
        wait_for(lambda: os.readlink(f"/proc/{process.pid}/exe") == str(CRASHER))
        store.cli("snapshot", process.pid)
    assert [record.get("kind") for record in store.records()] == [None, "snapshot"]
    for verb in ("info", "report", "pin"):
        assert crash["id"] in store.cli(verb, "crasher").stdout


def test_an_oom_kill_can_be_marked(store, tiny_core):
    store.configure("Keep=record")
    for novelty in ("new", "repeat"):
        record = store.add(tiny_core)
        edit(store, record, kind="oom", signal=9)
        store.once()
        assert store.record(record)["novelty"] == novelty
        store.cli("mark", record["id"], "known", "ticket 7")
    assert [(bug["kind"], bug["note"]) for bug in top(store)] == [("oom", "ticket 7")]


def test_the_bugs_and_marks_of_the_last_release_move_and_page_nobody(scratch):
    """In that store billing and search share a known bug. Only a record is left of mailer's, and nothing of indexer's.

    Each program faults in main, or with an argument in a function of its own name.
    """
    run("tar", "-C", scratch, "--acls", "-xf", TOP / "tests/fixtures/store-1-marked.tar.zst")
    page = ["[Hook page]", "MatchNovelty=new", "MatchNovelty=regressed", f"Command=tee -a {scratch}/pages"]
    store = Store(scratch, "MaxAge=infinity", *page)
    store.once()
    assert {record["signature_version"] for record in store.records() if record["stacks"]} == {4}
    for name, state in {"billing": "known", "search": "known", "mailer": "fixed", "indexer": "known"}.items():
        words = [1] * (name in ("mailer", "indexer"))
        record = settled(store, scratch / "programs" / name, *words)
        assert record["novelty"] == "repeat", name
        assert f"marked {state}" in store.cli("info", record["id"]).stdout
    assert not (scratch / "pages").exists()
    counts = {bug["service"]: bug["total_count"] for bug in top(store)}
    assert counts == {
        "billing": 3,
        "search": 2,
        "mailer": 2,
        "indexer": 2,
    }
    assert settled(store, scratch / "programs/mailer")["novelty"] == "new"


def test_a_service_whose_crashes_are_now_hidden_from_its_user_pages_nobody(store, tiny_core):
    first = store.admit_user(store.add(tiny_core, "u=1001", "g=1001", "d=1"))
    store.once()
    store.cli("mark", first["id"], "known", "ticket 7")
    second = store.add(tiny_core, "u=1001", "g=1001", "d=1")
    store.once()
    assert store.record(second)["novelty"] == "repeat"
    assert "ticket 7" in store.cli("info").stdout


def test_the_first_screen_has_the_answer_and_all_has_everything(store, scratch):
    record = store.add(make_core(scratch / "core", "how=assert", "threads=40"))
    edit(store, record, last_output="".join(f"line {number}\n" for number in range(50)))
    store.once()
    brief, whole = store.cli("info").stdout, store.cli("info", "--all").stdout
    screen = "\n".join(brief.splitlines()[:40])
    assert all(part in screen for part in ("Where:", "check_invariant at", "| line 49", "   40  "))
    for detail in ("start_thread", "Executable:", "Held:", "| line 0"):
        assert detail in whole
        assert detail not in brief
    assert "check_invariant" in at_terminal(store, "list")


def test_long_output_goes_through_the_pager_only_at_a_terminal(store, tiny_core):
    store.handle(tiny_core)
    pager = "sed s/^/paged:/"
    for verb in ("info", "list", "top", "report"):
        assert "paged:" in at_terminal(store, verb, PAGER=pager)
        assert "paged:" not in at_terminal(store, verb, "--no-pager", PAGER=pager)
        assert "paged:" not in store.cli(verb, env={"PAGER": pager}).stdout
        assert "tiny32" in at_terminal(store, verb, PAGER="no-such-pager")
