"""An explanation leaves the product as Markdown, or goes to a viewer who may see only some namespaces."""

import json

import pytest

from scheduling.diagnosis import markdown, redact
from tests.diagnosis.clusters import explained, incident
from tests.diagnosis.scenarios.parts import GPU, avoiding, gpu_pod, listening, offering, priority_class
from tests.engine.manifests import node, pod, term

SECRET = {"namespace": "secret-ns", "nodeName": "a"}
THEIR_RULE = {
    "topologyKey": "kubernetes.io/hostname",
    "labelSelector": {"matchExpressions": [{"key": "secret-label", "operator": "DoesNotExist"}]},
    "namespaceSelector": {},
}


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
    document = explained(*objects)
    assert "secret-ns/secret-pod" in document["cause"]
    hidden = redact(document, {"default"})
    assert "secret" not in json.dumps(hidden)
    assert "(hidden)" in hidden["cause"]
    assert hidden["fixes"] == [fix for fix in document["fixes"] if "secret" not in json.dumps(fix)]


def test_redaction_leaves_visible_pods_resources_and_the_message_alone():
    document = explained(offering("a", {GPU: "1"}), gpu_pod("x", 1, nodeName="a"), gpu_pod("new", 1))
    assert redact(document, {"default"}) == document


def test_markdown_has_the_cause_the_command_and_both_messages():
    document = explained(*incident("limits-only")) | {"observed": {"message": "0/2 said the real one"}}
    text = markdown(document, {"Release": "1.34.3"})
    assert text.startswith("### ci/compiler: unschedulable\n\n**Cause:** Needs 3 CPU")
    assert f"```sh\n{document['fixes'][0]['commands'][0]}\n```" in text
    assert all(part in text for part in (document["message"], "0/2 said the real one", "- Release: 1.34.3"))


def test_text_from_the_cluster_cannot_become_markup():
    document = {"pod": "a/b", "outcome": "error", "cause": "<img> [x](http://y) @all\n# h", "message": "```\nout"}
    text = markdown(document)
    assert r"\<img\> \[x\](http\://y) \@all \# h" in text
    assert "````text\n```\nout\n````" in text
