"""Asks a real API server about generated pods and claims, and compares its verdicts and texts with schedviz's.

Exits with 0 when all agree.
"""

import argparse
import json
import re
import secrets
import sys
import time
from collections import Counter
from typing import NamedTuple

from scheduling.controllers.admission import admit, policy_refusals
from scheduling.controllers.admission.refusal import Refused
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.objects import parse_object
from scheduling.kube.trimming import trim
from tests.admission.cases import CLUSTER, namespace_of
from tests.lab.api import ApiError, collection_of
from tests.lab.controlplane import DEFAULT_VERSION, ControlPlane, install

KINDS = [("v1", "LimitRange"), ("v1", "ResourceQuota")]
KINDS += [("scheduling.k8s.io/v1", "PriorityClass"), ("node.k8s.io/v1", "RuntimeClass")]


class Verdict(NamedTuple):
    manifest: dict
    real: str  # empty if it was admitted
    ours: list  # every refusal that an API server may give

    @property
    def agrees(self):
        """Go lists a message's parts in the order of a map, which is random."""
        return _parts(self.real) in [_parts(each.message) for each in self.ours] if self.ours else not self.real


def verdicts(plane, seeds):
    cases = [namespace_of(seed, pod_level=int(plane.version.split(".")[1]) >= 34) for seed in seeds]
    for manifest in (*CLUSTER, *(each for policies, _ in cases for each in policies)):
        plane.create(manifest)
    time.sleep(1)  # admission reads from caches, and nothing tells when they have caught up
    snapshot = Snapshot(parse_object(trim(each)) for kind in KINDS for each in plane.list(*kind))
    return [Verdict(each, _real(plane, each), _ours(each, snapshot)) for _, asked in cases for each in asked]


def _real(plane, manifest):
    try:
        plane.request("POST", f"{collection_of(manifest)}?dryRun=All", manifest)
    except ApiError as error:
        return re.sub(r'^\w+ "[\w-]+" is (forbidden|invalid): ', "", json.loads(error.body)["message"])
    return ""


def _ours(manifest, snapshot):
    try:
        return list(policy_refusals(parse_object(admit(trim(manifest), snapshot.all)), snapshot))
    except Refused as error:
        return [error.refusal]


def _parts(message):
    is_list = message.startswith("[")
    return sorted(re.split(r", (?=spec\.|minimum|maximum|\w+ max limit)", message[1:-1])) if is_list else [message]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--version", default=DEFAULT_VERSION)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    args = parser.parse_args()
    install(args.version)
    with ControlPlane(args.version) as plane:
        found = verdicts(plane, range(args.seed, args.seed + args.cases // 10))
    wrong = [verdict for verdict in found if not verdict.agrees]
    for manifest, real, ours in wrong:
        print(manifest["metadata"], json.dumps(manifest["spec"]))
        print(f"  real: {real}\n  ours: {[refusal.message for refusal in ours]}")
    rules = Counter(verdict.ours[0].rule if verdict.ours else "admitted" for verdict in found)
    print(f"{args.version}, seed {args.seed}: {len(found) - len(wrong)} of {len(found)} agree. {dict(rules)}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
