"""Which extenders may be called, and with what. urllib3 is imported only once a configuration names one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from scheduling.kube.manifest import Manifest
from scheduling.profiles.extenders.calls import Ask, never_asking
from scheduling.profiles.extenders.config import ExtenderConfig, without_credentials

# So that one stored profile cannot hold a worker for long.
LONGEST_SERVER_TIMEOUT = 30.0


def is_allowed(extender: ExtenderConfig, prefixes: Sequence[str]) -> bool:
    from scheduling.remote.extender_urls import is_under

    return all(any(is_under(url, prefix) for prefix in prefixes) for url in extender.urls.values())


def connect_anywhere(extender: ExtenderConfig) -> Ask:
    """Connects with the extender's own settings. The caller has checked that it is allowed."""
    from scheduling.remote.extender_http import HttpExtender

    return HttpExtender(extender).ask


@dataclass(frozen=True, slots=True)
class AllowList:
    """Connects for the server, where anyone who can store a profile writes the configuration."""

    prefixes: Sequence[str]
    tls_files: Manifest = field(default_factory=dict)  # the operator's caFile, certFile and keyFile

    def allows(self, extender: ExtenderConfig) -> bool:
        return is_allowed(extender, self.prefixes) and all(without_credentials(u) == u for u in extender.urls.values())

    def __call__(self, extender: ExtenderConfig) -> Ask:
        if not self.allows(extender):
            return never_asking("its URL is not in this server's SCHEDVIZ_EXTENDER_URLS")
        tls = {key: value for key, value in extender.tls.items() if not key.endswith("File")} | self.tls_files
        if "caFile" in self.tls_files:
            tls = {key: value for key, value in tls.items() if key not in ("insecure", "caData")}
        timeout = min(extender.timeout_seconds, LONGEST_SERVER_TIMEOUT)
        return connect_anywhere(replace(extender, tls=tls, timeout_seconds=timeout))
