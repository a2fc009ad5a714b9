"""An API server merges an affinity term's matchLabelKeys into its selector from 1.31, and drops them before."""

import json

import pytest

from scheduling.kube.placement import REQUIRED
from schedviz.cli import main
from tests.kube.samples import pod, thing

TERM = {"topologyKey": "host", "labelSelector": {"matchLabels": {"app": "web"}}, "matchLabelKeys": ["rev"]}


@pytest.mark.parametrize(
    ("kubelet", "flags", "fits"),
    [("v1.30.3", [], False), ("v1.31.4", [], True), ("v1.31.4", ["--kube-version", "1.30"], False)],
)
def test_a_new_revision_may_join_the_old_only_where_the_release_has_label_keys(kubelet, flags, fits, tmp_path, capsys):
    status = {"allocatable": {"pods": 9}, "nodeInfo": {"kubeletVersion": kubelet}}
    cluster = [
        thing("Node", metadata={"labels": {"host": "x"}}, status=status),
        pod("old", metadata={"labels": {"app": "web", "rev": "1"}}, nodeName="x"),
        pod("new", metadata={"labels": {"app": "web", "rev": "2"}}, affinity={"podAntiAffinity": {REQUIRED: [TERM]}}),
    ]
    (tmp_path / "cluster.json").write_text(json.dumps(cluster))
    assert main(["explain", str(tmp_path / "cluster.json"), *flags]) == (0 if fits else 1)
    assert ("matchLabelKeys in an affinity term has no effect" in capsys.readouterr().err) is not fits
