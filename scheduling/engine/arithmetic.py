"""Go's arithmetic on arrays: division toward zero, rounding half away from zero, and int64 that wraps."""

from itertools import pairwise

import numpy as np

from scheduling.engine.arrays import Array, Floats, Ints

MAX_SCORE = 100
# Below this, 100 times an integer is exact as a float64, and a float quotient truncates to the integer one.
EXACT_AS_FLOAT = 2**53 // 100


def divide(dividend: Ints, divisor: Ints | int) -> Ints:
    quotient: Ints = np.abs(dividend) // np.abs(divisor)
    return np.where((dividend < 0) != (np.asarray(divisor) < 0), -quotient, quotient)


def percent(part: Array, whole: Array | int, largest: int) -> Ints:
    """Returns `part * 100 / whole`, truncated. Parts must be in [0, largest], and wholes positive."""
    if largest < EXACT_AS_FLOAT:
        scaled = part.astype(np.float64, copy=False) * 100  # NumPy is slow where it has to mix types
        scaled /= whole  # several times faster than integer division
        return scaled.astype(np.int64)
    return divide(part * 100, whole)


def round_half_away(values: Floats) -> Ints:
    """Rounds to the nearest integer, halves up, as Go does. The values must not be negative."""
    return (values + 0.49999999999999994).astype(np.int64)  # 0.5 would carry the float just below a half over the edge


def extremes(values: Ints) -> tuple[int, int]:
    """Returns the minimum and the maximum. `argmin` and `argmax` are faster than `min` and `max`."""
    return values.item(values.argmin()), values.item(values.argmax())


def max_normalize(raw: Ints) -> Ints:
    highest = raw.item(raw.argmax())
    return percent(raw, highest, highest) if highest > 0 else np.zeros_like(raw)


def broken_line(points: tuple[tuple[int, int], ...], at: Ints) -> Ints:
    """Interpolates a score for each utilisation in [0, 100] between the points, and is flat outside them."""
    table = np.full(MAX_SCORE + 1, points[0][1], np.int64)
    for (x0, y0), (x1, y1) in pairwise(points):
        table[x0 : x1 + 1] = y0 + divide((y1 - y0) * np.arange(x1 - x0 + 1), x1 - x0)
    table[points[-1][0] :] = points[-1][1]
    return table.take(at, mode="clip")
