"""Extenders' answers, kept with an attempt so that its replay never calls out.

A stored reply is {"extender", "verb", "asked"} and one of "answer", "error" and "not_asked".
"""

import hashlib
from collections.abc import Sequence

from scheduling.engine.errors import SchedulingError
from scheduling.engine.extender import NotAskedError
from scheduling.kube.manifest import Manifest
from scheduling.kube.pod import Pod
from scheduling.profiles.extenders.calls import Ask, Connect, ExtenderCall
from scheduling.profiles.extenders.config import ExtenderConfig


class ReplyRecorder:
    """Wraps a `Connect` and records the extenders' replies about the latest pod."""

    def __init__(self, connect: Connect) -> None:
        self._connect = connect
        self._pod: Pod | None = None
        self._replies: dict[tuple[str, str], Manifest] = {}

    def __call__(self, extender: ExtenderConfig) -> Ask:
        ask = self._connect(extender)

        def recording(question: ExtenderCall) -> Manifest:
            if question.pod is not self._pod:
                self._pod, self._replies = question.pod, {}
            reply = {"extender": extender.name, "verb": question.verb, "asked": _digest(question)}
            try:
                answer = ask(question)
            except SchedulingError as error:
                outcome = "not_asked" if isinstance(error, NotAskedError) else "error"
                self._replies[extender.name, question.verb] = reply | {outcome: str(error)}
                raise
            self._replies[extender.name, question.verb] = reply | {"answer": answer}
            return answer

        return recording

    def take(self, pod: Pod) -> list[Manifest]:
        """Returns and clears the replies of the attempt just made. Call it before any other extender call."""
        replies = list(self._replies.values()) if self._pod and self._pod.key == pod.key else []
        self._pod, self._replies = None, {}
        return replies


def replaying(replies: Sequence[Manifest]) -> Connect:
    stored = {(reply["extender"], reply["verb"], reply["asked"]): reply for reply in replies}

    def connect(extender: ExtenderConfig) -> Ask:
        def ask(question: ExtenderCall) -> Manifest:
            reply = stored.get((extender.name, question.verb, _digest(question)))
            if reply is None:
                raise NotAskedError(f"no {question.verb} reply about these nodes was stored")
            if "not_asked" in reply:
                raise NotAskedError(reply["not_asked"])
            if "error" in reply:
                raise SchedulingError(reply["error"])
            answer: Manifest = reply["answer"]
            return answer

        return ask

    return connect


def _digest(question: ExtenderCall) -> str:
    names = "\n".join([question.pod.key, *(node.name for node in question.nodes)])
    return hashlib.blake2b(names.encode(errors="replace"), digest_size=8).hexdigest()
