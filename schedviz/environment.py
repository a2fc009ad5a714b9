"""Reads SCHEDVIZ_* variables. A bad value is an InputError that names the variable."""

import os
import re
import secrets
import ssl
import tempfile
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

import dj_database_url

from scheduling.kube.errors import InputError

SQLITE_WAIT_SECONDS = 120  # longer than the largest import holds the write lock


def text(name: str, default: str = "") -> str:
    return os.environ.get(f"SCHEDVIZ_{name}", "").strip() or default


def items(name: str) -> list[str]:
    return [item.strip() for item in text(name).split(",") if item.strip()]


def number(name: str, default: int, least: int = 0) -> int:
    value = text(name, str(default))
    if not (value.isascii() and value.isdigit()) or int(value) < least:
        raise InputError(f"SCHEDVIZ_{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def choice(name: str, allowed: tuple[str, ...], default: str = "") -> str:
    value = text(name, default).lower()
    if value != default and value not in allowed:
        raise InputError(f"SCHEDVIZ_{name} must be one of {', '.join(allowed)}, not {value!r}")
    return value


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def public_url() -> SplitResult:
    url = text("PUBLIC_URL")
    if not re.fullmatch(r"(https?://([\w.-]+|\[[0-9a-f:]+\])(:\d+)?)?(/[\w.~-]+)*/?", url, re.ASCII):
        raise InputError(f"SCHEDVIZ_PUBLIC_URL must be like https://example.com/schedviz or /schedviz, not {url!r}")
    return urlsplit(url)


def data_dir() -> Path:
    """Returns the folder for the embedded database, the broker and the secret key. A new one is made private."""
    base = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    folder = Path(text("DATA_DIR", f"{base}/schedviz")).expanduser().resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot use {folder} as the data folder: {error.strerror}. Choose one with --data-dir."
        ) from None
    return folder


def secret_key(folder: Path) -> str:
    if given := text("SECRET_KEY"):
        return given
    path = folder / "secret-key"
    try:
        if not path.exists():
            # Linking a finished, owner-only file means that processes starting together agree on one key.
            with tempfile.NamedTemporaryFile("w", dir=folder) as draft:
                draft.write(secrets.token_urlsafe(50))
                draft.flush()
                os.fsync(draft.fileno())
                path.hardlink_to(draft.name)
    except FileExistsError:
        pass
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}. Set SCHEDVIZ_SECRET_KEY, or use --data-dir."
        ) from None
    return path.read_text().strip()


def database(folder: Path) -> dict[str, Any]:
    url = text("DATABASE_URL")
    scheme = url.partition("://")[0]
    if url and scheme not in ("postgres", "postgresql", "sqlite"):
        raise InputError("SCHEDVIZ_DATABASE_URL must start with postgres:// or sqlite://")
    try:
        config: dict[str, Any] = dict(dj_database_url.parse(url)) if url else {}
    except ValueError:
        raise InputError("SCHEDVIZ_DATABASE_URL is not a valid URL. Percent-encode the password.") from None
    if scheme.startswith("postgres"):
        if find_spec("psycopg") is None:
            raise InputError("SCHEDVIZ_DATABASE_URL names PostgreSQL, which needs schedviz's `postgres` extra")
        keepalives = {"keepalives_idle": 15, "keepalives_interval": 5, "keepalives_count": 3}
        options = {"connect_timeout": 5, **keepalives, **config.get("OPTIONS", {})}
        return {**config, "OPTIONS": options, "CONN_MAX_AGE": 300, "CONN_HEALTH_CHECKS": True}
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": config.get("NAME") or str(folder / "schedviz.sqlite3"),
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            # A deferred transaction that starts to write fails at once under contention, whatever the timeout.
            "transaction_mode": "IMMEDIATE",
            "timeout": SQLITE_WAIT_SECONDS,
            "init_command": (
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA journal_size_limit=67108864;"
                "PRAGMA cache_size=-32768"
            ),
        },
    }


def broker() -> tuple[str, dict[str, Any] | None]:
    """Returns the broker's URL, and its TLS options if it uses TLS. The server is always verified."""
    url, authority = text("BROKER_URL"), text("BROKER_CA_FILE")
    if url and not url.startswith(("redis://", "rediss://", "redis+socket://")):
        raise InputError("SCHEDVIZ_BROKER_URL must start with redis:// or rediss://. Unset it for the embedded broker.")
    # Any ssl_ parameter in the URL would make Celery drop all of our options, so they move in with those.
    address, _, query = url.partition("?")
    tls = {name: value for name, value in parse_qsl(query) if name.startswith("ssl_")}
    if not tls and not url.startswith("rediss://"):
        if authority:
            raise InputError("SCHEDVIZ_BROKER_CA_FILE needs a SCHEDVIZ_BROKER_URL that starts with rediss://")
        return url, None
    if "none" in tls.get("ssl_cert_reqs", "").lower() or tls.get("ssl_check_hostname", "").lower() == "false":
        raise InputError("SCHEDVIZ_BROKER_URL cannot turn verification off. Set SCHEDVIZ_BROKER_CA_FILE instead.")
    if authority:
        try:
            ssl.create_default_context(cafile=authority)
        except OSError as error:
            raise InputError(f"SCHEDVIZ_BROKER_CA_FILE must be a file of PEM certificates: {error.strerror}") from None
        tls["ssl_ca_certs"] = authority
    others = urlencode([pair for pair in parse_qsl(query) if pair[0] not in tls])
    return f"{address}?{others}".removesuffix("?"), {
        **tls,
        "ssl_cert_reqs": ssl.CERT_REQUIRED,
        "ssl_check_hostname": True,
        "ssl_exclude_verify_flags": [ssl.VERIFY_X509_STRICT],  # Python 3.13 would refuse many private authorities
    }


def logging(form: str, level: str) -> dict[str, Any]:
    """Returns the logging of every process: one line a record on standard error, as text or JSON."""
    libraries = "DEBUG" if level == "debug" else "ERROR" if level == "error" else "WARNING"
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {
            "text": {"format": "%(asctime)s %(levelname)s %(message)s", "datefmt": "%Y-%m-%d %H:%M:%S"},
            "json": {
                "()": "pythonjsonlogger.json.JsonFormatter",
                "fmt": "%(levelname)s %(name)s %(process)d %(message)s",
                "rename_fields": {"levelname": "level", "name": "logger"},
                "timestamp": "time",
            },
        },
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": form}},
        "root": {"handlers": ["stderr"], "level": libraries},
        "loggers": {
            "scheduling": {"level": level.upper()},
            "schedviz": {"level": level.upper()},
            "django": {"handlers": [], "level": libraries},
            "django.request": {"level": "ERROR"},  # a client's mistake is in the response
            "uvicorn.error": {"level": "ERROR"},  # warns of every malformed request
        },
    }
