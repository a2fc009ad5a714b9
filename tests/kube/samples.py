import gzip
import io
import json
import tarfile
import zipfile
from functools import cache
from pathlib import Path

import pytest

from scheduling.intake import Source, load
from scheduling.kube.errors import InputError

DATA = Path(__file__).parents[1] / "data"
EXPORTS = DATA / "exports"


def sample(name):
    return (EXPORTS / name).read_bytes()


@cache
def real_objects():
    """Written by real API servers, and of every kind."""
    cases = sorted(DATA.glob("conformance/1.34/*-1/cluster.json.gz"))
    exports = [sample("everything.json"), *(gzip.decompress(case.read_bytes()) for case in cases)]
    return [item for export in exports for item in json.loads(export)["items"]]


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


def read(*contents, **options):
    """Loads each of the contents (bytes, text or JSON values) as a file: a.txt, b.txt and so on."""
    sources = [
        Source.of_bytes(f"{name}.txt", _as_bytes(content)) for name, content in zip("abcd", contents, strict=False)
    ]
    return load(sources, **options)


def refusal(*contents):
    with pytest.raises(InputError) as caught:
        read(*contents)
    return str(caught.value)


def manifests(export):
    return [found.manifest for found in export.objects]


def only(export, kind):
    (found,) = (found for found in export.objects if found.kind == kind)
    return found


def thing(kind, name="x", namespace=None, metadata=None, **fields):
    where = {"namespace": namespace} if namespace else {}
    return {"kind": kind, "metadata": {"name": name, **where, **(metadata or {})}, **fields}


def pod(name="web", namespace="shop", metadata=None, container=None, status=None, **spec):
    containers = [{"name": "app", "image": "app:1", **(container or {})}]
    made = thing("Pod", name, namespace, metadata, apiVersion="v1", spec={"containers": containers, **spec})
    return made | ({"status": status} if status else {})


def served(manifest, version=1, uid=None, created="2025-01-01T00:00:00Z"):
    stamp = {"uid": uid or f"uid-{manifest['metadata']['name']}", "resourceVersion": str(version)}
    return manifest | {"metadata": manifest["metadata"] | stamp | {"creationTimestamp": created}}


def listed(*items, kind="List"):
    return {"apiVersion": "v1", "items": list(items), "kind": kind}


def zipped(files):
    held = io.BytesIO()
    with zipfile.ZipFile(held, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return held.getvalue()


def tarred(files):
    held = io.BytesIO()
    with tarfile.open(fileobj=held, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return held.getvalue()


def _as_bytes(content):
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content)).encode()
