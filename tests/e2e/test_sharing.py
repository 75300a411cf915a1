"""Handing a crash to someone else: the ticket, and bundles without secrets."""

import json
import os
import re
import shutil

import pytest
from cores import make_core
from deaths import build_c, edit
from helpers import at_terminal, backtrace, refusal
from markdown_it import MarkdownIt
from product import CLI, CRASHER, PROGRAMS, TOP, Store, run

OLD_BUNDLE = TOP / "tests/fixtures/bundle-1.tar.zst"
ENVIRONMENT = {"FIRST": "SECRET-ONE", "PADDING": "x" * 9000, "LAST": "SECRET-TWO"}
ARGUMENT = "secret=TERCES-PAEH"  # and the heap gets it reversed


@pytest.fixture(scope="module")
def secretive(shared):
    return make_core(shared / "secretive", "heap=1M", "threads=2", ARGUMENT, "how=assert", env=ENVIRONMENT)


def exported(store, *words):
    """All the bytes of the bundle, unpacked."""
    bundle = store.config.with_name("bundle.tar.zst")
    store.cli("export", "-o", bundle, *words)
    return bundle, run("zstd", "-dc", bundle, text=False).stdout


def test_a_ticket_has_the_answer_and_leaves_out_what_was_not_asked_for(store, secretive):
    store.handle(secretive)
    record = store.add(secretive)
    store.once()
    edit(
        store, record, last_output="the last words\n", stderr_is_socket=True, package="shop", version="1.2.3", threads=3
    )
    record = store.record(record)

    ticket = store.cli("report").stdout
    assert ticket.startswith("# `crasher` crashed with SIGABRT in `check_invariant")
    wanted = [record[key] for key in ("cause", "message", "signature", "build_id", "id")]
    wanted += [record["trace"].strip(), "2 times", "shop 1.2.3", "**Threads:** 3"]
    assert [part for part in wanted if part not in ticket] == []
    assert ARGUMENT not in ticket
    assert "last words" not in ticket
    assert ARGUMENT in store.cli("report", "--arguments").stdout
    assert "the last words" in store.cli("report", "--last-output").stdout


@pytest.mark.parametrize(
    "text",
    [
        "```\n# ESCAPED <b>x</b>\n```",
        "` ESCAPED `` [link](x) `",
        "a\r````````\r# ESCAPED\n~~~\n\x1b[2J\u2028# ESCAPED",
        "\n\n- ESCAPED\n\n",
        "`",
        " ",
    ],
)
def test_the_text_of_a_process_cannot_leave_its_code_block(store, tiny_core, text):
    record = store.add(tiny_core)
    store.once()
    fields = "program comm exe cmdline thread unit service hostname pod container cause message location reason trace"
    fields += " last_output package version build_id architecture signature sender_comm"

    def structure(value):
        edit(store, record, **dict.fromkeys(fields.split(), value), sender_pid=1, sender_uid=0)
        ticket = store.cli("report", "--arguments", "--last-output").stdout
        assert not re.search(r"[\x00-\x08\x0b-\x1f]", ticket)
        tokens = [each for block in MarkdownIt().parse(ticket) for each in block.children or [block]]
        return [(token.type, token.content) if token.type == "text" else token.type for token in tokens]

    assert structure(text) == structure("harmless")


@pytest.mark.parametrize("pipe", [False, True])
def test_the_environment_is_missing_from_the_stacks_and_is_not_zeros(store, secretive, pipe):
    store.handle(secretive, pipe=pipe)
    store.once()
    stacks = (store.crashes / store.only_record()["stacks"]).read_bytes()
    assert b"SECRET-ONE" not in stacks
    assert b"SECRET-TWO" not in stacks
    assert b"x" * 99 not in stacks

    # The main thread's stack starts with argc, the five arguments, a null pointer, and the environment.
    first_argument, first_variable = (f"x/s (*(char ***)&__libc_stack_end)[{index}]" for index in (2, 7))
    look = ["-batch", "-ex", "bt", "-ex", first_argument, "-ex", first_variable]
    assert "FIRST=SECRET-ONE" in store.cli("debug", "--", *look).stdout
    shown = store.cli("debug", "--stacks", "--", *look).stdout
    assert "check_invariant" in shown
    assert '"heap=1M"' in shown
    assert "Cannot access memory" in shown.splitlines()[-1]


def test_the_environment_of_a_32_bit_program_is_left_out_too(store, scratch):
    core = make_core(scratch / "core", program=PROGRAMS / "tiny32", env=ENVIRONMENT)
    assert b"SECRET-" in core.path.read_bytes()
    assert b"SECRET-" not in (store.crashes / store.add(core)["stacks"]).read_bytes()


def test_a_bundle_of_old_stacks_loses_their_environment(store, secretive):
    """The whole core stands in for the stacks of the first release, which had the environment too."""
    shutil.copy(secretive, store.crashes / store.add(secretive)["stacks"])
    bundle, content = exported(store, "--stacks")
    assert b"SECRET-ONE" not in content
    assert b"SECRET-TWO" not in content
    assert ARGUMENT.encode() in content
    assert "check_invariant" in backtrace(store, bundle)


