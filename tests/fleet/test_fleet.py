"""Several stores upload to a real S3 server, as nodes do, and another machine asks which bugs there are."""

import itertools
import json
import os
import re
import time

import pytest
from deaths import edit
from helpers import at_terminal, backtrace, refusal
from product import CACHE, CLI, TOP, Store, free_port, run
from s3 import KEY, SECRET, rclone_config

OLD_BUNDLE = TOP / "tests/fixtures/bundle-1.tar.zst"
NOW, DAY = int(time.time()), 86400


class Fleet:
    """The remote, and the store of a person who has no crashes of their own."""

    def __init__(self, folder, port, remote):
        self.folder, self.remote = folder, remote
        self.config = rclone_config(folder / "rclone.conf", port)
        self.desk, self.seconds = self.node("desk"), itertools.count()
        self.environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}

    def node(self, name, *lines):
        (self.folder / name).mkdir(exist_ok=True)
        return Store(self.folder / name, f"UploadTo={self.remote}", f"UploadConfig={self.config}", *lines)

    def crash(self, name, core, *lines, days_ago=0, **fields):
        store = self.node(name, "Upload=stacks", *lines)
        # The same core comes several times, so only its second tells the IDs apart.
        record = store.add(core, f"t={NOW - days_ago * DAY + next(self.seconds)}")
        edit(store, record, hostname=name, **fields)
        store.once()
        return store.record(record)

    def rclone(self, *words, **options):
        return run("rclone", "--config", self.config, *words, **options).stdout

    def files(self):
        return self.rclone("lsf", "-R", "--files-only", self.remote).split()

    def top(self, *words):
        return self.desk.cli("top", "--fleet", *words, env=self.environment)

    def bugs(self, *words):
        return json.loads(self.top("--json", *words).stdout)


@pytest.fixture
def fleet(scratch, s3):
    return Fleet(scratch, s3, f"s3:cores/{scratch.name}")


@pytest.fixture(scope="module")
def busy(shared, s3, core, tiny_core):
    """An old bug on three nodes, and a new one on one of them."""
    (shared / "busy").mkdir()
    fleet = Fleet(shared / "busy", s3, "s3:busy")
    fleet.crash("node1", tiny_core, days_ago=9, service="till")
    fleet.crash("node2", tiny_core, days_ago=1, service="till")
    fleet.crash("node3", tiny_core, service="stock")
    fleet.newest = fleet.crash("node3", core, service="shop")
    return fleet


def test_each_bug_has_its_count_nodes_services_builds_and_first_sighting(busy):
    old, new = busy.bugs()
    assert (old["count"], old["nodes"], sorted(old["services"])) == (3, ["node1", "node2", "node3"], ["stock", "till"])
    assert old["first"] == time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(NOW - 9 * DAY))
    assert (new["count"], new["builds"]) == (1, [busy.newest["build_id"]])
    assert new["address"] == busy.newest["upload"]["address"]
    assert not busy.desk.path.exists()

    assert re.search(rf"^ +3 +{old['signature']} +stock \+1 +3 +\d", busy.top().stdout, re.M)
    assert "node1 node2 node3" in busy.top(old["signature"]).stdout
    shown = at_terminal(busy.desk, "top", "--fleet", NO_COLOR="1", XDG_CACHE_HOME=str(busy.folder / "cache"))
    assert max(map(len, shown.splitlines())) <= 80


@pytest.mark.parametrize(
    ("words", "counts"),
    [
        (["--service=till"], [2]),
        (["shop"], [1]),
        (["--since=3 days ago"], [2, 1]),
        (["-n1"], [3]),
        (["--new-since=3 days ago"], [1]),
        (["--new-since=3 days ago", "--since=3 days ago"], [1]),
        (["--new-since=10 days ago"], [3, 1]),
        (["--signal=ABRT"], []),
    ],
)
def test_filters(busy, words, counts):
    assert [bug["count"] for bug in busy.bugs(*words)] == counts


def test_a_crash_is_fetched_by_its_address(busy):
    address = busy.newest["upload"]["address"]
    assert "write_through_bad_pointer" in backtrace(busy.desk, address)
    for each in (address, address.replace(".tar.zst", ".json")):
        assert "**Host:** `node3`" in busy.desk.cli("report", each).stdout
    for verb in ("debug", "report", "import"):
        assert "there is nothing at" in refusal(busy.desk, verb, "s3:busy/node3/missing.tar.zst")


