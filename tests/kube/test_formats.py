"""However an export was saved or packed, it gives the same objects."""

import io
import json
from collections import Counter

import pytest
import yaml

from scheduling.intake import Source, limits, load, unpack
from schedviz.cli.paths import sources_at
from tests.kube.samples import EXPORTS, listed, manifests, only, pod, read, refusal, sample, served, tarred, zipped
from tests.kube.saved_forms import BUNDLE, ITEMS, JSON, SAVED


@pytest.fixture(scope="module")
def clean():
    return manifests(read(JSON))


def test_an_export_gives_every_object_in_it(clean):
    assert Counter(found["kind"] for found in clean) == Counter(item["kind"] for item in ITEMS)


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(form, clean):
    export = read(SAVED[form])
    assert manifests(export) == clean
    assert export.warnings == []


@pytest.mark.parametrize(
    "written",
    [
        '{"note": "$ kubectl get", "kind": "Node", "metadata": {"name": "a"}}',
        '[{"note": "$ kubectl get", "kind": "Node", "metadata": {"name": "a"}}]',
        "note: $ kubectl get\nkind: Node\nmetadata: {name: a}",
        "kind: Node\nnote: |\n  me $ kubectl get\n'other note': $ kubectl get\nmetadata: {name: a} #",
        "kind: Node\nnote:\xa0$ kubectl get\nmetadata:\n\xa0\xa0name: a # 25%",
        "\ufeffnote: $ kubectl get\nkind: Node\nmetadata: {name: a}",
        '[]\n\ufeff{"note": "$ kubectl get", "kind": "Node", "metadata": {"name": "a"}}',
        '\x1e{"note": "$ kubectl get", "kind": "Node", "metadata": {"name": "a"}}',
    ],
)
def test_a_document_that_quotes_a_prompt_is_not_taken_for_one(written):
    assert [found.name for found in read(written).objects] == ["a"]


@pytest.mark.parametrize("chunk", [5, 997])
@pytest.mark.parametrize("form", ["json from PowerShell", "array of lists", "a terminal's json", "json lines", "yaml"])
def test_streaming_gives_the_same_wherever_the_chunks_end(form, chunk, clean, monkeypatch):
    monkeypatch.setattr(unpack, "CHUNK_BYTES", chunk)
    monkeypatch.setattr(limits, "MAX_OBJECT_BYTES", 9000)
    assert manifests(read(SAVED[form])) == clean


@pytest.mark.parametrize("indent", ["", "  "])
def test_a_long_yaml_list_is_read_a_few_items_at_a_time(indent, monkeypatch):
    monkeypatch.setattr(limits, "MAX_YAML_DOCUMENT_BYTES", 2**17)
    pods = [served(pod(f"p{number}", container={"args": ["x" * 200, "a &b c: &Pod{"]})) for number in range(900)]
    items = "".join(indent + line for line in yaml.dump(pods, Dumper=yaml.CSafeDumper).splitlines(keepends=True))
    text = f"apiVersion: v1\nitems:\n{items}kind: List\nmetadata: {{}}\n---\nkind: Node\nmetadata: {{name: n}}\n"
    assert Counter(found.kind for found in read(text).objects) == {"Pod": 900, "Node": 1}
    assert "cut short" in refusal(text[:200_000])


@pytest.mark.parametrize(
    ("name", "nodes", "pods"),
    [
        ("raw-nodes.json", 4, 0),
        ("raw-pods.json", 0, 15),
        ("one-pod.json", 0, 1),
        ("get-all.json", 0, 15),
        ("cluster-info-dump.txt", 4, 15),
        ("cluster-info-dump", 4, 15),
        ("cluster-info-dump-default.txt", 4, 3),
        ("watch-pods.json", 0, 15),
    ],
)
def test_each_form_that_kubectl_exports_is_read(name, nodes, pods):
    export = load(sources_at(str(EXPORTS / name)))
    kinds = Counter(found.kind for found in export.objects)
    assert (kinds["Node"], kinds["Pod"], export.warnings) == (nodes, pods, [])


def test_items_take_their_kind_from_a_list_that_names_it_last():
    assert only(read(listed({"metadata": {"name": "shop"}}, kind="NamespaceList")), "Namespace").name == "shop"


def test_raw_items_without_their_list_are_known_by_their_shape():
    items = json.loads(sample("raw-nodes.json"))["items"] + json.loads(sample("raw-pods.json"))["items"]
    assert Counter(found.kind for found in read(items).objects) == {"Node": 4, "Pod": 15}


def test_json_in_a_pods_log_is_not_taken_for_an_object():
    log = f"==== START logs for container a ====\n{json.dumps(pod('logged'))}\n}}\n==== END logs for container a ====\n"
    assert only(read(json.dumps(pod()) + "\n" + log), "Pod").name == "web"


def test_archive_entries_are_never_written_anywhere(tmp_path, monkeypatch):
    (tmp_path / "inside").mkdir()
    monkeypatch.chdir(tmp_path / "inside")
    files = {"../up.json": json.dumps(pod("a")).encode(), f"{tmp_path}/root.json": json.dumps(pod("b")).encode()}
    assert [len(read(pack(files)).objects) for pack in (zipped, tarred)] == [2, 2]
    assert list(tmp_path.rglob("*")) == [tmp_path / "inside"]


def test_standard_input_may_be_a_pipe_with_a_zip_in_it(monkeypatch, clean):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(Pipe(zipped(BUNDLE))))
    assert manifests(load(sources_at("-"))) == clean


def test_progress_is_reported_and_may_cancel():
    def cancel(size, objects):
        raise KeyboardInterrupt(size)

    with pytest.raises(KeyboardInterrupt):
        load([Source.of_bytes("big", JSON * 20)], progress=cancel)
