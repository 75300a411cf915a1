"""Nothing is deleted on a guess: not by a limit whose line is in error, and not by a time that is wrong."""

import time

import pytest
from deaths import edit
from helpers import ids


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
    assert ids(store) == [first["id"], second["id"]]
    assert store.record(first)["time"] == "last Tuesday"


def test_a_crash_that_is_dated_ahead_is_ordered_by_its_arrival(store, tiny_core):
    ahead, later = store.add(tiny_core, "t=2130000000"), store.add(tiny_core)
    assert ahead["id"].startswith("2037")
    assert ids(store) == [ahead["id"], later["id"]]
    assert later["id"] in store.cli("info").stdout
    store.configure("MaxRecords=1")
    store.once()
    assert ids(store) == [later["id"]]
