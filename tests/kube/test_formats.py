import bz2
import gzip
import io
import json
import lzma
import random
import zipfile
from collections import Counter

import pytest
import yaml
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from scheduling.kube.errors import InputError
from scheduling.kube.intake import Source, limits, load, read_document, read_documents, unpack
from schedviz.cli.paths import document_at, sources_at
from tests.kube.samples import EXPORTS, listed, manifests, only, pod, read, refusal, sample, served, tarred, zipped

JSON, YAML = sample("everything.json"), sample("everything.yaml")
ITEMS = json.loads(JSON)["items"]
DOCUMENTS = [yaml.dump(item, Dumper=yaml.CSafeDumper) for item in ITEMS]
CHATTER = b"me@laptop:~$ kubectl get all -o json\nWarning: v1 Endpoints is deprecated\nW0102 10:00:00.1 1 a.go:1] {x}\n"
COLOURED = (
    b"\x1b]0;me@laptop: ~\x07\x1b[01;32mme@laptop\x1b[00m:\x1b[01;34m~\x1b[00m$ kubectl get all\n"
    b"\x1b[33;1mWarning:\x1b[0m v1 Endpoints is deprecated\n"
)
FRAMED = (
    b"kubectl : %s\nAt line:1 char:1\n+ kubectl get all -o yaml 2>&1 > all.yaml\n+ ~~~~~~~~~~~~~~~~~~~~~~~~~~~~\n"
    b"    + CategoryInfo          : NotSpecified: (:String) [], RemoteException\n"
    b"    + FullyQualifiedErrorId : NativeCommandError\n \n"
)


def from_powershell(data):
    return data.decode().replace("\n", "\r\n").encode("utf-16")


