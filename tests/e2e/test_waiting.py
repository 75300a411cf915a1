"""Commands wait for a capture that is under way, and give an answer without the daemon."""

import contextlib
import json
import shutil
import subprocess

import pytest
from helpers import as_user, at_terminal, same_bytes, wait_until_asleep
from product import CLI, HANDLER, MIB, ROOT, run, running, wait_for


@contextlib.contextmanager
def halfway(store, core, *arguments):
    """Gives a function that lets the capture go on, and its handler."""
    data = core.path.read_bytes()
    with running(HANDLER, store.option, *arguments, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as handler:
        handler.stdin.write(data[:MIB])
        handler.stdin.flush()
        wait_for(lambda: store.files("*.partial"))
        yield (lambda: handler.communicate(data[MIB:])), handler


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["info"], "write_through_bad_pointer"),
        (["info", "--json"], "write_through_bad_pointer"),
        (["report"], "write_through_bad_pointer"),
        (["debug", "--", "-nx", "-batch", "-ex", "bt"], "write_through_bad_pointer"),
        (["debug", "--stacks", "--", "-nx", "-batch", "-ex", "bt"], "write_through_bad_pointer"),
        (["dump", "-o", "out"], ""),
        (["export", "-o", "out"], ""),
        (["export", "--redact", "-o", "out"], ""),
    ],
)
def test_a_command_waits_and_answers_without_the_daemon(store, core, scratch, words, expected):
    with halfway(store, core) as (go_on, _):
        with running(CLI, store.option, *words, stdout=subprocess.PIPE, text=True, cwd=scratch) as command:
            wait_until_asleep(command)
            go_on()
            assert expected in command.communicate()[0]
            assert command.returncode == 0
    if words[0] == "dump":
        assert same_bytes(scratch / "out", core.path)
    if words[0] == "export":
        assert "write_through_bad_pointer" in store.cli("info", scratch / "out").stdout
    assert "trace" not in store.only_record()


def test_the_wait_shows_on_a_terminal(store, core):
    with halfway(store, core) as (go_on, _):
        shown = at_terminal(store, "info", meanwhile=lambda process: (wait_until_asleep(process, 40), go_on()))
    assert "Waiting for the capture [" in shown
    assert "complete" in shown


def test_an_ordinary_user_waits_too(store, core, scratch):
    shutil.copytree(ROOT / "usr", scratch / "usr", symlinks=True)
    argv = [scratch / "usr/bin/corecatch", store.option, "info", "--json"]
    store.configure("ReaderGroup=1234")
    with halfway(store, core) as (go_on, _):
        with running(*argv, stdout=subprocess.PIPE, **as_user(1234)) as command:
            wait_until_asleep(command, 60)  # it has looked for the handler by then
            go_on()
            record = json.loads(command.communicate()[0])
    assert record["outcome"] == "complete"
    assert record["signature"]


def test_a_dead_handler_is_not_waited_for(store, core):
    with halfway(store, core) as (_, handler):
        assert json.loads(store.cli("info", "--json", "--no-wait").stdout)["outcome"] == "capturing"
        handler.kill()
    assert "handler died" in run(CLI, store.option, "info", timeout=20).stdout
