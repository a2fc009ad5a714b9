"""The Helm chart, rendered by Helm."""

import subprocess
from pathlib import Path

import yaml

from tests.support.programs import require

CHART = Path(__file__).parents[2] / "deploy" / "helm" / "schedviz"


def render(*options):
    """The objects of the release `schedviz` in the namespace `default`. Its ServiceAccount is `schedviz` too."""
    command = [require("helm"), "template", "schedviz", CHART, "--namespace", "default", *options]
    rendered = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return [document for document in yaml.safe_load_all(rendered) if document]


def rbac():
    """The watcher's ServiceAccount, ClusterRole and ClusterRoleBinding."""
    return render("--show-only", "templates/rbac.yaml")
