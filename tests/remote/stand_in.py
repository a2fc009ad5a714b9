"""A scripted API server on loopback, for what a real one cannot be made to do on cue."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Asked(NamedTuple):
    path: str
    query: dict
    token: str


class StandIn(ThreadingHTTPServer):
    """`answer(asked)` gives a status, or a document, or for a watch a list of them. Any method but GET gets 501."""

    daemon_threads = True

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.asked = answer, []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        asked = Asked(url.path, dict(parse_qsl(url.query)), self.headers.get("Authorization", "").partition(" ")[2])
        self.server.asked.append(asked)
        answer = self.server.answer(asked)
        status, answer = (answer, {"message": "scripted"}) if isinstance(answer, int) else (200, answer)
        self.send_response(status)
        self.end_headers()
        for document in answer if isinstance(answer, list) else [answer]:
            self.wfile.write(document if isinstance(document, bytes) else json.dumps(document).encode() + b"\n")

    def log_message(self, *_):
        pass


def write_kubeconfig(path, user=None, current="first", **servers):
    """A context for each server, by name."""
    document = {
        "current-context": current,
        "clusters": [{"name": name, "cluster": {"server": url}} for name, url in servers.items()],
        "users": [{"name": "me", "user": user or {"token": "secret-token"}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": "me"}} for name in servers],
    }
    path.write_text(json.dumps(document))
    return str(path)


def page(*names, version="1", more=""):
    return {"metadata": {"resourceVersion": version, "continue": more}, "items": [item(name) for name in names]}


def item(name, version="1"):
    return {"metadata": {"name": name, "uid": name, "resourceVersion": version}}
