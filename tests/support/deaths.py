"""Builds the programs in tests/programs/deaths, and gives the answers to their crashes."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from cores import make_core
from product import CLI, TOP, run

SOURCES = TOP / "tests/programs/deaths"


def long(*values):
    return [pytest.param(value, marks=pytest.mark.long) for value in values]


def build_c(target, *options, compiler="gcc", source="deaths.c"):
    run(compiler, "-O2", "-pthread", "-Wl,--build-id", "-o", target, SOURCES / source, *options, cwd=target.parent)
    return target


def build_rust(target, *options, compiler="rustc"):
    run(compiler, "-O", "-C", "panic=abort", "-o", target, SOURCES / "panics.rs", *options)
    return target


def build_go(target, *options, compiler="go", source=SOURCES / "panics.go", for_arm64=False, **variables):
    environment = os.environ | {"GOFLAGS": "", "CGO_ENABLED": "0", "GOCACHE": f"{tempfile.gettempdir()}/corecatch-go"}
    environment |= variables
    environment.pop("GOROOT", None)
    if for_arm64:
        environment["GOARCH"] = "arm64"
    run(compiler, "build", *options, "-o", target, source, env=environment)
    return target


def edit(store, record, **fields):
    path = store.crashes / f"{record['id']}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def trace_with_all_binaries(store, record):
    """Files without a build ID, as conda-forge's are, are kept only with a live process. This stands in for that."""
    store.once()
    binaries = store.record(record)["binaries"]
    missing = [binary for binary in binaries if "no build ID" in binary.get("error", "")]
    for number, binary in enumerate(missing):
        binary |= {"file": f"{record['pid']}-{number}", "error": None}
        shutil.copy(binary["path"], store.path / "binaries" / binary["file"])
    if missing:
        edit(store, record, binaries=binaries, steps={})
        store.once()
    return store.record(record)


def answer(store, program, *words, keep="stacks", with_output=False, environment=None, others=("", "")):
    """Crashes the program, and gives its traced record.

    The handler gets the core as a file, so it never sees the process. with_output puts the program's stderr into the
    record, where the handler would have put it. others is what other processes have written before and after that.
    """
    folder = Path(tempfile.mkdtemp(dir=store.config.parent))
    with open(folder / "stderr", "w+", errors="replace") as stderr:
        variables = os.environ | {"GOTRACEBACK": "crash", "RUST_BACKTRACE": "0"} | (environment or {})
        core = make_core(folder / "core", *words, program=program, stderr=stderr, env=variables)
    store.configure(f"Keep={keep}", "Compress=no")
    record = store.add(core)
    os.unlink(core)
    if with_output:
        edit(store, record, last_output=(folder / "stderr").read_text()[-(1 << 19) :].join(others))
    return trace_with_all_binaries(store, record)


def live_answer(folder, *argv, **options):
    """The record of a command's first crash, as "run" makes it from the living process, or None."""
    with tempfile.TemporaryDirectory(dir=folder) as output, open(f"{output}/log", "w") as log:
        variables = os.environ | {"GOTRACEBACK": "crash", "RUST_BACKTRACE": "0"} | options.pop("env", {})
        command = [CLI, "run", "--stacks", f"--output={output}", "--", *argv]
        run(*command, check=False, stderr=log, stdout=subprocess.DEVNULL, env=variables, **options)
        bundles = sorted(Path(output).glob("*.tar.zst"))
        if not bundles:
            return None
        return json.loads(run(CLI, "info", "--json", bundles[0]).stdout)


def line_with(source, mark):
    """FILE:LINE of the one line of a source that has the mark."""
    (number,) = (number for number, line in enumerate(Path(source).read_text().splitlines(), 1) if mark in line)
    return f"{source}:{number}"


def frames_of(record, section=0):
    """The function and the line of each frame in one section of the trace."""
    lines = record["trace"].split("\n\n")[section].splitlines()
    return [parse_frame(line) for line in lines if line.startswith("#")]


def parse_frame(line):
    words = line.split(" [")[0].split()[1:]
    name = words[1] if words[0].startswith("0x") else words[0]
    return name, int(words[-1].rpartition(":")[2]) if words[-2:-1] == ["at"] and ":" in words[-1] else None


def build_id_of(path):
    return run("readelf", "-n", path).stdout.split("Build ID: ")[1].split()[0]
