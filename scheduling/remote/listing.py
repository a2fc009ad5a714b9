"""All that schedviz reads from a cluster, and how to list it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from scheduling.kube.errors import InputError
from scheduling.kube.intake import trim
from scheduling.kube.intake.schemas import CONFIG_MAP_KEYS
from scheduling.kube.kinds import KINDS
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.objects import KubeObject, parse_object
from scheduling.kube.pod import PodParser
from scheduling.remote.apiserver import ApiError, ApiServer

FORBIDDEN, NOT_SERVED, EXPIRED = 403, 404, 410
PAGE_SIZE = 500
_DEVICES = "resource.k8s.io"


@dataclass(frozen=True, slots=True)
class Collection:
    kind: str
    plural: str
    api_versions: tuple[str, ...]  # the first one that is served is read
    name: str = ""  # of the only objects that are read
    selector: str = ""

    @property
    def title(self) -> str:
        return f"{self.plural}/{self.name}" if self.name else self.plural

    @property
    def optional(self) -> bool:
        """Whether a cluster can be expected not to serve it."""
        return self.api_versions[0].startswith(_DEVICES)

    @property
    def query(self) -> dict[str, str]:
        selector = f"metadata.name={self.name}" if self.name else self.selector
        return {"fieldSelector": selector} if selector else {}

    def holds(self, obj: KubeObject) -> bool:
        return obj.kind == self.kind and self.name in ("", obj.name)


def _versions(api_version: str) -> tuple[str, ...]:
    older = (f"{_DEVICES}/v1beta2", f"{_DEVICES}/v1beta1") if api_version.startswith(_DEVICES) else ()
    return (api_version, *older)


COLLECTIONS = (
    *(Collection(kind.name, kind.plural, _versions(kind.api_version)) for kind in KINDS.values()),
    *(Collection("ConfigMap", "configmaps", ("v1",), name) for name in CONFIG_MAP_KEYS),
)
EVENTS = Collection("Event", "events", ("v1",), selector="involvedObject.kind=Pod")


@dataclass(frozen=True, slots=True)
class Listing:
    path: str
    version: str  # the resourceVersion to watch from
    objects: list[KubeObject]


class Lister:
    """Reads one collection. An object that cannot be understood is reported to `warn` and left out."""

    def __init__(self, server: ApiServer, collection: Collection, warn: Callable[[str], None]) -> None:
        self._server, self._collection, self._warn = server, collection, warn
        self._pods = PodParser()

    def list(self) -> Listing:
        """Events are not kept from a list, so one of them is enough to learn where to watch from."""
        if self._collection is EVENTS:
            path, page = self._first_page(1)
            return Listing(path, _version_of(page), [])
        path, first = self._first_page(PAGE_SIZE)
        items = (item for page in self._pages(path, first) for item in page.get("items") or ())
        return Listing(path, _version_of(first), [obj for item in items if (obj := self.parse(item))])

    def parse(self, raw: Manifest) -> KubeObject | None:
        try:
            trimmed = trim(raw, self._collection.kind)
            return parse_object(trimmed, self._pods) if trimmed else None
        except InputError as error:
            self._warn(f"passed over {error}")
            return None

    def _first_page(self, limit: int) -> tuple[str, Manifest]:
        *preferred, last = (
            f"/{'api' if version == 'v1' else 'apis'}/{version}/{self._collection.plural}"
            for version in self._collection.api_versions
        )
        query = self._collection.query | {"limit": str(limit)}
        for path in preferred:
            try:
                return path, self._server.get(path, query)
            except ApiError as error:
                if error.status != NOT_SERVED:
                    raise
        return last, self._server.get(last, query)

    def _pages(self, path: str, page: Manifest) -> Iterator[Manifest]:
        yield page
        while token := section(page, "metadata").get("continue"):
            page = self._server.get(path, self._collection.query | {"limit": str(PAGE_SIZE), "continue": token})
            yield page


def _version_of(page: Manifest) -> str:
    return str(section(page, "metadata").get("resourceVersion", ""))
