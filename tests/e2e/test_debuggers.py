"""corecatch debug, with each debugger."""

import os
import shutil

import pytest
from cores import make_core
from deaths import build_go
from helpers import refusal
from product import CRASHER, run

BACKTRACE = {"gdb": ["-nx", "-batch", "-ex", "bt"], "lldb": ["--no-lldbinit", "--batch", "-o", "bt"]}


@pytest.mark.parametrize("debugger", BACKTRACE)
@pytest.mark.parametrize("source", ["store", "stacks", "bundle"])
def test_it_opens_the_kept_binaries_though_others_are_at_their_paths(store, scratch, debugger, source):
    def build(name):
        library = f"void {name}(void) {{ *(volatile int *)0 = 1; }} void enter(void) {{ {name}(); }}"
        run("cc", "-x", "c", "-shared", "-fPIC", "-o", scratch / "libshop.so", "-", input=library)
        program = f"void enter(void); void call_{name}(void) {{ enter(); }} int main(void) {{ call_{name}(); }}"
        linking = [f"-L{scratch}", "-lshop", f"-Wl,-rpath,{scratch}"]
        run("cc", "-x", "c", "-o", scratch / "shop", "-", *linking, input=program)

    build("ran")
    store.handle(make_core(scratch / "core", program=scratch / "shop"))
    store.once()
    build("new")
    store.cli("export", "-o", scratch / "b.tar.zst")
    (scratch / "tmp").mkdir()

    words = {"store": [], "stacks": ["--stacks"], "bundle": [scratch / "b.tar.zst"]}[source]
    environment = os.environ | {"TMPDIR": str(scratch / "tmp")}
    shown = store.cli("debug", f"--debugger={debugger}", *words, "--", *BACKTRACE[debugger], env=environment).stdout
    assert "call_ran" in shown
    assert "enter" in shown
    assert "call_new" not in shown
    assert not os.listdir(scratch / "tmp")
    assert " ran (" in shown or "`ran" in shown


def test_no_part_of_the_temporary_folders_path_is_run_by_a_shell(store, tiny_core, scratch):
    store.handle(tiny_core)
    (scratch / "a|touch${IFS}ran;").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch / "a|touch${IFS}ran;")}
    shown = store.cli("debug", "--", *BACKTRACE["gdb"], env=environment, cwd=scratch).stdout
    assert "tiny_fault" in shown
    assert not (scratch / "ran").exists()


@pytest.mark.parametrize("name", ['a"b', "a:b"])
def test_a_temporary_folder_that_a_debugger_would_misread_is_refused(store, tiny_core, scratch, name):
    store.handle(tiny_core)
    (scratch / name).mkdir()
    environment = os.environ | {"TMPDIR": str(scratch / name)}
    assert f"TMPDIR holds a '{name[1]}'" in refusal(store, "debug", "--", "-batch", env=environment, cwd=scratch)


def test_gdb_does_not_complain_of_mapped_files_that_are_no_binaries(store, scratch):
    store.handle(make_core(scratch / "core", "shared", "sysv", f"privatefile={scratch}/data"))
    store.once()
    done = store.cli("debug", "--", *BACKTRACE["gdb"])
    assert "write_through_bad_pointer" in done.stdout
    assert "Can't open file" not in done.stdout + done.stderr


def test_lldb_runs_no_script_that_came_with_a_bundle(store, core, scratch):
    record = store.add(core)
    store.once()
    store.cli("export", "-o", scratch / "b.tar.zst")
    run("tar", "-xf", "b.tar.zst", cwd=scratch)
    for name in (".lldbinit", "sysroot/.lldbinit", "gdbinit"):
        (scratch / record["id"] / name).write_text(f"platform shell touch {scratch}/ran\nshell touch {scratch}/ran\n")
    run("tar", "-cf", "changed.tar", record["id"], cwd=scratch)
    for debugger, words in (("lldb", ["--batch", "-o", "bt"]), ("gdb", ["-batch", "-ex", "bt"])):
        shown = store.cli("debug", f"--debugger={debugger}", scratch / "changed.tar", "--", *words).stdout
        assert "write_through_bad_pointer" in shown
        assert not (scratch / "ran").exists()


def test_a_debugger_that_is_unknown_or_not_installed(store, scratch):
    store.handle(make_core(scratch / "core", program=shutil.copy(CRASHER, scratch)))
    unknown = store.cli("debug", "--debugger=sh", check=False)
    assert unknown.returncode == 2
    assert "gdb, lldb or dlv" in unknown.stderr
    assert "dlv cannot be run" in refusal(store, "debug", "--debugger=dlv", env={"PATH": str(scratch)})


@pytest.mark.long
def test_delve_shows_the_goroutines(store, scratch):
    program = build_go(scratch / "panics", compiler="/usr/lib/go-1.19/bin/go")
    store.handle(make_core(scratch / "core", "nil", program=program, env={"GOTRACEBACK": "crash"}))
    store.once()
    program.unlink()
    words = ["debug", "--debugger=dlv", "--", "--allow-non-terminal-interactive"]
    shown = store.cli(*words, input="goroutines -t 30\nexit\n", env=os.environ | {"XDG_CONFIG_HOME": str(scratch)})
    assert "main.audit" in shown.stdout
