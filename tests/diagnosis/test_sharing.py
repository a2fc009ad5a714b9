"""An explanation leaves the product as Markdown, or goes to a viewer who may see only some namespaces."""

import gzip
import json
import re
from dataclasses import replace

import pytest

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.documents import Advice, Diagnosis, RealOutcome, explained
from scheduling.diagnosis.markdown import markdown
from scheduling.text.redaction import redact
from scheduling.text.references import ObjectRef, Text, as_json, quoted
from tests.diagnosis.clusters import DATA, Explained, incident
from tests.diagnosis.scenarios.parts import GPU, avoiding, gpu_pod, listening, offering, priority_class
from tests.engine.manifests import attempt_of, node, pod, term

SECRET = {"namespace": "secret-ns", "nodeName": "a"}
THEIR_RULE = {
    "topologyKey": "kubernetes.io/hostname",
    "labelSelector": {"matchExpressions": [{"key": "secret-label", "operator": "DoesNotExist"}]},
    "namespaceSelector": {},
}
MIXED_CLUSTERS = sorted((DATA / "conformance" / "1.34").glob("*/cluster.json.gz"))


def explanation(cluster, key=None):
    attempt = cluster.attempt(key)
    return explained(attempt, cluster.diagnoser.diagnose(attempt), cluster.diagnoser.nodes(attempt))


def for_viewer(document, namespace):
    """Redacts as the server does, which reads the advice apart from the rest."""
    advice = redact(Advice(document.warnings, document.fixes, document.facts), {namespace})
    return as_json(redact(document, {namespace})) | as_json(advice.shown)


@pytest.mark.parametrize(
    "objects",
    [
        [node("a"), pod("secret-pod", "3", **SECRET), pod("new", "2")],
        [node("a"), listening("secret-pod", **SECRET), listening("new")],
        [node("a"), avoiding("secret-pod", THEIR_RULE, **SECRET), pod("new")],
        [
            node("a"),
            pod("secret-pod", labels={"app": "db"}, **SECRET),
            avoiding("new", term(app="db") | {"namespaceSelector": {}}),
        ],
        [priority_class("high", 9), node("a"), pod("secret-pod", "4", **SECRET), pod("new", priorityClassName="high")],
    ],
    ids=["resources", "ports", "their anti-affinity", "its anti-affinity", "preemption"],
)
def test_nothing_of_another_namespaces_pod_survives_redaction(objects):
    document = explanation(Explained(objects))
    assert "secret-ns/secret-pod" in as_json(document)["cause"]
    hidden = for_viewer(document, "default")
    assert "secret" not in json.dumps(hidden)
    assert "(hidden)" in hidden["cause"]
    assert hidden["fixes"] == [fix for fix in as_json(document.fixes) if "secret" not in json.dumps(fix)]


@pytest.mark.parametrize("path", MIXED_CLUSTERS, ids=lambda path: path.parent.name)
def test_no_sentence_names_an_object_of_another_namespace_without_a_reference(path):
    items = json.loads(gzip.decompress(path.read_bytes()))["items"]
    cluster = Explained(items)
    for pending in list(cluster.snapshot.pending.values())[:12]:
        shown = json.dumps(for_viewer(explanation(cluster, pending.key), pending.namespace))
        foreign = {obj.key for obj in cluster.snapshot.objects() if obj.namespace not in ("", pending.namespace)}
        assert [key for key in foreign if re.search(rf"\b{re.escape(key)}(?![\w-])", shown)] == []


def test_redaction_leaves_visible_pods_resources_and_the_message_alone():
    document = explanation(Explained([offering("a", {GPU: "1"}), gpu_pod("x", 1, nodeName="a"), gpu_pod("new", 1)]))
    assert for_viewer(document, "default") == as_json(document)


def test_a_label_key_that_looks_like_a_name_stays_in_our_own_sentences():
    document = explanation(Explained([node("a"), pod("new", nodeSelector={"team/tier": "gold"})]))
    assert "team/tier=gold matches no node" in for_viewer(document, "default")["cause"]


def test_quoted_words_and_text_without_references_are_searched_for_names():
    said = "it conflicts with secret-ns/db and default/web"
    for text in (quoted(said), Text.from_spans(said, None)):
        assert str(redact(text, {"default"})) == "it conflicts with (hidden) and default/web"


def test_a_text_keeps_its_references_through_its_stored_form():
    text = Text("held by ", ObjectRef("Pod", "a", "b"), " on ", ObjectRef("Node", "", "n"), ": ", quoted("no c/d"), ".")
    assert text.with_spans()[1] == [(8, 11, "Pod"), (15, 16, "Node"), (18, 24, "")]
    assert Text.from_spans(*text.with_spans()).parts == text.parts


def test_an_f_string_cannot_drop_the_references_of_a_text():
    with pytest.raises(TypeError, match="would drop the references"):
        f"{Text('held by ', ObjectRef('Pod', 'a', 'b'))}"


def test_markdown_has_the_cause_the_command_and_both_messages():
    cluster = Explained(incident("limits-only"))
    attempt = cluster.attempt()
    diagnosis = cluster.diagnoser.diagnose(attempt)
    text = markdown(attempt, diagnosis, {"Release": "1.34.3"}, RealOutcome(None, "0/2 said the real one"))
    assert text.startswith("### ci/compiler: unschedulable\n\n**Cause:** Needs 3 CPU")
    assert "\n".join(("```sh", *diagnosis.advice.fixes[0].commands, "```")) in text
    assert all(part in text for part in (attempt.message, "0/2 said the real one", "- Release: 1.34.3"))


def test_text_from_the_cluster_cannot_become_markup():
    attempt = replace(attempt_of(pod("new"), node("a")), message="```\nout")
    text = markdown(attempt, Diagnosis(Cause.of(("error",), "", "<img> [x](http://y) @all\n# h"), None, Advice()))
    assert r"\<img\> \[x\](http\://y) \@all \# h" in text
    assert "````text\n```\nout\n````" in text
