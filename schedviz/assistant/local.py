"""Answers from exports or the live cluster, worked out as the commands do."""

import argparse
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from scheduling.diagnosis.causes import stage_of
from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.diagnosis.documents import explained
from scheduling.diagnosis.held_nodes import HeldNodes
from scheduling.diagnosis.node_outages import is_down, nodes_down
from scheduling.intake import Source
from scheduling.kube.errors import InputError
from scheduling.kube.kinds import KINDS
from scheduling.kube.workloads import subject_of
from scheduling.steps import drive
from scheduling.text.words import listing
from scheduling.whatif.answers import Question
from scheduling.whatif.changes import Change
from scheduling.whatif.comparison import what_if_steps
from scheduling.whatif.targets import in_namespace
from scheduling.whatif.unapplied import take_unapplied
from schedviz.assistant.answers import (
    ShortAttempt,
    ShortAudit,
    ShortCause,
    ShortPod,
    ShortRootCauses,
    ShortTriage,
    ShortWhatIf,
    ShortWorkload,
    short,
)
from schedviz.cli.audit_scope import audit_of
from schedviz.cli.change_arguments import with_namespace
from schedviz.cli.explain_scope import attempt_alone, pod_to_explain
from schedviz.cli.explain_workloads import ExplainedWorkloads
from schedviz.cli.paths import sources_at
from schedviz.cli.shared import OpenCluster, open_cluster, read_sources

_LIVE_SECONDS = 5  # for how long a reading of the live cluster is used
_NO_HISTORY = (
    "One moment does not show which change caused a backlog. Record the cluster with `schedviz serve --watch`, "
    "or import two exports, and start `schedviz mcp --server URL`. The triage tool has each pod's own cause."
)


