"""Runs Django under the web server. Two rules hold:

- A request is refused from its headers, before its body is read, if it is too large or its sender is not let in.
- The threads that answer requests never wait for a client, so slow clients cannot use them up.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from django.conf import settings
from django.core import signals
from django.core.handlers.asgi import ASGIHandler, ASGIRequest
from django.db import connections
from django.http import FileResponse, HttpResponseBase, StreamingHttpResponse
from django.urls import set_script_prefix

from scheduling.services.runs.storage_faults import storage_fault
from schedviz import bodies
from schedviz.middleware import refuse

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Any], Awaitable[None]]

SPARE_BYTES = 1 << 30  # what the bodies being received may take together, beyond one upload of the largest size
_LINGER_SECONDS, _LINGER_IDLE_SECONDS = 30, 5  # as in nginx


class Application(ASGIHandler):
    """Answers from a fixed pool of threads. Django's own handler reads any body first, and makes a thread a request."""

    def __init__(self, threads: int, idle_seconds: float) -> None:
        self.load_middleware(is_async=False)
        self._threads = ThreadPoolExecutor(threads, "request")
        self._downloads = asyncio.Semaphore(threads)
        self._idle_seconds = idle_seconds
        self._bodies: dict[IO[bytes], int] = {}  # the bytes received of each body that is still held

    async def handle(self, scope: Any, receive: Receive, send: Send) -> None:
        scope = _as_public(scope)
        body = SpooledTemporaryFile(bodies.SMALL_BYTES)  # noqa: SIM115 - on a full disk, closing it fails too
        try:
            refusal = await self._receive(bodies.HeadersOnly(scope, BytesIO()), receive, body)
            if refusal is None:
                request = ASGIRequest(scope, body)
                request.META["CONTENT_LENGTH"] = str(self._bodies[body])  # Django takes a chunked body for empty
                response = await self._respond(request)
        finally:
            self._bodies.pop(body, None)
            with suppress(OSError):
                body.close()
        if refusal:
            await self._send_refusal(refusal, receive, send)
            return
        if isinstance(response, FileResponse):
            response.block_size = self.chunk_size
            response.streaming_content = _file_chunks(response, iter(response))
        elif isinstance(response, StreamingHttpResponse):
            response.streaming_content = self._download_chunks(response, iter(response), receive)
        await self.send_response(response, send)

    async def _receive(self, head: ASGIRequest, receive: Receive, body: IO[bytes]) -> HttpResponseBase | None:
        """Reads the request's body into `body`, or returns the reason why not."""
        limit, declared = bodies.limit_for(head), int(head.headers.get("Content-Length", 0))
        if declared > limit:
            return bodies.too_large(head)
        may_be_large = (limit if "Transfer-Encoding" in head.headers else declared) > bodies.SMALL_BYTES
        if may_be_large and (answer := await self._respond(head)).status_code != bodies.CONTINUE:
            return answer
        try:
            while (message := await asyncio.wait_for(receive(), self._idle_seconds))["type"] == "http.request":
                size = self._bodies[body] = body.tell() + len(message["body"])
                if size > limit:
                    return bodies.too_large(head)
                if size > bodies.SMALL_BYTES and sum(self._bodies.values()) > settings.MAX_UPLOAD_BYTES + SPARE_BYTES:
                    return refuse(head, 503, "Other uploads are using the room for this one. Try again shortly.")
                body.write(message["body"])
                if not message["more_body"]:
                    body.seek(0)
                    return None
        except TimeoutError:
            pass
        except OSError as error:
            if (fault := storage_fault(error)) is None:
                raise
            return refuse(head, 503, fault.value)
        return refuse(head, 408, "The rest of the request did not arrive.")

    async def _respond(self, request: ASGIRequest) -> HttpResponseBase:
        def respond() -> HttpResponseBase:
            set_script_prefix(settings.BASE_PATH)
            signals.request_started.send(sender=type(self), scope=request.scope)
            response = self.get_response(request)
            if not response.streaming:
                response.close()
            return response

        return await asyncio.get_running_loop().run_in_executor(self._threads, respond)

    async def _download_chunks(
        self, response: HttpResponseBase, chunks: Iterator[bytes], receive: Receive
    ) -> AsyncIterator[bytes]:
        """Makes the chunks in a thread of their own, since they may come from a database cursor."""
        loop, thread = asyncio.get_running_loop(), ThreadPoolExecutor(1, "download")
        disconnected = asyncio.ensure_future(receive())
        try:
            async with self._downloads:
                while not disconnected.done():
                    if (chunk := await loop.run_in_executor(thread, next, chunks, None)) is None:
                        break
                    yield chunk
        finally:
            thread.submit(response.close)
            thread.submit(connections.close_all)
            thread.shutdown(wait=False)

    async def _send_refusal(self, response: HttpResponseBase, receive: Receive, send: Send) -> None:
        """Answers, then discards what still arrives for a while. Many clients read nothing until they have sent all."""
        response["Connection"], response["Content-Length"] = "close", len(getattr(response, "content", b""))
        await self.send_response(response, lambda message: send({**message, "more_body": True}))
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while (await asyncio.wait_for(receive(), _LINGER_IDLE_SECONDS)).get("more_body"):
                    pass
        await send({"type": "http.response.body"})


async def _file_chunks(response: FileResponse, chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    with closing(response):
        for chunk in chunks:
            yield chunk


def _as_public(scope: Any) -> Any:
    """Restores the scheme and the sub-path of the public URL, which a proxy may have taken off."""
    base, path = settings.BASE_PATH, scope["path"]
    path = path.removeprefix(base) if f"{path}/".startswith(f"{base}/") else path
    return {**scope, "scheme": "https" if settings.HTTPS else "http", "path": f"{base}/{path.lstrip('/')}"}
