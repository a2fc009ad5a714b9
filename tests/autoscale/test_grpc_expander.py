"""Against a real gRPC server on loopback, with TLS. It reads and writes by field number, without our messages."""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import pytest
import trustme
import urllib3
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from scheduling.kube.trimming import trim
from scheduling.remote.grpc_messages import message_class, object_message
from scheduling.services import clusters
from scheduling.services.run_kinds import planning
from tests.autoscale.clusters import CLOSED, group, groups, reasons, steps
from tests.engine.manifests import PREFERRED, REQUIRED, container, mounting, node, pod, term
from tests.lab.api import path_of
from tests.storage.builders import imported
from tests.support.runs import drain

OFFERED = groups(group("small"), group("large", "16"))
BACKLOG = [CLOSED, pod("app", "2")]


def field(data, number):
    return [each.data for each in UnknownFieldSet(Empty.FromString(data)) if each.field_number == number]


def reply_naming(*names):
    return b"".join(bytes([0x0A, len(name) + 2, 0x0A, len(name)]) + name.encode() for name in names)


@pytest.fixture
def expander(tmp_path):
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    state = SimpleNamespace(requests=[], reply=b"", certificate=str(tmp_path / "ca.pem"))
    authority.cert_pem.write_to_path(state.certificate)

    def best_options(request, context):
        state.requests.append(request)
        return context.abort(grpc.StatusCode.INTERNAL, "out of order") if state.reply is None else state.reply

    methods = {"BestOptions": grpc.unary_unary_rpc_method_handler(best_options)}
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("grpcplugin.Expander", methods)])
    credentials = grpc.ssl_server_credentials([(issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes())])
    state.address = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', credentials)}"
    state.flags = [
        "--expander",
        "grpc,least-waste",
        "--grpc-expander-url",
        state.address,
        "--grpc-expander-cert",
        state.certificate,
    ]
    server.start()
    yield state
    server.stop(None).wait()


def test_the_server_gets_every_option_in_both_forms_and_its_choice_wins(schedviz, expander):
    expander.reply = reply_naming("unknown", "large")
    assert steps(schedviz("scale-up", BACKLOG, *OFFERED, *expander.flags)) == [("large", 1, 1)]
    (request,) = expander.requests
    options = field(request, 1)
    assert [(field(each, 1), field(each, 2)) for each in options] == [([b"small"], [1]), ([b"large"], [1])]
    (sent,), (sent_as_bytes,) = field(options[0], 4), field(options[0], 5)
    assert field(field(sent, 1)[0], 1) == [b"app"]
    assert message_class("Pod").FromString(sent) == message_class("Pod").FromString(sent_as_bytes)
    as_messages, as_bytes = (
        {field(each, 1)[0]: message_class("Node").FromString(field(each, 2)[0]) for each in field(request, n)}
        for n in (2, 3)
    )
    assert as_messages == as_bytes
    assert as_bytes[b"large"].status.capacity["cpu"].string == "16"


@pytest.mark.parametrize(
    ("reply", "note"), [(None, "INTERNAL: out of order"), (reply_naming("unknown"), "only unknown groups")]
)
def test_a_failure_or_only_unknown_groups_pass_every_option(schedviz, expander, reply, note):
    expander.reply = reply
    answer = schedviz("scale-up", BACKLOG, *OFFERED, *expander.flags)
    assert steps(answer) == [("small", 1, 1)]
    assert note in answer.err


def test_an_empty_reply_means_no_scale_up(schedviz, expander):
    answer = schedviz("scale-up", BACKLOG, *OFFERED, *expander.flags)
    assert (steps(answer), reasons(answer)["app"]["small"]) == ([], "the grpc expander dropped it")


def test_a_server_that_another_authority_signed_is_sent_nothing(schedviz, expander):
    trustme.CA().cert_pem.write_to_path(expander.certificate)
    assert "UNAVAILABLE" in schedviz("scale-up", BACKLOG, *OFFERED, *expander.flags).err
    assert expander.requests == []


