"""The metrics and the alert rules, under real promtool, node_exporter and Prometheus."""

import json
import subprocess
import urllib.request
from pathlib import Path

from product import CACHE, ROOT, free_port, run, running, wait_for

BIN = CACHE / "prometheus/usr/bin"


def test_promtool_accepts_the_metrics_whatever_a_program_is_called(store, tiny_core):
    for name in (b"tiny32", b'a"\\\n\xff{', b"\\xff\0\0"):
        store.handle(tiny_core.path.read_bytes().replace(b"tiny32", name))
    run(BIN / "promtool", "check", "metrics", input=store.cli("metrics").stdout)


def test_the_alert_rules():
    assert "9 rules" in run(BIN / "promtool", "check", "rules", ROOT / "usr/share/corecatch/alerts.yml").stdout
    run(BIN / "promtool", "test", "rules", Path(__file__).with_name("alerts-test.yml"))


def test_prometheus_scrapes_the_daemons_file(store, tiny_core, scratch):
    (scratch / "textfiles").mkdir()
    store.configure(f"MetricsFile={scratch}/textfiles/corecatch.prom")
    exporter, server = (f"127.0.0.1:{free_port()}" for _ in range(2))
    job = {"job_name": "node", "scrape_interval": "1s", "static_configs": [{"targets": [exporter]}]}
    (scratch / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))

    def crashes():
        try:
            with urllib.request.urlopen(f"http://{server}/api/v1/query?query=corecatch_crashes_total") as reply:
                return [(each["metric"]["program"], each["value"][1]) for each in json.load(reply)["data"]["result"]]
        except OSError:
            return None

    textfiles = [
        "--collector.disable-defaults",
        "--collector.textfile",
        f"--collector.textfile.directory={scratch}/textfiles",
    ]
    storage = [f"--config.file={scratch}/prometheus.yml", f"--storage.tsdb.path={scratch}/tsdb"]
    with (
        store.daemon(),
        running(
            BIN / "prometheus-node-exporter", *textfiles, f"--web.listen-address={exporter}", stderr=subprocess.DEVNULL
        ),
        running(BIN / "prometheus", *storage, f"--web.listen-address={server}", stderr=subprocess.DEVNULL),
    ):
        store.handle(tiny_core)
        store.handle(tiny_core)
        wait_for(lambda: crashes() == [("tiny32", "2")], 120, 0.5)
