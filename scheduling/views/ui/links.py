"""Links that stay in the page's cluster and moment."""

from django import template
from django.template import Context
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from scheduling.kube.workloads import WorkloadRef
from scheduling.services.access.routes import may
from scheduling.text.references import Command, ObjectRef, Part, Text
from scheduling.views.tables import with_query
from scheduling.views.ui import icons

register = template.Library()
register.filter(may)


@register.simple_tag(takes_context=True)
def link(context: Context, route: str, *args: object, **query: object) -> str:
    scope = context.get("scope")
    return str(scope.url(route, *args, **query)) if scope else reverse(route, args=args, query=query)


@register.simple_tag(takes_context=True)
def this_page(context: Context, **changes: object) -> str:
    return with_query(context["request"], **changes)


@register.simple_tag(takes_context=True)
def pod_link(context: Context, key: str) -> SafeString:
    namespace, slash, name = key.partition("/")
    if not slash:  # hidden from this viewer
        return format_html('<span class="muted">{}</span>', key)
    return format_html(
        '<a href="{}"><span class="muted">{}/</span>{}</a>', _as_seen(context, "pod", key), namespace, name
    )


@register.simple_tag(takes_context=True)
def workload_url(context: Context, kind: str, namespace: str, name: str) -> str:
    return link(context, "workload", f"{kind}/{namespace}/{name}")


@register.simple_tag(takes_context=True)
def workload_link(context: Context, ref: WorkloadRef) -> SafeString:
    url = workload_url(context, ref.qualified_kind, ref.namespace, ref.name)
    return format_html('<a href="{}"><span class="muted">{}</span> {}</a>', url, ref.qualified_kind, ref.key)


@register.simple_tag(takes_context=True)
def node_link(context: Context, name: str) -> SafeString:
    return format_html('<a href="{}">{}</a>', _as_seen(context, "node", name), name)


@register.simple_tag(takes_context=True)
def linked(context: Context, text: Text) -> SafeString:
    """Renders a text with its commands as code, and links to the pods and nodes that it refers to."""

    def render(part: Part) -> str:
        if isinstance(part, ObjectRef) and part.kind in ("Pod", "Node"):
            return format_html('<a href="{}">{}</a>', _as_seen(context, part.kind.lower(), str(part)), str(part))
        return _unlinked(part)

    return format_html_join("", "{}", ((render(part),) for part in text.parts))


@register.filter
def with_code(text: Text) -> SafeString:
    """Renders a text that is itself in a link."""
    return format_html_join("", "{}", ((_unlinked(part),) for part in text.parts))


@register.simple_tag(takes_context=True)
def nav(context: Context, route: str, label: str, icon: str, key: str = "") -> SafeString | str:
    if not may(context["request"], route):
        return ""
    url = link(context, route)
    current = format_html(' aria-current="{}"', "page") if context.get("section") == route else ""
    return format_html(
        '<a class="nav-link" href="{}" data-key="{}"{}>{}{}</a>', url, key, current, icons.icon(icon), label
    )


def _as_seen(context: Context, route: str, name: str) -> str:
    """Returns the address of a pod or a node. The page of a result gives the moment that it saw as `seen`."""
    return str(seen.url(route, name)) if (seen := context.get("seen")) else link(context, route, name)


def _unlinked(part: Part) -> str:
    return format_html("<code>{}</code>", part.words) if isinstance(part, Command) else str(part)
