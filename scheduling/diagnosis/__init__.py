"""From an attempt to what an operator needs: the cause, the numbers behind it, and fixes that were tried.

`Diagnoser` needs the snapshot. The rest works from a stored matrix and, at most, a few nodes with their pods.
"""

from scheduling.diagnosis.cause import CATEGORIES, Cause
from scheduling.diagnosis.comparison import compare, placement_cause
from scheduling.diagnosis.details import names_any_pod
from scheduling.diagnosis.diagnoser import Diagnoser, diagnose
from scheduling.diagnosis.documents import attempt_json, attempt_summary, node_entry, preemption_json
from scheduling.diagnosis.funnel import closest_rows, funnel, like_nodes, ranked_rows
from scheduling.diagnosis.host import HOLDERS_SHOWN
from scheduling.diagnosis.markdown import markdown
from scheduling.diagnosis.redaction import redact
from scheduling.diagnosis.slips import slips
from scheduling.text.words import resource_name, show_amount

__all__ = [
    "CATEGORIES",
    "HOLDERS_SHOWN",
    "Cause",
    "Diagnoser",
    "attempt_json",
    "attempt_summary",
    "closest_rows",
    "compare",
    "diagnose",
    "funnel",
    "like_nodes",
    "markdown",
    "names_any_pod",
    "node_entry",
    "placement_cause",
    "preemption_json",
    "ranked_rows",
    "redact",
    "resource_name",
    "show_amount",
    "slips",
]
