#!/usr/bin/env python3
"""smoke.py BINDIR LIBEXECDIR WITH-CORES CRASHER CORECHECK PROGRAM...: the real programs, for "meson test".

It needs no root, no network and only the standard library, and works whatever core_pattern is. It speaks TAP.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

BINDIR, LIBEXECDIR = (path.lstrip("/") for path in sys.argv[1:3])
WITH_CORES, CRASHER, CORECHECK, *PROGRAMS = (Path(path).resolve() for path in sys.argv[3:])
HEAP = "heap=4M"
PLACE = "write_through_bad_pointer"


def run(*argv, status=0, **options):
    """Gives all that the program has printed."""
    done = subprocess.run([str(word) for word in argv], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    output = done.stdout.decode(errors="replace")
    assert done.returncode == status, f"{argv} gave {done.returncode}:\n{output}"
    return output


class Installation:
    """The programs in their places below a folder, a store, and one core."""

    def __init__(self, folder):
        self.folder, self.libexec = folder, folder / LIBEXECDIR
        for program in PROGRAMS:
            place = folder / BINDIR if program.name == "corecatch" else self.libexec
            place.mkdir(parents=True, exist_ok=True)
            shutil.copy(program, place)
        self.option = f"--config={folder}/conf"
        (folder / "conf").write_text(f"Directory={folder}/store\nKeepFree=0\nOOMKills=no\n")

        self.crash_output = run(WITH_CORES, CRASHER, HEAP, status=-11, cwd=folder)
        self.core = next(folder.glob("core.*"), None)

    def cli(self, *words, **options):
        return run(self.folder / BINDIR / "corecatch", self.option, *words, **options)

    def record(self):
        return json.loads(self.cli("info", "--json"))


def a_core_is_stored_from_a_file(installed):
    with open(installed.core, "rb") as core:
        run(installed.libexec / "corecatch-handler", installed.option, stdin=core)
    assert installed.record()["outcome"] == "complete"


def a_core_is_stored_from_a_pipe(installed):
    run(installed.libexec / "corecatch-handler", installed.option, input=installed.core.read_bytes())
    assert Path(installed.record()["core"]).read_bytes() == installed.core.read_bytes()


def the_daemon_traces_and_compresses(installed):
    run(installed.libexec / "corecatchd", installed.option, "--once")
    record = installed.record()
    assert record["frames"][0] == PLACE
    assert record["core"].endswith(".zst")


def info_gives_the_answer(installed):
    text = installed.cli("info")
    assert f"Where: {PLACE} at " in text
    assert "2 times" in text


def dump_gives_the_core_back(installed):
    installed.cli("dump", "-o", installed.folder / "dumped")
    assert (installed.folder / "dumped").read_bytes() == installed.core.read_bytes()
    run(CORECHECK, installed.folder / "dumped", installed.crash_output.split()[1], HEAP)


def run_answers_a_crash_and_leaves_a_bundle(installed):
    bundles = installed.folder / "bundles"
    text = installed.cli("run", f"--output={bundles}", "--", CRASHER, status=-11, cwd=installed.folder)
    assert f"Where: {PLACE} at " in text
    (bundle,) = bundles.glob("*.tar.zst")
    assert PLACE in installed.cli("report", bundle)


STEPS = [
    a_core_is_stored_from_a_file,
    a_core_is_stored_from_a_pipe,
    the_daemon_traces_and_compresses,
    info_gives_the_answer,
    dump_gives_the_core_back,
    run_answers_a_crash_and_leaves_a_bundle,
]


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        installed = Installation(Path(folder).resolve())
        if "its crashes get no answer" in installed.crash_output:
            print("1..0 # SKIP no core can be made where ptrace is forbidden")
            return

        print(f"1..{len(STEPS)}")
        for number, step in enumerate(STEPS, 1):
            try:
                step(installed)
                print(f"ok {number} {step.__name__}")
            except Exception:
                traceback.print_exc()
                print(f"not ok {number} {step.__name__}")


if __name__ == "__main__":
    main()
