"""An upper estimate of what a CEL selector costs, read from its text. A unit is about one character handled.

The library bounds the turns of loops, but not what is done in each, nor the size of what is built.
"""

import re

from scheduling.engine.devices.limits import MOST_CEL_ITERATIONS

_BINDER = re.compile(r"\b(?:bind|map|optMap|optFlatMap)\s*\(")
_MULTIPLIER = re.compile(r"\b(?:replace|join|format)\s*\(")
_LOOP = re.compile(r"\b(?:all|exists|exists_one|map|filter)\s*\(")
_SPLIT = re.compile(r"\bsplit\s*\(")
_LONGEST_ATTRIBUTE, _MOST_ATTRIBUTES = 64, 32  # the API server's bounds for a device
_PER_CALL, _PER_LIST_ITEM = 300, 20


def estimated_cost(expression: str) -> float:
    binders, size = len(_BINDER.findall(expression)), float(max(len(expression), _LONGEST_ATTRIBUTE))
    repeats = expression.count("+") + expression.count(",")
    doubling = (1 + repeats / binders) ** min(binders, 60) if binders else 1
    largest_value = doubling * size ** min(1 + len(_MULTIPLIER.findall(expression)), 10)
    longest_list = doubling * max(_MOST_ATTRIBUTES * (1 + expression.count("+")), expression.count(",") + 1)
    if _SPLIT.search(expression):
        longest_list, largest_value = largest_value, largest_value * _PER_LIST_ITEM
    loops = min(len(_LOOP.findall(expression)), 3)
    turns = min(min(longest_list, MOST_CEL_ITERATIONS) ** loops, MOST_CEL_ITERATIONS)
    return float(turns * (largest_value + _PER_CALL * expression.count("(")))
