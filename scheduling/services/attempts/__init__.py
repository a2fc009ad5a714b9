"""Stored attempts: an `AttemptLog` writes them, and the rest reads them and the state that they saw."""

from scheduling.services.attempts.details import Details, Observed, details_of
from scheduling.services.attempts.log import AttemptLog
from scheduling.services.attempts.packing import DamagedRecord
from scheduling.services.attempts.reading import Loaded, diagnosis_of, listed, load, pin, pod_of, stored
from scheduling.services.attempts.seen import node_summaries_seen, nodes_seen, state_seen
from scheduling.services.attempts.setups import scheduler_of, setup_for, spec_of
from scheduling.services.attempts.table import SORTS, node_entries, select_rows

__all__ = [
    "SORTS",
    "AttemptLog",
    "DamagedRecord",
    "Details",
    "Loaded",
    "Observed",
    "details_of",
    "diagnosis_of",
    "listed",
    "load",
    "node_entries",
    "node_summaries_seen",
    "nodes_seen",
    "pin",
    "pod_of",
    "scheduler_of",
    "select_rows",
    "setup_for",
    "spec_of",
    "state_seen",
    "stored",
]
