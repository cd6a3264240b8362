"""Which text the English sentence encoder of older stores reads.

It knows only the Latin script. Anything else becomes unknown tokens or lone letters, so any two such texts get nearly
the same vector, whatever they mean.
"""

import unicodedata

from momentloc.media.lines import words


def is_readable(text: str) -> bool:
    """Whether most of its words are in Latin letters or digits. A text with no words, such as "...", is not."""
    own_words = words(text)
    readable_count = sum(all(map(_is_known, word)) for word in own_words)
    return readable_count > len(own_words) / 2


def readable_part(text: str) -> str:
    """The text without its other scripts and its symbols, which would match those of any other text."""
    composed = unicodedata.normalize("NFC", text)
    return "".join(letter if _is_known(letter) else " " for letter in composed)


def _is_known(letter: str) -> bool:
    is_punctuation = unicodedata.category(letter).startswith("P")
    return letter.isascii() or is_punctuation or unicodedata.name(letter, "").startswith("LATIN")
