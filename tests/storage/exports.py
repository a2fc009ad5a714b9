"""everything.json, as other kubectl commands and other moments would have exported it."""

import json
import re
from datetime import datetime, timedelta

from tests.kube.samples import sample


def everything():
    return json.loads(sample("everything.json"))["items"]


def where(test, items=None):
    return [item for item in items or everything() if test(item)]


def of_kinds(*kinds):
    return where(lambda item: item["kind"] in kinds)


def without(*kinds):
    return where(lambda item: item["kind"] not in kinds)


def in_namespace(namespace, items=None):
    """As `-n` gives it, with the objects that have no namespace."""
    return where(lambda item: item["metadata"].get("namespace", namespace) == namespace, items)


def pods_in_phase(phase):
    return where(lambda item: item["status"]["phase"] == phase, of_kinds("Pod"))


def labelled(key, value, *kinds):
    return where(lambda item: item["metadata"].get("labels", {}).get(key) == value, of_kinds(*kinds))


def of_another_cluster(items):
    """The same names, with other uids."""
    return json.loads(re.sub(r'("uid": ")[0-9a-f]{4}', r"\1ffff", json.dumps(items)))


def shifted(items, **span):
    def move(found):
        return f"{datetime.fromisoformat(found[0]) + timedelta(**span):%Y-%m-%dT%H:%M:%SZ}"

    return json.loads(re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", move, json.dumps(items)))
