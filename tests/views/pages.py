"""Reading pages as a person does, and clusters to show on them."""

import csv
import html
import io
import re

from django.utils.html import strip_tags

from scheduling.models import StoredAttempt
from tests.storage.builders import node, pod


def text_of(markup):
    return " ".join(html.unescape(strip_tags(re.sub(r"</(td|th|div|dt|dd|li|p|h\d)>", r" \g<0>", markup))).split())


def read(client, path, section=None):
    """The text of a page, or of its card with that id."""
    return text_of(markup_of(client, path, section))


def markup_of(client, path, section=None):
    response = client.get(path, follow=True)
    assert response.status_code == 200, text_of(response.text)
    return re.search(rf'id="{section}"[^>]*>(.*?)</section>', response.text, re.S)[1] if section else response.text


def rows(client, path, section=None):
    """The text of each row in the bodies of the page's tables."""
    bodies = "".join(re.findall(r"<tbody>(.*?)</tbody>", markup_of(client, path, section), re.S))
    return [text_of(row) for row in re.findall(r"<tr.*?</tr>", bodies, re.S)]


def link_to(client, path, text, section=None):
    """The address of the page's first link with that text."""
    links = re.findall(r'<a [^>]*?href="([^"#]*)[^>]*>(.*?)</a>', markup_of(client, path, section), re.S)
    return next(html.unescape(address) for address, label in links if text_of(label) == text)


def first_words(lines):
    return [line.split()[0] for line in lines]


def downloaded(client, path):
    return list(csv.DictReader(io.StringIO(b"".join(client.get(path).streaming_content).decode())))


def attempt_page(name):
    return f"/attempts/{StoredAttempt.objects.filter(name=name).latest('id').id}/"


def owned(manifest, kind, name, template="aaa"):
    """The pod, as a controller makes it."""
    if kind == "Deployment":
        manifest["metadata"]["labels"] = {"pod-template-hash": template}
        kind, name = "ReplicaSet", f"{name}-{template}"
    manifest["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "uid": name, "controller": True}]
    return manifest


def created(manifest, time):
    manifest["metadata"]["creationTimestamp"] = f"{time:%Y-%m-%dT%H:%M:%SZ}"
    return manifest


def tainted(*keys):
    return {"taints": [{"key": key, "effect": "NoSchedule"} for key in keys]}


def pooled(name, pool, zone="a", **options):
    return node(name, labels={"pool": pool, "topology.kubernetes.io/zone": zone}, **options)


def crowd(size):
    """Nodes, placed pods and pending pods, that many of each, with as many causes, shapes and pools."""
    return [
        *(pooled(f"node-{n:02}", f"pool-{n}") for n in range(size)),
        *(owned(pod(f"web-{n}", f"{n + 1}m", on="node-00"), "Deployment", f"web{n}") for n in range(size)),
        *(owned(pod(f"new-{n}", nodeSelector={f"k{n}": "v"}), "Deployment", f"new{n}") for n in range(size)),
    ]
