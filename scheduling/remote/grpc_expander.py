"""cluster-autoscaler's grpc expander: a server of the operator's own narrows the options. It needs `schedviz[grpc]`."""

import re
import ssl
from collections.abc import Container, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from scheduling.autoscale.expanders import Context, Narrowed, Option
from scheduling.autoscale.expanders.base import Expander
from scheduling.kube.errors import InputError

_DEADLINE_SECONDS = 5
_CHANNEL_OPTIONS = (("grpc.max_receive_message_length", 128 * 2**20), ("grpc.enable_http_proxy", 0))
_ADDRESS = re.compile(r"(?!unix:|unix-abstract:|vsock:)(\[[0-9a-fA-F:]+\]|[A-Za-z0-9.-]+):\d{1,5}", re.A)


class GrpcExpander:
    """As upstream, a failed call passes every option, and an empty reply passes none."""

    def __init__(self, address: str, certificate: bytes) -> None:
        """`certificate` is the PEM of the authority that signed the server's."""
        if not certificate:
            raise InputError("GRPC Expander Cert not specified, insecure connections not allowed")
        if not _ADDRESS.fullmatch(address):
            raise InputError(f"the grpc expander's address must be HOST:PORT, not {address[:100]!r}")
        if not find_spec("grpc"):
            raise InputError("the grpc expander is an optional feature; install schedviz[grpc]")
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificate.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise InputError("the grpc expander's certificate is not in PEM form") from None
        self._address, self._certificate = address, certificate

    def __call__(self, options: Sequence[Option], context: Context) -> Narrowed:
        import grpc

        from scheduling.remote.grpc_messages import METHOD, message_class

        request, credentials = _request(options), grpc.ssl_channel_credentials(self._certificate)
        try:
            with grpc.secure_channel(self._address, credentials, _CHANNEL_OPTIONS) as channel:
                call = channel.unary_unary(
                    METHOD, type(request).SerializeToString, message_class("BestOptionsResponse").FromString
                )
                chosen = {option.nodeGroupId for option in call(request, timeout=_DEADLINE_SECONDS).options}
        except grpc.RpcError as error:
            why = f"{error.code().name}: {(error.details() or '')[:200]}"
            return Narrowed(
                options, notes=[f"The grpc expander at {self._address} failed, so it dropped nothing ({why})."]
            )
        kept = [option for option in options if option.group.id in chosen]
        if chosen and not kept:
            return Narrowed(options, notes=["The grpc expander named only unknown groups, so it dropped nothing."])
        return Narrowed(kept)


def _request(options: Sequence[Option]) -> Any:
    """Builds the request, with pods and nodes both as messages and as bytes, which servers of any release can read."""
    from scheduling.remote.grpc_messages import message_class, object_message

    request = message_class("BestOptionsRequest")()
    for option in options:
        pods, node = [object_message(pod.manifest) for pod in option.pods], object_message(option.node.manifest)
        request.options.add(
            nodeGroupId=option.group.id,
            nodeCount=option.count,
            pod=pods,
            podBytes=[pod.SerializeToString() for pod in pods],
        )
        request.nodeMap[option.group.id].CopyFrom(node)
        request.nodeBytesMap[option.group.id] = node.SerializeToString()
    return request


def grpc_expander_if_in(names: Container[str], url: str, certificate_file: str | None) -> dict[str, Expander]:
    """Returns the custom expanders of a chain: the gRPC one, if the chain names it."""
    try:
        certificate = Path(certificate_file).read_bytes() if certificate_file and "grpc" in names else b""
    except OSError as error:
        raise InputError(
            f"the gRPC expander's certificate {certificate_file} cannot be read: {error.strerror}"
        ) from None
    return {"grpc": GrpcExpander(url, certificate)} if "grpc" in names else {}
