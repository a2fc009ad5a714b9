"""Changes to nodes that are still in effect: cordons, taints, labels, shrunken resources, and nodes that left."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from scheduling.controllers.node_cloning import cleaned, kind_of_node
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Manifest, merge_patch, section
from scheduling.kube.node import Node
from scheduling.kube.objects import KubeObject
from scheduling.kube.taints import CORDON
from scheduling.replay.root_causes.suspects import Edit, RecentHistory, Suspect, in_bursts
from scheduling.text.references import Piece, Text
from scheduling.text.words import counted

_ONE_OPERATION = timedelta(minutes=2)
_SURGE = timedelta(minutes=15)
_NAMED = 3


class _Effect(NamedTuple):
    """What happened to a node, as said of one and of several."""

    one: str
    several: str

    @classmethod
    def passive(cls, participle: str) -> "_Effect":
        return cls(f"was {participle}", f"were {participle}")


class _Member(NamedTuple):
    edit: Edit[Node]
    node: Node
    undo: Callable[[Manifest], Manifest] | None  # None for a node that left


def node_suspects(history: RecentHistory, snapshot: Snapshot, label_keys: Collection[str]) -> Iterator[Suspect]:
    """`label_keys` are those that waiting pods ask about. No other label can do harm by being added."""
    members: defaultdict[_Effect, dict[str, _Member]] = defaultdict(dict)
    for edit in history.nodes:
        if edit.before and edit.after and (now := snapshot.nodes.get(edit.after.name)):
            for effect, undo in _effects(edit.before, edit.after, now, label_keys):
                members[effect][now.name] = _Member(edit, now, undo)
    members[_Effect("left", "left")] = {member.node.name: member for member in _lost(history.nodes, snapshot)}
    for effect, by_name in members.items():
        for burst in in_bursts(by_name.values(), lambda member: member.edit.at, _ONE_OPERATION):
            yield _suspect(effect, burst, history, snapshot)


def _effects(
    before: Node, after: Node, now: Node, label_keys: Collection[str]
) -> Iterator[tuple[_Effect, Callable[[Manifest], Manifest]]]:
    if after.unschedulable and now.unschedulable and not before.unschedulable:
        yield _Effect.passive("cordoned"), _uncordoned
    added = {taint for taint in now.taints if taint.blocks and taint in after.taints and taint not in before.taints}
    for key in sorted({taint.key for taint in added} - {CORDON.key}):
        yield _Effect.passive(f"tainted {key}"), partial(_untainted, key)
    for key in sorted(before.labels.keys() | (after.labels.keys() & label_keys)):
        old, new = before.labels.get(key), after.labels.get(key)
        if old != new == now.labels.get(key):
            lost = f"lost the label {key}"
            effect = _Effect(lost, lost) if new is None else _Effect.passive(f"labelled {key}={new}")
            yield effect, partial(_patched, {"metadata": {"labels": {key: old}}})
    for name, quantity in section(before.manifest, "status", "allocatable").items():
        if before.allocatable[name] > max(after.allocatable.get(name, 0), now.allocatable.get(name, 0)):
            shrank = f"lost allocatable {name}"
            yield _Effect(shrank, shrank), partial(_patched, {"status": {"allocatable": {name: quantity}}})


def _lost(edits: Sequence[Edit[Node]], snapshot: Snapshot) -> Iterator[_Member]:
    """Yields the nodes that left, but for those whose place a like node took: one that joined later, or just before."""
    stand_ins: defaultdict[object, list[datetime]] = defaultdict(list)
    joined_at = {edit.after.name: edit.at for edit in edits if edit.after and not edit.before}
    for name, at in joined_at.items():
        if node := snapshot.nodes.get(name):
            stand_ins[kind_of_node(node)].append(at)
    for edit in reversed(edits):
        if (gone := edit.before) and not edit.after and gone.name not in snapshot.nodes.row_of:
            # Nodes that came up together with it were its peers.
            earliest = max(edit.at - _SURGE, joined_at.get(gone.name, edit.at - 2 * _SURGE) + _ONE_OPERATION)
            if (times := stand_ins[kind_of_node(gone)]) and times[-1] > min(earliest, edit.at):
                times.pop()
            else:
                yield _Member(edit, gone, None)


def _suspect(effect: _Effect, members: list[_Member], history: RecentHistory, snapshot: Snapshot) -> Suspect:
    nodes = sorted((member.node for member in members), key=lambda node: node.name)
    lost = {member.node.name: cleaned(member.node) for member in members if member.undo is None}
    daemons = (pod for pod in history.lost_daemons if pod.node_name in lost and pod.key not in snapshot.pods)
    put: list[KubeObject] = [*lost.values(), *daemons]

    def narrowed(useful: Collection[str]) -> Suspect | None:
        kept = _with_whole_groups([node for node in nodes if node.name in useful], nodes, snapshot)
        some = [member for member in members if member.node.name in kept]
        return _suspect(effect, some, history, snapshot) if 0 < len(some) < len(members) else None

    text = Text(_named(nodes), " ", effect.several if nodes[1:] else effect.one)
    undoing = {member.node.name: member.undo for member in members if member.undo}
    return Suspect(members[0].edit.told(text, nodes), undoing, put, narrowed=narrowed)


def _with_whole_groups(useful: list[Node], changed: list[Node], snapshot: Snapshot) -> set[str]:
    """Adds the rest of a zone or a pool that was changed as a whole, since that was one act."""
    kept, names = {node.name for node in useful}, {node.name for node in changed}
    for group_of in map(attrgetter, ("zone", "pool")):
        spared = {group_of(node) for node in snapshot.nodes.nodes if node.name not in names}
        whole = {group_of(node) for node in useful} - spared - {""}
        kept |= {node.name for node in changed if group_of(node) in whole}
    return kept


def _named(nodes: list[Node]) -> Piece:
    if len(nodes) <= _NAMED:
        return Text("nodes " if nodes[1:] else "node ", Text.listing(nodes))
    zones, pools = {node.zone for node in nodes}, {node.pool for node in nodes}
    shared = next((group for (group, *others) in (zones, pools) if group and not others), "")
    return counted(len(nodes), "node") + (f" in {shared}" if shared else "")


def _patched(patch: Manifest, manifest: Manifest) -> Manifest:
    return merge_patch(manifest, patch)


def _untainted(key: str, manifest: Manifest) -> Manifest:
    taints = [taint for taint in section(manifest, "spec").get("taints", ()) if taint.get("key") != key]
    return merge_patch(manifest, {"spec": {"taints": taints}})


def _uncordoned(manifest: Manifest) -> Manifest:
    return merge_patch(_untainted(CORDON.key, manifest), {"spec": {"unschedulable": None}})
