"""Compares attempts, as `schedviz explain` prints them, with what the real kube-scheduler was recorded doing."""

import gzip
import io
import json
from collections import Counter, defaultdict
from contextlib import redirect_stdout

from schedviz.cli import main


def explain(*arguments):
    """The attempts that the command prints, by pod."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), write_through=True)) as output:
        status = main(["explain", *map(str, arguments), "--output", "json"])
    assert status in (0, 1)
    return {attempt["pod"]: attempt for attempt in json.loads(output.buffer.getvalue())["attempts"]}


def write_case(folder, version, cluster, results, config=None):
    folder.mkdir(parents=True, exist_ok=True)
    documents = {
        "cluster.json.gz": {"apiVersion": "v1", "kind": "List", "items": cluster},
        "expected.json.gz": {"kubernetes": version, "pods": results},
    }
    for name, document in documents.items():
        (folder / name).write_bytes(gzip.compress(json.dumps(document).encode(), mtime=0))
    if config:
        header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
        (folder / "config.json").write_text(json.dumps({**header, **config}, indent=1) + "\n")


def check_case(folder):
    """For each recorded pod, a list of (aspect, kube-scheduler's value, ours) where the two differ."""
    expected = json.loads(gzip.decompress((folder / "expected.json.gz").read_bytes()))
    config = ["--config", folder / "config.json"] if (folder / "config.json").exists() else []
    attempts = explain(folder / "cluster.json.gz", "--kube-version", expected["kubernetes"], *config)
    return {
        want["pod"]: [
            (aspect, real, ours) for aspect, real, ours in compared(want, attempts[want["pod"]]) if real != ours
        ]
        for want in expected["pods"]
    }


def disagreements(folder):
    return {pod: differences for pod, differences in check_case(folder).items() if differences}


def compared(want, got):
    yield "outcome", want["outcome"], got["outcome"]
    if want["outcome"] == "error":
        return
    nodes = {node["name"]: node for node in got["nodes"]}
    yield "feasible nodes", want["feasible"], sorted(name for name, node in nodes.items() if node["feasible"])

    refused = defaultdict(set)
    reasons = defaultdict(Counter)
    for name, node in nodes.items():
        for failure in node["failures"]:
            refused[failure["plugin"]].add(name)
            reasons[failure["plugin"]][failure["reason"]] += 1
    for plugin in sorted({*want["rejected_by"], *refused}):
        real = want["rejected_by"].get(plugin, {"nodes": [], "reasons": {}})
        if "error" not in real:
            yield f"{plugin} nodes", real["nodes"], sorted(refused[plugin])
            # Before 1.32 a message leaves out the nodes that a pre-filter narrowed away.
            unnamed = max(0, len(real["nodes"]) - sum(real["reasons"].values()))
            narrowed = Counter({f"node(s) didn't satisfy plugin(s) [{plugin}]": unnamed})
            yield f"{plugin} reasons", dict(Counter(real["reasons"]) + narrowed), dict(reasons[plugin])

    yield "message", want.get("message"), got["message"]
    if want["outcome"] == "unschedulable":
        yield "preemption", want["preemption"], in_order(got["preemption"])
        return
    # With one feasible node kube-scheduler scores nothing. A plugin that it skips counts as 0.
    totals = {name: sum(scores.values()) for name, scores in want["scores"].items()}
    best = [name for name, total in totals.items() if total == max(totals.values())] or [want["node"]]
    yield "chosen node", best, best if got["node"] in best else got["node"]
    for name, scores in want["scores"].items():
        node = nodes.get(name, {})
        ours = {plugin: score["weighted"] for plugin, score in node.get("scores", {}).items()}
        yield f"scores on {name}", non_zero(scores), non_zero(ours)
        products = {plugin: score["normalized"] * score["weight"] for plugin, score in node.get("scores", {}).items()}
        yield f"normalized x weight on {name}", non_zero(scores), non_zero(products)
        yield f"total on {name}", totals[name], node.get("total")


def non_zero(scores):
    return {plugin: score for plugin, score in scores.items() if score}


def in_order(preemption):
    if not preemption:
        return None
    candidates = {node: sorted(victims) for node, victims in preemption["candidates"].items()}
    return {"node": preemption["node"], "victims": sorted(preemption["victims"]), "candidates": candidates}
