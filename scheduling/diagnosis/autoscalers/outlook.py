"""Joins the autoscaler's word with our verdicts on its pools."""

from typing import NamedTuple

from msgspec import structs

from scheduling.diagnosis.autoscalers.documents import NODE_COMING, AutoscalerOutlook
from scheduling.diagnosis.autoscalers.node_groups import group_verdicts
from scheduling.diagnosis.autoscalers.node_pools import standings_of
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.causes import CATEGORIES
from scheduling.diagnosis.commands import kubectl
from scheduling.diagnosis.context import DiagnosisContext
from scheduling.diagnosis.fixes.pool_remedies import untried_changes
from scheduling.kube.kinds.karpenter import GROUP
from scheduling.text.references import Text, with_command


class PoolArithmetic(NamedTuple):
    """What holds for every pod of a shape."""

    outlook: AutoscalerOutlook | None
    next_steps: list[Text]
    is_forbidden: bool  # by every pool, and not merely for a limit, which the coming node itself may have reached


def awaiting_node(cause: Cause) -> Cause:
    return cause._replace(category=NODE_COMING, key=NODE_COMING, title=CATEGORIES[NODE_COMING])


def pool_arithmetic(context: DiagnosisContext) -> PoolArithmetic:
    standings, groups = standings_of(context), group_verdicts(context)
    if not (pools := [*(each.verdict for each in standings), *groups]):
        return PoolArithmetic(None, [], False)
    hopeful = [pool for pool in pools if pool.possible] or [each.verdict for each in standings if each.is_plausible]
    doubtful = [pool for pool in pools if pool.possible is None]
    if hopeful:
        outlook = AutoscalerOutlook(state="possible", summary=hopeful[0].reason, pools=pools)
    elif doubtful:
        outlook = AutoscalerOutlook(state="unknown", summary=doubtful[0].reason, pools=pools)
    else:
        outlook = AutoscalerOutlook(state="none", summary=pools[0].reason, pools=pools)
    steps = [] if hopeful else list(untried_changes(context, standings))
    return PoolArithmetic(
        outlook, steps, outlook.state == "none" and not groups and not any(s.fit.is_only_limited for s in standings)
    )


def outlook_of(report: AutoscalerOutlook | None, ours: PoolArithmetic) -> AutoscalerOutlook | None:
    """The autoscaler's word decides, since it knows types, offerings and settings that the input lacks."""
    if report is None or ours.outlook is None:
        return report or ours.outlook
    joined = structs.replace(report, pools=ours.outlook.pools)
    if report.state == "none" and ours.outlook.state == "none":
        joined.summary = ours.outlook.summary
    elif report.state == "none" and ours.outlook.state == "possible":
        why = "It knows of types, offerings and settings that are not in the input, or has yet to look again"
        joined.differs = Text.sentences(f"schedviz differs from {report.reporter}", ours.outlook.summary, why)
    elif report.state == "coming" and ours.is_forbidden:
        joined.differs = Text.sentences(
            "schedviz finds no pool for it, so the node may not take it", ours.outlook.summary
        )
    return joined


def steps_for(outlook: AutoscalerOutlook | None, ours: PoolArithmetic) -> list[Text]:
    if outlook is None or outlook.state == "coming":
        return []
    if outlook.claim:
        return [
            with_command(
                "See why the node does not come: ", kubectl("describe", f"nodeclaim.{GROUP}", outlook.claim.name)
            )
        ]
    if outlook.state == "possible":
        return [Text("No node has been asked for yet. If that lasts a minute, read the autoscaler's log.")]
    return ours.next_steps
