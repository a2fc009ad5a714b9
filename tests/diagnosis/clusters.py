"""Explaining plain manifests, and applying a fix's changes to them as a script would."""

import copy
import gzip
import json
from itertools import compress
from pathlib import Path

import yaml

from scheduling.diagnosis import documents
from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.engine.release import release_for
from scheduling.engine.snapshot import Snapshot
from scheduling.intake import Source, load
from scheduling.profiles import SchedulerSpec, build_scheduler
from scheduling.text.references import as_json

DATA = Path(__file__).parents[1] / "data"
INCIDENTS = sorted(path.name for path in (DATA / "incidents").iterdir() if path.is_dir())


class Explained:
    def __init__(self, objects, version="1.34.3", config=None):
        self.objects, self.version, self.config = objects, version, config
        data = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}).encode()
        self.snapshot = Snapshot(load([Source.of_bytes("cluster.json", data)]).objects)
        self.scheduler = build_scheduler(SchedulerSpec.of(config, None, False), release_for(version), 0, connect=None)
        self.diagnoser = Diagnoser(self.scheduler, self.snapshot)

    def attempt(self, key=None):
        (pod,) = [self.snapshot.pods[key]] if key else self.snapshot.pending.values()
        return self.scheduler.schedule(pod, self.snapshot)

    def document(self, key=None):
        attempt = self.attempt(key)
        diagnosis, nodes = self.diagnoser.diagnose(attempt), self.diagnoser.nodes(attempt)
        return json.loads(json.dumps(as_json(documents.explained(attempt, diagnosis, nodes))))

    def after(self, fix):
        return Explained(changed(self.objects, fix["changes"]), self.version, self.config)

    def check_fixes(self, document):
        """Each fix, applied to the input, lets the pod go where the fix says."""
        for fix in document["fixes"]:
            attempt = self.after(fix).attempt(document["pod"])
            if fix["preempts"]:
                assert attempt.preemption, (fix["summary"], attempt.message)
                assert [attempt.preemption.node] == fix["nodes"], fix["summary"]
                continue
            assert attempt.node, (fix["summary"], attempt.message)
            fitting = list(compress(attempt.matrix.names, attempt.matrix.feasible))
            assert (fitting[: len(fix["nodes"])], len(fitting)) == (fix["nodes"], fix["node_count"]), fix["summary"]


def explained(*objects, version="1.34.3"):
    """The only pending pod's attempt as JSON, with every fix checked."""
    cluster = Explained(list(objects), version)
    document = cluster.document()
    cluster.check_fixes(document)
    return document


def incident(name):
    return list(filter(None, yaml.safe_load_all((DATA / "incidents" / name / "cluster.yaml").read_text())))


def recorded(folder):
    objects = json.loads(gzip.decompress((folder / "cluster.json.gz").read_bytes()))["items"]
    version = json.loads(gzip.decompress((folder / "expected.json.gz").read_bytes()))["kubernetes"]
    config = folder / "config.json"
    return Explained(objects, version, json.loads(config.read_text()) if config.exists() else None)


def changed(objects, changes):
    objects = list(objects)
    for change in changes:
        if change["action"] == "create":
            objects.append(change["object"])
            continue
        wanted = (change["kind"], change["namespace"], change["name"])
        (index,) = (n for n, obj in enumerate(objects) if _identity(obj) == wanted)
        if change["action"] == "delete":
            del objects[index]
        else:
            objects[index] = _merged(objects[index], change["patch"])
    return objects


def _identity(obj):
    return obj["kind"], obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def _merged(target, patch):
    """RFC 7386, written apart from the product's own."""
    if not isinstance(patch, dict):
        return copy.deepcopy(patch)
    target = target if isinstance(target, dict) else {}
    kept = {key: value for key, value in target.items() if key not in patch}
    return kept | {key: _merged(target.get(key), value) for key, value in patch.items() if value is not None}
