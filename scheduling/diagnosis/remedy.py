"""One change to the cluster, and what it costs."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from scheduling.kube.manifest import Manifest, merge_patch
from scheduling.kube.objects import KubeObject
from scheduling.text.references import Text


class Edit(NamedTuple):
    """`apply` changes a copy of the manifest in place. It finds its place by value, so that edits combine."""

    target: KubeObject
    apply: Callable[[Manifest], object]


@dataclass(frozen=True, slots=True)
class Remedy:
    """`cost` ranks by disruption: about 1 to correct a typo, 3 to relax a rule, 6 to evict a pod, 25 to lose data."""

    kind: str  # a pod gets only one fix with the same kinds of remedy
    cost: float
    text: str | Text  # an instruction, starting in lower case
    edits: Sequence[Edit] = ()
    deletes: Sequence[KubeObject] = ()
    creates: Sequence[Manifest] = ()
    commands: Sequence[str] = ()  # for all but the edits to the pod, which are gathered into one patch
    disruption: str | Text = ""
    preempts: bool = False
    one_off: bool = False  # it changes a node in a way that other pods are unlikely to try too


def kubectl(*words: str, namespace: str = "") -> str:
    return shlex.join(("kubectl", *(("-n", namespace) if namespace else ()), *words))


def compact(value: Manifest) -> str:
    return msgspec.json.encode(value).decode()


def piped_in(manifest: Manifest) -> str:
    """Returns a command that creates the object."""
    return f"printf %s {shlex.quote(compact(manifest))} | {kubectl('create', '-f', '-')}"


def re_created(kind: str, namespace: str, name: str, patch: Manifest, patch_type: str = "strategic") -> str:
    """Returns a command that re-creates the live object with a patch, so fields that schedviz lacks survive."""
    return " | ".join(
        (
            kubectl("get", kind.lower(), name, "-o", "json", namespace=namespace),
            kubectl("patch", "--local", "-f", "-", "--type", patch_type, "-p", compact(patch), "-o", "json"),
            kubectl("replace", "--force", "-f", "-"),
        )
    )


def merging(target: KubeObject, patch: Manifest) -> Edit:
    def apply(manifest: Manifest) -> None:
        manifest.update(merge_patch(manifest, patch))

    return Edit(target, apply)