def test_tls_is_mandatory(schedviz, expander):
    answer = schedviz("scale-up", BACKLOG, *expander.flags[:4])
    assert (answer.status, answer.err) == (
        2,
        "schedviz: GRPC Expander Cert not specified, insecure connections not allowed\n",
    )


def test_a_worker_calls_the_address_in_its_settings(db, settings, expander):
    settings.GRPC_EXPANDER_URL, settings.GRPC_EXPANDER_CERT = expander.address, expander.certificate
    expander.reply = reply_naming("large")
    imported(*BACKLOG)
    run = drain(
        planning.submit_scale_up(clusters.ensure("prod"), expanders=["grpc"], node_groups=json.dumps(OFFERED[1]))
    )
    assert [step["group"] for step in run.result["steps"]] == ["large"]


def test_pods_and_nodes_are_encoded_as_the_api_server_encodes_them(control_plane):
    """Its own protobuf, read with our field numbers, gives the values of its JSON."""
    requirement = {"key": "disk", "operator": "In", "values": ["ssd"]}
    node_term = {
        "matchExpressions": [requirement],
        "matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}],
    }
    pod_term = term(app="db") | {"namespaces": ["data"], "namespaceSelector": {"matchExpressions": [requirement]}}
    rules = {REQUIRED: [pod_term], PREFERRED: [{"weight": 3, "podAffinityTerm": pod_term}]}
    spread = {
        "maxSkew": 2,
        "whenUnsatisfiable": "DoNotSchedule",
        "minDomains": 3,
        "nodeAffinityPolicy": "Ignore",
        "nodeTaintsPolicy": "Honor",
        "matchLabelKeys": ["v"],
    }
    rich = pod(
        "rich",
        labels={"app": "web"},
        containers=[container(cpu="1") | {"ports": [{"containerPort": 80, "hostPort": 80, "hostIP": "127.0.0.1"}]}],
        initContainers=[
            {"name": "proxy", "image": "proxy:1", "restartPolicy": "Always", "resources": {"limits": {"memory": "1Gi"}}}
        ],
        resources={"requests": {"cpu": "2"}},
        volumes=mounting("data"),
        nodeSelector={"disk": "ssd"},
        hostNetwork=True,
        priorityClassName="system-cluster-critical",
        tolerations=[
            {"key": "gpu", "value": "yes", "effect": "NoExecute", "operator": "Equal", "tolerationSeconds": 9}
        ],
        topologySpreadConstraints=[spread | term(app="web")],
        affinity={
            "nodeAffinity": {
                REQUIRED: {"nodeSelectorTerms": [node_term]},
                PREFERRED: [{"weight": 5, "preference": node_term}],
            },
            "podAffinity": rules,
            "podAntiAffinity": {REQUIRED: [term(app="web")]},
        },
    )
    rich["metadata"]["ownerReferences"] = [
        {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "u", "controller": True}
    ]
    headers = {"Authorization": f"Bearer {control_plane.token}", "Accept": "application/vnd.kubernetes.protobuf"}
    for manifest in (
        rich,
        node("a", unschedulable=True, taints=[{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]),
    ):
        created = control_plane.create(manifest)
        with urllib3.PoolManager(ca_certs=control_plane.authority) as pool:
            envelope = pool.request("GET", control_plane.url + path_of(created), headers=headers).data.removeprefix(
                b"k8s\0"
            )
        theirs = message_class(manifest["kind"]).FromString(field(envelope, 2)[0])
        assert values_of(theirs) == values_of(object_message(trim(created))) != {}


def values_of(value):
    """Without the empty values, which Go writes and JSON leaves out."""
    value = MessageToDict(value) if isinstance(value, Message) else value
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := values_of(item))}
    return [values_of(item) for item in value] if isinstance(value, list) else value