def test_the_query_for_duckdb_in_the_docs_gives_the_same_bugs(busy, s3):
    (query,) = re.findall(r"```sql\n(.*?)```", (TOP / "docs/fleet.md").read_text(), re.S)
    secret = f"KEY_ID '{KEY}', SECRET '{SECRET}', ENDPOINT '127.0.0.1:{s3}', URL_STYLE 'path', USE_SSL false"
    (extension,) = (CACHE / "duckdb").rglob("httpfs.duckdb_extension")
    script = f"LOAD '{extension}'; CREATE SECRET (TYPE s3, {secret});\n.once {busy.folder}/rows\n{query}"
    # conda-forge builds the extension itself, so it has no signature.
    run(CACHE / "duckdb/bin/duckdb", "-unsigned", "-bail", "-json", input=script.replace("my-bucket", "busy"))
    rows = json.loads((busy.folder / "rows").read_text())
    assert [(row["signature"], row["count"], row["nodes"], row["first_seen"]) for row in rows] == [
        (bug["signature"], bug["count"], len(bug["nodes"]), bug["first"]) for bug in busy.bugs()
    ]


def test_the_record_goes_up_only_after_its_bundle_was_read_back(fleet, tiny_core, scratch):
    (scratch / "bin").mkdir()
    (scratch / "bin/rclone").write_text(
        f'#!/bin/sh\necho "$1 ${{2##*.}}" >>{scratch}/calls\n[ "$1" != "$BROKEN" ] && exec /usr/bin/rclone "$@"\n'
    )
    (scratch / "bin/rclone").chmod(0o755)
    store = fleet.node("node", "UploadRetryAfter=0")
    store.handle(tiny_core)
    store.once(env={"PATH": f"{scratch}/bin:/usr/bin", "BROKEN": "cat"})
    assert [name.rpartition(".")[2] for name in fleet.files()] == ["zst"]

    (scratch / "calls").unlink()
    store.once(env={"PATH": f"{scratch}/bin:/usr/bin"})
    assert (scratch / "calls").read_text().splitlines() == ["rcat zst", "cat zst", "rcat json", "cat json"]


def test_past_upload_repeats_only_records_go_up(fleet, tiny_core, cores):
    sent = [fleet.crash("node", tiny_core, "UploadRepeats=2") for _ in range(3)]
    fleet.node("node").cli("rm", "--service=*")
    sent += [fleet.crash("node", core, "UploadRepeats=2") for core in (tiny_core, cores("how=abort"))]
    assert [record["upload"].get("record_only", False) for record in sent] == [False, False, True, True, False]
    assert len([name for name in fleet.files() if name.endswith(".zst")]) == 3

    assert fleet.bugs()[0]["address"] == sent[1]["upload"]["address"]
    assert "tiny_fault" in fleet.desk.cli("report", sent[2]["upload"]["address"]).stdout


def test_the_second_time_only_new_records_are_read_and_removed_ones_are_forgotten(fleet, tiny_core, scratch):
    fleet.crash("node1", tiny_core)
    fleet.top()
    (cached,) = (scratch / "cache").rglob("*.json")
    before = cached.stat().st_ctime_ns
    fleet.crash("node2", tiny_core)
    assert fleet.bugs()[0]["count"] == 2
    assert cached.stat().st_ctime_ns == before

    run(
        "strace",
        "-f",
        "-e",
        "trace=execve",
        "-o",
        scratch / "calls",
        CLI,
        fleet.desk.option,
        "top",
        "--fleet",
        env=fleet.environment,
    )
    assert '"lsf"' in (scratch / "calls").read_text()
    assert '"copy"' not in (scratch / "calls").read_text()
    fleet.rclone("delete", f"{fleet.remote}/node1")
    assert fleet.bugs()[0]["nodes"] == ["node2"]
    assert not cached.exists()


def test_a_bundle_of_the_first_release_is_reported(fleet, tiny_core):
    fleet.crash("node", tiny_core)
    address = f"{fleet.remote}/example/2026-12-25/20261225T101858Z-tiny32-1.tar.zst"
    fleet.rclone("copyto", OLD_BUNDLE, address)
    assert address in fleet.top().stderr
    assert "no record beside it" in fleet.top().stdout
    (old,) = (bug for bug in fleet.bugs() if not bug["signature"])
    assert (old["nodes"], old["address"], old["first"]) == (["example"], address, "2026-12-25T10:18:58Z")
    assert "tiny_fault" in fleet.desk.cli("report", address).stdout


