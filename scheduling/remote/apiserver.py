"""A client for one API server. It can only GET."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, cast

import msgspec
import urllib3
from urllib3.exceptions import HTTPError, InsecureRequestWarning, InvalidHeader, ProtocolError
from urllib3.util import parse_url

from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.remote.credentials import Login
from scheduling.remote.exec_plugin import Credential
from scheduling.remote.transport import open_pool, proxy_for, reason_of, tls_context

_CONNECT_SECONDS = 10
_RETRIES = 10  # as many as kubectl makes
_LONGEST_WAIT_SECONDS = 3600


class ApiError(InputError):
    """`status` is the HTTP status, or 0 if no answer came. `retry_after` is the seconds to wait, if waiting helps."""

    def __init__(self, text: str, status: int = 0, retry_after: float | None = None) -> None:
        super().__init__(text)
        self.status, self.retry_after = status, retry_after


class ApiServer:
    """Logs in when it is made. Safe to share between threads."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._login = Login(kubeconfig, context)
        self.url = self._login.selection.cluster.server.rstrip("/")
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._streams: set[urllib3.BaseHTTPResponse] = set()
        self._pool, self._pool_settings = urllib3.PoolManager(), object()
        self._pool_for(self._login.credential())

    def version(self, seconds: float = 15) -> str:
        return str(self.get("/version", seconds=seconds).get("gitVersion", ""))

    def get(self, path: str, query: Mapping[str, str] | None = None, seconds: float = 90, form: Any = dict) -> Manifest:
        """Decodes the answer as `form`. It asks again if the server says when to, or if the connection breaks."""
        closed, retries = self._closed, _RETRIES
        while True:
            try:
                with self._as_api_errors():
                    return self._decode(self._open(path, query or {}, seconds).data, form)
            except ApiError as error:
                if error.retry_after is None or not retries or closed.wait(error.retry_after):
                    raise
            retries -= 1

    @contextmanager
    def stream(self, path: str, query: Mapping[str, str], seconds: float) -> Iterator[Iterator[Manifest]]:
        """Gives the documents of a watch as they come. `seconds` of silence count as a broken connection."""
        with self._as_api_errors():
            response = self._open(path, query, seconds)
            self._streams.add(response)
            try:
                yield self._documents(response)
            finally:
                self._streams.discard(response)
                response.close()
                response.release_conn()

    def close(self) -> None:
        """Ends the open watches and the waits for a retry, from any thread. Later requests still work."""
        closed, self._closed = self._closed, threading.Event()
        closed.set()
        for response in list(self._streams):
            with suppress(OSError, ValueError, RuntimeError):  # it has just ended by itself
                response.shutdown()
        self._pool.clear()

    def _pool_for(self, credential: Credential) -> urllib3.PoolManager:
        """Returns the connection pool. A new certificate needs a new one, since a connection keeps its first."""
        cluster = self._login.selection.cluster
        with self._lock:
            if (settings := (cluster, credential.certificate, credential.key)) != self._pool_settings:
                if insecure := cluster.insecure_skip_tls_verify:
                    urllib3.disable_warnings(InsecureRequestWarning)
                context = tls_context(cluster.authority(), credential.certificate, credential.key, insecure)
                self._pool = open_pool(parse_url(self.url), context, cluster.proxy_url, cluster.tls_server_name)
                self._pool_settings = settings
            return self._pool

    def _open(self, path: str, query: Mapping[str, str], seconds: float) -> urllib3.BaseHTTPResponse:
        credential = self._login.credential()
        response = self._request(path, query, seconds, credential)
        if response.status == 401:
            response.drain_conn()
            self._login.refused(credential)
            response = self._request(path, query, seconds, self._login.credential())
        if (status := response.status) != 200:
            text = f"the API server at {self.url} answered {status}: {_message_of(response)}"
            raise ApiError(text, status, _retry_after(response))
        return response

    def _request(
        self, path: str, query: Mapping[str, str], seconds: float, credential: Credential
    ) -> urllib3.BaseHTTPResponse:
        headers = urllib3.HTTPHeaderDict({"Accept": "application/json", "User-Agent": "schedviz"})
        if not self._login.selection.cluster.disable_compression:
            headers["Accept-Encoding"] = "gzip"
        headers.extend(self._login.headers(credential))
        return self._pool_for(credential).request(
            "GET",
            self.url + path,
            fields=query,
            headers=headers,
            timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=seconds),
            retries=False,
            redirect=False,
            preload_content=False,
        )

    def _documents(self, response: urllib3.BaseHTTPResponse) -> Iterator[Manifest]:
        unfinished = b""
        while chunk := response.read1(1 << 16):
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            yield from map(self._decode, filter(None, lines))

    def _decode(self, data: bytes, form: Any = dict) -> Manifest:
        try:
            return cast(Manifest, msgspec.json.decode(data, type=form))
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise ApiError(f"the server at {self.url} does not answer as a Kubernetes API server does") from None

    @contextmanager
    def _as_api_errors(self) -> Iterator[None]:
        try:
            yield
        except (HTTPError, OSError) as error:
            proxy = proxy_for(parse_url(self.url), self._login.selection.cluster.proxy_url)
            route = f"{self.url} through the proxy {proxy.netloc}" if proxy else self.url
            wait = 1 if isinstance(error, ProtocolError) else None
            raise ApiError(f"cannot reach the API server at {route}: {reason_of(error)}", 0, wait) from None


def _retry_after(response: urllib3.BaseHTTPResponse) -> float | None:
    if response.status == 429 or response.status >= 500:
        with suppress(InvalidHeader):
            if (seconds := urllib3.Retry().get_retry_after(response)) is not None:
                return min(seconds, _LONGEST_WAIT_SECONDS)
    return None


def _message_of(response: urllib3.BaseHTTPResponse) -> str:
    """Returns the message of a Status object. A proxy may send anything else."""
    with suppress(ValueError, TypeError, KeyError):
        return " ".join(str(response.json()["message"]).split())[:400]
    return response.reason or "no reason given"
