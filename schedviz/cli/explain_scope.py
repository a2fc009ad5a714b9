"""What `explain` is asked about: all that waits, or one namespace, workload or pod."""

import argparse
import re
from collections.abc import Iterable
from pathlib import Path

from scheduling.engine.attempt import Attempt
from scheduling.kube.errors import InputError
from scheduling.kube.kinds import WORKLOAD_KINDS
from scheduling.kube.pod import Pod
from scheduling.whatif import targets
from scheduling.whatif.targets import in_namespace, spells
from schedviz.cli.shared import OpenCluster

_AS_FOR_KUBECTL = re.compile(r"([A-Za-z][\w.-]*)/([a-z0-9][a-z0-9.-]*)")
_FILE_ENDINGS = (".json", ".yaml", ".yml", ".gz", ".tgz", ".zip", ".tar", ".txt")


def take_subject(args: argparse.Namespace) -> None:
    """Moves a name such as `deploy/web` from the PATHs to --workload or --pod, and gives it the namespace of -n."""
    named = [path for path in args.paths if _is_object_name(path)]
    if len(named) + (args.pod is not None) + (args.workload is not None) > 1:
        raise InputError("name one pod or one workload")
    for name in named:
        args.paths.remove(name)
        kind, _, rest = name.partition("/")
        args.pod, args.workload = (rest, None) if spells(kind, "Pod") else (None, name)
    args.pod, args.workload = (name and in_namespace(name, args.namespace) for name in (args.pod, args.workload))


def _is_object_name(path: str) -> bool:
    if not (found := _AS_FOR_KUBECTL.fullmatch(path)) or path.endswith(_FILE_ENDINGS) or Path(path).exists():
        return False
    return found[1].count(".") > 1 or any(spells(found[1], kind) for kind in ("Pod", *WORKLOAD_KINDS))


def attempt_alone(pod: Pod, session: OpenCluster) -> Attempt:
    """Takes the pod off the node that it is on or that is held for it, and evaluates it."""
    node, snapshot = pod.node_name, session.snapshot
    snapshot.update([] if node else [pod], [pod] if node else [])
    return session.scheduler.schedule(pod.unplaced() if node else pod, snapshot).with_tie_for(node)


def pod_to_explain(wanted: str, session: OpenCluster, refused: Iterable[Pod]) -> Pod:
    pods = session.snapshot.pods | session.snapshot.rejected | {pod.key: pod for pod in refused}
    if wanted not in pods and any(obj.kind == "Pod" and obj.key == wanted for obj in session.export.objects):
        raise InputError(f"pod {wanted} has finished, so the scheduler no longer sees it")
    return targets.pod_named(pods, wanted)
