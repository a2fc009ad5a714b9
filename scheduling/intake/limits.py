"""The size limits on input. docs/limits.md gives the same figures."""

from scheduling.kube.errors import InputError

MIB, GIB = 2**20, 2**30

MAX_INPUT_BYTES = 4 * GIB
MAX_UNPACKED_BYTES = 8 * GIB
MAX_COMPRESSION_RATIO = 500  # exports reach about 100
RATIO_FREE_BYTES = 128 * MIB  # the ratio is not held against less than this
MAX_HELD_BYTES = 1 * GIB  # of what has to wait in memory for the end of its file
MAX_WRAPPINGS = 4  # a .tar.gz counts as two
MAX_FILES = 500_000
MAX_OBJECTS = 1_000_000
MAX_OBJECT_BYTES = 8 * MIB  # etcd stores at most 1.5 MiB, and indentation multiplies that
MAX_STRAY_BYTES = 8 * MIB  # of text in a row that is neither a document nor a pod's log
MAX_STRAY_VALUES = 50_000  # documents and items that are not Kubernetes objects
MAX_NESTING = 100
MAX_YAML_DOCUMENT_BYTES = 16 * MIB  # of one that cannot be read item by item
MAX_YAML_VALUES = 1_000_000  # in such a document, with its aliases expanded
MAX_ALIAS_GROWTH = 100  # times the values that are written out


class LimitError(InputError):
    """The input went past a limit. Unlike other errors, this is fatal even in an unrelated file of a bundle."""


class DocumentTooLarge(InputError):
    """One document is too large. Unlike with a LimitError, a bundle may skip that file."""


def spelt(size: int) -> str:
    return f"{size // GIB} GiB" if size >= GIB else f"{size // MIB} MiB"


def too_deep(place: str) -> LimitError:
    return LimitError(f"{place}: nested more than {MAX_NESTING} levels deep, which no Kubernetes object is")
