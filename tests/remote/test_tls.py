import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from scheduling.remote.extender import connect_anywhere
from tests.engine.manifests import node, pod
from tests.profiles.loopback import serving
from tests.profiles.running import configuration, judge, scheduler_of
from tests.remote.stand_in import StandIn, empty_cluster, encoded, server_tls


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """An authority and a server's TLS without key identifiers. Python's defaults are made as strict as 3.13's."""
    keys, now = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "server")}, datetime.now(UTC)

    def issue(name, extension):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("ca", name))
        draft = x509.CertificateBuilder(issuer, subject, keys[name].public_key(), x509.random_serial_number())
        draft = draft.not_valid_before(now - timedelta(1)).not_valid_after(now + timedelta(1))
        signed = draft.add_extension(extension, critical=name == "ca").sign(keys["ca"], hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.PEM)

    def strict_default(*arguments, create=ssl.create_default_context, **options):
        context = create(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr("ssl.create_default_context", strict_default)
    monkeypatch.setattr("urllib3.util.ssl_.sys", SimpleNamespace(version_info=(3, 13, 0)))
    key = keys["server"].private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    (tmp_path / "server.pem").write_bytes(issue("server", names) + key)
    (tmp_path / "ca.pem").write_bytes(issue("ca", x509.BasicConstraints(ca=True, path_length=None)))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem")
    return SimpleNamespace(authority=str(tmp_path / "ca.pem"), tls=context)


def test_an_authority_needs_no_key_identifiers(connects, configure, bare):
    with StandIn(empty_cluster, bare.tls) as server:
        configure(server=server.url, certificate_authority=bare.authority, certificate_authority_data=None)
        assert connects()


def test_nor_does_an_extenders(bare):
    with serving(bare.tls, filter={"Nodes": {"items": [node("a")]}}) as server:
        extender = {"urlPrefix": server.url, "filterVerb": "filter", "tlsConfig": {"caFile": bare.authority}}
        scheduler = scheduler_of(configuration(extenders=[extender]), connect=connect_anywhere)
        assert judge(scheduler, pod("p"), node("a")).node == "a"


def test_the_authority_may_be_an_intermediate_one(connects, configure, authority):
    intermediate = authority.create_child_ca()
    with StandIn(empty_cluster, server_tls(intermediate.issue_cert("127.0.0.1"))) as server:
        configure(server=server.url, certificate_authority_data=encoded(intermediate.cert_pem))
        assert connects()


@pytest.mark.parametrize(
    ("fields", "accepted"),
    [
        ({}, False),
        ({"tls_server_name": "api.test"}, True),
        ({"tls_server_name": "other.test"}, False),
        ({"tls_server_name": "api.test", "certificate_authority_data": None}, False),
        ({"tls_server_name": "api.test", "certificate_authority_data": encoded(trustme.CA().cert_pem)}, False),
        ({"insecure_skip_tls_verify": True, "certificate_authority_data": None}, True),
        ({"insecure_skip_tls_verify": True}, False),
    ],
)
def test_the_servers_name_and_authority_are_checked(connects, configure, authority, fields, accepted):
    with StandIn(empty_cluster, server_tls(authority.issue_cert("api.test"))) as server:
        configure(server=server.url, **fields)
        assert (connects(), len(server.asked)) == (accepted, accepted)


def test_without_an_authority_the_systems_are_trusted(connects, configure, authority, tmp_path, monkeypatch):
    authority.cert_pem.write_to_path(tmp_path / "system.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    configure(certificate_authority_data=None)
    assert connects()
