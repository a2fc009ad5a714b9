"""API tokens. They are long and random, so one round of SHA-256 is enough to store them safely."""

import hashlib
import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.utils import timezone

from scheduling.models import ApiToken

PREFIX = "sv_"  # tells them from other bearer tokens that a proxy passes on, and lets secret scanners find them


def issue(user: User, name: str, days: int | None = None) -> str:
    token, now = PREFIX + secrets.token_urlsafe(32), timezone.now()
    expiry = now + timedelta(days=days) if days else None
    ApiToken.objects.create(user=user, name=name, digest=_digest(token), created_at=now, expires_at=expiry)
    return token


def owner_of(token: str) -> User | None:
    valid = ApiToken.objects.filter(digest=_digest(token), user__is_active=True).exclude(expires_at__lte=timezone.now())
    found = valid.select_related("user").first()
    return found.user if found else None


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
