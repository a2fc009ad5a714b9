"""What is not an export, or not a whole one, gets a message that names the cause."""

import gzip
import lzma

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from scheduling.intake import read_document, unpack
from scheduling.kube.errors import InputError
from schedviz.cli.paths import sources_at
from tests.kube.samples import pod, read, refusal, sample, tarred, zipped
from tests.kube.saved_forms import BUNDLE, COLOURED, DOCUMENTS, FRAMED, JSON, YAML, from_powershell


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
        (b"kind: Pod\nmetadata:\n  name: {{ .Release.Name }}\n", "line 3: this is an unrendered template"),
        (b"{{- if .Values.on }}\nkind: Pod\n{{- end }}\n", "line 1: this is an unrendered template"),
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


def test_an_error_from_kubectl_beside_the_objects_draws_a_warning():
    (warning,) = read(JSON + b"Error from server (Forbidden): csinodes is forbidden\n").warnings
    assert "may be incomplete" in warning


def test_a_document_that_is_no_object_draws_a_warning():
    (warning,) = read(YAML + b"---\ntolerations: []\n").warnings
    assert "not a Kubernetes object" in warning


def test_a_missing_path_and_an_empty_folder_are_named(tmp_path):
    with pytest.raises(InputError, match="gone: no such file"):
        sources_at(str(tmp_path / "gone"))
    with pytest.raises(InputError, match="is an empty folder"):
        sources_at(str(tmp_path))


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
