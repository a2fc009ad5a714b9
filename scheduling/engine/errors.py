"""The errors that give an attempt the outcome `error`."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class SchedulingError(Exception):
    """Raised by a plugin or an extender. It ends one attempt and harms no other."""


class PluginError(SchedulingError):
    """An error that already says which plugin it came from, in kube-scheduler's words."""

    def __init__(self, plugin: str, point: str, cause: Exception) -> None:
        text = str(cause) if isinstance(cause, SchedulingError) else f"{type(cause).__name__}: {cause}"
        where = {
            "filter": f'running "{plugin}" filter plugin',
            "score": f'running Score plugins: plugin "{plugin}" failed with',
        }.get(point, f'running {point[0].upper()}{point[1:]} plugin "{plugin}"')
        super().__init__(f"{where}: {text}")


def guarded(plugin: str, point: str, call: Callable[..., T], *arguments: object) -> T:
    """Calls a plugin at an extension point, and raises what goes wrong as a PluginError."""
    try:
        return call(*arguments)
    except PluginError:
        raise
    except Exception as error:
        raise PluginError(plugin, point, error) from error
