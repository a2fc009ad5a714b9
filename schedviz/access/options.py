"""Reading the settings of the login modes, with an error at start-up for what a mode lacks."""

from importlib.util import find_spec
from ipaddress import IPv4Network, IPv6Network, ip_network

from scheduling.kube.errors import InputError
from schedviz import environment


def backends(mode: str) -> list[str]:
    """Returns the login backends of this mode alone, so that changing the mode ends the old one's sessions."""
    if mode == "oidc" and find_spec("mozilla_django_oidc") is None:
        raise InputError("SCHEDVIZ_AUTH=oidc needs schedviz's `oidc` extra")
    if mode == "oidc":
        return ["schedviz.access.oidc.Backend"]
    return ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]


def required_in_mode(name: str, mode: str, current_mode: str) -> str:
    """Reads a variable that must be set when `mode` is the current one."""
    value = environment.text(name)
    if mode == current_mode and not value:
        raise InputError(f"SCHEDVIZ_AUTH={mode} needs SCHEDVIZ_{name}")
    return value


def trusted_proxies(current_mode: str) -> list[IPv4Network | IPv6Network]:
    required_in_mode("TRUSTED_PROXIES", "proxy", current_mode)
    try:
        return [ip_network(item, strict=False) for item in environment.items("TRUSTED_PROXIES")]
    except ValueError as error:
        raise InputError(f"SCHEDVIZ_TRUSTED_PROXIES takes addresses and CIDR ranges: {error}") from None
