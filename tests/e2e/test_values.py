"""Arguments and local variables. gdb is the judge."""

import json
import re

import pytest
from cores import make_core
from deaths import answer, build_c
from helpers import Journal, backtrace
from product import DAEMON, run

SECRET = "18364758544493064721"  # the value of "tracking"


def gdb_values(store):
    """By the frame's number and the name. What stands behind a pointer is cut."""
    found = {}
    for number, text in re.findall(r"(?ms)^#(\d+) (.*?)(?=^#|\Z)", backtrace(store, command="bt full")):
        arguments, _, variables = text.partition("\n")
        pairs = re.findall(r"(\w+)=(?:\w+@entry=)?(<[^>]*>|[^,)]+)", arguments)
        for name, value in pairs + re.findall(r"(?m)^ +(\w+) = (.*)$", variables):
            found[int(number), name] = re.sub(r"^(0x\w+) .*", r"\1", value)
    return {key: value for key, value in found.items() if key[1] != "entry" and not value.startswith("{")}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("options", ["-O0", "-O2", "-O2 -gdwarf-4", "-O2 -gdwarf-4 -gsplit-dwarf"])
def test_they_are_those_that_gdb_shows(store, scratch, compiler, options):
    program = build_c(scratch / "values", "-g", *options.split(), compiler=compiler, source="values.c")
    record = answer(store, program)
    ours = {(value["frame"], value["name"]): value["value"] for value in record["values"]}
    theirs = gdb_values(store)
    known = {key: value for key, value in theirs.items() if value != "<optimized out>"}
    if compiler == "clang":  # it names a register that a call may change, and gdb assumes that this one has not
        known.pop((3, "parcel"))
    assert {key: ours.get(key) for key in known} == known
    assert len(known) >= 9
    assert ours.keys() <= theirs.keys()


def test_only_info_shows_them(store, scratch):
    program = build_c(scratch / "values", "-g", "-O0", source="values.c")
    (scratch / "remote").mkdir()
    store.configure(f"UploadTo={scratch}/remote", "[Hook copy]", f"Command=tee {scratch}/input")
    store.handle(make_core(scratch / "core", program=program))
    journal = Journal(scratch)
    printed = run(*journal.wrapper, DAEMON, store.option, "--once").stderr
    assert "parcel=0x0" in store.cli("info").stdout
    shown = store.cli("info", "--all").stdout
    assert f"tracking={SECRET}" in shown
    assert "parcel=0x0" in shown
    assert "cents=1995" in shown

    (uploaded,) = (scratch / "remote").rglob("*.json")
    store.cli("export", "--redact", "-o", scratch / "b.tar.zst")
    redacted = run("tar", "-xOf", scratch / "b.tar.zst", "--wildcards", "*/record.json").stdout
    report = store.cli("report", "--arguments", "--last-output").stdout
    for text in (
        printed,
        json.dumps(journal.entries()),
        (scratch / "input").read_text(),
        uploaded.read_text(),
        redacted,
        report,
    ):
        assert "read_grams" in text
        assert SECRET not in text


def test_they_go_with_the_stacks(store, scratch, tiny_core):
    record = answer(store, build_c(scratch / "values", "-g", "-O0", source="values.c"))
    store.handle(tiny_core)
    store.configure("MaxUse=1K")
    store.cli("prune")
    assert record["values"]
    assert SECRET not in "".join(path.read_text() for path in store.crashes.glob("*.json"))
