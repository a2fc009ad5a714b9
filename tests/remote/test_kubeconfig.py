"""Which server is asked, and as whom."""

import json
import os
import subprocess
from base64 import b64encode
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml

from scheduling.kube.errors import InputError
from scheduling.remote.apiserver import ApiServer
from tests.remote.stand_in import encoded, write_kubeconfig
from tests.support.server import Process, run_schedviz
from tests.watching.workload import node

pytestmark = pytest.mark.one_backend
IMPERSONATING = {
    "as": "zoë",
    "as-uid": "42",
    "as-groups": ["dev", "a, b"],
    "as-user-extra": {"example.com/100% sure": ["yes", "very"]},
}
UNUSED_PLUGIN = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "false"}


def test_every_part_of_an_impersonation_is_sent(connects, api, configure):
    configure({"token": "t", **IMPERSONATING})
    assert connects()
    sent = [(unquote(name).lower(), value.encode("latin-1").decode()) for name, value in api.asked[0].headers.items()]
    assert sorted((name.removeprefix("impersonate-"), value) for name, value in sent if "impersonate" in name) == [
        ("extra-example.com/100% sure", "very"),
        ("extra-example.com/100% sure", "yes"),
        ("group", "a, b"),
        ("group", "dev"),
        ("uid", "42"),
        ("user", "zoë"),
    ]


def test_a_real_server_gives_only_the_rights_of_the_impersonated_user(control_plane, read_only_kubeconfig, new_storage):
    control_plane.create(node("a"))
    admin = {"token": control_plane.token}
    nobody = control_plane.write_kubeconfig("nobody", admin | IMPERSONATING)
    by_group = control_plane.write_kubeconfig(
        "by-group", admin | IMPERSONATING | {"as-groups": ["x", "system:masters"]}
    )
    reader = control_plane.write_kubeconfig("reader", admin | {"as": "system:serviceaccount:default:schedviz"})

    refused = run_schedviz("explain", "--kubeconfig", nobody)

    assert refused.returncode == 2
    assert 'User "zoë" cannot list' in refused.stderr
    assert [run_schedviz("explain", "--kubeconfig", path).returncode for path in (by_group, reader)] == [0, 0]
    with Process("watch", "--kubeconfig", nobody, env=new_storage()) as watcher:
        assert watcher.wait_for_log("Watching default at .*: (\\d+) objects")[1] == "0"


@pytest.mark.parametrize(
    ("user", "authorization"),
    [
        ({"tokenFile": "token"}, "Bearer from-file"),
        ({"tokenFile": "token", "token": "inline"}, "Bearer from-file"),
        ({"tokenFile": "absent", "token": "inline"}, "Bearer inline"),
        ({"tokenFile": "token", "token": "", "exec": None, "as-groups": None}, "Bearer from-file"),
        ({"token": "inline", "exec": UNUSED_PLUGIN}, "Bearer inline"),
        ({"username": "zoë", "password": "pw"}, f"Basic {b64encode('zoë:pw'.encode()).decode()}"),
        ({"username": "ann", "exec": UNUSED_PLUGIN}, f"Basic {b64encode(b'ann:').decode()}"),
    ],
)
def test_the_credential_that_is_sent(connects, api, configure, tmp_path, user, authorization):
    (tmp_path / "token").write_text("from-file\n")
    configure(user)
    assert connects()
    assert api.asked[0].headers["Authorization"] == authorization


def test_a_client_certificate_goes_before_a_plugin(connects, api, configure, authority, tmp_path):
    issued = authority.issue_cert("ann.test")
    issued.private_key_pem.write_to_path(tmp_path / "key")
    certificate = encoded(issued.cert_chain_pems[0])
    configure({"client-certificate-data": certificate, "client-key": "key", "exec": UNUSED_PLUGIN})
    assert connects()
    assert (api.asked[0].client, api.asked[0].token) == ("ann.test", "")


def test_rotated_files_are_used_at_once(api, configure, authority, tmp_path):
    def rotate(name):
        authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(tmp_path / "pair")
        (tmp_path / "token").write_text(name)

    rotate("old.test")
    client = ApiServer(configure({"client-certificate": "pair", "client-key": "pair", "tokenFile": "token"}))
    client.version()
    rotate("new.test")
    client.version()
    assert [(asked.client, asked.token) for asked in api.asked] == [("old.test",) * 2, ("new.test",) * 2]