class LocalAnswers:
    """Reads the cluster at once, and again for a question that comes after it may have changed."""

    def __init__(self, args: argparse.Namespace) -> None:
        if "-" in (*args.paths, args.config):
            raise InputError("standard input carries the protocol, so name a file in place of -")
        self._args, self._lock = args, threading.Lock()
        self._read()

    def triage(self) -> ShortTriage:
        with self._opened() as session:
            workloads = ExplainedWorkloads(session, self._args.namespace)
            diagnoser = Diagnoser(session.scheduler, session.snapshot, session.real)
            pods = sorted(workloads.pending_pods(), key=lambda pod: (-pod.shape.priority, pod.key))
            found = [(each.pod, diagnoser.cause(each)) for each in _held(session).explain(pods)]
            for pod, cause in found:
                workloads.note(pod, cause)
            states, causes = workloads.states(), dict[str, ShortCause]()

            def add(title: str, stage: str, cause: str, workload: str, count: int) -> None:
                entry = causes.setdefault(title, ShortCause(title=title, stage=stage, pods=0, cause=cause))
                entry.pods += count
                entry.workloads += [] if workload in entry.workloads else [workload]

            for state in states:
                add(state.title, str(state.stage), str(state.cause), state.workload, state.stopped)
            told = {state.ref for state in states}
            for pod, cause in sorted(found, key=lambda each: each[1].category == "scheduled"):
                if (ref := subject_of(pod, session.snapshot.get)) not in told:
                    add(cause.title, stage_of(cause.category), str(cause.text), str(ref), 1)
            gaps = [*_gaps(session), *workloads.objections]
            if unread := [KINDS[kind].plural for kind in workloads.survey.unread_kinds()]:
                gaps.append(f"The input has no {listing(unread, len(unread), joint='or')}.")
            if not causes:
                snapshot = session.snapshot
                down = (node for node in snapshot.nodes.nodes if is_down(node.taints))
                gaps += filter(None, [nodes_down(sum(any(snapshot.pods_on(node.name)) for node in down))])
            return ShortTriage(
                all_clear=not (causes or gaps),
                pending_pods=len(pods),
                blocked_workloads=len(states),
                causes=list(causes.values()),
                gaps=gaps,
            )

    def workload(self, target: str) -> ShortWorkload:
        with self._opened() as session:
            workloads, advised = ExplainedWorkloads(session, ""), set[tuple[str, str]]()
            workloads.ask_about(in_namespace(target, self._args.namespace))
            diagnoser = Diagnoser(session.scheduler, session.snapshot, session.real, for_few=True)
            pods = workloads.pending_pods()
            for attempt in _held(session).explain(pods):
                cause = diagnoser.cause(attempt)
                is_first = (kind := (attempt.pod.shape.digest, cause.key)) not in advised
                workloads.note(attempt.pod, cause, diagnoser.diagnose(attempt).advice if is_first else None)
                advised.add(kind)
            answer = short(workloads.states()[0], ShortWorkload)
            answer.gaps = [*_gaps(session), *workloads.objections]
            return answer

    def pod(self, key: str) -> ShortPod:
        with self._opened() as session:
            workloads = ExplainedWorkloads(session, "")
            pod = pod_to_explain(in_namespace(key, self._args.namespace), session, workloads.refused_pods)
            workloads.ask_about_pod(pod)
            answer = ShortPod(pod=pod.key, runs_on=pod.node_name or None, gaps=_gaps(session))
            answer.not_starting = next((short(each, ShortWorkload) for each in workloads.states()), None)
            _held(session)
            if pod.key in session.snapshot.pods:
                attempt = attempt_alone(pod, session)
                diagnoser = Diagnoser(session.scheduler, session.snapshot, session.real, for_few=True)
                answer.attempt = short(explained(attempt, diagnoser.diagnose(attempt, pod.node_name), []), ShortAttempt)
            return answer

    def root_causes(self) -> ShortRootCauses:
        return ShortRootCauses(state="no-history", summary=_NO_HISTORY)

    def what_if(self, changes: Sequence[Change], manifests: str) -> ShortWhatIf:
        with self._opened() as session:
            objects, typos = take_unapplied(session.export, session.snapshot), list(session.export.typos)
            warnings = []
            if manifests.strip():
                source, version = Source.of_bytes("the manifests", manifests.encode()), session.choice.release.version
                given = read_sources([source], version, self._args.namespace, session.export)
                objects = list(
                    {(each.kind, each.key): each for each in (*objects, *given.objects, *given.custom)}.values()
                )
                typos, warnings = [*typos, *given.typos], given.warnings
            question = Question(session.scheduler, session.snapshot, objects, typos)
            answer = short(drive(what_if_steps(question, with_namespace(changes, self._args.namespace))), ShortWhatIf)
            answer.notes, answer.gaps = [*warnings, *answer.notes], _gaps(session)
            return answer

    def audit(self, namespace: str, workload: str) -> ShortAudit:
        with self._opened() as session:
            answer = short(drive(audit_of(session, namespace or self._args.namespace, workload).steps()), ShortAudit)
            answer.gaps, answer.at = _gaps(session), session.export.newest or None
            return answer

    @contextmanager
    def _opened(self) -> Iterator[OpenCluster]:
        """Gives the cluster to one question at a time, and undoes what it changes."""
        with self._lock:
            is_live = self._args.live or not self._args.paths
            if (is_live and time.monotonic() - self._read_at > _LIVE_SECONDS) or self._stamps() != self._read_stamps:
                self._read()
            with self._session.snapshot.trial():
                yield self._session

    def _read(self) -> None:
        stamps = self._stamps()
        self._session = open_cluster(self._args)
        self._read_stamps, self._read_at = stamps, time.monotonic()

    def _stamps(self) -> list[tuple[str, int, int]]:
        """Tells an edit of the files. A pipe has no size, and cannot be read again."""
        paths = filter(None, (*self._args.paths, self._args.config))
        files = [source for path in paths for source in sources_at(path)]
        return [(each.name, each.size, Path(each.name).stat().st_mtime_ns) for each in files if each.size is not None]


def _held(session: OpenCluster) -> HeldNodes:
    """Counts the pods that wait for a volume on their nodes."""
    return HeldNodes(session.scheduler, session.snapshot)


def _gaps(session: OpenCluster) -> list[str]:
    return [*session.caveats, *session.warnings]
