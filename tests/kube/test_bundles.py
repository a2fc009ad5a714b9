"""Support bundles and other tools' snapshots, with the clutter that they really hold."""

import json

import pytest
import yaml

from scheduling.intake import limits
from tests.kube.samples import listed, manifests, read, refusal, sample, tarred

ITEMS = json.loads(sample("everything.json"))["items"]
HIDDEN = "apiVersion: %s\nkind: %s\nmetadata:\n  name: x\nspec:\n  token: ***HIDDEN***\n  ref:\n    kind: Pod\n"


def of_kind(kind, namespace=None):
    return [i for i in ITEMS if i["kind"] == kind and namespace in (None, i["metadata"].get("namespace"))]


def bundle(**more):
    files = {"nodes.json": listed(*of_kind("Node"), kind="NodeList"), "namespaces.json": of_kind("Namespace")}
    for name in (namespace["metadata"]["name"] for namespace in of_kind("Namespace")):
        files[f"pods/{name}.json"] = listed(*of_kind("Pod", name), kind="PodList")
    texts = {name: json.dumps(content, indent=2) for name, content in files.items()} | more
    return tarred({f"support/cluster-resources/{name}": text.encode() for name, text in texts.items()})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("custom-resources/certificates.cert-manager.io/shop.yaml", HIDDEN % ("cert-manager.io/v1", "Certificate")),
        ("custom-resources/odd/pods.json", '[{"kind": "Pod", "metadata": ***HIDDEN***}]'),
        ("longhorn/nodes.yaml", HIDDEN % ("longhorn.io/v1beta2", "Node")),
        ("configmaps/shop.yaml", HIDDEN % ("v1", "ConfigMap")),
        ("events/shop.json", '{\n  "kind": "EventList",\n  "items": [{\n    "involvedObject": {"kind": "Pod"}, ***'),
        ("values.yaml", "metadata:\n  password: ***HIDDEN***\n"),
    ],
)
def test_a_damaged_file_that_does_not_bear_on_scheduling_is_named_and_passed_over(name, text):
    export = read(bundle(**{name: text}))
    assert manifests(export) == manifests(read(bundle()))
    (warning,) = export.warnings
    assert warning.startswith("passed over")
    assert name in warning


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("nodes.json", json.dumps(listed(*of_kind("Node")), indent=2)[:900]),
        ("pods/shop.json", '{"kind": "PodList", "items": [{"metadata": ***HIDDEN***}]}'),
        ("pods/shop.json", "***HIDDEN***"),
        ("pods/shop.json", ""),
        ("saved", json.dumps(listed(*of_kind("Pod")), indent=2)[:900]),
        ("web.yaml", HIDDEN % ("apps/v1", "Deployment")),
        ("all.yaml", HIDDEN % ("cert-manager.io/v1", "Certificate") + "---\n" + yaml.safe_dump(of_kind("Pod")[0])),
    ],
)
def test_a_damaged_file_that_does_is_an_error(name, text):
    assert name in refusal(bundle(**{name: text}))


def test_a_list_for_each_namespace_covers_them_all():
    assert read(bundle()).coverage.covers("Pod", "deleted-since")


@pytest.mark.parametrize(
    "status", [{"phase": "***HIDDEN***"}, {"phase": "Evicted"}, {"startTime": "soon"}, {"conditions": ["odd"]}]
)
def test_an_exported_pod_with_an_odd_status_is_named_and_still_holds_its_node(status):
    (payments,) = (item for item in of_kind("Pod") if item["metadata"]["name"] == "payments")
    export = read(listed(payments | {"status": payments["status"] | status}))
    ((kept,), (warning,)) = export.objects, export.warnings
    assert (kept.node_name, kept.shape.finished) == ("worker-c", False)
    assert f"Pod shop/payments: passed over status.{next(iter(status))}" in warning


@pytest.mark.parametrize("form", ["json", "yaml", "streamed"])
def test_the_simulators_snapshot_reads_as_the_same_objects(form, monkeypatch):
    lists = {"pods": "Pod", "nodes": "Node", "pvs": "PersistentVolume", "pvcs": "PersistentVolumeClaim"}
    lists |= {"storageClasses": "StorageClass", "priorityClasses": "PriorityClass", "namespaces": "Namespace"}
    bare = {
        key: [
            {name: part for name, part in item.items() if name not in ("kind", "apiVersion")} for item in of_kind(kind)
        ]
        for key, kind in lists.items()
    }
    expected = manifests(read(listed(*(item for item in ITEMS if item["kind"] in lists.values()))))
    snapshot = bare | {"schedulerConfig": {"profiles": [{"schedulerName": "default-scheduler"}]}}
    if form == "streamed":
        monkeypatch.setattr(limits, "MAX_OBJECT_BYTES", 10_000)
    export = read(yaml.safe_dump(snapshot) if form == "yaml" else snapshot)
    assert manifests(export) == expected
    assert export.coverage.covers("Pod", "any")
    assert ["--config" in warning for warning in export.warnings] == [True]


def test_finished_pods_are_counted():
    assert read(sample("everything.json")).finished_pods == 1
