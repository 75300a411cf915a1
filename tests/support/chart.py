"""The Helm chart."""

import yaml
from product import CACHE, TOP, run

HELM = CACHE / "helm/bin/helm"
CHART = TOP / "packaging/helm/corecatch"


def render(**values):
    """Its objects, by their kinds."""
    text = run(HELM, "template", "corecatch", CHART, "--values=-", input=yaml.safe_dump(values)).stdout
    return {each["kind"]: each for each in yaml.safe_load_all(text)}
