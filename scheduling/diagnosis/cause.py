"""The one answer to "why", and the names by which like answers are grouped."""

from typing import NamedTuple

from scheduling.text.references import Break, Piece, Text

MOST_WORDS = 25  # in a headline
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
        return cls(Text(), (), key[0], ":".join(key)[:_LONGEST_NAME], title[:_LONGEST_NAME]).saying(headline, *details)

    def saying(self, headline: Piece, *details: Piece) -> "Cause":
        """Returns the same cause in other words. A headline that is too long gives way to the title."""
        lead, *rest = (Text(headline), *(Text(detail) for detail in details if detail))
        if lead.word_count > MOST_WORDS and self.title:
            lead, rest = Text(self.title), [lead, *rest]
        return self._replace(headline=lead, details=tuple(rest))

    def adding(self, clause: Piece) -> "Cause":
        """Joins a clause to the headline if that stays short, and otherwise makes it the first detail."""
        if (joined := Text.join("; ", (self.headline, clause))).word_count <= MOST_WORDS:
            return self._replace(headline=joined)
        return self.saying(self.headline, Text(clause).capitalised(), *self.details)

    @property
    def text(self) -> Text:
        """The headline and the details as the items of one text."""
        return Text.join(Break(), map(Text.sentences, (self.headline, *self.details)))
