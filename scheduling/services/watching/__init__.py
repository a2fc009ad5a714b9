"""Records a cluster's changes as history, and its scheduler's decisions as observed attempts."""

from scheduling.services.watching.status import agreement_of, agreement_rates, evictions, gaps_between, watch_status
from scheduling.services.watching.streams import import_stream
