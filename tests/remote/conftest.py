"""A server with TLS on loopback, and two clients to compare on it: ours and a real kubectl."""

import ssl
import subprocess

import pytest
import trustme

from scheduling.kube.errors import InputError
from scheduling.remote.apiserver import ApiServer
from tests.lab.controlplane import DEFAULT_VERSION, programs
from tests.remote.stand_in import StandIn, empty_cluster, encoded, server_tls, write_kubeconfig


@pytest.fixture(autouse=True)
def _no_settings_of_this_machine(monkeypatch, tmp_path):
    for name in ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.setenv("KUBERC", "off")


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture(scope="session")
def tls(authority):
    """Takes a client certificate if there is one. 0.0.0.0 leads to loopback too, but clients do not treat it so."""
    context = server_tls(authority.issue_cert("127.0.0.1", "0.0.0.0", "localhost"))
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_OPTIONAL
    return context


@pytest.fixture
def api(tls):
    with StandIn(empty_cluster, tls) as server:
        yield server


@pytest.fixture
def configure(api, authority, tmp_path):
    """Writes the file that KUBECONFIG names. A cluster field of None is left out."""

    def configure(user=None, **fields):
        fields = {"certificate_authority_data": encoded(authority.cert_pem), **fields}
        cluster = {name.replace("_", "-"): value for name, value in fields.items() if value is not None}
        return write_kubeconfig(tmp_path / "config", user, cluster=cluster, first=api.url)

    return configure


@pytest.fixture
def kubectl(tmp_path):
    """A command that asks for /version."""
    if not (program := programs(DEFAULT_VERSION) / "kubectl").exists():
        pytest.skip(f"needs kubectl: python -m tests.lab.controlplane install {DEFAULT_VERSION}")
    return [program, f"--cache-dir={tmp_path / 'cache'}", "version"]


@pytest.fixture(params=["schedviz", "kubectl"])
def connects(request):
    """Says whether the client gets /version. A test that uses it runs with each, so kubectl checks what it expects."""

    def by_schedviz():
        try:
            return ApiServer().version() == "v1.33.4"
        except InputError as error:
            print(error)
            return False

    if request.param == "schedviz":
        return by_schedviz
    command = request.getfixturevalue("kubectl")
    return lambda: subprocess.run(command, stdin=subprocess.DEVNULL).returncode == 0
