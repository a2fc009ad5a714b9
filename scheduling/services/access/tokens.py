"""API tokens. They are long and random, so one round of SHA-256 is enough to store them safely."""

import hashlib
import secrets
from datetime import timedelta
from itertools import count

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from scheduling.kube.errors import InputError
from scheduling.models import ApiToken
from scheduling.services.access.activity import stamp

PREFIX = "sv_"  # tells them from other bearer tokens that a proxy passes on, and lets secret scanners find them


@transaction.atomic
def issue(user: User, name: str, days: int | None = None) -> str:
    """Makes a token and returns its text. A name that the user already has is refused, and so is a form sent twice."""
    User.objects.select_for_update().get(id=user.id)
    if user.api_tokens.filter(name=name).exists():
        raise InputError(f"You already have a token named {name}. Revoke it, or choose another name.")
    token, now = PREFIX + secrets.token_urlsafe(32), timezone.now()
    expiry = now + timedelta(days=days) if days else None
    user.api_tokens.create(name=name, ending=token[-4:], digest=_digest(token), created_at=now, expires_at=expiry)
    return token


def unused_name(user: User, name: str) -> str:
    """Returns the name, with a number after it if the user has a token of that name."""
    taken = set(user.api_tokens.values_list("name", flat=True))
    return next(free for number in count(1) if (free := name if number == 1 else f"{name} {number}") not in taken)


def authenticate(token: str) -> User | None:
    """Returns the owner of a valid token, and records that it was used."""
    valid = ApiToken.objects.filter(digest=_digest(token), user__is_active=True).exclude(expires_at__lte=timezone.now())
    if (found := valid.select_related("user").first()) is None:
        return None
    stamp(found, "last_used_at")
    return found.user


def has_expired(token: str) -> bool:
    return ApiToken.objects.filter(digest=_digest(token), expires_at__lte=timezone.now()).exists()


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
