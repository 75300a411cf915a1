"""The view of a fleet, on a real S3 server."""

import json
import os
import shutil
import time

from cases_after import timed
from helpers import at_terminal
from measure import crash
from product import Store, run
from s3 import rclone_config, s3_server

RECORDS, NODES, BUGS = 10_000, 100, 50


def write_records(bench, folder):
    """Copies of a real crash's record, as a hundred nodes would have uploaded them over a month."""
    ours = bench.corecatch()
    ours.core(crash(ours, "heap=1M threads=4")[0])
    ours.store.once()
    record = ours.store.record(ours.record)
    ours.clear()
    for number in range(RECORDS):
        node, day = f"node{number % NODES}", f"2026-01-{number * 30 // RECORDS + 1:02}"
        crash_id = f"{day.replace('-', '')}T000000Z-crasher-{number}"
        changes = {"id": crash_id, "hostname": node, "time": f"{day}T00:00:00Z", "signature": f"{number % BUGS:016x}"}
        (folder / node / day).mkdir(parents=True, exist_ok=True)
        (folder / node / day / f"{crash_id}.json").write_text(json.dumps(record | changes))


def fleet(bench):
    folder, copy, cache = bench.out / "fleet", bench.out / "fleet/copy", bench.out / "fleet/cache"
    write_records(bench, folder / "records")
    with s3_server(folder / "s3") as port:
        config = rclone_config(folder / "rclone.conf", port)
        rclone = ["rclone", "--config", config, "copy"]
        run(*rclone, "--transfers=16", folder / "records", "s3:fleet", timeout=1800)
        desk = Store(folder, "UploadTo=s3:fleet", f"UploadConfig={config}")

        def top(is_first):
            if is_first:
                shutil.rmtree(cache, ignore_errors=True)
            start = time.monotonic()
            shown = at_terminal(desk, "top", "--fleet", XDG_CACHE_HOME=os.fspath(cache), NO_COLOR="1")
            seconds = time.monotonic() - start
            assert shown.count(f" {RECORDS // BUGS} ") == BUGS, shown
            assert ("Fetching records" in shown) == is_first, shown
            return seconds

        def copy_all(*options):
            shutil.rmtree(copy, ignore_errors=True)
            seconds = timed(*rclone, *options, "s3:fleet", copy, timeout=1800)
            assert len(list(copy.rglob("*.json"))) == RECORDS
            return seconds

        top(is_first=True)
        trials = {
            "`rclone copy`": copy_all,
            "`rclone copy`, tuned": lambda: copy_all("--transfers=16", "--use-server-modtime", "--fast-list"),
            "`top --fleet`, the first time": lambda: top(is_first=True),
            "`top --fleet`, again": lambda: top(is_first=False),
        }
        plain, tuned, first, _ = bench.compare(f"{RECORDS:,} records", trials, min(bench.rounds, 3))
    shutil.rmtree(folder)
    bench.target("`top --fleet` to the faster `rclone copy`", first / min(plain, tuned), at_most=1.5)


CASES = {"fleet": fleet}
