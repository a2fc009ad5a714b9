"""Which address a request came from. X-Forwarded-For is believed only as far as trusted proxies wrote it."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address

from django.conf import settings
from django.http import HttpRequest

Address = IPv4Address | IPv6Address

_WITH_PORT = re.compile(r"\[(.+)\](?::\d+)?|([\d.]+):\d+")


def is_from_trusted_proxy(request: HttpRequest) -> bool:
    return _is_trusted(_parse(request.META.get("REMOTE_ADDR", "")))


def client_address(request: HttpRequest) -> str | None:
    """Returns the nearest hop that is not a trusted proxy. All that X-Forwarded-For has before it may be forged."""
    address = _parse(request.META.get("REMOTE_ADDR", ""))
    for hop in reversed(request.headers.get("X-Forwarded-For", "").split(",")):
        if not _is_trusted(address) or (earlier := _parse(hop.strip())) is None:
            break
        address = earlier
    return str(address) if address else None


def _is_trusted(address: Address | None) -> bool:
    return address is not None and any(address in network for network in settings.TRUSTED_PROXIES)


def _parse(text: str) -> Address | None:
    if match := _WITH_PORT.fullmatch(text):
        text = match[1] or match[2]
    try:
        address = ip_address(text.partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
