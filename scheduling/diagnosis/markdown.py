"""An attempt as Markdown, for a ticket or a chat. Text from the cluster cannot become markup."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from scheduling.diagnosis.comparison import NodeComparison
from scheduling.diagnosis.documents import Advice, Diagnosis, RealOutcome
from scheduling.engine.attempt import Attempt
from scheduling.kube.errors import printable
from scheduling.text.references import Command, Text

# Besides markup: what chat and code hosts turn into links and mentions.
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#!@$]|:(?=//)|(?<=www)\.")


def markdown(
    attempt: Attempt,
    diagnosis: Diagnosis,
    basis: Mapping[str, str] | None = None,
    real: RealOutcome | None = None,
    caveats: Sequence[str] = (),
    comparison: NodeComparison | str | None = None,
) -> str:
    """Renders an attempt. `basis` says where the answer comes from: the cluster, the data's age, the release.

    `comparison` sets its node against another, or says why that cannot be done.
    """
    outcome = f"would fit on {attempt.node}" if attempt.node else attempt.outcome
    headline, *details = diagnosis.cause.text.items()
    blocks = [
        f"### {inline(attempt.pod.key)}: {inline(f'scheduled on {real.node}' if real and real.node else outcome)}",
        *(f"**{inline(caveat)}**" for caveat in caveats),
        f"**Cause:** {inline(headline)}",
        _bullets(list(map(inline, details))),
        *_advice_blocks(diagnosis.advice),
        *([inline(comparison)] if isinstance(comparison, str) else _comparison_blocks(comparison, headline)),
    ]
    for source, message in (("Simulated", attempt.message), ("Real", real and real.message)):
        blocks.append(f"{source} scheduler's message:\n\n{code_block(message, 'text')}" if message else "")
    gaps = [f"Not evaluated: {inline(gap)}" for gap in attempt.not_evaluated]
    blocks.append(_bullets(gaps + [f"{inline(name)}: {inline(value)}" for name, value in (basis or {}).items()]))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _advice_blocks(advice: Advice) -> Iterator[str]:
    yield _bullets([f"**Warning:** {inline(warning)}" for warning in advice.warnings])
    if outlook := advice.autoscaler:
        yield f"**{outlook.heading}.** {inline(outlook.summary)}"
        said = (
            f"{outlook.reporter} said{f' at {outlook.reported_at}' if outlook.reported_at else ''}: {outlook.reported}"
        )
        ours = (f"schedviz finds: {pool.reason!s}" for pool in outlook.pools)
        yield _bullets([inline(line) for line in (outlook.reported and said, outlook.differs, *ours) if line])
    yield _bullets([f"**Next:** {inline(step)}" for step in advice.next_steps])
    for number, fix in enumerate(advice.fixes, 1):
        helps = f"Helps {fix.helps}. " if fix.helps else ""
        yield f"**Fix {number}:** {inline(fix.summary)} {helps}{inline(fix.disruption)} {fix.backlog}".rstrip()
        yield _bullets([inline(gap) for gap in fix.not_evaluated])
        yield code_block("\n".join(fix.commands), "sh")
        yield code_block(fix.yaml.rstrip(), "yaml")
    yield _bullets([inline(fact.text) for fact in advice.facts.in_reading_order()])
    if closest := advice.facts.closest:
        rows = (f"| {inline(n.name)} | {inline(Text.join('; ', (f.detail for f in n.failures)))} |" for n in closest)
        yield "\n".join(("| Closest nodes | Why not |", "|---|---|", *rows))


def _comparison_blocks(compared: NodeComparison | None, headline: Text) -> Iterator[str]:
    if compared is None or compared.other is None:
        return
    if compared.text != headline:
        yield f"**Against {inline(compared.other)}:** {inline(compared.text)}"
    if compared.has_scores:
        rows = [(line.plugin, line.score, line.other_score) for line in compared.plugins]
        if compared.constant:
            rows.append(("The same on every node", compared.constant_score, compared.constant_score))
        rows.append(("Total", compared.total, compared.other_total))
        header = f"| Weighted score | {inline(compared.node)} | {inline(compared.other)} |"
        yield "\n".join(
            (header, "|---|--:|--:|", *(f"| {inline(name)} | {own} | {other} |" for name, own, other in rows))
        )


def inline(text: str | Text) -> str:
    """Returns one line that shows as the text itself: no markup, link or mention. Our own commands are code."""
    line = ""
    for are_commands, parts in groupby(Text(text).parts, lambda part: isinstance(part, Command)):
        if are_commands:
            line += _code_span(" ".join(part.words for part in parts if isinstance(part, Command)))
        else:
            line += _MARKUP.sub(lambda found: "\\" + found[0], printable("".join(map(str, parts))))
    return " ".join(line.split())


def _code_span(words: str) -> str:
    fence, padding = _fence(words, 1), " " * ("`" in words)
    return f"{fence}{padding}{printable(words)}{padding}{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max(shortest, *(len(run) + 1 for run in re.findall("`*", text)))


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def code_block(text: str, language: str) -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{printable(text)}\n{fence}" if text else ""
