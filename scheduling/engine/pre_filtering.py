"""The pre-filter phase: every plugin prepares its check, and may reject the pod or narrow the nodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from scheduling.engine.attempt import FilterColumn
from scheduling.engine.errors import guarded
from scheduling.engine.filtering import FilterResults
from scheduling.engine.node_table import NodeTable
from scheduling.engine.plugin import Check, Cycle, FixedCheck, Plugin
from scheduling.engine.verdict import Fault, OnlyNodes, everywhere, first_of, where

_NAMES_SHOWN = 10


@dataclass(slots=True)
class PreFiltered:
    rejections: dict[str, Fault] = field(default_factory=dict)
    node_names: dict[str, frozenset[str]] = field(default_factory=dict)
    outside_names: dict[str, type[OnlyNodes]] = field(default_factory=dict)
    # What kube-scheduler makes of them, since it stops at the first rejection:
    rejection: str | None = None
    rejected_by: tuple[str, ...] = ()
    eligible: frozenset[str] | None = None

    def column(self, plugin: str, verdicts: FilterResults, table: NodeTable) -> FilterColumn:
        """Returns the plugin's result on every node, as if it ran alone."""
        if plugin in self.rejections:
            return FilterColumn(plugin, everywhere(table.size, self.rejections[plugin]))
        if plugin in self.node_names:
            names, reason = self.node_names[plugin], f"node(s) didn't satisfy plugin(s) [{plugin}]"
            fault = self.outside_names[plugin](reason, only=sorted(names)[:_NAMES_SHOWN])
            return FilterColumn(plugin, first_of(where(~table.named(names), fault), verdicts.of(plugin)))
        return FilterColumn(plugin, verdicts.of(plugin), skipped=plugin not in verdicts.without)

    def note(self, plugin: str, prepared: Check | Fault) -> None:
        if isinstance(prepared, Fault):
            self.rejections[plugin] = prepared
            if self.rejection is None:
                self.rejection, self.rejected_by = prepared.reason, (plugin,)
        elif prepared.node_names is not None:
            self.node_names[plugin], self.outside_names[plugin] = prepared.node_names, prepared.outside_names
            self.eligible = frozenset.intersection(*self.node_names.values())
            if self.rejection is None and not self.eligible:
                self.rejected_by = tuple(sorted(self.node_names))
                self.rejection = (
                    f"node(s) didn't satisfy plugin(s) [{' '.join(self.rejected_by)}] simultaneously"
                    if len(self.rejected_by) > 1
                    else f"node(s) didn't satisfy plugin {plugin}"
                )


def run_pre_filters(
    plugins: Mapping[str, Plugin], pre_filters: Sequence[str], filters: Sequence[str], cycle: Cycle
) -> PreFiltered:
    """Runs the pre-filters, stores the checks in `cycle.checks`, and returns any rejection or narrowing."""
    result = PreFiltered()
    prepared: dict[str, Check | Fault | None] = {}
    reached = []
    for name in pre_filters:
        if result.rejection is None:
            reached.append(name)
        prepared[name] = check = guarded(name, "preFilter", plugins[name].pre_filter, cycle)
        if check is not None:
            result.note(name, check)
    cycle.pre_filtered = reached
    for name in filters:
        check = prepared[name] if name in prepared else guarded(name, "preFilter", plugins[name].pre_filter, cycle)
        if isinstance(check, Check):
            cycle.checks[name] = check
        elif check and name not in prepared:
            cycle.checks[name] = FixedCheck(everywhere(cycle.snapshot.nodes.size, check))
    return result
