"""Reads saved files into parsed Kubernetes objects.

unpack (archives, compression) → documents (JSON, YAML, the text around them) → parser (trimming by the
schemas, in full or as a replica) → admission (for what no API server has seen) → Export.
"""

from scheduling.intake.coverage import Coverage
from scheduling.intake.events import SchedulerEvent, trim_event
from scheduling.intake.export import Export, WatchEvent
from scheduling.intake.loading import load, read_document, read_documents
from scheduling.intake.parser import ObjectParser, Parsed
from scheduling.intake.timestamps import newest_time
from scheduling.intake.unpack import Source
