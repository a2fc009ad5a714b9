"""A cluster's history: `record` changes as a revision, and read any revision back."""

from scheduling.services.history.reading import RevisionDiff, changes_between, objects_at, snapshot_at
from scheduling.services.history.recording import Batch, Recorded, record, record_all
from scheduling.services.history.revisions import (
    RevisionGone,
    find_revision,
    known_times,
    last_revision,
    newest_revisions,
    resumed_at,
    revision,
    revision_at,
    why_unknown,
)
from scheduling.services.history.warm import borrowed_snapshot, parser_of, take_snapshot, warm_snapshot
