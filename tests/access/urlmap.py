from django.urls import get_resolver, reverse


def routes(patterns=None, prefix=""):
    """Every route in the URL map: its name, and the names of its arguments."""
    found = {}
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        if hasattr(pattern, "url_patterns"):
            found |= routes(pattern.url_patterns, f"{pattern.namespace}:" if pattern.namespace else prefix)
        else:
            found[f"{prefix}{pattern.name}"] = list(pattern.pattern.regex.groupindex)
    return found


def url_of(route, **values):
    """Arguments that are not given are 999, which names nothing."""
    if route == "api:unknown":
        return "/api/v1/no-such-route/"
    return reverse(route, kwargs={argument: values.get(argument, 999) for argument in routes()[route]})
