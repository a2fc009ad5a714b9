import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from scheduling.remote.apiserver import ApiServer
from tests.remote.stand_in import encoded
from tests.support.server import SCHEDVIZ, Process, run_schedviz

V1 = "client.authentication.k8s.io/v1"


@pytest.fixture
def plugin(tmp_path):
    """Makes a user whose plugin lies beside the kubeconfig. Its code may change `status` and `output`."""

    def plugin(code="", **fields):
        (tmp_path / "plugin").write_text(f"""#!{sys.executable}
import json, os, sys
info, status = json.loads(os.environ["KUBERNETES_EXEC_INFO"]), {{}}
output = {{"apiVersion": info["apiVersion"], "kind": "ExecCredential", "status": status}}
{code}
print(json.dumps(output))
""")
        (tmp_path / "plugin").chmod(0o700)
        return {"exec": {"apiVersion": V1, "command": "./plugin", "interactiveMode": "IfAvailable", **fields}}

    return plugin


@pytest.mark.parametrize("with_cluster", [True, False])
def test_what_a_plugin_is_given(connects, api, configure, plugin, authority, tmp_path, with_cluster):
    code = "status['token'] = json.dumps([sys.argv[1:], os.environ['TEAM'], os.environ['EMPTY'], os.getcwd(), info])"
    variables = [{"name": "TEAM", "value": "dev"}, {"name": "EMPTY", "value": ""}]
    authority.cert_pem.write_to_path(tmp_path / "ca")
    configure(
        plugin(code, args=["a b"], env=variables, provideClusterInfo=with_cluster),
        certificate_authority="ca",
        certificate_authority_data=None,
        tls_server_name="localhost",
        extensions=[{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "lab", "unset": None}}],
    )
    assert connects()
    cluster = {
        "server": api.url,
        "tls-server-name": "localhost",
        "certificate-authority-data": encoded(authority.cert_pem),
        "config": {"audience": "lab", "unset": None},
    }
    spec = {"interactive": False} | ({"cluster": cluster} if with_cluster else {})
    info = {"apiVersion": V1, "kind": "ExecCredential", "spec": spec}
    assert json.loads(api.asked[0].token) == [["a b"], "dev", "", str(Path.cwd()), info]


def issuing(authority, name, **status):
    issued = authority.issue_cert(name)
    status["clientCertificateData"] = issued.cert_chain_pems[0].bytes().decode()
    status["clientKeyData"] = issued.private_key_pem.bytes().decode()
    return f"status.update({status!r})"


def test_a_plugin_may_give_a_certificate_and_a_token(connects, api, configure, plugin, authority):
    configure(plugin(issuing(authority, "ann.test", token="t")))
    assert connects()
    assert (api.asked[0].client, api.asked[0].token) == ("ann.test", "t")


@pytest.mark.parametrize(("expiry", "used"), [("2001", "new.test"), ("2999", "old.test"), (None, "old.test")])
def test_a_plugins_certificate_is_kept_until_it_expires(api, configure, plugin, authority, expiry, used):
    timestamp = expiry and f"{expiry}-01-01T00:00:00Z"
    client = ApiServer(configure(plugin(issuing(authority, "old.test", expirationTimestamp=timestamp))))
    plugin(issuing(authority, "new.test"))
    client.version()
    assert api.asked[0].client == used


@pytest.mark.parametrize(
    ("code", "fields", "said"),
    [
        ("sys.exit(3)", {}, "failed with exit code 3"),
        ("output = 'hunter2'", {}, "did not print an ExecCredential"),
        ("", {}, "gave neither a token nor"),
        ("status.update(token='t', clientKeyData='hunter2')", {}, "gave neither a token nor"),
        ("status['token'] = 't'; output['apiVersion'] += 'beta1'", {}, "answered in another apiVersion"),
        ("status['token'] = 't'", {"apiVersion": f"{V1}alpha1"}, "needs the apiVersion"),
        ("status['token'] = 't'", {"interactiveMode": "Sometimes"}, "needs the interactiveMode"),
        ("status['token'] = 't'", {"interactiveMode": "Always"}, "needs a terminal"),
        ("", {"command": "./absent", "installHint": "Get it from\nyour admin."}, "Get it from\nyour admin."),
        ("", {"command": "absent-plugin", "installHint": "Get it from your admin."}, "Get it from your admin."),
    ],
)
def test_a_plugin_that_fails_is_never_replaced_by_an_anonymous_user(
    api, configure, plugin, kubectl, code, fields, said
):
    configure(plugin(code, **fields))
    result = run_schedviz("explain", stdin=subprocess.DEVNULL)
    assert (result.returncode, said in result.stderr, "hunter2" in result.stderr) == (2, True, False)
    assert (subprocess.run(kubectl, stdin=subprocess.DEVNULL).returncode, api.asked) == (1, [])


def test_a_plugins_messages_are_shown_while_it_runs(api, configure, plugin, tmp_path):
    os.mkfifo(tmp_path / "browser")
    code = f"print('Open the link', file=sys.stderr, flush=True); status['token'] = open('{tmp_path}/browser').read()"
    configure(plugin(f"import signal; signal.alarm(60); {code}"))
    with subprocess.Popen([*SCHEDVIZ, "explain"], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as command:
        assert command.stderr.readline() == b"Open the link\n"
        (tmp_path / "browser").write_text("from-browser")
    assert {asked.token for asked in api.asked} == {"from-browser"}


@pytest.mark.parametrize("client", ["schedviz", "kubectl"])
@pytest.mark.parametrize(
    ("mode", "token"), [("IfAvailable", "True:1234"), ("Always", "True:1234"), ("Never", "False:")]
)
def test_a_plugin_reads_the_terminal_although_output_is_piped(request, api, configure, plugin, client, mode, token):
    code = """status["token"] = f"{info['spec']['interactive']}:{sys.stdin.readline().strip()}" """
    configure(plugin(code, interactiveMode=mode))
    command = [*SCHEDVIZ, "explain"] if client == "schedviz" else request.getfixturevalue("kubectl")
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as typing, os.fdopen(terminal) as stdin:
        typing.write(b"1234\n")
        subprocess.run(command, stdin=stdin, capture_output=True)
    assert {asked.token for asked in api.asked} == {token}


def test_serve_refuses_a_plugin_that_its_watcher_could_never_run(configure, plugin, new_storage):
    configure(plugin("status['token'] = 't'", interactiveMode="Always"))
    with Process("serve", "--watch", "--port", "0", env=new_storage()) as serving:
        serving.wait_for_log("always needs a terminal; run `schedviz watch`")
        assert serving.process.wait() == 2
