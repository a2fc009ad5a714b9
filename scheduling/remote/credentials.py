"""Where a cluster is and who we are to it, found as kubectl finds them. The official client does the work."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from scheduling.kube.errors import InputError


class Credentials(NamedTuple):
    configuration: Any  # a kubernetes.client.Configuration
    context: str | None  # the one that was used; None inside a cluster


def load_credentials(kubeconfig: str | None, context: str | None) -> Credentials:
    """From --kubeconfig, $KUBECONFIG, ~/.kube/config or the pod's own ServiceAccount, in that order."""
    from kubernetes import client, config

    named = [kubeconfig] if kubeconfig else (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    paths = [path for name in named if name and (path := Path(name).expanduser()).is_file() and path.stat().st_size]
    in_cluster = not (paths or kubeconfig or context) and "KUBERNETES_SERVICE_HOST" in os.environ
    if not paths and not in_cluster:
        raise InputError(f"no kubeconfig at {' or '.join(filter(None, named))}; name one with --kubeconfig")
    where = "this pod's ServiceAccount" if in_cluster else ", ".join(map(str, paths))
    configuration = client.Configuration()
    try:
        with _logged_errors() as errors:
            if in_cluster:
                config.load_incluster_config(configuration)
            else:
                files = os.pathsep.join(map(str, paths))
                context = _context_in(files, context)
                config.load_kube_config(files, context, configuration, persist_config=False)
    except InputError:
        raise
    except Exception as error:  # the loader checks little, so a malformed file can raise anything
        raise InputError(f"cannot use {where}: {_reason(error)}") from None
    if errors:
        raise InputError(f"the credential plugin of {where} failed: {' '.join(errors[0].split())}")
    return Credentials(configuration, context)


def _context_in(files: str, requested: str | None) -> str:
    from kubernetes.config.kube_config import KubeConfigMerger

    documents = KubeConfigMerger(files).config_files.values()
    known = sorted({entry["name"] for document in documents for entry in document.get("contexts") or ()})
    # kubectl takes the first file's current context, and the client would take the last's.
    name = requested or next(filter(None, (document.get("current-context") for document in documents)), "")
    if name not in known:
        problem = f'has no context "{name}"' if name else "sets no current context"
        choices = f"choose one with --context: {', '.join(known[:20])}" if known else "it defines none"
        raise InputError(f"the kubeconfig {files} {problem}; {choices}")
    return name


def _reason(error: Exception) -> str:
    """The YAML parser quotes the line at fault, which could hold a token."""
    from kubernetes.config import ConfigException

    if mark := getattr(error, "problem_mark", None):
        return f"line {mark.line + 1} is not valid YAML"
    return " ".join(str(error).split()) if isinstance(error, ConfigException | OSError) else "it is not a kubeconfig"


@contextmanager
def _logged_errors() -> Iterator[list[str]]:
    """The client only logs a credential plugin's failure, and then goes on as an anonymous user."""
    errors: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.name == "root":
                errors.append(record.getMessage())

    collector = Collector(logging.ERROR)
    logging.getLogger().addHandler(collector)
    try:
        yield errors
    finally:
        logging.getLogger().removeHandler(collector)
