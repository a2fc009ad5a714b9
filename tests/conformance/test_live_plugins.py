"""What the recorded cases leave out, asked of a real kube-scheduler."""

from tests.engine.manifests import (
    HOST,
    PREFERRED,
    REQUIRED,
    ZONE,
    bound_claim,
    choosing,
    claim,
    claiming,
    container,
    device_claim,
    device_class,
    device_of_model,
    device_slice,
    local_volume,
    mounting,
    node,
    obj,
    pod,
    term,
    volume,
    waiting_class,
)

EBS = "ebs.csi.aws.com"


def csi_node(name, count, migrated=None):
    metadata = {"annotations": {"storage.alpha.kubernetes.io/migrated-plugins": migrated}} if migrated else None
    spec = {"drivers": [{"name": EBS, "nodeID": name, "allocatable": {"count": count}}]}
    return obj("storage.k8s.io/v1", "CSINode", name, None, metadata, spec=spec)


def disk(source, **fields):
    return [{"name": "disk", source: fields}]


def test_float_order_shows_in_the_balanced_and_affinity_scores(agree):
    prefers = [{"weight": weight, "podAffinityTerm": term(app=app)} for weight, app in ((29, "a"), (100, "b"))]
    nodes = [node(name, "10", "10Gi") for name in ("n1", "n2", "n3")]
    running = [pod(app, "0", "0", {"app": app}, nodeName=host) for app, host in (("a", "n1"), ("b", "n2"))]

    real = agree(nodes + running, [pod("p", "8", "6Gi", affinity={"podAffinity": {PREFERRED: prefers}})])

    assert real["p"]["scores"]["n1"]["NodeResourcesBalancedAllocation"] == 89
    assert real["p"]["scores"]["n1"]["InterPodAffinity"] == 2 * 28


def test_a_negative_namespace_selector_covers_every_namespace(agree):
    others = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["default"]}]}
    apart = {"podAntiAffinity": {REQUIRED: [{**term(app="a"), "namespaceSelector": others}]}}

    real = agree([node("n1"), node("n2"), pod("a", labels={"app": "a"}, nodeName="n1")], [pod("p", affinity=apart)])

    assert real["p"]["feasible"] == ["n2"]


