"""Who is locked out after too many wrong passwords. django-axes does the counting."""

from collections import defaultdict

from axes.models import AccessAttempt
from django.conf import settings
from django.db.models import Sum
from django.utils import timezone


def current() -> dict[str, list[str]]:
    """Returns, for each user name that is locked out, the addresses that it cannot log in from."""
    recent = AccessAttempt.objects.filter(attempt_time__gte=timezone.now() - settings.AXES_COOLOFF_TIME)
    counted = recent.values_list("username", "ip_address").annotate(failures=Sum("failures_since_start"))
    addresses = defaultdict(list)
    for name, address, _ in counted.filter(failures__gte=settings.AXES_FAILURE_LIMIT).order_by("ip_address"):
        addresses[name].append(address)
    return dict(addresses)


def lift(name: str) -> None:
    AccessAttempt.objects.filter(username=name).delete()
