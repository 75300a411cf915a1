"""Stores written by earlier versions. A fixture is never changed, and a new format adds one."""

import hashlib
import json

import pytest
from helpers import backtrace
from product import TOP, Store, run


def test_the_records_of_the_first_release_are_shown_and_saved_with_every_field(scratch):
    """The fixture has hooks, an upload, a failed capture, a package, and a pinned and an evicted crash."""
    run("tar", "-C", scratch, "-xf", TOP / "tests/fixtures/store-1-worked.tar.zst")
    store = Store(scratch)
    for words in ("list", "top"):
        expected = (scratch / f"{words}.json").read_text().replace("STORE", str(store.path))
        shown = json.loads(store.cli(words, "--json").stdout)
        if words == "top":
            shown = [{key: bug[key] for key in old} for bug, old in zip(shown, json.loads(expected), strict=True)]
        assert shown == json.loads(expected)
    assert "tiny_fault" in backtrace(store, "1")

    paths = list(store.crashes.glob("*.json"))
    assert len(paths) == 5
    for path in paths:
        before = json.loads(path.read_text())
        store.cli("pin", before["id"])
        assert json.loads(path.read_text()) == before | {"pinned": True}


@pytest.mark.parametrize("name", ["store-1"])
def test_an_old_store_is_listed_shown_and_dumped(scratch, name):
    run("tar", "-C", scratch, "-xf", TOP / f"tests/fixtures/{name}.tar.zst")
    expected = json.loads((TOP / f"tests/fixtures/{name}.json").read_text())
    store = Store(scratch, "MaxAge=infinity")

    for _ in ("as it was written", "after the daemon has been at it"):
        assert {record["id"]: record["outcome"] for record in store.records()} == expected["outcomes"]
        for crash, outcome in expected["outcomes"].items():
            assert f"Outcome: {outcome}" in store.cli("info", crash).stdout
        for crash, digest in expected["sha256"].items():
            assert hashlib.sha256(store.cli("dump", crash, text=False).stdout).hexdigest() == digest
        assert "tiny_fault" in backtrace(store, "1")
        assert 'outcome="complete"} 2' in store.cli("metrics").stdout
        store.once()
