"""The expanders that need nothing but the options."""

from collections.abc import Sequence

from scheduling.autoscale.expanders.base import Context, Narrowed, Option, keeping


def at_random(options: Sequence[Option], context: Context) -> Narrowed:
    return Narrowed([options[context.draw % len(options)]])


def most_pods(options: Sequence[Option], context: Context) -> Narrowed:
    return keeping(max, {option.group.name: len(option.pods) for option in options}, options)


def least_nodes(options: Sequence[Option], context: Context) -> Narrowed:
    return keeping(min, {option.group.name: option.count for option in options if option.count}, options)


def least_waste(options: Sequence[Option], context: Context) -> Narrowed:
    """Keeps the options with the lowest sum of unused CPU and memory shares. DaemonSet requests count as unused."""

    def unused(option: Option, resource: str) -> float:
        capacity = option.node.capacity.get(resource, 0) * option.count
        return (capacity - option.requested.get(resource, 0)) / capacity if capacity else 0.0

    return keeping(min, {each.group.name: unused(each, "cpu") + unused(each, "memory") for each in options}, options)
