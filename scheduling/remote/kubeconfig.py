"""Finds the cluster and the user that kubectl would use. No error quotes a value, since any of them may be a secret."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import yaml
from msgspec import Struct, field

from scheduling.kube.errors import InputError
from scheduling.remote.transport import read_pem

T = TypeVar("T")
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class ClusterConfig(Struct, frozen=True, rename="kebab"):
    server: str
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[dict[str, Any]] = []

    def authority(self) -> bytes:
        return read_pem(self.certificate_authority_data, self.certificate_authority, "certificate-authority")


class ExecEnvVar(Struct, frozen=True):
    name: str
    value: str = ""


class ExecConfig(Struct, frozen=True, rename="camel"):
    command: str
    api_version: str
    args: list[str] = []
    env: list[ExecEnvVar] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"


class AuthProvider(Struct, frozen=True):
    name: str
    config: dict[str, str] = {}


class UserConfig(Struct, frozen=True, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: AuthProvider | None = None
    exec: ExecConfig | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _Context(Struct, frozen=True):
    cluster: str
    user: str = ""


class _Named(Struct, frozen=True):
    name: str = ""
    cluster: Any = {}
    user: Any = {}
    context: Any = {}


class _File(Struct, frozen=True, rename="kebab"):
    current_context: str = ""
    clusters: list[_Named] = []
    users: list[_Named] = []
    contexts: list[_Named] = []


class NamedEntry(NamedTuple):
    """A named cluster, user or context, and the file that defines it."""

    name: str
    file: Path
    fields: Any


class SelectedContext(NamedTuple):
    """A context's cluster and user. Inside a pod there is no context, and no entry."""

    cluster: ClusterConfig
    user: UserConfig
    context: str | None = None
    user_entry: NamedEntry | None = None


