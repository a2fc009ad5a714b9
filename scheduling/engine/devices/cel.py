"""CEL device selectors, with Kubernetes' quantity and semver functions.

The library has no custom types, so a quantity or a version travels as bytes: a tag, then its canonical text.
No device attribute is bytes, and canonical text makes `==` work.
"""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings
from semver import Version

from scheduling.engine.devices.limits import MOST_CEL_CHARACTERS, MOST_CEL_COST, MOST_CEL_ITERATIONS, NotModelled
from scheduling.engine.errors import SchedulingError
from scheduling.engine.memo import Memo
from scheduling.engine.patterns import Patterns, TooCostly
from scheduling.kube import quantity
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest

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


_DOMAIN_LOOKUP = re.compile(r"\b(device\s*\.\s*(?:attributes|capacity))\s*\[([^][?]+)\]")
# The library's own `matches` compiles its pattern at every call, at any cost, so calls go to a bounded one.
_STRING_OR_MATCHES = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|\bmatches(?=\s*\()""", re.S)
_BOUNDED_MATCHES = "boundedMatches"


class CelEvaluator:
    """Evaluates CEL device selectors, compiling each expression once."""

    def __init__(self) -> None:
        self._matcher = _Matcher()
        self._environment = cel.NewEnv(
            variables={"device": cel.Type.Map(cel.Type.STRING, cel.Type.DYN)},
            extensions=[ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()],
            functions=[*_functions(), self._matcher.declaration()],
        )
        self._compiled = Memo()

    def matches(self, expression: str, driver: str, device: Manifest) -> bool:
        program = self._compiled.get(expression, lambda: self._compile(expression))
        self._matcher.begin()
        try:
            result = program.eval(data={"device": _as_cel(driver, device)})
        except (RuntimeError, ValueError, InputError) as error:
            if "Iteration budget exceeded" in str(error):
                raise _past_limit(expression, f"its loops go past the limit of {MOST_CEL_ITERATIONS:,} turns") from None
            raise SchedulingError(f"CEL runtime error: {error}") from error
        if self._matcher.excess:
            raise _past_limit(expression, self._matcher.excess)
        if result.type() == cel.Type.ERROR:
            missing = re.search(r'Key not found in map : "?([^"]*)', str(result.value()))
            raise SchedulingError(f"CEL runtime error: {f'no such key: {missing[1]}' if missing else result.value()}")
        if result.type() != cel.Type.BOOL:
            raise SchedulingError("CEL runtime error: the result is not a bool")
        return bool(result.value())

    def _compile(self, expression: str) -> Any:
        if len(expression) > MOST_CEL_CHARACTERS:
            raise _past_limit(expression, f"it is longer than the limit of {MOST_CEL_CHARACTERS:,} characters")
        if estimated_cost(expression) > MOST_CEL_COST:
            raise _past_limit(expression, f"its estimated cost is past the limit of {MOST_CEL_COST:,}")
        bounded = _STRING_OR_MATCHES.sub(lambda found: found[1] or _BOUNDED_MATCHES, expression)
        try:
            # Kubernetes gives an empty map for a domain that the device lacks.
            return self._environment.compile(_DOMAIN_LOOKUP.sub(r"dyn(\1[?\2].orValue({}))", bounded))
        except RuntimeError as error:
            problem = str(error).splitlines()[0]
            raise NotModelled(f"the CEL selector {expression[:200]!r} does not compile here: {problem}") from error


class _Matcher:
    """CEL's `matches` with a cost limit per evaluation. CEL can swallow errors, so `excess` records an overrun."""

    def __init__(self) -> None:
        self.begin()

    def begin(self) -> None:
        self._patterns, self._cost, self.excess = Patterns(), 0, ""

    def declaration(self) -> Any:
        texts = [cel.Type.STRING, cel.Type.STRING]
        overloads = [
            cel.Overload(
                f"{_BOUNDED_MATCHES}_{is_member}", cel.Type.BOOL, texts, is_member=is_member, impl=self._search
            )
            for is_member in (True, False)
        ]
        return cel.FunctionDecl(_BOUNDED_MATCHES, overloads)

    def _search(self, text: str, pattern: str) -> bool:
        if self.excess:
            return False
        try:
            program = self._patterns.compile(pattern)
        except TooCostly as error:
            self.excess = str(error)
            return False
        self._cost += program.programsize * len(text)
        if self._cost > MOST_CEL_COST:
            self.excess = f"the cost of its matches is past the limit of {MOST_CEL_COST:,}"
            return False
        return bool(program.search(text))


def _past_limit(expression: str, why: str) -> NotModelled:
    return NotModelled(f"the CEL selector {expression[:60]!r}...: {why}")


def _as_cel(driver: str, device: Manifest) -> Manifest:
    def by_domain(entries: Manifest, convert: Callable[[Manifest], object]) -> Manifest:
        domains: Manifest = {}
        for qualified, value in entries.items():
            domain, _, name = qualified.rpartition("/")
            domains.setdefault(domain or driver, {})[name] = convert(value)
        return domains

    return {
        "driver": driver,
        "allowMultipleAllocations": device.get("allowMultipleAllocations", False),
        "attributes": by_domain(device.get("attributes", {}), _attribute),
        "capacity": by_domain(device.get("capacity", {}), lambda entry: _quantity(entry.get("value", "0"))),
    }


def _attribute(entry: Manifest) -> object:
    return _semver(entry["version"]) if "version" in entry else next(iter(entry.values()), None)


def _quantity(text: str) -> bytes:
    return _tagged(quantity.exact(text))


def _semver(text: str, normalize: bool = False) -> bytes:
    version = Version.parse(text.removeprefix("v") if normalize else text, optional_minor_and_patch=normalize)
    return b"v" + str(version.replace(build=None)).encode()


def _tagged(number: Fraction) -> bytes:
    return b"q" + str(number).encode()


def _value(tagged: bytes | int) -> Any:
    if isinstance(tagged, int):
        return Fraction(tagged)
    return Fraction(tagged[1:].decode()) if tagged[:1] == b"q" else Version.parse(tagged[1:].decode())


def _compare(first: bytes, second: bytes | int) -> int:
    return int(_value(first) > _value(second)) - int(_value(first) < _value(second))


def _parses(parse: Callable[..., bytes]) -> Callable[..., bool]:
    def test(*arguments: object) -> bool:
        try:
            return bool(parse(*arguments))
        except (ValueError, InputError):
            return False

    return test


def _whole(tagged: bytes) -> int:
    if _value(tagged).denominator != 1:
        raise ValueError("cannot convert value to integer")
    return int(_value(tagged))


def _functions() -> Iterator[Any]:
    text, tagged, integer, boolean = cel.Type.STRING, cel.Type.BYTES, cel.Type.INT, cel.Type.BOOL
    table: list[tuple[str, Any, list[list[Any]], Callable[..., object]]] = [
        ("quantity", tagged, [[text]], _quantity),
        ("isQuantity", boolean, [[text]], _parses(_quantity)),
        ("semver", tagged, [[text], [text, boolean]], _semver),
        ("isSemver", boolean, [[text], [text, boolean]], _parses(_semver)),
        ("compareTo", integer, [[tagged, tagged]], _compare),
        ("isGreaterThan", boolean, [[tagged, tagged]], lambda a, b: _compare(a, b) > 0),
        ("isLessThan", boolean, [[tagged, tagged]], lambda a, b: _compare(a, b) < 0),
        ("add", tagged, [[tagged, tagged], [tagged, integer]], lambda a, b: _tagged(_value(a) + _value(b))),
        ("sub", tagged, [[tagged, tagged], [tagged, integer]], lambda a, b: _tagged(_value(a) - _value(b))),
        ("sign", integer, [[tagged]], lambda a: _compare(a, 0)),
        ("isInteger", boolean, [[tagged]], lambda a: _value(a).denominator == 1),
        ("asInteger", integer, [[tagged]], _whole),
        ("asApproximateFloat", cel.Type.DOUBLE, [[tagged]], lambda a: float(_value(a))),
        ("major", integer, [[tagged]], lambda a: _value(a).major),
        ("minor", integer, [[tagged]], lambda a: _value(a).minor),
        ("patch", integer, [[tagged]], lambda a: _value(a).patch),
    ]
    for name, returns, signatures, function in table:
        overloads = [
            cel.Overload(f"{name}_{number}", returns, parameters, is_member=parameters[0] == tagged, impl=function)
            for number, parameters in enumerate(signatures)
        ]
        yield cel.FunctionDecl(name, overloads)
