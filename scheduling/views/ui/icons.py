"""Line icons on a 16 by 16 grid."""

from types import MappingProxyType

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

register = template.Library()

_RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5z"
PATHS = MappingProxyType(
    {
        "alert": "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5v.01",
        "arrow": "M3 8h10M9 4l4 4-4 4",
        "ascending": "M8 13V3M4 7l4-4 4 4",
        "branch": "M4 2v12M4 10.5c0-3 8-1.5 8-5.5V2.5M10 4.25l2-2 2 2",
        "check": "m3 8.5 3.25 3.25L13 4.5",
        "clock": f"{_RING}M8 4.5V8l2.25 1.5",
        "copy": "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
        "cross": "m4 4 8 8M12 4l-8 8",
        "dash": "M4 8h8",
        "descending": "M8 3v10M4 9l4 4 4-4",
        "down": "m4.5 6.5 3.5 3.5 3.5-3.5",
        "download": "M8 2v8M4.75 7 8 10.25 11.25 7M2.5 11v2.5h11V11",
        "gauge": "M3 13a6.25 6.25 0 1 1 10 0zM8 9.5l2.5-3",
        "history": "M2.25 8.5A5.75 5.75 0 1 0 3.5 4.5M2.75 2v3h3M8 5v3.25l2.25 1.25",
        "info": f"{_RING}M8 7.5V11M8 5v.01",
        "keyboard": "M1.5 4h13v8h-13zM4.5 6.75v.01M8 6.75v.01M11.5 6.75v.01M5 9.5h6",
        "layers": "M8 2 1.75 5.25 8 8.5l6.25-3.25zM1.75 8.25 8 11.5l6.25-3.25M1.75 11 8 14.25 14.25 11",
        "list": "M6 4h8M6 8h8M6 12h8M2.5 4h.5M2.5 8h.5M2.5 12h.5",
        "lock": "M3.5 7h9v6.5h-9zM5.5 7V5a2.5 2.5 0 0 1 5 0v2",
        "node": "M2 2.5h12V7H2zM2 9h12v4.5H2zM4.5 4.75h.01M4.5 11.25h.01",
        "pause": "M5.5 3.5v9M10.5 3.5v9",
        "play": "M4.5 2.75v10.5L13 8z",
        "plus": "M8 3v10M3 8h10",
        "pod": "M8 1.75 2.5 4.75v6.5l5.5 3 5.5-3v-6.5zM2.5 4.75 8 7.75l5.5-3M8 7.75v6.5",
        "pulse": "M1.5 8.5h3L6.5 3l3 10 2-4.5h3",
        "question": f"{_RING}M6.25 6.25A1.75 1.75 0 1 1 8 8.25V9M8 11.25v.01",
        "queue": "M2 5v6M5 5v6M8 5v6M11 8h3.5M12.5 5.75 14.5 8l-2 2.25",
        "refresh": "M13.5 8.5A5.5 5.5 0 1 1 12.5 4.75M13.25 2v3h-3",
        "search": "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.5 10.5l3.25 3.25",
        "shield": "M8 1.75 2.75 3.5v4.25c0 3.25 2 5.25 5.25 6.5 3.25-1.25 5.25-3.25 5.25-6.5V3.5zM8 5v3.25M8 10.5v.01",
        "sliders": "M2 4.5h6M11 4.5h3M11 2.5v4M2 11.5h3M8 11.5h6M5 9.5v4",
        "target": f"{_RING}M8 5.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5z",
        "theme": f"{_RING}M8 1.75v12.5M8 5h5M8 8h6M8 11h5",
        "trash": "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.5 9h7l.5-9",
        "upload": "M8 10.5v-8M4.75 5.5 8 2.25l3.25 3.25M2.5 11v2.5h11V11",
        "user": "M8 2.25a2.75 2.75 0 1 0 0 5.5 2.75 2.75 0 0 0 0-5.5zM2.75 14c.5-5 10-5 10.5 0",
        "workload": "M2 2h5v5H2zM9 2h5v5H9zM2 9h5v5H2zM9 9h5v5H9z",
    }
)


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d="{}"/></svg>', PATHS[name])
