"""Tags that wrap content: cards, notices, empty states, tables and their filters."""

import re
from collections.abc import Iterable
from typing import Any

from django import template
from django.template import Context
from django.template.loader import render_to_string
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from scheduling.views.tables import Table, with_query
from scheduling.views.ui import icons

register = template.Library()


@register.simple_block_tag
def card(content: SafeString, title: str = "", **options: object) -> SafeString:
    """Renders a card. Options: `note`, `id`, `tone`, `flush` (no padding), and `href` with its text `more`."""
    return render_to_string("ui/card.html", {"content": content, "title": title, "more": "View all", **options})


@register.simple_block_tag
def notice(content: SafeString, tone: str = "info", title: str = "") -> SafeString:
    sign = icons.icon({"ok": "check", "warn": "alert", "bad": "alert"}.get(tone, "info"))
    heading = format_html('<strong class="title">{}.</strong> ', title) if title else ""
    return format_html('<div class="notice {}">{}<div>{}{}</div></div>', tone, sign, heading, content)


@register.simple_block_tag
def blank(content: SafeString, title: str, icon: str = "info", tone: str = "plain") -> SafeString:
    return format_html(
        '<div class="empty {}">{}<strong>{}</strong><div>{}</div></div>', tone, icons.icon(icon), title, content
    )


@register.simple_block_tag
def table(content: SafeString, table: Table[Any], label: str, **options: object) -> SafeString:
    """Renders a table around its rows. Options: `empty` and `hint`, shown when there are none, and `csv`."""
    values = {"content": content, "table": table, "label": label, "empty": "Nothing matches", **options}
    return render_to_string("ui/table.html", values)


@register.simple_block_tag(takes_context=True)
def filters(context: Context, content: SafeString, table: Table[Any]) -> SafeString:
    """Renders a form that refreshes the table from its first page. It keeps the URL's other parameters."""
    request = context["request"]
    replaced = {table.page_parameter, *re.findall(r'<(?:input|select)\b[^>]* name="([^"]+)"', content)}
    kept = [(name, value) for name, value in request.GET.items() if value and name not in replaced]
    return render_to_string("ui/filters.html", {"content": content, "table": table, "kept": kept, "path": request.path})


@register.simple_tag(takes_context=True)
def filter_text(context: Context, name: str, label: str) -> SafeString:
    return format_html(
        '<input type="search" name="{0}" value="{1}" aria-label="{2}" placeholder="{2}" autocomplete="off">',
        name,
        context["request"].GET.get(name, ""),
        label,
    )


@register.simple_tag(takes_context=True)
def filter_select(context: Context, name: str, label: str, options: Iterable[str | tuple[str, str]]) -> SafeString:
    chosen = context["request"].GET.get(name, "")
    pairs = [(option, option) if isinstance(option, str) else option for option in options]
    if chosen and chosen not in dict(pairs):
        pairs.append((chosen, chosen))
    values = {"name": name, "label": label, "options": pairs, "chosen": chosen}
    return render_to_string("ui/select.html", values) if pairs else SafeString()


@register.simple_tag(takes_context=True)
def filter_chips(context: Context, *names: str, anchor: str = "") -> SafeString:
    """Filters that only a link can set, each with a way to drop it."""
    request = context["request"]
    pages = {name: None for name in request.GET if name.endswith("page")}
    chips = (
        (name, with_query(request, **pages, **{name: None}), anchor, value, icons.icon("cross"))
        for name in names
        if (value := request.GET.get(name))
    )
    chip = '<a id="chip-{0}" class="badge info filter" href="{1}#{2}" title="Drop this filter" data-follows-query>'
    return format_html_join("", chip + "<span>{0}: {3}</span>{4}</a>", chips)
