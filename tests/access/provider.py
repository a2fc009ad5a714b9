"""An OpenID Connect provider on loopback, which logs in whoever `claims` describes."""

import base64
import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT_ID, CLIENT_SECRET = "schedviz", "not a+real:secret%21"


def new_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = self.signing_key = new_key()
        self.claims, self.asked = {}, {}
        self.discovery = {}  # added to what it says of itself
        self.takes = "client_secret_post"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, (_, _, path, query, _) = self.server, urlsplit(self.path)
        if path == "/authorize":
            provider.asked = dict(parse_qsl(query))
            back = urlencode({"code": "code", "state": provider.asked["state"]})
            return self.reply({}, 302, Location=f"{provider.asked['redirect_uri']}?{back}")
        key = jwt.algorithms.RSAAlgorithm.to_jwk(provider.key.public_key(), as_dict=True) | {"kid": "1", "alg": "RS256"}
        endpoints = {
            "authorization_endpoint": "authorize",
            "token_endpoint": "token",
            "userinfo_endpoint": "user",
            "jwks_uri": "keys",
        }
        discovery = {"issuer": provider.url} | {name: f"{provider.url}/{end}" for name, end in endpoints.items()}
        discovery |= provider.discovery
        return self.reply(
            {"/.well-known/openid-configuration": discovery, "/keys": {"keys": [key]}, "/user": {"sub": "1"}}[path]
        )

    def do_POST(self):
        provider, form = self.server, dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        challenge = (
            base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
        )
        basic = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        sent = {
            "client_secret_basic": [unquote_plus(part) for part in basic.split(":") if part],
            "client_secret_post": [form[name] for name in ("client_id", "client_secret") if name in form],
        }
        if {way: client for way, client in sent.items() if client} != {provider.takes: [CLIENT_ID, CLIENT_SECRET]}:
            return self.reply({"error": "invalid_client"}, 401)
        if challenge != provider.asked["code_challenge"]:
            return self.reply({"error": "invalid_grant"}, 400)
        claims = {
            "iss": provider.url,
            "aud": CLIENT_ID,
            "sub": "1",
            "exp": time.time() + 600,
            "nonce": provider.asked["nonce"],
        }
        token = jwt.encode(claims | provider.claims, provider.signing_key, "RS256", {"kid": "1"})
        return self.reply({"id_token": token, "access_token": "access"})

    def reply(self, document, status=200, **headers):
        body = json.dumps(document).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
