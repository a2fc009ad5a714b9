"""A live cluster, read once as if it had been exported."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, nullcontext
from datetime import UTC, datetime
from typing import NamedTuple

from scheduling.intake import Coverage, Export
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import stamp
from scheduling.remote.apiserver import ApiError, ApiServer
from scheduling.remote.listing import COLLECTIONS, FORBIDDEN, NOT_SERVED, Collection, Lister, Listing

_NEEDED = ("Node", "Pod")


class LiveCluster(NamedTuple):
    export: Export
    server_version: str


def read_live_cluster(
    kubeconfig: str | None = None,
    context: str | None = None,
    progress: AbstractContextManager[Callable[[float | None, str], None]] | None = None,
) -> LiveCluster:
    """Raises InputError without nodes and pods. Any other kind that cannot be read gives a warning.

    `progress` is entered after logging in, so that it does not draw over a credential plugin's prompt.
    """
    warnings: list[str] = []
    counts = dict.fromkeys(COLLECTIONS, 0)
    # The server is closed before the pool, so that after an error or Ctrl-C no thread goes on waiting for a retry.
    with (
        ThreadPoolExecutor(6) as pool,
        closing(ApiServer(kubeconfig, context)) as server,
        progress or nullcontext() as report,
    ):
        version = server.version()

        def read(collection: Collection) -> Listing | int:
            def count(objects: int) -> None:
                counts[collection] = objects
                if report:
                    report(None, f"Reading the cluster: {sum(counts.values()):,} objects")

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
        warnings=list(dict.fromkeys(warnings)),
        newest=stamp(datetime.now(UTC)),
        coverage=Coverage(dict.fromkeys(kinds), full=not forbidden),
    )
    return LiveCluster(export, version)
