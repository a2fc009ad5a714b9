"""Logging in through an OpenID Connect provider. The library speaks the protocol; this adds discovery and groups."""

import logging
from datetime import timedelta
from typing import Any
from urllib.parse import quote_plus

import jwt
import requests
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.core.cache import cache
from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from mozilla_django_oidc.auth import OIDCAuthenticationBackend
from mozilla_django_oidc.utils import import_from_settings
from mozilla_django_oidc.views import OIDCAuthenticationCallbackView, OIDCAuthenticationRequestView

from scheduling.services.access import people

_DISCOVERY_SECONDS = 3600
_CLOCK_SKEW_SECONDS = 60
_FAILURES = (requests.RequestException, jwt.PyJWTError, SuspiciousOperation, KeyError)

log = logging.getLogger(__name__)


class Backend(OIDCAuthenticationBackend):  # type: ignore[misc]
    def __init__(self) -> None:
        """Looks nothing up: Django makes a backend for every request, and sessions must work with the provider down."""

    def authenticate(self, request: HttpRequest | None, **arguments: Any) -> Any:
        super().__init__()
        return super().authenticate(request, **arguments)

    @staticmethod
    def get_settings(name: str, *default: object) -> Any:
        endpoints = {
            "OIDC_OP_AUTHORIZATION_ENDPOINT": "authorization_endpoint",
            "OIDC_OP_TOKEN_ENDPOINT": "token_endpoint",
            "OIDC_OP_USER_ENDPOINT": "userinfo_endpoint",
            "OIDC_OP_JWKS_ENDPOINT": "jwks_uri",
        }
        return _provider()[endpoints[name]] if name in endpoints else import_from_settings(name, *default)

    def get_user(self, user_id: int) -> User | None:
        return User.objects.filter(id=user_id, is_active=True).first()

    def get_token(self, payload: dict[str, str]) -> Any:
        """Exchanges the code, sending the secret in each way that the provider offers until one is accepted.

        A provider lists the ways for all its clients, and may hold this client to one of them.
        """
        client = {name: payload.pop(name) for name in ("client_id", "client_secret")}
        ways: dict[str, dict[str, Any]] = {
            "client_secret_post": {"data": payload | client},
            "client_secret_basic": {"data": payload, "auth": tuple(map(quote_plus, client.values()))},  # RFC 6749 2.3.1
        }
        offered = [way for way in ways if way in _listed(_provider().get("token_endpoint_auth_methods_supported"))]
        refusals = []
        for way in offered or ways:
            response = requests.post(self.OIDC_OP_TOKEN_ENDPOINT, timeout=settings.OIDC_TIMEOUT, **ways[way])
            if response.ok:
                return response.json()
            refusals.append(f"{way} got {response.status_code} {response.text[:200]!r}")
        raise SuspiciousOperation(f"the provider gave no token: {'; '.join(refusals)}")

    def get_payload_data(self, token: str, key: jwt.PyJWK) -> dict[str, Any]:
        """Checks the token's signature and times. The library's own check allows the two clocks no difference."""
        algorithms = [settings.OIDC_RP_SIGN_ALGO]
        return jwt.decode(token, key, algorithms, options={"verify_aud": False}, leeway=_CLOCK_SKEW_SECONDS)

    def get_or_create_user(self, access_token: str, id_token: str, payload: dict[str, Any]) -> User | None:
        # The signature, the times and the nonce are checked by now, but not whom the token is from and for.
        if payload.get("iss") != _provider()["issuer"] or settings.OIDC_RP_CLIENT_ID not in _listed(payload.get("aud")):
            raise SuspiciousOperation("the ID token is from another issuer, or for another client")
        details = self.get_userinfo(access_token, id_token, payload)
        if details.get("sub") != payload.get("sub"):
            raise SuspiciousOperation("the user's details are about someone else")
        claims = details | payload
        name = claims.get(settings.OIDC_USERNAME_CLAIM)
        if not isinstance(name, str):
            raise SuspiciousOperation(f"the provider sent no {settings.OIDC_USERNAME_CLAIM} claim")
        if settings.OIDC_USERNAME_CLAIM == "email" and claims.get("email_verified", True) not in (True, "true"):
            raise SuspiciousOperation("the provider has not verified the email address")
        return people.admit(name, _listed(claims.get(settings.OIDC_GROUPS_CLAIM)))


class Start(OIDCAuthenticationRequestView):  # type: ignore[misc]
    get_settings = staticmethod(Backend.get_settings)


class Callback(OIDCAuthenticationCallbackView):  # type: ignore[misc]
    def login_success(self) -> Any:
        response = super().login_success()
        # A fixed end, or each later write to the session would prolong it, and with it the groups of this login.
        self.request.session.set_expiry(timedelta(seconds=settings.SESSION_COOKIE_AGE))
        return response

    def login_failure(self) -> HttpResponse:
        return _failed(self.request)


def start(request: HttpRequest) -> HttpResponse:
    return _attempt(Start, request)


def callback(request: HttpRequest) -> HttpResponse:
    return _attempt(Callback, request)


def _attempt(view: Any, request: HttpRequest) -> HttpResponse:
    try:
        response: HttpResponse = view.as_view()(request)
    except _FAILURES as error:
        log.warning("An OIDC login failed: %s: %s", type(error).__name__, error)
        return _failed(request)
    return response


def _failed(request: HttpRequest) -> HttpResponse:
    messages.error(request, "The login did not succeed. The server's log says why.")
    return redirect("login")


def _provider() -> dict[str, str]:
    def discover() -> Any:
        issuer = settings.OIDC_ISSUER.rstrip("/")
        response = requests.get(f"{issuer}/.well-known/openid-configuration", timeout=settings.OIDC_TIMEOUT)
        response.raise_for_status()
        if response.json()["issuer"].rstrip("/") != issuer:
            raise SuspiciousOperation(f"the provider calls itself {response.json()['issuer']}, not {issuer}")
        return response.json()

    provider: dict[str, str] = cache.get_or_set("oidc-provider", discover, _DISCOVERY_SECONDS) or {}
    return provider


def _listed(claim: object) -> list[str]:
    return [item for item in (claim if isinstance(claim, list) else [claim]) if isinstance(item, str)]


urlpatterns = [
    path("start/", start, name="oidc_authentication_init"),
    path("callback/", callback, name="oidc_authentication_callback"),
]
