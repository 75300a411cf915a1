"""What the Helm chart makes of its values. fleet/test_kubernetes.py gives it to a real API server and kubelet."""

import json
import os

import pytest
import yaml
from chart import CHART, HELM, render
from product import CLI, TOP, run

pytestmark = pytest.mark.skipif(not HELM.exists(), reason="Helm is not installed")


def test_the_plain_manifests_are_the_charts(scratch):
    run(HELM, "lint", "--strict", CHART)
    run(CHART.parent / "make-manifests.sh", scratch, env=os.environ | {"PATH": f"{HELM.parent}:/usr/bin:/bin"})
    assert len(list(scratch.iterdir())) == 3
    for path in scratch.iterdir():
        assert path.read_text() == (TOP / "packaging/kubernetes" / path.name).read_text()


def test_the_values_reach_the_config_and_the_pod(scratch):
    objects = render(
        config="MaxAge=3d\n[Rule tests]\nMatchNamespace=ci\nKeep=stacks",
        store={"path": "/srv/cores"},
        handler={"folder": "/var/lib/bin", "intake": "socket"},
        upload={"to": "cores:bucket", "secret": "bucket"},
        metrics={"textfileDirectory": "/var/lib/node"},
        alerts={"enabled": True},
    )
    (scratch / "conf").write_text(objects["ConfigMap"]["data"]["corecatch.conf"])
    settings = json.loads(run(CLI, f"--config={scratch}/conf", "config", "--json").stdout)
    wanted = {"Directory": "/srv/cores", "Intake": "socket", "UploadTo": "cores:bucket", "MaxAge": 3 * 86400}
    wanted |= {"MetricsFile": "/var/lib/node/corecatch.prom"}
    assert {key: settings[key] for key in wanted} == wanted

    pod = objects["DaemonSet"]["spec"]["template"]["spec"]
    volumes = {each["name"]: each for each in pod["volumes"]}
    mounts = {each["name"]: each["mountPath"] for each in pod["containers"][0]["volumeMounts"]}
    for name, path in {"store": "/srv/cores", "handler": "/var/lib/bin", "metrics": "/var/lib/node"}.items():
        assert (volumes[name]["hostPath"]["path"], mounts[name]) == (path, path)
    assert volumes["rclone"]["secret"]["secretName"] == "bucket"
    assert objects["PrometheusRule"]["spec"] == yaml.safe_load((TOP / "packaging/prometheus/alerts.yml").read_text())


def test_another_config_rolls_the_pods():
    first, second = (render(config=text)["DaemonSet"]["spec"]["template"] for text in ("", "Keep=stacks"))
    assert first["metadata"] != second["metadata"]


@pytest.mark.parametrize("value", ["store.path=cores", "handler.intake=pigeon", "sentry.dsn=x"])
def test_a_wrong_value_is_named(value):
    done = run(HELM, "template", CHART, "--set", value, check=False)
    assert done.returncode == 1
    assert value.split("=")[0].split(".")[1] in done.stderr
