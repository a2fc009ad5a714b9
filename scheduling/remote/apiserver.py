"""A client for one API server. It can only GET."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, cast

import msgspec
import urllib3

from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.remote.credentials import load_credentials

_CONNECT_SECONDS = 10
_CONNECTIONS = 40  # a watch holds one for each kind


class ApiError(InputError):
    """`status` is the HTTP status, or 0 if no answer came."""

    def __init__(self, text: str, status: int = 0) -> None:
        super().__init__(text)
        self.status = status


class ApiServer:
    """Safe to share between threads."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._kubeconfig, self._context = kubeconfig, context
        self._lock = threading.Lock()
        self._streams: set[urllib3.BaseHTTPResponse] = set()
        self._log_in()

    def version(self) -> str:
        return str(self.get("/version", seconds=15).get("gitVersion", ""))

    def get(self, path: str, query: Mapping[str, str] | None = None, seconds: float = 90, form: Any = dict) -> Manifest:
        """`form` is the type that the answer is decoded as."""
        with self._reaching():
            return self._decode(self._open(path, query or {}, seconds).data, form)

    @contextmanager
    def stream(self, path: str, query: Mapping[str, str], seconds: float) -> Iterator[Iterator[Manifest]]:
        """The documents of a watch, as they come. `seconds` of silence count as a broken connection."""
        with self._reaching():
            response = self._open(path, query, seconds)
            self._streams.add(response)
            try:
                yield self._documents(response)
            finally:
                self._streams.discard(response)
                response.close()
                response.release_conn()

    def close(self) -> None:
        """Ends the open watches, from any thread."""
        for response in list(self._streams):
            with suppress(OSError, ValueError, RuntimeError):  # it has just ended by itself
                response.shutdown()
        self._pool.clear()

    def _log_in(self) -> None:
        from kubernetes.client.rest import RESTClientObject

        # The context is kept, so that `kubectl config use-context` cannot move a watcher to another cluster.
        self._configuration, self._context = load_credentials(self._kubeconfig, self._context)
        self._configuration.connection_pool_maxsize = _CONNECTIONS
        self.url: str = self._configuration.host.rstrip("/")
        if not self._configuration.verify_ssl:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)  # the kubeconfig asks for it
        with self._reaching():
            self._pool: urllib3.PoolManager = RESTClientObject(self._configuration).pool_manager

    def _open(self, path: str, query: Mapping[str, str], seconds: float) -> urllib3.BaseHTTPResponse:
        used = self._configuration
        response = self._request(path, query, seconds)
        if response.status == 401:  # a token file was rotated, or a plugin's credential ran out
            response.drain_conn()
            with self._lock:
                if self._configuration is used:
                    self._log_in()
            response = self._request(path, query, seconds)
        if response.status != 200:
            raise ApiError(f"{self.url} answered {response.status}: {_complaint(response)}", response.status)
        return response

    def _request(self, path: str, query: Mapping[str, str], seconds: float) -> urllib3.BaseHTTPResponse:
        headers = {"Accept": "application/json", "Accept-Encoding": "gzip", "User-Agent": "schedviz"}
        with self._lock:  # asking for the token runs the credential plugin when it is due
            credentials = self._configuration.auth_settings().values()
        headers |= {entry["key"]: entry["value"].strip() for entry in credentials if entry["value"]}
        return self._pool.request(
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
            raise ApiError(f"{self.url} does not answer as a Kubernetes API server does") from None

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError) as error:
            cause = error.__cause__ or error
            reason = getattr(cause, "strerror", None) or str(cause)
            if isinstance(error, urllib3.exceptions.ProtocolError):
                reason = "the connection broke"
            raise ApiError(f"cannot reach the API server at {self.url}: {reason}") from None


def _complaint(response: urllib3.BaseHTTPResponse) -> str:
    """A Status object's message; a proxy may send anything."""
    with suppress(ValueError, TypeError, KeyError):
        return " ".join(str(response.json()["message"]).split())[:400]
    return response.reason or "no reason given"