@pytest.mark.parametrize(
    ("user", "cluster", "said"),
    [
        ({"token": "t", "as-groups": ["dev"]}, {}, "need a user to impersonate"),
        ({"token": "t", "as-uid": "42"}, {}, "need a user to impersonate"),
        ({"token": "hunter2", "username": "ann"}, {}, "sets both a token and a username"),
        ({"token": "hunter2\nX-Other: 1"}, {}, "Authorization header a value with a line break"),
        ({"token": ["hunter2"]}, {}, r"Expected `str`, got `array` - at `\$.token`"),
        ({"token": "t", "as": "ann", "as-groups": "hunter2"}, {}, "Expected `array`, got `str`"),
        ({"tokenFile": "absent"}, {}, "tokenFile: cannot read .*absent"),
        ({"tokenFile": os.devnull}, {}, "is empty"),
        ({"auth-provider": {"name": "azure", "config": {"access-token": "hunter2"}}}, {}, "your cloud's exec plugin"),
        ({"auth-provider": {"name": "oidc"}, "exec": UNUSED_PLUGIN}, {}, "both auth-provider and exec"),
        ({"client-certificate-data": "AAAA"}, {}, "without a client-key"),
        ({"client-certificate-data": "AAAA", "client-key-data": "hunter2"}, {}, "client-key: the data is not base64"),
        ({"client-certificate-data": "AAAA", "client-key-data": "hunter22"}, {}, "not a matching, unencrypted PEM"),
        ({"client-certificate-data": "AAAA", "client-key": "-----BEGIN\nhunter2"}, {}, "cannot read that file"),
        (None, {"certificate_authority": "config"}, "sets both certificate-authority and"),
        (None, {"certificate_authority_data": "hunter22"}, "authority is not a certificate"),
        (None, {"insecure_skip_tls_verify": "false", "certificate_authority_data": None}, "Expected `bool`"),
    ],
)
def test_what_kubectl_refuses_is_refused_without_quoting_it(api, configure, kubectl, user, cluster, said):
    configure(user, **cluster)
    with pytest.raises(InputError, match=said) as caught:
        ApiServer().version()
    assert "hunter2" not in str(caught.value)
    assert (subprocess.run(kubectl, stdin=subprocess.DEVNULL).returncode, api.asked) == (1, [])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda config: config["users"].clear(), 'has no user "me", which the context "first" names'),
        (lambda config: config["clusters"].clear(), 'has no cluster "first"'),
        (lambda config: config["users"].extend(config["users"]), "two of its users have the same name"),
        (lambda config: config["clusters"][0]["cluster"].pop("server"), "missing required field `server`"),
        (lambda config: config["clusters"][0]["cluster"].update(server="127.0.0.1:1"), "starts with https:// or"),
        (lambda config: config["clusters"][0]["cluster"].update(server="https://a:b@127.0.0.1:1"), "without a user"),
    ],
)
def test_nothing_is_guessed_about_a_context_that_is_not_whole(configure, change, said):
    path = Path(configure())
    change(config := json.loads(path.read_text()))
    path.write_text(json.dumps(config))
    with pytest.raises(InputError, match=said):
        ApiServer()


@pytest.mark.parametrize("value", ["*hunter2", "!hunter2 x", "{{hunter2}}", "!!int hunter2", "!!bool hunter2", "\0"])
def test_a_yaml_error_quotes_nothing(tmp_path, value):
    (tmp_path / "config").write_text(f"users:\n- user:\n    token: {value}\n")
    with pytest.raises(InputError, match=r"config: (line 3|it) is not valid YAML\Z"):
        ApiServer()


def test_files_merge_with_the_first_name_winning_and_paths_relative_to_each(
    connects, api, authority, tmp_path, monkeypatch
):
    documents = {
        "empty": None,
        "contexts": {"current-context": "c", "users": None, "contexts": [named("context", cluster="c", user="c")]},
        "users": {"current-context": "other", "users": [named("user", tokenFile="token")]},
        "clusters": {"clusters": [named("cluster", server=api.url, **{"certificate-authority": "ca"})]},
        "later": {"users": [named("user", token="later")], "clusters": [named("cluster", server=f"{api.url}/later")]},
    }
    for name, document in documents.items():
        (tmp_path / name).mkdir()
        text = json.dumps(document, indent="\t") if name == "users" else yaml.safe_dump(document) if document else ""
        (tmp_path / name / "config").write_text(text)
    (tmp_path / "users" / "token").write_text("first")
    authority.cert_pem.write_to_path(tmp_path / "clusters" / "ca")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["", *(f"{name}/config" for name in ("absent", *documents))]))
    monkeypatch.chdir(tmp_path)
    assert connects()
    assert (api.asked[0].path, api.asked[0].token) == ("/version", "first")


def named(kind, **fields):
    return {"name": "c", kind: fields}


@pytest.mark.parametrize("disabled", [True, False])
def test_compression_can_be_turned_off(connects, api, configure, disabled):
    configure(disable_compression=disabled)
    assert connects()
    assert (api.asked[0].headers["Accept-Encoding"] == "gzip") is not disabled


def test_a_refused_token_is_read_again_but_another_server_is_not_followed(api, configure, tmp_path):
    serve = api.answer
    api.answer = lambda asked: serve(asked) if asked.token == "new" else 401
    renewed, moved = ApiServer(configure({"token": "old"})), ApiServer()
    configure({"token": "new"})
    assert renewed.version() == "v1.33.4"
    write_kubeconfig(tmp_path / "config", {"token": "new"}, first=f"{api.url}/other")
    with pytest.raises(InputError, match="the context first now names another server"):
        moved.version()
    assert [asked.token for asked in api.asked] == ["old", "new", "old"]
