"""Inside a document: anchors, the spelling and type of scalars, and repeated keys."""

import gzip

import pytest

from scheduling.intake import read_document, read_documents
from scheduling.kube.errors import InputError
from schedviz.cli.paths import document_at
from tests.kube.samples import only, read
from tests.kube.saved_forms import from_powershell


def test_an_item_far_down_a_long_yaml_list_may_refer_to_an_anchor():
    nodes = [f"- kind: Node\n  metadata:\n    name: n{n}\n    labels: *all\n" for n in range(3000)]
    nodes[0] = nodes[0].replace("*all", "&all {a: b}")
    assert {node.labels["a"] for node in read("kind: List\nitems:\n" + "".join(nodes)).objects} == {"b"}


def test_anchors_and_merges_are_resolved():
    export = read("""
kind: List
items:
- &node {kind: Node, metadata: {name: a}, status: {allocatable: &size {cpu: 2, pods: 110}}}
- <<: *node
  metadata: {name: b}
  status: {allocatable: {<<: *size, cpu: 4}}
""")
    assert [node.allocatable for node in export.objects] == [{"cpu": 2000, "pods": 110}, {"cpu": 4000, "pods": 110}]


@pytest.mark.parametrize(
    "value",
    [
        "1.10",
        "007",
        "no",
        "On",
        "true",
        "True",
        "12:30",
        "2024-01-31",
        "1_000",
        "5",
        "1e3",
        ".5",
        "0x1F",
        "1_0.50",
        ".inf",
    ],
)
@pytest.mark.parametrize(
    "layout", ["  labels: {{v: {}}}", "  labels:\n    v: {}  # note", "  labels:\n    v: &anchor {}"]
)
def test_an_unquoted_label_keeps_its_spelling(value, layout):
    assert only(read("kind: Node\nmetadata:\n  name: a\n" + layout.format(value)), "Node").labels == {"v": value}


def test_what_only_looks_like_a_number_inside_a_text_or_has_a_tag_is_left_alone():
    labels = "  labels:\n    a: |-\n      [1.10, no]\n    b: 'x, 007, y'\n    c: !!float 1.50\n    010: on"
    assert only(read(f"kind: Node\nmetadata:\n  name: a\n{labels}"), "Node").labels == {
        "a": "[1.10, no]",
        "b": "x, 007, y",
        "c": "1.5",
        "010": "on",
    }


def test_a_json_number_keeps_its_spelling():
    assert only(read('{"kind": "Node", "metadata": {"name": 7, "labels": {"v": 1.10}}}'), "Node").labels == {
        "v": "1.10"
    }


def test_yaml_booleans_and_unquoted_times_are_typed_by_their_field():
    node = only(
        read(
            "kind: Node\nmetadata: {name: a, creationTimestamp: 2025-01-01T02:00:00+02:00}\nspec: {unschedulable: yes}"
        ),
        "Node",
    )
    assert node.unschedulable is True
    assert node.manifest["metadata"]["creationTimestamp"] == "2025-01-01T00:00:00Z"


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        ("\n    a: x\n    b: z\n    a: y", "a.txt, line 7: the key 'a'"),
        (" {a: 1.10, 'a': y}", "a.txt, line 4: the key 'a'"),
        (" &same {<<: {a: w}, a: x, a: y}\n  annotations: *same", "a.txt, line 4: the key 'a'"),
    ],
)
def test_a_yaml_key_that_is_there_twice_draws_a_warning_and_the_last_counts(labels, said):
    export = read(f"kind: Node\nmetadata:\n  name: a\n  labels:{labels}\n")
    (warning,) = export.warnings
    assert warning.startswith(f"{said} is there twice")
    assert only(export, "Node").labels["a"] == "y"


def test_a_key_in_a_comment_a_merge_or_another_mapping_is_no_repeat():
    text = "kind: Node\nmetadata:\n  # name: b\n  name: name\n  labels: {<<: {name: a}, name: b}\nx: [name, name]\n"
    assert read(text).warnings == []


@pytest.mark.parametrize("data", [b"a:\n  b: 1\n  b: 2\n", b'{"a": {"b": 1, "b": 2}}'])
def test_a_key_that_is_twice_in_a_small_file_draws_a_warning(data):
    warnings = []

    assert read_document(data, "c", warnings.append) == {"a": {"b": 2}}
    assert ["the key 'b' is there twice" in warning for warning in warnings] == [True]


def test_a_key_that_is_twice_is_refused_in_a_scheduler_configuration_but_not_beside_one():
    configuration, repeat = b"kind: KubeSchedulerConfiguration\n", b"a:\n  b: 1\n  b: 2\n"

    assert len(read_documents(repeat + b"---\n" + configuration, "c")) == 2
    with pytest.raises(InputError, match="the key 'b' is there twice"):
        read_documents(configuration + repeat, "c")


def test_a_configuration_is_typed_as_kubectl_types_it(tmp_path):
    (tmp_path / "c").write_bytes(from_powershell(b"$ cat c\n---\n# note\n10: yes\nb: 0.5\nc: 2025-01-01\nd: 010\n"))
    assert document_at(str(tmp_path / "c")) == {10: True, "b": 0.5, "c": "2025-01-01", "d": 8}
    assert read_document(gzip.compress(b'{"b": 0.5}'), "c") == {"b": 0.5}
