"""The `oidc` auth-provider of a kubeconfig: an ID token, renewed with a refresh token that may be good only once."""

import logging
import time
from base64 import urlsafe_b64decode
from contextlib import ExitStack, suppress
from typing import TypeVar
from urllib.parse import quote_plus, urlencode

import msgspec
import urllib3
from filelock import SoftFileLock, Timeout
from msgspec import Struct

from scheduling.kube.errors import InputError
from scheduling.remote.kubeconfig import NamedEntry, provider_settings, save_provider_settings
from scheduling.remote.transport import checked_url, open_pool, read_pem, reason_of, tls_context

log = logging.getLogger(__name__)

T = TypeVar("T")
_EARLY_SECONDS = 10  # so that a token does not expire on its way to the server
_LOCK_SECONDS = _REQUEST_SECONDS = 30


class _Claims(Struct):
    exp: float = 0


class _Discovery(Struct):
    token_endpoint: str = ""


class _Tokens(Struct):
    id_token: str | None = None
    refresh_token: str | None = None


class OidcTokens:
    def __init__(self, user: NamedEntry, settings: dict[str, str]) -> None:
        self._user = user
        self._settings = self._last_read = settings

    def id_token(self) -> str:
        """Returns an ID token that has not expired. New tokens are saved in the kubeconfig, where kubectl looks."""
        if self._has_expired():
            with ExitStack() as stack:
                self._lock(stack)
                if (stored := provider_settings(self._user)) != self._last_read:  # another program has renewed them
                    self._settings = self._last_read = stored
                if self._has_expired():
                    self._renew()
        return self._settings["id-token"]

    def _has_expired(self) -> bool:
        with suppress(LookupError, ValueError, msgspec.DecodeError):
            claims = urlsafe_b64decode(self._settings["id-token"].split(".")[1] + "==")
            return msgspec.json.decode(claims, type=_Claims).exp <= time.time() + _EARLY_SECONDS
        return True

    def _lock(self, stack: ExitStack) -> None:
        """Takes kubectl's lock file, so that two processes do not spend the same refresh token."""
        path = f"{self._user.file}.lock"
        try:
            stack.enter_context(SoftFileLock(path, timeout=_LOCK_SECONDS))
        except Timeout:
            raise InputError(f"cannot renew the OIDC token while {path} exists; delete it if it is stale") from None
        except OSError:
            pass  # the folder is read-only

    def _renew(self) -> None:
        tokens = self._refresh()
        new = {"id-token": tokens.id_token, "refresh-token": tokens.refresh_token}
        changes = {key: value for key, value in new.items() if value and value != self._settings.get(key)}
        self._settings = self._settings | changes
        try:
            save_provider_settings(self._user, {key: self._settings[key] for key in new if key in self._settings})
            self._last_read = self._settings
        except OSError as error:
            if "refresh-token" in changes:
                text = "Cannot save the new OIDC refresh token in %s (%s). You will have to log in again after this."
                log.warning(text, self._user.file, error.strerror)
        if not tokens.id_token:
            raise InputError("the OIDC provider renewed the login, but gave no ID token")

    def _refresh(self) -> _Tokens:
        settings = self._settings
        if lacking := [key for key in ("idp-issuer-url", "client-id", "refresh-token") if not settings.get(key)]:
            raise InputError(f"the OIDC id-token has expired, and there is no {lacking[0]} to renew it; log in again")
        issuer = settings["idp-issuer-url"].rstrip("/")
        found = self._request(f"{issuer}/.well-known/openid-configuration", {}, {})
        url = _decoded(found, _Discovery).token_endpoint
        grant = {"grant_type": "refresh_token", "refresh_token": settings["refresh-token"]}
        client, secret = settings["client-id"], settings.get("client-secret", "")
        basic = urllib3.make_headers(basic_auth=f"{quote_plus(client)}:{quote_plus(secret)}")
        response = self._request(url, grant, basic)
        if response.status != 200:  # some providers take the client's credentials only in the form
            in_form = {"client_id": client} | ({"client_secret": secret} if secret else {})
            response = self._request(url, grant | in_form, {})
        return _decoded(response, _Tokens)

    def _request(self, url: str, form: dict[str, str], headers: dict[str, str]) -> urllib3.BaseHTTPResponse:
        """Posts the form, or with an empty one gets the page."""
        address, key = checked_url(url, "the OIDC provider's address", ("https", "http")), "idp-certificate-authority"
        authority = read_pem(self._settings.get(f"{key}-data", ""), self._settings.get(key, ""), key)
        body = urlencode(form) or None
        if body:
            headers = headers | {"Content-Type": "application/x-www-form-urlencoded"}
        try:
            with open_pool(address, tls_context(authority)) as pool:
                method = "POST" if body else "GET"
                return pool.request(method, url, body=body, headers=headers, timeout=_REQUEST_SECONDS, retries=False)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise InputError(f"cannot reach the OIDC provider at {address.netloc}: {reason_of(error)}") from None


def _decoded(response: urllib3.BaseHTTPResponse, form: type[T]) -> T:
    if response.status != 200:
        raise InputError(f"the OIDC provider answered {response.status} when asked to renew the id-token; log in again")
    try:
        return msgspec.json.decode(response.data, type=form)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise InputError("the idp-issuer-url does not answer as an OIDC provider does") from None
