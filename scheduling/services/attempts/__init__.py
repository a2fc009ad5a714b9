"""Stored attempts: an `AttemptLog` writes them, and the rest reads them and the state that they saw."""

from scheduling.services.attempts.details import AttemptDetails, Observed, details_of
from scheduling.services.attempts.listing import AttemptListing
from scheduling.services.attempts.loading import LoadedAttempt, caveats_of, is_as_recorded, load, pin
from scheduling.services.attempts.log import AttemptLog
from scheduling.services.attempts.reading import diagnosis_of, listed, numbered, of_pod, pod_of, stored
from scheduling.services.attempts.seen import node_summaries_seen, nodes_seen, state_seen
from scheduling.services.attempts.setups import scheduler_of, setup_for, spec_of
from scheduling.services.attempts.table import SORTS, node_entries, select_rows
