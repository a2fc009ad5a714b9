"""Documents that name no kind, or a kind that is only the API server's reply."""

from scheduling.intake.mistakes import failure_in
from scheduling.kube.errors import InputError
from scheduling.kube.kinds import how_to_export
from scheduling.kube.manifest import Manifest
from scheduling.kube.trimming import found_at


def kind_by_shape(manifest: Manifest) -> str:
    """For the items of a raw list that jq took out of it. Only an API server's output is guessed at."""
    if not found_at(manifest, "metadata", "uid"):
        return ""
    if found_at(manifest, "spec", "containers"):
        return "Pod"
    if found_at(manifest, "status", "nodeInfo"):
        return "Node"
    return "Event" if manifest.keys() & {"involvedObject", "regarding"} else ""


def refuse_non_object(manifest: Manifest, kind: object) -> None:
    if kind == "Status" and manifest.get("status") == "Failure":
        failure = failure_in(f"{manifest.get('reason')} {manifest.get('message')}") or "it gives no objects"
        raise InputError(f"this is the API server's refusal: {failure}\n{how_to_export()}")
    if kind == "Table" and "rows" in manifest:
        raise InputError(f"this is a table of printed columns, which omits too much. {how_to_export()}")
    name = found_at(manifest, "metadata", "name")
    if not kind and isinstance(name, str):
        raise InputError(f"{name[:253]}: kind: is required; add one such as `kind: Pod`")
    if not kind and manifest.keys() & {"spec", "status"}:
        raise InputError(
            "a spec or status stands alone, with no kind or name; look for a stray --- or a key that is there twice"
        )
