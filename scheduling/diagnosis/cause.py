"""The one answer to "why", and the names by which like answers are grouped."""

from typing import NamedTuple

from scheduling.text.references import Piece, Text

_LONGEST_NAME = 120


class Cause(NamedTuple):
    """`key` and `title` hold no names or numbers of one pod, so that a backlog has few of them."""

    headline: Text  # it must stand alone: a reader in a hurry stops there, and other causes repeat only this
    details: tuple[Text, ...]  # like the headline, each is a sentence without its full stop
    category: str
    key: str
    title: str

    @classmethod
    def of(cls, key: tuple[str, ...], title: str, headline: Piece, *details: Piece) -> "Cause":
        """Builds a cause. `key` starts with the category, and empty details are left out."""
        further = tuple(Text(detail) for detail in details if detail)
        return cls(Text(headline), further, key[0], ":".join(key)[:_LONGEST_NAME], title[:_LONGEST_NAME])

    def saying(self, headline: Piece, *details: Piece) -> "Cause":
        """Returns the same cause in other words."""
        return self._replace(headline=Text(headline), details=tuple(Text(detail) for detail in details if detail))

    @property
    def text(self) -> Text:
        return Text.sentences(self.headline, *self.details)
