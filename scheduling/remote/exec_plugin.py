"""Runs a kubeconfig's credential plugin. Its prompts and errors go straight to standard error, as under kubectl."""

import math
import os
import shutil
import subprocess
from base64 import b64encode
from datetime import datetime

import msgspec
from msgspec import Struct

from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.remote.kubeconfig import ClusterConfig, ExecConfig, SelectedContext

_GROUP = "client.authentication.k8s.io"


class Credential(Struct, frozen=True):
    authorization: str = ""  # the header's value
    certificate: bytes = b""
    key: bytes = b""
    expires: float = 0  # when to fetch it again, as a Unix time


class _Status(Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _Output(Struct, rename="camel"):
    api_version: str
    status: _Status


def run(plugin: ExecConfig, selection: SelectedContext) -> Credential:
    def failure(problem: str) -> InputError:
        return InputError(f"the credential plugin {plugin.command} {problem}")

    if plugin.api_version not in (f"{_GROUP}/v1", f"{_GROUP}/v1beta1"):
        raise failure(f"needs the apiVersion {_GROUP}/v1 or v1beta1")
    if plugin.interactive_mode not in ("Never", "IfAvailable", "Always"):
        raise failure("needs the interactiveMode Never, IfAvailable or Always")
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise failure("needs a terminal (interactiveMode: Always), and standard input is not one")
    entry = selection.user_entry
    program = shutil.which(entry.file.parent / plugin.command if entry and os.sep in plugin.command else plugin.command)
    if program is None:
        raise failure(f"is not installed, or is not executable. {plugin.install_hint}".strip())
    cluster = {"cluster": _cluster_info(selection.cluster)} if plugin.provide_cluster_info else {}
    info = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive, **cluster}}
    variables = {variable.name: variable.value for variable in plugin.env}
    try:
        done = subprocess.run(
            [program, *plugin.args],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": msgspec.json.encode(info).decode()},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
    except OSError as error:
        raise failure(f"cannot be run: {error.strerror}") from None
    if done.returncode:
        raise failure(f"failed with exit code {done.returncode}")
    try:
        output = msgspec.json.decode(done.stdout, type=_Output)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise failure("did not print an ExecCredential") from None
    status = output.status
    token, certificate, key = status.token, status.client_certificate_data or "", status.client_key_data or ""
    if output.api_version != plugin.api_version:
        raise failure(f"answered in another apiVersion than {plugin.api_version}")
    if bool(certificate) != bool(key) or not (token or certificate):
        raise failure("gave neither a token nor a certificate with its key")
    expires = status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf
    return Credential(f"Bearer {token.strip()}" if token else "", certificate.encode(), key.encode(), expires)


def _cluster_info(cluster: ClusterConfig) -> Manifest:
    fields = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": b64encode(cluster.authority()).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.get("extension") for each in cluster.extensions if each.get("name") == f"{_GROUP}/exec"), None)
    return {key: value for key, value in fields.items() if value} | {"config": config}