@pytest.mark.parametrize("has_stacks", [True, False])
def test_a_redacted_bundle_has_the_trace_and_none_of_the_secrets(store, secretive, has_stacks):
    record = store.add(secretive)
    store.once()
    edit(store, record, last_output="the last words\n")
    if not has_stacks:
        os.unlink(store.crashes / record["stacks"])
        edit(store, record, stacks=None)
    secrets = [b"SECRET-ONE", b"SECRET-TWO", ARGUMENT.encode(), b"HEAP-SECRET", b"last words", b"threads=2"]
    content = exported(store)[1]
    assert all(secret in content for secret in secrets)

    bundle, content = exported(store, "--redact")
    assert [secret for secret in secrets if secret in content] == []
    assert "check_invariant" in backtrace(store, bundle)
    assert "check_invariant" in store.cli("report", bundle).stdout
    assert json.loads(store.cli("info", "--json", bundle).stdout)["redacted"]
    assert store.record(record)["last_output"]
    assert ARGUMENT in store.record(record)["cmdline"]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_no_planted_secret_is_in_a_redacted_bundle_and_the_backtrace_is_the_same(store, scratch, level):
    program = build_c(scratch / "login", "-g", level, source="secrets.c")
    store.handle(make_core(scratch / "core", "argument-kiwi", program=program, env={"SEED": "kiwi"}))
    store.once()
    secrets = [b"stack-kiwi", b"thread-kiwi", b"pin-kiwi", b"vector-kiwi", b"argument-kiwi"]

    def functions(bundle):
        return re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+)", backtrace(store, bundle, command="thread apply all bt"), re.M)

    bundle, content = exported(store, "--stacks")
    whole = functions(bundle)
    assert [secret for secret in secrets if secret not in content] == []
    assert {"check_password", "main", "keep_token"} <= set(whole)

    bundle, content = exported(store, "--redact")
    assert b"kiwi" not in content
    assert str(int.from_bytes(b"pin-kiwi", "little")).encode() not in content
    assert functions(bundle) == whole
    assert "REDACTED" in store.cli("debug", bundle, "--", "-batch", "-ex", "up", "-ex", "p password").stdout


def test_export_says_on_a_terminal_what_the_bundle_holds(store, secretive, scratch):
    store.handle(secretive)
    whole, stacks, redacted = (
        at_terminal(store, "export", "-o", scratch / "out", *words) for words in ([], ["--stacks"], ["--redact"])
    )
    assert "its environment" in whole
    assert "its arguments" in whole
    assert "--redact" in whole
    assert "its environment" not in stacks
    assert "its arguments" in stacks
    assert "none of the process's data" in redacted
    assert "its arguments" not in redacted
    assert store.cli("export", "-o", scratch / "out").stderr == ""


def test_the_commands_for_age_in_the_docs(store, scratch):
    program = shutil.copy(CRASHER, scratch / "shop")
    store.handle(make_core(scratch / "core", program=program))
    store.once()
    blocks = re.findall(r"```sh\n(.*?)```", (TOP / "docs/sharing.md").read_text(), re.S)
    script = "".join(block for block in blocks if re.search(r"\bage\b", block))
    script = f'corecatch() {{ {CLI} {store.option} "$@"; }}\n{script}'
    assert "write_through_bad_pointer" in run("bash", "-eo", "pipefail", "-c", script, cwd=scratch).stdout
    assert "no bundle" in refusal(store, "info", (scratch / "crash.tar.zst.age").rename(scratch / "locked.tar.zst"))


def test_a_bundle_of_the_first_release_is_read_in_place(scratch):
    store = Store(scratch)
    assert "tiny_fault" in store.cli("info", OLD_BUNDLE).stdout
    assert "tiny_fault" in backtrace(store, OLD_BUNDLE)
    assert "**Host:** `example`" in store.cli("report", OLD_BUNDLE).stdout
    assert not store.path.exists()


def test_a_bundle_may_have_any_name_and_a_programs_path_still_selects_its_crash(store, core, scratch):
    record = store.add(core)
    attachment = shutil.copy(OLD_BUNDLE, scratch / "attachment")
    assert "tiny_fault" in store.cli("report", attachment).stdout
    assert "tiny_fault" in backtrace(store, attachment)
    assert record["id"] in store.cli("info", CRASHER).stdout


@pytest.mark.parametrize("verb", ["info", "report", "debug", "import"])
def test_what_is_no_bundle_gets_one_line_and_leaves_nothing(store, scratch, verb):
    (scratch / "tmp").mkdir()
    (scratch / "empty.tar.zst").touch()
    (scratch / "cut.tar.zst").write_bytes(OLD_BUNDLE.read_bytes()[:300])
    run("tar", "-C", TOP, "--zstd", "-cf", scratch / "other.tar.zst", "LICENSE")
    for name in ("missing", "empty", "cut", "other"):
        environment = os.environ | {"TMPDIR": str(scratch / "tmp")}
        assert f"{name}.tar.zst" in refusal(store, verb, scratch / f"{name}.tar.zst", env=environment)
    assert not os.listdir(scratch / "tmp")
    assert not store.path.exists()


def test_a_compressed_core_goes_into_a_bundle_as_it_is_and_comes_out_whole(store, cores, scratch):
    core = cores("heap=16M", "spread=1G")
    store.handle(core)
    store.once()
    store.cli("export", "-o", scratch / "bundle.tar.zst")
    stored = (store.crashes / store.only_record()["core"]).read_bytes()
    assert stored[:1000] in (scratch / "bundle.tar.zst").read_bytes()

    run("tar", "-C", scratch, "-xf", scratch / "bundle.tar.zst")
    run("cmp", core.path, scratch / store.only_record()["id"] / "core")
    store.cli("rm", store.only_record()["id"])
    store.cli("import", scratch / "bundle.tar.zst")
    run("cmp", core.path, store.only_record()["core"])
