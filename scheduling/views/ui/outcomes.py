"""How an attempt's outcome is marked. What became of the pod comes before what the engine would do with it."""

from django import template
from django.template import Context
from django.utils.safestring import SafeString

from scheduling.diagnosis.comparison import REJECTED_NOW
from scheduling.models import StoredAttempt
from scheduling.views.ui.marks import badge, status, tone

register = template.Library()


@register.simple_tag(takes_context=True)
def outcome(context: Context, record: StoredAttempt) -> SafeString:
    if _would_not_fit_again(record):
        return badge("Placed, would be rejected now", "warn", "alert")
    if _is_preempting(record):
        return badge("Preempting", "warn", "clock")
    is_the_demos_own = context["scope"].cluster.demo and not record.run_id
    return status(record.outcome if is_the_demos_own else record.verdict)


@register.filter
def attempt_tone(record: StoredAttempt | None) -> str:
    if record is None:
        return "plain"
    return "warn" if _would_not_fit_again(record) or _is_preempting(record) else tone(record.verdict)


def _would_not_fit_again(record: StoredAttempt) -> bool:
    fits_nowhere = record.outcome == StoredAttempt.Outcome.UNSCHEDULABLE
    return bool(record.placed_on) and (fits_nowhere or record.cause_key == REJECTED_NOW)


def _is_preempting(record: StoredAttempt) -> bool:
    return bool(record.nominated_node) and not record.observed_node
