"""A real Redis on loopback that speaks only TLS."""

import subprocess
from contextlib import contextmanager

import redis
import trustme

from tests.support.programs import free_port, require


@contextmanager
def tls_redis(folder):
    """Yields a client, whose `port` is the server's. `folder` gets ca.pem, and localhost.pem with the key."""
    authority, port, pair = trustme.CA(), free_port(), folder / "localhost.pem"
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pair)
    options = f"--bind 127.0.0.1 --port 0 --tls-port {port} --tls-auth-clients optional".split()
    options += ["--tls-cert-file", pair, "--tls-key-file", pair, "--tls-ca-cert-file", folder / "ca.pem", "--save", ""]
    with subprocess.Popen([require("redis-server"), *options], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("Ready to accept" in line for line in process.stdout)
            with redis.Redis("localhost", port, ssl=True, ssl_ca_certs=folder / "ca.pem") as client:
                client.port = port
                yield client
        finally:
            process.kill()