def test_records_are_not_trusted(fleet, tiny_core, scratch):
    record = fleet.crash("node", tiny_core)
    text = "\x1b[2J\nFORGED $(touch ran)"
    names = ["hostname", "service", "signature", "cause", "message", "location", "version", "build_id", "id", "program"]
    contents = {
        "text": json.dumps(record | dict.fromkeys(names, text) | {"upload": {"address": "elsewhere:x.tar.zst"}}),
        "types": json.dumps(record | dict.fromkeys([*names, "time", "signal", "frames", "received_usec"], {"a": [1]})),
        "cut": json.dumps(record)[:99],
        "deep": "[" * 100_000,
        "newer": json.dumps(record | {"format": 2}),
        "large": " " * (9 << 20) + json.dumps(record),
        "odd name\x1b[2J": json.dumps(record),
    }
    (scratch / "made").mkdir()
    for name, content in contents.items():
        (scratch / f"made/{name}.json").write_text(content)
    fleet.rclone("copy", scratch / "made", f"{fleet.remote}/node/2026-01-01")

    for words in ([], ["*FORGED*"], ["--json"]):
        done = fleet.top(*words)
        assert "\x1b" not in done.stdout + done.stderr
        assert not re.search("^FORGED|elsewhere:", done.stdout, re.M)
        assert all(f"/{name}.json" in done.stderr for name in ("cut", "deep", "newer", "large"))
    assert [bug["count"] for bug in fleet.bugs() if bug["signature"] == record["signature"]] == [1]
    assert not list((scratch / "cache").rglob("large.json"))
    assert "\x1b" not in fleet.desk.cli("info", f"{fleet.remote}/node/2026-01-01/text.json").stdout


def test_a_remote_that_is_missing_gets_one_line_and_leaves_nothing(fleet, scratch, s3):
    def complaint(*lines):
        return refusal(fleet.node("desk", *lines), "top", "--fleet", env=fleet.environment)

    assert "UploadTo, which is not set" in complaint("UploadTo=")
    assert "didn't find section" in complaint("UploadTo=nowhere:cores")
    assert "not found" in complaint("UploadTo=s3:no-such-bucket")
    rclone_config(fleet.config, free_port())
    assert "refused" in complaint()
    rclone_config(fleet.config, s3, secret="WRONG-MARKER-VALUE")
    assert "403" in complaint()
    assert "MARKER" not in complaint()
    assert not (scratch / "cache").exists()


def test_the_crypt_remote_of_the_docs(scratch, s3, core):
    fleet = Fleet(scratch, s3, "sealed:")
    (section,) = re.findall(r"```ini\n(\[sealed\].*?)```", (TOP / "docs/sharing.md").read_text(), re.S)
    section = section.replace("cores:my-bucket", "s3:sealed")
    section = re.sub("password = .*", f"password = {fleet.rclone('obscure', 'open sesame').strip()}", section)
    fleet.config.write_text(fleet.config.read_text() + section)

    address = fleet.crash("node", core)["upload"]["address"]
    assert fleet.bugs()[0]["address"] == address
    assert "write_through_bad_pointer" in backtrace(fleet.desk, address)
    stored = fleet.rclone("lsf", "-R", "s3:sealed") + fleet.rclone("cat", "s3:sealed")
    assert "crasher" not in stored
    assert stored.count("RCLONE") == 2


def test_a_bug_that_is_new_to_the_fleet_is_told_from_one_that_is_new_to_a_node(busy):
    def news(*words):
        return {bug["service"]: (bug["new_to"], sorted(bug["new_nodes"])) for bug in busy.bugs(*words)}

    assert news(f"--since=@{NOW - 3600}") == {"stock": ("node", ["node3"]), "shop": ("fleet", ["node3"])}
    assert news("--since=-30d")["stock"] == ("fleet", ["node1", "node2", "node3"])
    assert re.search(r"shop .* fleet ", busy.top().stdout)
    assert re.search(r"stock .* node ", busy.top().stdout)
