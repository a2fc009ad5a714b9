"""Finds the plugins that a configuration names: among those handed in, and in installed packages."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn

from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.profiles.out_of_tree.adapter import OutOfTree, points_of
from scheduling.profiles.out_of_tree.api import Index, Plugin

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "schedviz.plugins"
Given = Mapping[str, type[Plugin]]


def load_plugins(named: Iterable[str], built_in: Collection[str], given: Given) -> dict[str, OutOfTree]:
    """Loads the named out-of-tree plugins that exist. If all are built in, no package is searched or imported."""
    wanted = [name for name in dict.fromkeys(named) if name not in built_in]
    if not wanted:
        return {}
    installed = _installed([*built_in, *given])
    found = [
        _from_class(name, given[name]) if name in given else _from_entry_point(installed[name])
        for name in wanted
        if name in given or name in installed
    ]
    indexes = _all_indexes(found)
    return {plugin.name: replace(plugin, indexes=indexes) for plugin in found}


def _installed(taken: Collection[str]) -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    installed: dict[str, EntryPoint] = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        if entry.name in taken or entry.name in installed:
            raise InputError(f"a plugin named {entry.name} already exists, so {entry.value} cannot take that name")
        installed[entry.name] = entry
    return installed


def _from_entry_point(entry: "EntryPoint") -> OutOfTree:
    try:
        return _from_class(entry.name, entry.load())
    except (Exception, SystemExit) as error:
        failure = error

        def fail(args: Manifest) -> NoReturn:
            raise failure

        return OutOfTree(entry.name, fail, frozenset(("preFilter", "filter", "preScore", "score")), {})


def _from_class(name: str, plugin: object) -> OutOfTree:
    if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
        raise InputError(f"plugin {name} must be a subclass of schedviz.plugins.Plugin")
    if not (points := points_of(plugin)):
        raise InputError(f"plugin {name} defines neither filter nor score")
    if not isinstance(plugin.indexes, Mapping) or not all(map(callable, plugin.indexes.values())):
        raise InputError(f"plugin {name}: indexes must map each name to a function")
    return OutOfTree(name, plugin, points, plugin.indexes)


def _all_indexes(plugins: Iterable[OutOfTree]) -> dict[str, Index]:
    indexes: dict[str, Index] = {}
    owners: dict[str, str] = {}
    for plugin in sorted(plugins, key=lambda plugin: plugin.name):
        for name, index in plugin.indexes.items():
            if name in owners:
                raise InputError(
                    f'indexer conflict: plugins {owners[name]} and {plugin.name} both add the index "{name}"'
                )
            indexes[name], owners[name] = index, plugin.name
    return indexes
