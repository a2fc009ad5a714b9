"""ImageLocality: prefers nodes that already hold the pod's images."""

import numpy as np

from scheduling.engine.arithmetic import percent
from scheduling.engine.arrays import Ints, Rows
from scheduling.engine.node_table import NodeTable
from scheduling.engine.plugin import Cycle, InTreePlugin, Scores

_FLOOR, _CEILING_PER_IMAGE = 23 * 2**20, 1000 * 2**20


class ImageLocality(InTreePlugin):
    points = ("score",)

    def score(self, cycle: Cycle, rows: Rows) -> Scores:
        table, shape = cycle.snapshot.nodes, cycle.pod.shape
        images = [container.image for container in shape.containers]
        if self.release.counts_image_volumes:
            images += [v["image"].get("reference", "") for v in shape.spec.get("volumes", ()) if "image" in v]
        count = len(images) if self.release.image_volumes_raise_ceiling else len(shape.containers)
        if cycle.scores_empty_nodes:
            images = []
        raw = table.memo((self.name, count, *images), lambda: _scores(table, images, count)).take(rows)
        return Scores(raw, raw)


def with_tag(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


def _scores(table: NodeTable, images: list[str], count: int) -> Ints:
    total = np.zeros(table.size, np.int64)
    for image in map(with_tag, images):
        if holders := table.memo("image holders", lambda: _holders(table)).get(image):
            # Its size, scaled by how widespread it is.
            total[np.array(holders)] += int(table.nodes[holders[0]].image_sizes[image] * (len(holders) / table.size))
    span = _CEILING_PER_IMAGE * max(count, 1) - _FLOOR
    return percent(np.minimum(np.maximum(total - _FLOOR, 0), span), span, span)


def _holders(table: NodeTable) -> dict[str, list[int]]:
    holders: dict[str, list[int]] = {}
    for row, node in enumerate(table.nodes):
        for image in node.image_sizes:
            holders.setdefault(image, []).append(row)
    return holders
