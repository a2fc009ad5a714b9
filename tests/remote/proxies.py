"""Proxies on loopback. Whatever they are asked for, they connect to one given port of 127.0.0.1."""

import select
import socket
import threading
from base64 import b64decode
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


@contextmanager
def proxying(scheme, server, tls=None):
    """`seen` gets the host and the `name:password` of each connection. Nothing passes while `flowing` is clear."""
    with ThreadingTCPServer(("127.0.0.1", 0), _Socks if scheme == "socks5" else _Http) as proxy:
        if scheme == "https":
            proxy.socket = tls.wrap_socket(proxy.socket, server_side=True)
        proxy.daemon_threads, proxy.seen, proxy.target = True, [], server.server_port
        proxy.flowing = threading.Event()
        proxy.flowing.set()
        proxy.address = f"127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.flowing.set()
            proxy.shutdown()


class _Relay(BaseRequestHandler):
    def read(self, count):
        return b"".join(self.request.recv(1) for _ in range(count))

    def relay(self, first=b""):
        with socket.create_connection(("127.0.0.1", self.server.target)) as target, suppress(OSError):
            target.sendall(first)
            other = {self.request: target, target: self.request}
            while data := (source := select.select(other, (), ())[0][0]).recv(1 << 16):
                self.server.flowing.wait()
                other[source].sendall(data)


class _Http(_Relay):
    def handle(self):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += self.read(1) or b"\r\n\r\n"
        lines = head.decode("latin-1").split("\r\n")
        method, target, _ = lines[0].split()
        login = next((line.split()[-1] for line in lines if line.lower().startswith("proxy-authorization:")), "")
        self.server.seen.append((target.removeprefix("http://").partition(":")[0], b64decode(login).decode()))
        if method == "CONNECT":
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        self.relay(b"" if method == "CONNECT" else head)


class _Socks(_Relay):
    def handle(self):
        login, with_password = b"", 2 in self.read(self.read(2)[1])
        self.request.sendall(b"\5\2" if with_password else b"\5\0")
        if with_password:
            login = self.read(self.read(2)[1]) + b":" + self.read(self.read(1)[0])
            self.request.sendall(b"\1\0")
        is_name = self.read(4)[3] == 3
        host = self.read(self.read(1)[0]).decode() if is_name else socket.inet_ntoa(self.read(4))
        self.read(2)
        self.server.seen.append((host, login.decode()))
        self.request.sendall(b"\5\0\0\1" + bytes(6))
        self.relay()
