"""Finding crashes by their names and by filters, with and without the index."""

import json
import os

import pytest
from deaths import edit
from helpers import as_user, ids, installed_copy, renamed
from product import run, wait_for


def test_a_service_a_unit_or_a_signature_stands_for_a_crash(store, tiny_core, core):
    billing, other = store.add(tiny_core), store.add(core)
    store.once()
    edit(store, billing, service="billing@.service", unit="billing@eu.service", program="/srv/bill.py")
    for name in ("billing", "billing@eu", "billing@eu.service", "bill.py", store.record(billing)["signature"][:6]):
        assert store.record({"id": name})["id"] == billing["id"]
        assert ids(store, name) == [billing["id"]]
    assert ids(store, "--service=bill*") == [billing["id"]]
    assert ids(store, "--command=*heap=4M*") == [other["id"]]
    for verb in ("list", "top", "info"):
        assert "billing@.service" in store.cli(verb, "billing").stdout
        assert "bill.py" in store.cli(verb, "billing").stdout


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
    assert removed["id"] in store.cli("rm", "--service=tiny32", "--dry-run", check=False).stdout
    assert len(ids(store)) == 3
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
    assert answers() == expected
    assert index.exists()

    edit(store, {"id": f"{first['id']}-0"}, service="s3")
    (store.crashes / f"{first['id']}-3.json").unlink()
    assert set(ids(store, "--service=s3")) ^ set(expected[1]) == {f"{first['id']}-0", f"{first['id']}-3"}


def test_a_user_keeps_an_index_of_what_they_can_read(store, tiny_core, scratch):
    first = store.add(tiny_core)
    template = json.loads((store.crashes / f"{first['id']}.json").read_text()) | {"core": None, "stacks": None}
    paths = [store.crashes / f"{first['id']}-{number}.json" for number in range(400)]
    for path in paths:
        path.write_text(json.dumps(template | {"id": path.stem, "outcome": "skipped"}))
        path.chmod(0o644)
    home, log = scratch / "home", scratch / "home/calls"
    home.mkdir()
    os.chown(home, 1001, 1001)
    command = [installed_copy(scratch) / "bin/corecatch", store.option, "list", "--all"]

    def listing():
        """Gives the IDs that are shown, and how many records were opened for that."""
        done = run("strace", "-f", "-e", "trace=openat", "-o", log, *command, env={"HOME": str(home)}, **as_user(1001))
        return {line.split()[0] for line in done.stdout.splitlines()[1:]}, log.read_text().count('.json"')

    everything = {path.stem for path in paths}
    wait_for(lambda: listing() == (everything, 1))  # the one that is root's
    (index,) = home.glob(".cache/corecatch/index-*")
    assert index.stat().st_mode & 0o777 == 0o600

    paths[0].chmod(0o600)
    assert listing() == (everything - {paths[0].stem}, 2)
