"""The embedded broker: kombu's filesystem transport, made safe against half-written messages."""

from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem


class Channel(filesystem.Channel):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        Path(self.data_folder_in).mkdir(mode=0o700, exist_ok=True)

    def _queue_bind(self, *args: Any) -> None:
        """Messages go straight to the one queue, so there is no routing table to keep, or to find half written."""

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        # kombu writes a message in place, so a reader, a crash or a full disk can leave an empty one, which would
        # kill the worker. A message only wakes it, so an unreadable one can be dropped: the sweep sends another.
        try:
            return super()._get(queue)
        except ValueError:
            raise Empty from None


class Transport(filesystem.Transport):
    Channel = Channel