def select(kubeconfig: str | None, context: str | None) -> SelectedContext:
    """Reads --kubeconfig, $KUBECONFIG, ~/.kube/config or the pod's own ServiceAccount, in that order."""
    named = [kubeconfig] if kubeconfig else (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    paths = [path for name in named if name and (path := Path(name).expanduser().absolute()).exists()]
    files = {path: _convert(_without_nulls(_read(path)[0] or {}), _File, str(path)) for path in paths}
    clusters, users, contexts = (_merged(files, kind) for kind in ("cluster", "user", "context"))
    if not (contexts or kubeconfig or context) and (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
        server = f"https://{f'[{host}]' if ':' in host else host}:{os.environ.get('KUBERNETES_SERVICE_PORT') or 443}"
        cluster = ClusterConfig(server, certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"))
        return SelectedContext(cluster, UserConfig(token_file=str(SERVICE_ACCOUNT / "token")))
    if not paths:
        raise InputError(f"no kubeconfig at {' or '.join(filter(None, named))}; name one with --kubeconfig")
    where = f"the kubeconfig {os.pathsep.join(map(str, paths))}"
    name = context or next(filter(None, (file.current_context for file in files.values())), "")
    if name not in contexts:
        problem = f'has no context "{name}"' if name else "sets no current context"
        choices = f"choose one with --context: {', '.join(sorted(contexts)[:20])}" if contexts else "it defines none"
        raise InputError(f"{where} {problem}; {choices}")
    chosen = _decoded(contexts[name], _Context)
    if chosen.cluster not in clusters:
        raise InputError(f'{where} has no cluster "{chosen.cluster}", which the context "{name}" names')
    if chosen.user and chosen.user not in users:
        raise InputError(f'{where} has no user "{chosen.user}", which the context "{name}" names')
    entry = users.get(chosen.user)
    cluster, user = (
        _decoded(clusters[chosen.cluster], ClusterConfig),
        _decoded(entry, UserConfig) if entry else UserConfig(),
    )
    if conflict := _conflict(cluster, user):
        raise InputError(f'cannot use the context "{name}" of {where}: {conflict}')
    return SelectedContext(cluster, user, name, entry)


def provider_settings(user: NamedEntry) -> dict[str, str]:
    """Returns the settings of this user's auth-provider as its file has them now."""
    return {key: value for key, value in _provider_in(_read(user.file)[0], user).items() if isinstance(value, str)}


def save_provider_settings(user: NamedEntry, changes: Mapping[str, str]) -> None:
    """Writes settings of this user's auth-provider to its file. Raises OSError if that is read-only."""
    document, is_json = _read(user.file)
    _provider_in(document, user).update(changes)
    text = json.dumps(document, indent=2) if is_json else yaml.safe_dump(document, sort_keys=False)
    # In place, so that links, mounts and permissions stay. It is not emptied first, in case the disk is full.
    with user.file.open("r+b") as file:
        file.write(text.encode())
        file.truncate()


def _provider_in(document: Any, user: NamedEntry) -> dict[str, Any]:
    try:
        (entry,) = (entry for entry in document["users"] if entry["name"] == user.name)
        return entry["user"]["auth-provider"]["config"] or {}
    except (LookupError, TypeError, ValueError):
        raise InputError(f'the user "{user.name}" in {user.file} has no auth-provider config') from None


class _Loader(yaml.SafeLoader):
    """Keeps timestamps as text, as kubectl does."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _read(path: Path) -> tuple[Any, bool]:
    """Returns the file's document, and whether it was JSON."""
    try:
        data = path.read_bytes()
        try:
            return json.loads(data), True  # JSON may be indented with tabs, which YAML forbids
        except ValueError:
            return next(yaml.load_all(data, _Loader), None), False
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, KeyError) as error:
        place = f"line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else "it"
        raise InputError(f"cannot use {path}: {place} is not valid YAML") from None


def _without_nulls(value: Any) -> Any:
    """Drops the nulls that kubectl writes for unset fields. An extension is a plugin's own data, and stays as it is."""
    if isinstance(value, dict):
        return {k: v if k == "extension" else _without_nulls(v) for k, v in value.items() if v is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _convert(value: Any, form: type[T], where: str) -> T:
    try:
        return msgspec.convert(value, form)
    except msgspec.ValidationError as error:  # it names the field and the types, and not the value
        raise InputError(f"cannot use {where}: {error}") from None


def _merged(files: Mapping[Path, _File], kind: str) -> dict[str, NamedEntry]:
    """Returns the entries of one kind by name. The first file that defines a name wins."""
    merged: dict[str, NamedEntry] = {}
    for path, file in files.items():
        entries: Sequence[_Named] = getattr(file, f"{kind}s")
        if len({entry.name for entry in entries}) < len(entries):
            raise InputError(f"cannot use {path}: two of its {kind}s have the same name")
        merged = {entry.name: NamedEntry(entry.name, path, getattr(entry, kind)) for entry in entries} | merged
    return merged


def _decoded(entry: NamedEntry, form: type[T]) -> T:
    """Returns the entry's fields, with relative file names resolved against its own file."""
    where = f'"{entry.name}" in {entry.file}'
    fields = _convert(entry.fields, dict, where)
    files = {key: name for key in _FILE_FIELDS if (name := fields.get(key)) and isinstance(name, str)}
    return _convert(fields | {key: str(entry.file.parent / name) for key, name in files.items()}, form, where)


def _conflict(cluster: ClusterConfig, user: UserConfig) -> str | None:
    """Returns why kubectl would refuse these settings together, if it would."""
    authority = cluster.certificate_authority, cluster.certificate_authority_data
    certificate, key = (user.client_certificate, user.client_certificate_data), (user.client_key, user.client_key_data)
    exclusive = {
        "certificate-authority and certificate-authority-data": authority,
        "a certificate authority and insecure-skip-tls-verify": (any(authority), cluster.insecure_skip_tls_verify),
        "client-certificate and client-certificate-data": certificate,
        "client-key and client-key-data": key,
        "a token and a username or password": (user.token or user.token_file, user.username or user.password),
        "auth-provider and exec": (user.auth_provider, user.exec),
    }
    if both := next((names for names, values in exclusive.items() if all(values)), None):
        return f"it sets both {both}; remove one"
    if any(certificate) and not any(key):
        return "it has a client certificate without a client-key"
    if (user.as_uid or user.as_groups or user.as_user_extra) and not user.as_user:
        return "as-uid, as-groups and as-user-extra need a user to impersonate; set `as`"
    if user.auth_provider and user.auth_provider.name != "oidc":
        return "its auth-provider is not oidc, the only one that kubectl has; use your cloud's exec plugin"
    return None
