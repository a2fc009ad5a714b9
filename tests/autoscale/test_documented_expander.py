import json
import re
from pathlib import Path

from tests.autoscale.clusters import POOL, replicas
from tests.engine.manifests import node, pod

PAGE = Path(__file__).parents[2] / "docs" / "what-if-and-scale-up.md"


def test_the_custom_expander_of_the_docs_runs_as_written(tmp_path, monkeypatch, capsys):
    """One node of `general` would hold both pods and waste nothing, so least-waste alone would choose it."""
    nodes = [node("a", "6", labels={POOL: "general"}), node("b", "4", labels={POOL: "spot"})]
    full = [pod("on-a", "6", nodeName="a"), pod("on-b", "4", nodeName="b")]
    (tmp_path / "cluster.json").write_text(json.dumps([*nodes, *full, *replicas("job", 2, "3")]))
    monkeypatch.chdir(tmp_path)
    (snippet,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S)

    exec(snippet, {})

    assert capsys.readouterr().out == "spot: +2\n"
