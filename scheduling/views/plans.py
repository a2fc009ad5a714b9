"""The answers to the plans for routine work."""

from collections import Counter
from operator import attrgetter
from typing import Any

from django.http import HttpRequest

from scheduling.autoscale.choice import show_cost
from scheduling.plans.make_room import RoomResult
from scheduling.plans.scale_down import ScaleDownResult
from scheduling.plans.upgrade import UpgradeResult
from scheduling.services.run_kinds.plans import MAKE_ROOM, SCALE_DOWN, UPGRADE
from scheduling.views.planning import answer_route
from scheduling.views.tables import Column, table_of

_WAVES = (
    Column("Wave", "wave", attrgetter("wave"), numeric=True),
    Column("Node", "node", attrgetter("node")),
    Column("Zone", "zone", attrgetter("zone")),
    Column("Pods evicted", "evicted", attrgetter("evicted"), numeric=True),
    Column("Result", "stalls", attrgetter("stalls")),
)
_REMOVABLE = (
    Column("Node", "name", attrgetter("name")),
    Column("Pool", "pool", attrgetter("pool")),
    Column("Zone", "zone", attrgetter("zone")),
    Column("Pods to move", "pods", attrgetter("pods"), numeric=True),
    Column("Price an hour", "price", lambda node: node.price_per_hour or 0, numeric=True),
)
_KEPT = (Column("Node", "name", attrgetter("name")), Column("What keeps it", "why", lambda n: n.obstacles[0].kind))


def _upgrade_values(request: HttpRequest, result: UpgradeResult) -> dict[str, Any]:
    return {"table": table_of(request, result.replacements, _WAVES, size=25)}


def _scale_down_values(request: HttpRequest, result: ScaleDownResult) -> dict[str, Any]:
    table = table_of(request, result.removable, _REMOVABLE, size=25)
    reasons = Counter(kind for node in result.kept for kind in dict.fromkeys(each.kind for each in node.obstacles))
    return {
        "table": table,
        "removable": [(node, show_cost(node.price_per_hour)) for node in table.rows],
        "kept": table_of(request, result.kept, _KEPT, size=25, prefix="kept-"),
        "reasons": reasons.most_common(),
    }


def _room_values(request: HttpRequest, result: RoomResult) -> dict[str, Any]:
    after = [("After the moves", kind) for kind in result.gpu_slots_after] if result.moves else []
    return {"slots": [*(("Now", kind) for kind in result.gpu_slots), *after]}


ROUTES = (
    answer_route(UPGRADE, "pool-upgrades", _upgrade_values),
    answer_route(SCALE_DOWN, "scale-downs", _scale_down_values),
    answer_route(MAKE_ROOM, "room-plans", _room_values),
)
