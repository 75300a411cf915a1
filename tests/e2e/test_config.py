"""corecatch config, and the shipped file."""

import json
import os
import re

import pytest
from product import CLI, GIB, ROOT, run

SHIPPED = ROOT / "etc/corecatch.conf"


def show(scratch, content, *words):
    (scratch / "conf").write_bytes(content if isinstance(content, bytes) else content.encode())
    return run(CLI, f"--config={scratch}/conf", "config", *words, check=False)


def values(scratch, content):
    done = show(scratch, content, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    "content",
    [
        "KeepFree=3G",
        "[Corecatch]\r\nKeepFree=3g\r\n",
        "\ufeff[corecatch] # here\rKEEPFREE = 3 GiB ; why\r",
        "\t keepfree\t=\t'3.0GB'  # a 'quote'\n",
        f'#{"long " * 5000}\nKeepFree="3072 M"',
        "KeepFree=1G\nKeepFree=\u201c3\u00a0G\u201d",
        "KeepFree=3G\r\n".encode("utf-16"),
        "# Gr\xf6\xdfe\nKeepFree=3G".encode("latin-1"),
    ],
    ids=lambda content: ascii(content)[:30],
)
def test_these_all_read_alike(scratch, content):
    assert values(scratch, content)["KeepFree"] == 3 * GIB


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("KeepFree=99", "has no unit; write 99G or 99%"),
        ("KeepFre=1G", "write KeepFree"),
        ("KeepFree=-1G", "negative"),
        ("KeepFree=99999999999T", "too large"),
        ("KeepFree=150%", "too large"),
        ("KeepFree=1,5G", "not understood"),
        ("MaxStall=30", "has no unit"),
        ("MaxAge=3M", "write 3month or 3min"),
        ("Burst=99999999999999999999", "too large"),
        ("ChunkSize=0", "out of range"),
        ("Method=fast", "auto, splice, copy or direct"),
        ("Directory=cores", "absolute"),
        ("MatchExe=/bin/*", "[Rule NAME]"),
        ("[Coredump]", "not a section"),
        ("[Hook page]", "Command="),
        ("UploadTo=:s3,secret_access_key=hunter2:b", "credentials"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_fix(scratch, line, complaint):
    done = show(scratch, f"# first\n{line}\n")
    assert done.returncode == 1
    assert f"{scratch}/conf:2: " in done.stderr
    assert complaint in done.stderr
    assert "hunter2" not in done.stderr + done.stdout


@pytest.mark.parametrize(
    "span",
    [f"3{unit}" for unit in "y year years M month months w week weeks d day days h hr hour hours".split()]
    + [f"90{unit}" for unit in "m min minute minutes s sec second seconds".split()]
    + ["1500ms", "1500msec", "2000000us", "2000000µs", "1.5h", "1h 30min", "1h30m", "1M 2d", "2 d", "7"],
)
def test_a_duration_is_read_as_systemd_reads_it_or_refused(scratch, span):
    theirs = int(re.search(r"s: (\d+)", run("systemd-analyze", "timespan", span).stdout)[1])
    done = show(scratch, f"MaxAge={span}", "--json")
    if "M" in span or span.isdigit():
        assert done.returncode == 1
        assert "; write " in done.stderr
    else:
        assert json.loads(done.stdout)["MaxAge"] * 1e6 == theirs


def test_drop_ins_apply_in_order_and_origins_are_shown(scratch):
    (scratch / "conf.d").mkdir()
    for name, text in {"20.conf": "\nBurst=3", "10.conf": "Burst=2\nKeep=stacks", "30.conf~": "Burst=4"}.items():
        (scratch / "conf.d" / name).write_text(text)
    output = show(scratch, "Burst=1\n[Rule open]\nMatchComm=x").stdout
    assert re.search(rf"Burst=3 +{scratch}/conf.d/20.conf:2\n", output)
    assert re.search(r"Method=auto +default", output)
    assert values(scratch, "[Rule open]\nMatchComm=x")["Keep"] == "stacks"


def test_shares_are_of_the_stores_filesystem(scratch):
    figures = os.statvfs(scratch)
    total = figures.f_blocks * figures.f_frsize
    shown = values(scratch, f"Directory={scratch}/store\nMaxUse=2.5%")
    assert (shown["MaxUse"], shown["KeepFree"]) == (total // 40, min(10 * GIB, total // 10))


def test_the_shipped_file_shows_every_default(scratch):
    defaults, shipped = values(scratch, ""), SHIPPED.read_text()
    assert set(re.findall(r"^#(\w+)=", shipped, re.M)) == set(defaults) - {"Rules"}
    uncommented = values(scratch, re.sub(r"^#(\w+=)", r"\1", shipped, flags=re.M))
    assert defaults["Rules"]["key-agents"]["CoreLimit"] == "obey"
    assert uncommented == defaults
    assert values(scratch, shipped + "Keep=stacks")["Keep"] == "stacks"


@pytest.mark.parametrize(
    ("content", "complaint"),
    [("#" * 2_000_000, "larger than 1M"), ("a\0b", "NUL"), ("".join(f"[Rule {n}]\n" for n in range(2000)), "1024")],
    ids=len,
)
def test_past_a_limit(scratch, content, complaint):
    done = show(scratch, content)
    assert done.returncode == 1
    assert complaint in done.stderr


def test_a_named_file_must_exist(scratch):
    done = run(CLI, f"--config={scratch}/absent", "prune", check=False)
    assert done.returncode == 1
    assert "absent cannot be read" in done.stderr
