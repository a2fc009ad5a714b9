"""`explain --output json`, an attempt at a time, since the whole can run to gigabytes."""

import json
from collections.abc import Iterable
from functools import partial
from typing import TextIO

import msgspec

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.diagnosis.documents import RealOutcome, explained
from scheduling.engine.attempt import Attempt
from scheduling.engine.memo import Memo
from schedviz.cli.explain_workloads import ExplainedWorkloads
from schedviz.cli.shared import OpenCluster

_ENTRIES_KEPT = 300_000  # about 100 MB of JSON, for pods that share a matrix


def write_json(
    stream: TextIO,
    session: OpenCluster,
    diagnoser: Diagnoser,
    attempts: Iterable[Attempt],
    workloads: ExplainedWorkloads,
    placed_on: str = "",
) -> bool:
    """Returns whether every pod fits and no workload is blocked."""
    encode = msgspec.json.Encoder(enc_hook=str).encode
    encoded_nodes = Memo(min(512, _ENTRIES_KEPT // (session.snapshot.nodes.size + 1) + 1))

    def nodes_of(attempt: Attempt) -> msgspec.Raw:
        return msgspec.Raw(encode(diagnoser.nodes(attempt)))

    def text_of(value: object) -> str:
        text = encode(value).decode()
        # Escaping what is not ASCII keeps it from steering a terminal, and suits any encoding.
        return text if text.isascii() else json.dumps(json.loads(text), separators=(",", ":"))

    context = {
        "kube_version": session.choice.release.version,
        "kube_version_source": session.choice.source,
        "data_time": session.export.newest or None,
        "finished_pods": session.export.finished_pods,
        "caveats": session.caveats,
        "warnings": session.warnings,
        "objections": workloads.objections,
        "unread_kinds": workloads.survey.unread_kinds(),
    }
    stream.write(text_of(context)[:-1] + ',"attempts":[')
    all_fit, separator = True, "\n"
    for attempt in attempts:
        nodes = encoded_nodes.get(attempt.matrix, partial(nodes_of, attempt))
        diagnosis = diagnoser.diagnose(attempt, placed_on)
        workloads.note(attempt.pod, diagnosis.cause, diagnosis.advice)
        document = explained(attempt, diagnosis, nodes)
        if (message := session.real.message(attempt.pod)) or placed_on:
            document.observed = RealOutcome(placed_on or None, None if placed_on else message)
        stream.write(separator + text_of(document))
        all_fit, separator = all_fit and attempt.outcome == "scheduled", ",\n"
    states = workloads.states()
    stream.write(f'\n],"workloads":{text_of(states)}}}\n')
    return all_fit and not any(state.stage for state in states)
