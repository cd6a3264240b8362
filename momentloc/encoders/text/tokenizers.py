"""Ways to split a sentence for static word vectors. Recipes hold their names, so never edit one: add another."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

SPACY = "spacy blank en, no punctuation, lower case first"
# These two split as 2D-TAN's authors did. Except on Charades, their checkpoints expect a last word to keep its full
# stop, as in "rope.", and so to be unknown.
SPACES = "split at spaces, lower case"
SPACES_NO_STOP = "split at spaces, lower case, no final full stop"


@dataclass(frozen=True)
class Tokenizer:
    split: Callable[[str], list[str]]
    also_as_written: bool = False  # look a word up as written, if it is unknown in lower case

    def forms(self, token: str) -> tuple[str, ...]:
        """The spellings under which to look a token up, in order."""
        return (token.lower(), token) if self.also_as_written else (token.lower(),)


@cache
def _spacy() -> Any:
    import spacy

    return spacy.blank("en").tokenizer


def _without_punctuation(sentence: str) -> list[str]:
    plain = sentence.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return [token.text for token in _spacy()(plain) if not (token.is_punct or token.is_space)]


def _without_final_stop(sentence: str) -> list[str]:
    return sentence.removesuffix(".").split()


TOKENIZERS = {
    SPACY: Tokenizer(_without_punctuation, also_as_written=True),
    SPACES: Tokenizer(str.split),
    SPACES_NO_STOP: Tokenizer(_without_final_stop),
}
