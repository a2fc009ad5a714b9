"""Finds the modules of a package, so that a kind, a topic or a kind of run is added by adding its file."""

import pkgutil
from importlib import import_module
from types import ModuleType


def modules_in(package: str) -> list[ModuleType]:
    """Imports the package's modules, and returns them in name order."""
    found = pkgutil.iter_modules(import_module(package).__path__, f"{package}.")
    return [import_module(module.name) for module in found]
