"""Who we are to a cluster: the token, password or certificate of a kubeconfig's user, and whom it impersonates."""

import logging
import threading
import time
from base64 import b64encode
from collections.abc import Iterator
from urllib.parse import quote

from scheduling.kube.errors import InputError
from scheduling.remote import exec_plugin
from scheduling.remote.exec_plugin import Credential
from scheduling.remote.kubeconfig import SelectedContext, UserConfig, select
from scheduling.remote.oidc import OidcTokens
from scheduling.remote.transport import checked_url, is_loopback, proxy_for, read_file, read_pem

log = logging.getLogger(__name__)


class Login:
    """The credentials of one context, renewed when they expire or are refused. Safe to share between threads."""

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._kubeconfig, self._lock = kubeconfig, threading.Lock()
        self._credential: Credential | None = None
        self._use(select(kubeconfig, context))

    def credential(self) -> Credential:
        with self._lock:
            if self._credential is None or self._credential.expires <= time.time():
                self._credential = self._fetch() if self._sends_credentials else Credential()
            return self._credential

    def headers(self, credential: Credential) -> list[tuple[str, str]]:
        """Returns the headers that authenticate and impersonate. A name may come more than once."""
        headers = [(name, value) for name, value in _identity(self.selection.user, credential) if value]
        if bad := next((name for name, value in headers if "\r" in value or "\n" in value), None):
            raise InputError(f"the kubeconfig's user gives the {bad} header a value with a line break")
        return [(name, value.encode().decode("latin-1")) for name, value in headers]  # so that UTF-8 is sent

    def refused(self, credential: Credential) -> None:
        """Forgets a credential that the server refused, and reads the kubeconfig again in case it has a new one."""
        with self._lock:
            if credential != self._credential:  # another thread has renewed it
                return
            self._credential = None
            # The context is kept, so that `kubectl config use-context` cannot move a watcher to another cluster.
            try:
                latest = select(self._kubeconfig, self.selection.context)
            except InputError:  # it is gone, or was a pipe
                return
            if latest.cluster.server != self.selection.cluster.server:
                raise InputError(f"the context {latest.context} now names another server; restart to follow that one")
            if latest != self.selection:
                self._use(latest)

    def _use(self, selection: SelectedContext) -> None:
        url = checked_url(selection.cluster.server, "the cluster's server", ("https", "http"))
        if url.auth or url.query or url.fragment:
            raise InputError("the cluster's server must be a URL without a user name, password, query or fragment")
        entry, provider = selection.user_entry, selection.user.auth_provider
        hops = filter(None, (url, proxy_for(url, selection.cluster.proxy_url)))
        self._sends_credentials = url.scheme == "https" or all(is_loopback(hop.host or "") for hop in hops)
        self.selection, self._oidc = selection, OidcTokens(entry, provider.config) if entry and provider else None
        if not self._sends_credentials and selection.user != UserConfig():
            log.warning("No credential is sent to %s, since it is plain HTTP. kubectl sends none either.", url)

    def _fetch(self) -> Credential:
        """Fetches the credential. Files are read each time, so that a rotated token or certificate is used at once."""
        user, authorization = self.selection.user, ""
        certificate = read_pem(user.client_certificate_data, user.client_certificate, "client-certificate")
        key = read_pem(user.client_key_data, user.client_key, "client-key")
        if user.token or user.token_file:
            authorization = f"Bearer {_token(user)}"
        elif user.username or user.password:
            authorization = f"Basic {b64encode(f'{user.username}:{user.password}'.encode()).decode()}"
        elif self._oidc:
            authorization = f"Bearer {self._oidc.id_token()}"
        elif user.exec and not certificate:
            return exec_plugin.run(user.exec, self.selection)
        return Credential(authorization, certificate, key)


def check_unattended(kubeconfig: str | None, context: str | None) -> None:
    """Logs in once, for a process that will have no terminal. A plugin may prompt now, and cache what it gets."""
    login = Login(kubeconfig, context)
    if (plugin := login.selection.user.exec) and plugin.interactive_mode == "Always":
        raise InputError("the credential plugin always needs a terminal; run `schedviz watch` in one instead")
    login.credential()


def _token(user: UserConfig) -> str:
    """Returns the user's token. The token file wins over an inline token, unless it cannot be read."""
    try:
        token = read_file(user.token_file, "tokenFile").decode(errors="replace").strip() if user.token_file else ""
    except InputError:
        if not user.token:
            raise
        token = ""
    if not (token := token or user.token.strip()):
        raise InputError(f"the token of the kubeconfig's user is empty{user.token_file and f' in {user.token_file}'}")
    return token


def _identity(user: UserConfig, credential: Credential) -> Iterator[tuple[str, str]]:
    yield "Authorization", credential.authorization
    yield "Impersonate-User", user.as_user
    yield "Impersonate-Uid", user.as_uid
    yield from (("Impersonate-Group", group) for group in user.as_groups)
    for key, values in user.as_user_extra.items():
        yield from ((f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values)
