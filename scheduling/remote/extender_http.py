"""Calls an extender over HTTP. No redirect is followed and no proxy used; a reply is bounded in size and in time."""

import time
from functools import cached_property
from urllib.parse import unquote

import msgspec
import urllib3

from scheduling.engine.errors import SchedulingError
from scheduling.kube.errors import InputError, printable
from scheduling.kube.manifest import Manifest
from scheduling.profiles.extenders.calls import ExtenderCall
from scheduling.profiles.extenders.config import ExtenderConfig, without_credentials
from scheduling.profiles.extenders.wire import answer_from, request_for
from scheduling.remote.transport import read_pem, tls_context

# A reply may echo the nodes that it was sent, perhaps indented.
_REPLY_GROWTH, _REPLY_ALLOWANCE = 4, 16 * 2**20
_CHUNK = 2**16


class HttpExtender:
    def __init__(self, config: ExtenderConfig) -> None:
        self._config = config

    def ask(self, question: ExtenderCall) -> Manifest:
        url = self._config.urls[question.verb]
        request = msgspec.json.encode(request_for(self._config, question))
        try:
            reply = msgspec.json.decode(self._post(url, request))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise _failure(url, f"the reply is not JSON: {error}") from None
        except (urllib3.exceptions.HTTPError, OSError, ValueError, InputError) as error:
            raise _failure(url, _cause(error)) from None
        return answer_from(self._config, question, reply)

    def _post(self, url: str, body: bytes) -> bytearray:
        timeout, parts = self._config.timeout_seconds, urllib3.util.parse_url(url)
        deadline = time.monotonic() + timeout
        headers = {"Content-Type": "application/json"}
        if parts.auth:
            headers |= urllib3.make_headers(basic_auth=unquote(parts.auth))
        if parts.scheme not in ("http", "https"):
            raise _failure(url, "urlPrefix must start with http:// or https://")
        response = (self._tls_pool if parts.scheme == "https" else self._plain_pool).request(
            "POST",
            url,
            body=body,
            headers=headers,
            timeout=urllib3.Timeout(total=timeout),
            redirect=False,
            retries=False,
            preload_content=False,
        )
        try:
            if response.status != 200:
                verb = url.rpartition("/")[2]
                shown = without_credentials(url)
                raise SchedulingError(f"failed {verb} with extender at URL {shown}, code {response.status}")
            reply, largest = bytearray(), _REPLY_GROWTH * len(body) + _REPLY_ALLOWANCE
            while chunk := response.read1(_CHUNK, decode_content=False):
                reply += chunk
                if len(reply) > largest:
                    raise _failure(url, f"the reply is larger than {largest // 2**20} MiB")
                if time.monotonic() > deadline:
                    raise TimeoutError
        except BaseException:
            response.close()
            raise
        finally:
            response.release_conn()
        return reply

    @cached_property
    def _plain_pool(self) -> urllib3.PoolManager:
        return urllib3.PoolManager()

    @cached_property
    def _tls_pool(self) -> urllib3.PoolManager:
        tls = self._config.tls
        authority, certificate, key = (
            read_pem(tls.get(f"{part}Data", ""), tls.get(f"{part}File", ""), f"tlsConfig.{part}")
            for part in ("ca", "cert", "key")
        )
        # kube-scheduler, too, checks no certificate under enableHTTPS unless it is given an authority.
        insecure = tls.get("insecure") or (self._config.enable_https and not authority)
        context, name = tls_context(authority, certificate, key, insecure), tls.get("serverName") or None
        return urllib3.PoolManager(ssl_context=context, cert_reqs=context.verify_mode, server_hostname=name)


def _cause(error: Exception) -> str:
    if isinstance(error, urllib3.exceptions.NewConnectionError):
        return str(getattr(error.__cause__, "strerror", None) or "no connection")
    if isinstance(error, TimeoutError | urllib3.exceptions.TimeoutError):
        return "no reply within httpTimeout"
    return str(error)[:300]


def _failure(url: str, cause: str) -> SchedulingError:
    return SchedulingError(printable(f'Post "{without_credentials(url)}": {cause}'))
