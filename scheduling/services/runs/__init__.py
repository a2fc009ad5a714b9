"""Background runs: `submit` one, and a worker calls its kind's handler, a slice at a time, with a `Work`."""

from scheduling.services.runs.queue import TooManyRuns, cancel, submit
from scheduling.services.runs.shelf import Shelf
from scheduling.services.runs.uploads import Upload
from scheduling.services.runs.work import Again, Outcome, RunRefused, Split, Work

__all__ = ["Again", "Outcome", "RunRefused", "Shelf", "Split", "TooManyRuns", "Upload", "Work", "cancel", "submit"]