def test_node_names_that_conflict_or_do_not_exist(agree):
    def pinned(name, *hosts):
        fields = [{"key": "metadata.name", "operator": "In", "values": [host]} for host in hosts]
        return pod(name, affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchFields": fields}]}}})

    real = agree([node("n1"), node("n2")], [pinned("both", "n1", "n2"), pinned("gone", "n9")])

    assert "pod affinity terms conflict" in real["both"]["message"]
    assert real["gone"]["feasible"] == []


def test_sizes_at_which_int64_wraps(agree):
    nodes = [node("huge", memory="100Pi"), node("vast", memory="7Ei"), node("small")]

    real = agree(nodes, [pod("p", memory="1Gi"), pod("q", memory="8Ei")])

    assert len(real["p"]["scores"]) == 3


def test_inline_disks_clash_by_their_own_rules(agree):
    ceph = {"image": "i", "pool": "p", "monitors": ["m1", "m2"]}
    running = [
        pod("ebs", nodeName="n1", volumes=disk("awsElasticBlockStore", volumeID="vol-1", readOnly=True)),
        pod("gce", nodeName="n2", volumes=disk("gcePersistentDisk", pdName="pd", readOnly=True)),
        pod("rbd", nodeName="n3", volumes=disk("rbd", **ceph)),
    ]
    pending = [
        pod("ebs-reader", volumes=disk("awsElasticBlockStore", volumeID="vol-1", readOnly=True)),
        pod("gce-reader", volumes=disk("gcePersistentDisk", pdName="pd", readOnly=True)),
        pod("gce-writer", volumes=disk("gcePersistentDisk", pdName="pd")),
        pod("same-ceph", volumes=disk("rbd", **{**ceph, "monitors": ["m2"]})),
        pod("other-ceph", volumes=disk("rbd", **{**ceph, "monitors": ["m3"]})),
    ]

    real = agree([node("n1"), node("n2"), node("n3"), *running], pending)

    assert [len(answer["feasible"]) for answer in real.values()] == [2, 3, 2, 2, 3]


def test_in_tree_volumes_and_attachments_count_towards_a_drivers_limit(agree):
    attachment = {"attacher": EBS, "nodeName": "attached", "source": {"persistentVolumeName": "left-over"}}
    objects = [
        *(node(name) for name in ("migrated", "unmigrated", "attached", "unlimited")),
        csi_node("migrated", 1, "kubernetes.io/aws-ebs"),
        csi_node("unmigrated", 1),
        csi_node("attached", 1),
        *(volume(name, csi={"driver": EBS, "volumeHandle": name}) for name in ("left-over", "wanted")),
        obj("storage.k8s.io/v1", "VolumeAttachment", "stale", spec=attachment),
        bound_claim("wanted", "wanted"),
        bound_claim("again", "left-over"),
        waiting_class("old", "kubernetes.io/aws-ebs"),
        claim("new", "old"),
        *(
            pod(host, nodeName=host, volumes=disk("awsElasticBlockStore", volumeID="vol-1"))
            for host in ("migrated", "unmigrated")
        ),
    ]
    pending = [pod(name, volumes=mounting(name)) for name in ("wanted", "again", "new")]

    real = agree(objects, [*pending, pod("inline", volumes=disk("awsElasticBlockStore", volumeID="vol-2"))])

    assert "attached" in real["wanted"]["rejected_by"]["NodeVolumeLimits"]["nodes"]


def test_claims_whose_volume_or_class_is_missing_or_unusual(agree):
    beta_zone = {"labels": {"failure-domain.beta.kubernetes.io/zone": "a__b"}}
    promised = local_volume("promised", "n2", "5Gi")
    promised["spec"]["claimRef"] = {"namespace": "default", "name": "pre-bound"}
    claims = [
        bound_claim("no-volume", "absent"),
        claim("no-class", "absent"),
        claim("classless"),
        claim("half-bound", volumeName="zonal"),
        {**bound_claim("lost", "absent"), "status": {"phase": "Lost"}},
        bound_claim("beta", "zonal"),
        claim("selected", "late", metadata={"annotations": {"volume.kubernetes.io/selected-node": "n1"}}),
        claim("pre-bound", "local"),
        claim("block", "local", volumeMode="Block"),
    ]
    zonal = volume("zonal", csi={"driver": EBS, "volumeHandle": "z"})
    zonal["metadata"] |= beta_zone
    objects = [node("n1", labels={ZONE: "a"}), node("n2", labels={ZONE: "c"}), node("n3"), zonal, promised]
    objects += [local_volume("spare", "n1"), waiting_class("local"), waiting_class("late", EBS), *claims]
    names = [entry["metadata"]["name"] for entry in claims]

    real = agree(objects, [pod(name, volumes=mounting(name)) for name in names])

    assert real["pre-bound"]["feasible"] == ["n2"]
    assert real["beta"]["feasible"] == ["n1", "n3"]


def test_cel_selectors_use_kubernetes_own_functions(agree):
    def gpu(model, memory, driver):
        attributes = {
            "model": {"string": model},
            "driver": {"version": driver},
            "other.example.com/fast": {"bool": model == "A100"},
        }
        return {"attributes": attributes, "capacity": {"memory": {"value": memory}}}

    own = 'device.attributes["gpu.example.com"]'
    memory = 'device.capacity["gpu.example.com"].memory'
    expressions = [
        f'cel.bind(gpu, {own}, gpu.model.lowerAscii() == "a100" && gpu.driver.major() == 2)',
        f'{memory} == quantity("16384Mi")',
        f'{memory}.sub(quantity("1Gi")).isLessThan(quantity("20G")) && {memory}.asInteger() > 0',
        f'{own}.driver.compareTo(semver("2.0.0-rc.1")) > 0',
        f'{own}.model.matches("^T[0-9]$")',
        'device.attributes["other.example.com"].fast',
        'has(device.attributes["absent.example.com"].x) || "absent.example.com" in device.attributes',
        f'{own}.?missing.orValue("none") == "none"',
        f'["T4", "L4"].exists(model, model == {own}.model)',
        f"{own}.missing == 1",
    ]
    objects = [
        node("n1"),
        node("n2"),
        device_class(),
        device_slice("n1", gpu("T4", "16Gi", "1.2.0")),
        device_slice("n2", gpu("A100", "80Gi", "2.0.1")),
    ]
    objects += [device_claim(f"c{number}", expression) for number, expression in enumerate(expressions)]
    objects += [device_claim("no-class", deviceClassName="absent")]
    names = [f"c{number}" for number in range(len(expressions))]

    real = agree(objects, [pod(name, resourceClaims=claiming(name)) for name in (*names, "no-class")])

    assert real["c0"]["feasible"] == ["n2"]
    assert real[names[-1]]["outcome"] == "error"


def test_all_devices_against_a_constraint_is_an_error_only_on_a_node_that_is_reached(agree):
    numa = [{"attributes": {"numa": {"int": number}}} for number in (0, 1)]
    together = device_claim("c", allocationMode="All", constraints=[{"matchAttribute": "gpu.example.com/numa"}])
    objects = [node("split", "1"), node("whole"), device_slice("split", *numa), device_slice("whole", numa[0])]
    pending = [pod(name, cpu, resourceClaims=claiming("c")) for name, cpu in (("small", "1"), ("large", "2"))]

    real = agree([*objects, device_class(), together], pending)

    assert (real["small"]["outcome"], real["large"]["node"]) == ("error", "whole")


def test_a_later_choice_of_all_devices_takes_one_and_goes_on_as_the_first_choice(agree):
    objects = [device_class(), choosing("c", {"count": 3, "model": "new"}, {"allocationMode": "All"})]
    for name, models in {"old": "old old old", "one-new": "old new", "two-new": "old new new"}.items():
        objects += [node(name), device_slice(name, *map(device_of_model, models.split()))]

    real = agree(objects, [pod("p", resourceClaims=claiming("c"))])

    assert real["p"]["feasible"] == ["two-new"]


def test_images_are_matched_by_their_exact_names(agree):
    images = [{"names": ["docker.io/library/nginx:latest", "registry:5000/tool:latest"], "sizeBytes": 900_000_000}]
    pending = [
        pod("short", containers=[container(image="nginx")]),
        pod(
            "port",
            containers=[container(image="registry:5000/tool")],
            initContainers=[container("init", "registry:5000/tool")],
        ),
    ]

    real = agree([node("n1", status={"images": images}), node("n2", labels={HOST: "n2"})], pending)

    assert real["short"]["scores"]["n1"]["ImageLocality"] == 0
    assert real["port"]["scores"]["n1"]["ImageLocality"] > 0
