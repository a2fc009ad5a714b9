"""From the bytes that people save to parsed objects.

unpack (archives, compression) → documents (JSON, YAML, the text around them) → parser (trimming by the
schemas, carefully or quickly) → admission (for what no API server has seen) → Export.
"""

from scheduling.kube.intake.admission import Lookup, admit
from scheduling.kube.intake.coverage import Coverage
from scheduling.kube.intake.events import SchedulerEvent, trim_event
from scheduling.kube.intake.export import Change, Export
from scheduling.kube.intake.loading import load, read_document, read_documents
from scheduling.kube.intake.parser import ObjectParser
from scheduling.kube.intake.trimming import trim
from scheduling.kube.intake.unpack import Source

__all__ = [
    "Change",
    "Coverage",
    "Export",
    "Lookup",
    "ObjectParser",
    "SchedulerEvent",
    "Source",
    "admit",
    "load",
    "read_document",
    "read_documents",
    "trim",
    "trim_event",
]
