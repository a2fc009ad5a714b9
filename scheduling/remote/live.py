"""A live cluster, read once as if it had been exported."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from typing import NamedTuple

from scheduling.kube.errors import InputError
from scheduling.kube.intake import Coverage, Export
from scheduling.remote.apiserver import ApiError, ApiServer
from scheduling.remote.listing import COLLECTIONS, FORBIDDEN, NOT_SERVED, Collection, Lister, Listing

_NEEDED = ("Node", "Pod")


class LiveCluster(NamedTuple):
    export: Export
    server_version: str


def read_live_cluster(
    kubeconfig: str | None = None, context: str | None = None, progress: Callable[[int], object] = lambda objects: None
) -> LiveCluster:
    """Raises InputError without nodes and pods. Any other kind that cannot be read gives a warning.

    `progress` is told, from other threads, how many objects have been read.
    """
    warnings: list[str] = []
    page_sizes: list[int] = []

    def count(items: int) -> None:
        page_sizes.append(items)
        progress(sum(page_sizes))

    with closing(ApiServer(kubeconfig, context)) as server, ThreadPoolExecutor(6) as pool:
        version = server.version()

        def read(collection: Collection) -> Listing | int:
            try:
                return Lister(server, collection, warnings.append).list(count)
            except ApiError as error:
                if collection.kind in _NEEDED or error.status not in (FORBIDDEN, NOT_SERVED):
                    raise InputError(f"cannot list {collection.title}: {error}") from None
                return error.status

        results = dict(zip(COLLECTIONS, pool.map(read, COLLECTIONS), strict=True))
    listings = {collection: result for collection, result in results.items() if isinstance(result, Listing)}
    if forbidden := [collection.title for collection, result in results.items() if result == FORBIDDEN]:
        warnings.append(f"this account may not list {', '.join(forbidden)}, so the answer may be wrong.")
    if absent := [c.title for c, result in results.items() if result == NOT_SERVED and not c.optional]:
        warnings.append(f"this cluster does not serve {', '.join(absent)}.")
    objects = [obj for listing in listings.values() for obj in listing.objects]
    kinds = frozenset(collection.kind for collection in listings)
    export = Export(
        objects=sorted(objects, key=lambda obj: (obj.kind, obj.key)),
        kinds=kinds,
        warnings=warnings,
        newest=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        coverage=Coverage(dict.fromkeys(kinds), full=not forbidden),
    )
    return LiveCluster(export, version)
