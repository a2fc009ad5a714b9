"""An HTTP server on loopback whose answers a test decides."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Raw(NamedTuple):
    status: int
    body: bytes = b""
    headers: tuple = ()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        verb = self.path.rpartition("/")[2]
        self.server.requests.append((verb, request))
        reply = self.server.replies.get(verb, Raw(404))
        reply = reply(request) if callable(reply) else reply
        reply = reply if isinstance(reply, Raw) else Raw(200, json.dumps(reply).encode())
        with suppress(OSError):  # the client may have given up
            self.send_response(reply.status)
            for header in (("Content-Length", len(reply.body)), *reply.headers):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply.body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@contextmanager
def serving(tls=None, **replies):
    """Replies go by the last segment of the path: JSON, a Raw, or a function from the request to either."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.replies, server.requests = replies, []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/scheduler"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
