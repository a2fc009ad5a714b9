"""Small marks: badges, figures and text to copy. A state always has a word and a shape as well as a colour."""

from types import MappingProxyType

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.text import capfirst

from scheduling.views.ui import icons
from scheduling.views.ui.formats import unhyphenated

register = template.Library()

_STATES = MappingProxyType(
    {
        **dict.fromkeys(
            ("scheduled", "succeeded", "success", "agrees", "tied", "fits", "would fit", "placed"), ("ok", "check")
        ),
        **dict.fromkeys(("unschedulable", "failed", "disagrees", "rejected", "blocked", "down"), ("bad", "cross")),
        **dict.fromkeys(("outranked", "disputed", "warning", "not evaluated", "stale"), ("warn", "alert")),
        **dict.fromkeys(("gated", "cordoned"), ("warn", "pause")),
        **dict.fromkeys(("pending", "nominated", "waiting"), ("warn", "clock")),
        **dict.fromkeys(("error", "unreachable", "not-ready", "unhealthy"), ("bad", "alert")),
        **dict.fromkeys(("leaving", "terminating"), ("warn", "trash")),
        **dict.fromkeys(("ignored", "unknown"), ("warn", "question")),
        **dict.fromkeys(("ready", "ok"), ("ok", "check")),
        **dict.fromkeys(("progressing", "starting"), ("info", "clock")),
        **dict.fromkeys(("gone", "deleted"), ("plain", "trash")),
        "info": ("info", "info"),
        "queued": ("plain", "clock"),
        "running": ("info", "play"),
    }
)
_OTHER = ("plain", "dash")
# The states that mean something else for a pod than for a run.
_POD_STATES = MappingProxyType({"running": ("ok", "check"), "succeeded": _OTHER})


@register.filter
def tone(state: str) -> str:
    return _STATES.get(state, _OTHER)[0]


@register.simple_tag
def badge(text: object, tone: str = "plain", icon: str = "") -> SafeString:
    return format_html('<span class="badge {}">{}{}</span>', tone, icons.icon(icon) if icon else "", text)


@register.simple_tag
def status(state: str) -> SafeString:
    """Returns the badge of an outcome, an agreement, a workload's health, a node's state or a run's status."""
    return badge(capfirst(unhyphenated(state)), *_STATES.get(state, _OTHER))


@register.simple_tag
def pod_status(state: str) -> SafeString:
    return badge(capfirst(state), *_POD_STATES[state]) if state in _POD_STATES else status(state)


@register.simple_tag
def stat(label: str, value: object, note: str = "", tone: str = "", href: str = "") -> SafeString:
    body = format_html(
        '<div class="label">{}</div><div class="value">{}</div><div class="note">{}</div>', label, value, note
    )
    if href:
        return format_html('<a class="stat {}" href="{}">{}</a>', tone, href, body)
    return format_html('<div class="stat {}">{}</div>', tone, body)


@register.simple_tag
def snippet(text: str) -> SafeString:
    return format_html(
        '<div class="snippet"><pre tabindex="0">{}</pre>'
        '<button type="button" class="button small ghost" data-copy>{}<span>Copy</span></button></div>',
        text,
        icons.icon("copy"),
    )


@register.simple_tag
def copy_button(url: str, label: str = "Copy as Markdown") -> SafeString:
    return format_html(
        '<button type="button" class="button" data-copy data-copy-url="{}">{}<span>{}</span></button>',
        url,
        icons.icon("copy"),
        label,
    )
