"""An attempt as Markdown, for a ticket or a chat. Text from the cluster cannot become markup."""

import re
from collections.abc import Iterator, Mapping

from scheduling.diagnosis.facts import told_facts
from scheduling.kube.errors import printable
from scheduling.kube.manifest import Manifest

# Besides markup: what chat and code hosts turn into links and mentions.
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#!@$]|:(?=//)|(?<=www)\.")


def markdown(attempt: Manifest, context: Mapping[str, str] | None = None) -> str:
    """From the shape of `attempt_json`. `context` says where the answer comes from: cluster, data's age, release."""
    return "\n\n".join(filter(None, _blocks(attempt, context or {}))) + "\n"


def _blocks(attempt: Manifest, context: Mapping[str, str]) -> Iterator[str]:
    outcome = f"would fit on {attempt['node']}" if attempt.get("node") else attempt["outcome"]
    if bound_to := attempt.get("placed_on") or (attempt.get("observed") or {}).get("node"):
        outcome = f"scheduled on {bound_to}"
    yield f"### {inline(attempt['pod'])}: {inline(outcome)}"
    yield from (f"**{inline(caveat)}**" for caveat in attempt.get("caveats", ()))
    yield f"**Cause:** {inline(attempt.get('cause') or '')}"
    yield _bullets([f"**Warning:** {inline(warning)}" for warning in attempt.get("warnings", ())])
    for number, fix in enumerate(attempt.get("fixes", ()), 1):
        yield f"**Fix {number}:** {inline(fix['summary'])} {inline(fix.get('disruption', ''))}"
        yield _bullets([inline(gap) for gap in fix.get("not_evaluated", ())])
        yield _code("\n".join(fix.get("commands", ())), "sh")
    facts = attempt.get("facts") or {}
    yield _bullets([inline(fact["text"]) for fact in told_facts(facts)])
    if closest := facts.get("closest"):
        rows = (f"| {inline(n['name'])} | {inline('; '.join(f['detail'] for f in n['failures']))} |" for n in closest)
        yield "\n".join(("| Closest nodes | Why not |", "|---|---|", *rows))
    messages = (("Simulated", attempt.get("message")), ("Real", (attempt.get("observed") or {}).get("message")))
    for source, message in messages:
        if message:
            yield f"{source} scheduler's message:\n\n{_code(message, 'text')}"
    yield _bullets(
        [f"Not evaluated: {inline(gap)}" for gap in attempt.get("not_evaluated", ())]
        + [f"{inline(name)}: {inline(value)}" for name, value in context.items()]
    )


def inline(text: str) -> str:
    """One line that shows as the text itself: no markup, link or mention."""
    return _MARKUP.sub(lambda found: "\\" + found[0], " ".join(printable(text).split()))


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _code(text: str, language: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{printable(text)}\n{fence}" if text else ""