BUNDLE = {
    "must-gather/cluster": YAML,
    "must-gather/pods/web/current.log": json.dumps(pod("logged")).encode(),
    "must-gather/README.md": b"kind: Pod\n",
    "must-gather/version.json": b'{"major": "1"}',
    "must-gather/describe.txt": sample("describe-nodes.txt"),
    "must-gather/core": bytes(range(256)),
}
SAVED = {
    "yaml": YAML,
    "json from PowerShell": from_powershell(JSON),
    "yaml from PowerShell": from_powershell(YAML),
    "yaml with CR alone": CHATTER.replace(b"\n", b"\r") + YAML.replace(b"\n", b"\r"),
    "json with CR alone": (CHATTER + JSON).replace(b"\n", b"\r"),
    "through two terminals": (CHATTER + YAML).replace(b"\n", b"\r\r\n"),
    "a zip entry with no name": zipped({zipfile.ZipInfo(""): JSON}),
    "utf-16 without a mark": JSON.decode().encode("utf-16-be"),
    "json with a mark": b"\xef\xbb\xbf" + JSON,
    "yaml with a mark": b"\xef\xbb\xbf" + YAML,
    "a comment in Windows-1252": b"# caf\xe9\n" + YAML,
    "gzip": gzip.compress(JSON),
    "gzip of utf-16": gzip.compress(from_powershell(YAML)),
    "bzip2": bz2.compress(JSON),
    "xz": lzma.compress(JSON),
    "zstd": zstandard.compress(JSON),
    "zstd in two frames": zstandard.compress(JSON[:999]) + zstandard.compress(JSON[999:]),
    "zip": zipped(BUNDLE),
    "tar": tarred(BUNDLE),
    "tar.gz": gzip.compress(tarred(BUNDLE)),
    "zip in a tar": tarred({"inner.zip": zipped({"c.json.gz": gzip.compress(JSON)})}),
    "array": json.dumps(ITEMS),
    "array of lists": json.dumps([listed(*ITEMS[:9]), listed(*ITEMS[9:])]),
    "json lines": "\n".join(map(json.dumps, ITEMS)),
    "jq's stream": "".join(json.dumps(item, indent=2) for item in ITEMS),
    "json between ---": "\n---\n".join(map(json.dumps, ITEMS)),
    "shuffled": json.dumps(random.Random(1).sample(ITEMS, len(ITEMS))),
    "a terminal's json": CHATTER + JSON + b"me@laptop:~$ ",
    "a terminal's yaml": b"PS C:\\Users\\me> kubectl get all\n" + CHATTER + YAML + b"~/work $ \n",
    "a bare prompt": b"bash-5.1$ kubectl get all\n" + YAML + b"bash-5.1$ ",
    "a Mac's prompt": b"MacBook-Pro:~ me$ kubectl get all\n" + YAML + b"MacBook-Pro:~ me$ ",
    "a prompt before each output": "".join(f"k8s git:(main) ✗ k get x -o yaml\n{each}" for each in DOCUMENTS),
    "a login's complaints": b"bash: warning: setlocale: LC_ALL: no such locale\nsudo: unable to resolve a: b\n" + JSON,
    "through ssh -t": YAML + b"Connection to bastion closed.\n",
    "coloured prompts around yaml": COLOURED + YAML + COLOURED,
    "coloured prompts around json": COLOURED + JSON + COLOURED,
    "standard error from PowerShell": from_powershell(FRAMED % b"Warning: v1 Endpoints is deprecated" + YAML),
    "jq --seq": "".join(f"\x1e{json.dumps(item)}\n" for item in ITEMS),
    "yq's empty documents": "null\n---\n" + "---\nnull\n---\n".join(DOCUMENTS),
    "copied from a page": YAML.replace(b": ", b":\xc2\xa0").replace(b"\n    ", b"\n" + b"\xc2\xa0" * 4),
    "fenced": b"```yaml\n" + YAML + b"```\n",
    "helm": "---\n# Source: a.yaml\n\n---\n" + "---\n# Source: b.yaml\n".join(DOCUMENTS) + "---\n---\n# end",
    "appended with >>": "".join(DOCUMENTS),
    "yaml then json": DOCUMENTS[0] + json.dumps(ITEMS[1:]).join(['{"items": ', "}"]),
    "yaml sequence": yaml.dump(ITEMS, Dumper=yaml.CSafeDumper),
    "flow style": yaml.dump(listed(*ITEMS), Dumper=yaml.CSafeDumper, default_flow_style=True),
}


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
    ("content", "said"),
    [
        (b"", "a.txt is empty"),
        (sample("describe-nodes.txt"), "line 1: this is `kubectl describe` text"),
        (
            from_powershell(b"$ kubectl describe pod\n" + sample("describe-pod.txt")),
            "line 2: this is `kubectl describe`",
        ),
        (b"NAME   READY   STATUS\nweb    0/1     Pending\n", "line 1: this is a table"),
        (b"pod/web\npod/db\n", "only names"),
        (b"<!DOCTYPE html><title>Sign in</title>", "a web page"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "is not text"),
        (b"Error from server (Forbidden): nodes is forbidden\n", "kubectl's error: Error from server (Forbidden)"),
        ({"kind": "Status", "status": "Failure", "message": "Unauthorized"}, "refusal: Unauthorized"),
        (b"replicaCount: 1\n", "holds no Kubernetes objects"),
        (b"metadata: {name: web}\nspec: {}\n", "web: kind: is required"),
        (b"kind: Node\nmetadata: {name: a}\nstatus: {}\nstatus: {}\n", "after Node a: a spec or status stands alone"),
        (b'\x1b[1;39m{\n  \x1b[34;1m"kind"', "colour codes"),
        (YAML + b"---\n\x1b[36mkind\x1b[0m:\x1b[32m Pod\x1b[0m\n", "colour codes"),
        (b"- \x1b[36mapiVersion\x1b[0m: v1\n  \x1b[36mkind\x1b[0m: Pod\n", "line 1: this has a terminal's colour"),
        (COLOURED + b"\x1b[1mNAME   READY\x1b[0m\nweb    0/1\n", "line 3: this is a table"),
        (FRAMED % b"Error from server (Forbidden): no", "kubectl's error: Error from server (Forbidden)"),
        (sample("cluster-info-dump.txt").partition(b"==== END")[0], "cut short"),
        (JSON[:50_000], "cut short"),
        (YAML[:30_000], "cut short"),
        (gzip.compress(JSON)[:2000], "cut short"),
        (zstandard.compress(JSON)[:9] + b"\xff" * 99, "damaged or cut short"),
        (zstandard.compress(DOCUMENTS[0].encode()) + zstandard.compress(DOCUMENTS[1].encode())[:-9], "cut short"),
        (tarred({"a.json": b"[]", "b.json": JSON})[:1100], "damaged or cut short"),
        (tarred({"a.json": b"[]", "b.json": JSON})[:1024], "damaged or cut short"),
        (lzma.compress(JSON)[:40] + b"\xff" * 99, "damaged or cut short"),
        (zipped(BUNDLE)[:2000], "damaged or cut short"),
        (tarred(BUNDLE)[:20_000], "damaged or cut short"),
        (JSON[JSON.index(b'"metadata"') :], "its start is missing"),
        (b'{\n"kind": "Pod",\n"spec": {,}\n}', "line 3: not valid JSON"),
        (b"kind: Node\nmetadata: {name: a}\n---\nkind: Pod\nspec:\n\tnodeName: a\n", "line 6: not valid YAML"),
        (
            b"kind: Pod\nmetadata:\n  name: {{ .Release.Name }}\n",
            "line 3: {{ .Release.Name }} is an unrendered template",
        ),
        (b"{{- if .Values.on }}\nkind: Pod\n{{- end }}\n", "line 1: {{- if .Values.on }} is an unrendered template"),
        (pod(container={"image": "{{ .Values.image }}"}), "image: {{ .Values.image }} is an unrendered template"),
        (zipped({"pods.json": JSON[:9000]}), "a.txt/pods.json, line"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_an_export_gets_one_message_with_the_cause(content, said):
    assert said in refusal(content)


@pytest.mark.parametrize("line_end", [b"\r", b"\r\n", b"\r\r\n"])
@pytest.mark.parametrize("chunk", [1, 2, 3, 4096])
def test_lines_are_counted_alike_whatever_ends_them(line_end, chunk, monkeypatch):
    monkeypatch.setattr(unpack, "CHUNK_BYTES", chunk)
    text = b"# note\n\n" * 100 + b'{\n"kind": "Pod",\n"spec": {,}\n}\n'
    assert "line 203: not valid JSON" in refusal(text.replace(b"\n", line_end))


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


def test_an_error_from_kubectl_beside_the_objects_draws_a_warning():
    (warning,) = read(JSON + b"Error from server (Forbidden): csinodes is forbidden\n").warnings
    assert "may be incomplete" in warning


def test_a_document_that_is_no_object_draws_a_warning():
    (warning,) = read(YAML + b"---\ntolerations: []\n").warnings
    assert "not a Kubernetes object" in warning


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


def test_a_missing_path_and_an_empty_folder_are_named(tmp_path):
    with pytest.raises(InputError, match="gone: no such file"):
        sources_at(str(tmp_path / "gone"))
    with pytest.raises(InputError, match="is an empty folder"):
        sources_at(str(tmp_path))


def test_progress_is_reported_and_may_cancel():
    def cancel(size, objects):
        raise KeyboardInterrupt(size)

    with pytest.raises(KeyboardInterrupt):
        load([Source.of_bytes("big", JSON * 20)], progress=cancel)


def test_a_configuration_is_typed_as_kubectl_types_it(tmp_path):
    (tmp_path / "c").write_bytes(from_powershell(b"$ cat c\n---\n# note\n10: yes\nb: 0.5\nc: 2025-01-01\nd: 010\n"))
    assert document_at(str(tmp_path / "c")) == {10: True, "b": 0.5, "c": "2025-01-01", "d": 8}
    assert read_document(gzip.compress(b'{"b": 0.5}'), "c") == {"b": 0.5}


@pytest.mark.parametrize(("data", "said"), [(b"# nothing\n", "holds no"), (b"a: 1\n---\nb: 2\n", "holds 2 documents")])
def test_a_configuration_is_exactly_one_document(data, said):
    with pytest.raises(InputError, match=said):
        read_document(data, "c")


@given(
    st.sampled_from([sample("one-pod.json"), sample("nodes.yaml"), zipped({"a": sample("one-pod.json")})]), st.data()
)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(original, data):
    start = data.draw(st.integers(0, len(original)))
    damaged = original[:start] + data.draw(st.binary(max_size=8)) + original[start + data.draw(st.integers(0, 40)) :]
    try:
        outcome = read(damaged).kinds
    except InputError as error:
        outcome = str(error)
    assert "a.txt" in outcome if isinstance(outcome, str) else outcome <= {"Pod", "Node"}
