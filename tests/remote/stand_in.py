"""A scripted API server on loopback, for what a real one cannot be made to do on cue."""

import json
import ssl
import threading
from base64 import b64encode
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Asked(NamedTuple):
    path: str
    query: dict
    token: str
    headers: Message
    client: str  # the name in the client's certificate
    form: dict


class Reply(NamedTuple):
    status: int
    headers: dict


HANG_UP = object()


class StandIn(ThreadingHTTPServer):
    """`answer(asked)` gives a status, a Reply, HANG_UP, a document, or for a watch a list of documents.

    Any method but GET gets 501, unless the server stands in for an OIDC provider and takes `posts`.
    """

    daemon_threads = True

    def __init__(self, answer, tls=None, posts=False):
        super().__init__(("127.0.0.1", 0), _PostHandler if posts else _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.answer, self.asked = answer, []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        token = self.headers.get("Authorization", "").partition(" ")[2]
        certificate = getattr(self.connection, "getpeercert", dict)()
        client = certificate["subjectAltName"][0][1] if certificate else ""
        form = dict(parse_qsl(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()))
        asked = Asked(url.path, dict(parse_qsl(url.query)), token, self.headers, client, form)
        self.server.asked.append(asked)
        answer = self.server.answer(asked)
        if answer is HANG_UP:
            return
        answer = Reply(answer, {}) if isinstance(answer, int) else answer
        (status, headers), answer = (
            (answer, {"message": "scripted"}) if isinstance(answer, Reply) else ((200, {}), answer)
        )
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        for document in answer if isinstance(answer, list) else [answer]:
            self.wfile.write(document if isinstance(document, bytes) else json.dumps(document).encode() + b"\n")

    def log_message(self, *_):
        pass


class _PostHandler(_Handler):
    do_POST = _Handler.do_GET


def empty_cluster(asked):
    return {"gitVersion": "v1.33.4"} if asked.path == "/version" else page()


def write_kubeconfig(path, user=None, current="first", cluster=None, **servers):
    """A context for each server, by name. `cluster` has further fields for each."""
    document = {
        "current-context": current,
        "clusters": [{"name": name, "cluster": {"server": url, **(cluster or {})}} for name, url in servers.items()],
        "users": [{"name": "me", "user": user or {"token": "secret-token"}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": "me"}} for name in servers],
    }
    path.write_text(json.dumps(document))
    return str(path)


def page(*names, version="1", more=""):
    return {"metadata": {"resourceVersion": version, "continue": more}, "items": [item(name) for name in names]}


def item(name, version="1"):
    return {"metadata": {"name": name, "uid": name, "resourceVersion": version}}


def encoded(pem):
    return b64encode(pem.bytes()).decode()


def server_tls(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    return context
