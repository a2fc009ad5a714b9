"""Writes a state file and its `explain` command, and checks that they reproduce the recorded answer."""

import gzip
import itertools
import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from io import BytesIO
from typing import NamedTuple

from msgspec import structs
from msgspec.json import encode

from scheduling.engine.attempt import Attempt
from scheduling.engine.release import Release
from scheduling.engine.seeded_random import draw
from scheduling.engine.snapshot import Snapshot
from scheduling.intake import Source, load
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.profiles import SchedulerSpec, build_scheduler
from scheduling.replay.difference import Difference, compare_attempts
from scheduling.replay.state.renaming import Anonymizer
from scheduling.steps import Progress, Steps
from scheduling.whatif.scenario import WhatIf
from scheduling.whatif.unapplied import take_unapplied

_OBJECTS_A_STEP = 2000


class ExportedState(NamedTuple):
    data: bytes  # a gzipped List
    command: str
    pod: str  # as the file names it
    objects: int
    reproduces: bool
    notes: list[str]


def state_steps(
    recorded: Attempt,
    manifests: list[Manifest],
    setup: tuple[SchedulerSpec, Release, int],
    filename: str,
    anonymize: bool,
) -> Steps[ExportedState]:
    """Writes the file from what `manifests_for` selects, and tries it. `setup` ends with the seed."""
    spec, release, seed = setup
    notes = []
    document = spec.document and {key: value for key, value in spec.document.items() if key != "extenders"}
    if spec.document and spec.document.get("extenders"):
        notes.append("The command leaves out the extenders, since their replies cannot be put in the file.")
    batches = [manifests[start : start + _OBJECTS_A_STEP] for start in range(0, len(manifests), _OBJECTS_A_STEP)]
    restore: Callable[[str], str] = str
    renamed: Callable[[list[Manifest]], list[Manifest]] = list
    if anonymize:
        anonymizer = Anonymizer(manifests)
        for number, batch in enumerate(batches):
            yield Progress(0.2 + 0.2 * number / len(batches), "Gathering names")
            anonymizer.gather(batch)
        document, restore, renamed = anonymizer.settle(document), anonymizer.aliases.restore, anonymizer.renamed
    metadata = renamed(manifests[-1:])[0]["metadata"]
    pod = f"{metadata.get('namespace', 'default')}/{metadata['name']}"
    spec, seed = replace(spec, document=document), _seed_for(pod, recorded, seed)
    command = _command(filename, pod, spec, release, seed)

    head, written = {"apiVersion": "v1", "kind": "List", "metadata": {"annotations": {"command": command}}}, BytesIO()
    with gzip.GzipFile(mode="wb", compresslevel=6, fileobj=written, mtime=0) as file:
        file.write(encode(head)[:-1] + b',"items":[')
        for number, batch in enumerate(batches):
            yield Progress(0.4 + 0.3 * number / len(batches), "Writing the file")
            file.write(b"," * bool(number) + encode(renamed(batch))[1:-1])
        file.write(b"]}")
    data = written.getvalue()

    yield Progress(0.7, "Trying the file")
    try:
        export = load([Source.of_bytes(filename, data)])
        export.require_nodes()
        read = Snapshot(export.objects)
        scheduler = build_scheduler(spec, release, seed)
        WhatIf(scheduler, read, take_unapplied(export, read))  # as `explain` does, for a pod that has no uid
        again = scheduler.schedule(read.pending[pod], read)
        differing = _differing(recorded, _restored(again, restore))
    except InputError as error:
        return ExportedState(
            data, command, pod, len(manifests), False, [*notes, f"The file cannot be explained: {error}"]
        )
    if differing:
        notes.append(f"The file's answer differs from the recorded one in: {', '.join(differing)}.")
        if recorded.cursor:
            notes.append("The attempt began its scan where an earlier one had ended, and schedviz explain begins anew.")
    return ExportedState(data, command, pod, len(manifests), not differing, notes)


def _seed_for(pod: str, recorded: Attempt, seed: int) -> int:
    """Returns a seed that breaks a tie as recorded. A pod's name goes into the draw, so an alias may need another."""
    matrix = recorded.matrix
    choices = {"tie": len(matrix.best), "algorithm": len(matrix.names)}.get(recorded.decided_by or "", 1)
    wanted = draw(seed, recorded.pod.key) % choices
    if recorded.decided_by == "tie":  # a placed pod's own node won it, whatever the seed
        wanted = matrix.best.tolist().index(matrix.names.index(recorded.node))
    return next(tried for tried in itertools.chain([seed], itertools.count()) if draw(tried, pod) % choices == wanted)


def _command(filename: str, pod: str, spec: SchedulerSpec, release: Release, seed: int) -> str:
    path = f"./{filename}" if filename.startswith("-") else filename
    words = ["schedviz", "explain", path, f"--pod={pod}", f"--kube-version={release.version}", f"--seed={seed}"]
    words += [f"--algorithm={spec.algorithm}"] * bool(spec.algorithm)
    words += ["--ignore-unknown-plugins"] * spec.ignore_unknown_plugins
    if not spec.document:
        return shlex.join(words)
    return f"{shlex.join(['printf', '%s', encode(spec.document).decode()])} | {shlex.join([*words, '--config=-'])}"


def _restored(attempt: Attempt, restore: Callable[[str], str]) -> Attempt:
    """Returns the attempt with the original names restored in every field that is compared."""
    matrix, preemption = attempt.matrix, attempt.preemption
    filters = [
        column._replace(
            plugin=restore(column.plugin),
            findings=[
                structs.replace(each, faults=tuple(structs.replace(f, reason=restore(f.reason)) for f in each.faults))
                for each in column.findings
            ],
        )
        for column in matrix.filters
    ]
    scores = tuple(column._replace(plugin=restore(column.plugin)) for column in matrix.scores)
    if preemption:
        nodes, victims = (list(map(restore, names)) for names in (preemption.candidate_nodes, preemption.all_victims))
        preemption = replace(preemption, node=restore(preemption.node), candidate_nodes=nodes, all_victims=victims)
    return replace(
        attempt,
        matrix=replace(matrix, names=tuple(map(restore, matrix.names)), filters=tuple(filters), scores=scores),
        node=attempt.node and restore(attempt.node),
        message=attempt.message and restore(attempt.message),
        preemption=preemption,
    )


def _differing(recorded: Attempt, again: Attempt) -> list[str]:
    def matters(difference: Difference) -> bool:
        if difference.field == "nodes":
            return set(difference.changes or ()) != {"details"}  # those hold names of their own
        if difference.field == "message":
            # Its reasons are sorted as text, and a well-known name may sort otherwise among aliases.
            return _words(recorded.message) != _words(again.message)
        return difference.field not in ("claims", "not_evaluated")

    return [each.field for each in compare_attempts(recorded, again).differences if matters(each)]


def _words(message: str | None) -> list[str]:
    return sorted(re.split(r"[\s,.]+", message or ""))
