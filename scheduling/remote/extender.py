"""Ways to reach extenders. urllib3 is imported only once a configuration names one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from scheduling.kube.manifest import Manifest
from scheduling.profiles.extenders.calls import Ask, never_asking
from scheduling.profiles.extenders.config import ExtenderConfig

# So that one stored profile cannot hold a worker for long.
LONGEST_SERVER_TIMEOUT = 30.0


def connect_anywhere(extender: ExtenderConfig) -> Ask:
    """For the commands, where the configuration and the files that it names are the user's own."""
    from scheduling.remote.extender_http import HttpExtender

    return HttpExtender(extender).ask


@dataclass(frozen=True, slots=True)
class AllowList:
    """For the server, where anyone who can store a profile writes the configuration."""

    prefixes: Sequence[str]
    tls_files: Manifest = field(default_factory=dict)  # the operator's caFile, certFile and keyFile

    def allows(self, extender: ExtenderConfig) -> bool:
        from scheduling.remote.extender_urls import is_under

        return all(any(is_under(url, prefix) for prefix in self.prefixes) for url in extender.urls.values())

    def __call__(self, extender: ExtenderConfig) -> Ask:
        if not self.allows(extender):
            return never_asking("its URL is not in this server's SCHEDVIZ_EXTENDER_URLS")
        tls = {key: value for key, value in extender.tls.items() if not key.endswith("File")} | self.tls_files
        if "caFile" in self.tls_files:
            tls = {key: value for key, value in tls.items() if key not in ("insecure", "caData")}
        timeout = min(extender.timeout_seconds, LONGEST_SERVER_TIMEOUT)
        return connect_anywhere(replace(extender, tls=tls, timeout_seconds=timeout))
