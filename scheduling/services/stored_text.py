"""The text that is stored of a pasted file, so that its author can edit it again."""

import re

import yaml

from scheduling.kube.manifest import Manifest

_LAYOUT = re.compile(r"""[\s"'{}\[\],:-]+""")


def stored_text(kept: Manifest, typed: str) -> str:
    """Returns YAML of `kept` and nothing else, not even a comment. That is `typed`, if only its layout differs."""
    text = yaml.safe_dump(kept, sort_keys=False)
    return typed if _LAYOUT.sub("", typed) == _LAYOUT.sub("", text) else text
