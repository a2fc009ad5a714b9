"""Links that stay in the page's cluster and moment."""

from django import template
from django.template import Context
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from scheduling.kube.workloads import WorkloadRef
from scheduling.services.access.routes import may
from scheduling.text.references import ObjectRef, Part, Text
from scheduling.views.ui import icons

register = template.Library()
register.filter(may)


@register.simple_tag(takes_context=True)
def link(context: Context, route: str, *args: object, **query: object) -> str:
    scope = context.get("scope")
    return str(scope.url(route, *args, **query)) if scope else reverse(route, args=args, query=query)


@register.simple_tag(takes_context=True)
def pod_link(context: Context, key: str) -> SafeString:
    namespace, slash, name = key.partition("/")
    if not slash:  # hidden from this viewer
        return format_html('<span class="muted">{}</span>', key)
    return format_html('<a href="{}"><span class="muted">{}/</span>{}</a>', link(context, "pod", key), namespace, name)


@register.simple_tag(takes_context=True)
def workload_url(context: Context, kind: str, namespace: str, name: str) -> str:
    return link(context, "workload", f"{kind}/{namespace}/{name}")


@register.simple_tag(takes_context=True)
def workload_link(context: Context, ref: WorkloadRef) -> SafeString:
    url = workload_url(context, ref.qualified_kind, ref.namespace, ref.name)
    return format_html('<a href="{}"><span class="muted">{}</span> {}</a>', url, ref.qualified_kind, ref.key)


@register.simple_tag(takes_context=True)
def node_link(context: Context, name: str) -> SafeString:
    return format_html('<a href="{}">{}</a>', link(context, "node", name), name)


@register.simple_tag(takes_context=True)
def linked(context: Context, text: Text) -> SafeString:
    """Renders a text with links to the pods and nodes that it refers to."""

    def render(part: Part) -> str:
        if isinstance(part, ObjectRef) and part.kind in ("Pod", "Node"):
            return format_html('<a href="{}">{}</a>', link(context, part.kind.lower(), str(part)), str(part))
        return str(part)

    return format_html_join("", "{}", ((render(part),) for part in text.parts))


@register.simple_tag(takes_context=True)
def nav(context: Context, route: str, label: str, icon: str, key: str = "") -> SafeString | str:
    if not may(context["request"], route):
        return ""
    url = link(context, route)
    current = format_html(' aria-current="{}"', "page") if context.get("section") == route else ""
    return format_html(
        '<a class="nav-link" href="{}" data-key="{}"{}>{}{}</a>', url, key, current, icons.icon(icon), label
    )
