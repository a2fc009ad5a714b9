"""The text that is stored of a pasted file, so that its author can edit it again."""

import json
import re

import yaml

from scheduling.intake import read_document
from scheduling.kube.manifest import Manifest

_LAYOUT = re.compile(r"""[\s"'{}\[\],:-]+""")


def stored_text(kept: Manifest, typed: str) -> str:
    """A text that holds `kept` and nothing else, not even a comment. That is `typed`, if only its layout differs."""
    text = yaml.safe_dump(kept, sort_keys=False, allow_unicode=True)
    if _LAYOUT.sub("", typed) == _LAYOUT.sub("", text):
        return typed
    # PyYAML leaves a few strings unquoted that our reader takes for numbers or booleans.
    return text if read_document(text.encode(), "the text") == kept else json.dumps(kept, indent=2)
