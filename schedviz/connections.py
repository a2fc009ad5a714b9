"""Closes the connections that uvicorn would wait for: those whose headers never end, and uploads at shutdown."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol


class Connection(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._check_later()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        super().shutdown()
        if self.cycle and self.cycle.more_body:
            self.transport.close()

    def _check_later(self) -> None:
        self._timer = self.loop.call_later(self.timeout_keep_alive, self._close_if_unused, self.cycle)

    def _close_if_unused(self, earlier_request: object) -> None:
        if self.cycle is earlier_request and (self.cycle is None or self.cycle.response_complete):
            self.transport.close()
        else:
            self._check_later()
