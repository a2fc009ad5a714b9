"""TLS and proxies, set up as Kubernetes' own clients set them up."""

import os
import ssl
import tempfile
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import urllib3
from urllib3.util import Url, parse_url

from scheduling.kube.errors import InputError

_CONNECTIONS = 100  # a watcher holds one for each kind, and urllib3 warns of each that it cannot keep
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")


def read_file(path: str, field: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        # A key that was pasted into the field for its file's name must not be printed.
        shown = path if len(path) < 200 and path.isprintable() else "that file"
        raise InputError(f"{field}: cannot read {shown}: {error.strerror}") from None


def read_pem(data: str, path: str, field: str) -> bytes:
    """Returns a certificate or key that is given in base64 or as a file, or nothing if it is not given."""
    try:
        return b64decode(data) if data else read_file(path, field) if path else b""
    except ValueError:
        raise InputError(f"{field}: the data is not base64") from None


def tls_context(authority: bytes, certificate: bytes = b"", key: bytes = b"", insecure: bool = False) -> ssl.SSLContext:
    """Builds a client's TLS context. Without an authority, it trusts the system's."""
    # Python's default context refuses an authority without key identifiers since 3.13, and many clusters have one.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the authority may be an intermediate one
    context.hostname_checks_common_name = False
    if insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        if authority:
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        else:
            context.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise InputError("the certificate authority is not a certificate in PEM form") from None
    if certificate and key:
        with tempfile.NamedTemporaryFile() as chain:  # the ssl module reads keys from files only
            chain.write(certificate + b"\n" + key)
            chain.flush()
            try:
                context.load_cert_chain(chain.name, password="")
            except ssl.SSLError:
                raise InputError("the client certificate and key are not a matching, unencrypted PEM pair") from None
    return context


def checked_url(text: str, what: str, schemes: Sequence[str]) -> Url:
    """Parses a URL with one of these schemes. The error does not quote it, since it may hold a password."""
    with suppress(ValueError):
        if (url := parse_url(text)).scheme in schemes and url.host:
            return url
    raise InputError(f"{what} must be a URL that starts with {' or '.join(f'{scheme}://' for scheme in schemes)}")


def open_pool(url: Url, context: ssl.SSLContext, proxy_url: str = "", server_name: str = "") -> urllib3.PoolManager:
    """Returns connections to this server, through the proxy that `proxy_for` chooses."""
    options: dict[str, Any] = {"maxsize": _CONNECTIONS, "ssl_context": context, "cert_reqs": context.verify_mode}
    if server_name and url.scheme == "https":
        options["server_hostname"] = server_name
    if (proxy := proxy_for(url, proxy_url)) is None:
        return urllib3.PoolManager(**options)
    name, password = map(unquote, (proxy.auth or "").partition(":")[::2])
    if proxy.scheme not in ("http", "https"):
        from urllib3.contrib.socks import SOCKSProxyManager

        # With socks5h the proxy resolves the server's name, as it does for kubectl under either scheme.
        return SOCKSProxyManager(f"socks5h://{proxy.netloc}", name or None, password or None, **options)
    login = urllib3.make_headers(proxy_basic_auth=f"{name}:{password}".encode().decode("latin-1")) if name else None
    return _ProxyManager(f"{proxy.scheme}://{proxy.netloc}", proxy_headers=login, proxy_ssl_context=context, **options)


def proxy_for(url: Url, proxy_url: str = "") -> Url | None:
    """Returns the proxy: always a kubeconfig's proxy-url, else the environment's but for loopback and NO_PROXY."""
    if proxy_url:
        return checked_url(proxy_url, "proxy-url", _PROXY_SCHEMES)
    variable, host = f"{url.scheme}_PROXY".upper(), (url.host or "").strip("[]")
    port = url.port or (443 if url.scheme == "https" else 80)
    proxy, exceptions = _variable(variable), _variable("NO_PROXY").lower().split(",")
    if not proxy or is_loopback(host) or any(_matches(entry.strip(), host, port) for entry in exceptions):
        return None
    return checked_url(proxy if "://" in proxy else f"http://{proxy}", variable, _PROXY_SCHEMES)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host.strip("[]")).is_loopback
    return host == "localhost"


def reason_of(error: BaseException) -> str:
    """Returns why a request got no answer, in a few plain words."""
    if isinstance(error, urllib3.exceptions.ProtocolError):
        return "the connection broke"
    if isinstance(error, urllib3.exceptions.ProxyError):
        return reason_of(error.original_error)
    if isinstance(error, urllib3.exceptions.ReadTimeoutError):  # also of the TLS handshake
        return "it accepts connections, but does not answer"
    cause = error.__cause__ or next((each for each in error.args if isinstance(each, OSError)), error)
    if isinstance(cause, TimeoutError):
        return "the connection timed out"
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {getattr(cause, 'verify_message', cause)}".removesuffix(".")
    if isinstance(cause, ssl.SSLEOFError | ssl.SSLZeroReturnError):
        return "it closed the connection without an answer"
    if isinstance(cause, ssl.SSLError) and (code := getattr(cause, "reason", None)):
        return f"no secure connection could be made: {code.replace('_', ' ').lower()}"
    return getattr(cause, "strerror", None) or str(cause)


class _ProxyManager(urllib3.ProxyManager):
    # For a plain HTTP server, ProxyManager's own would join repeated headers, and so make one group out of several.
    urlopen = urllib3.PoolManager.urlopen


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _matches(entry: str, host: str, port: int) -> bool:
    """Returns whether a NO_PROXY entry covers this server. urllib knows neither networks nor `*.domain`."""
    if entry == "*":
        return True
    name, _, entry_port = entry.rpartition(":") if entry.count(":") == 1 or "]:" in entry else (entry, "", "")
    if not name or entry_port not in ("", str(port)):
        return False
    try:
        address = ip_address(host)
    except ValueError:
        return host == name or host.endswith(name.removeprefix("*") if name.startswith((".", "*.")) else f".{name}")
    with suppress(ValueError):
        return address in ip_network(name.strip("[]"), strict=False)
    return False
