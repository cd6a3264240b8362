"""XLM-RoBERTa's tokenizer, without the seconds that it takes to load.

The library spends them on a tree of all 250,000 pieces. A text can only be split into pieces that occur in it, so the
library is given just those, and gives the same tokens.
"""

import json
from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer
from tokenizers.models import Unigram

from momentloc import files

START = "<s>"
END = "</s>"
UNKNOWN = "<unk>"


class PieceTokenizer:
    def __init__(self, path: Path, max_tokens: int) -> None:
        definition = files.read_json(path)
        self._max_pieces = max_tokens - len([START, END])
        self._vocabulary = definition["model"]["vocab"]  # each id's piece and score
        self._ids = {piece: number for number, (piece, _) in enumerate(self._vocabulary)}
        self._longest = max(map(len, self._ids))
        self._lowest_score = min(score for _, score in self._vocabulary)  # sets the cost of an unknown letter
        # These are taken out of the pieces, so that "</s>" in a passage stays ordinary text.
        self._special_ids = {token["content"]: self._ids.pop(token["content"]) for token in definition["added_tokens"]}
        no_pieces = {"type": "Unigram", "vocab": [[UNKNOWN, 0]], "unk_id": 0}
        self._steps = Tokenizer.from_str(json.dumps(definition | {"model": no_pieces, "added_tokens": []}))

    def knows(self, text: str) -> bool:
        """Whether it has pieces for most of the letters. Any two texts in an unknown script get the same tokens."""
        letters = [letter for letter in self._steps.normalizer.normalize_str(text) if letter.isalnum()]
        return sum(letter in self._ids for letter in letters) > len(letters) / 2

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's token ids, cut short if it has too many."""
        return [self._encode(text) for text in texts]

    def _encode(self, text: str) -> list[int]:
        normalised = self._steps.normalizer.normalize_str(text)
        words = [word for word, _ in self._steps.pre_tokenizer.pre_tokenize_str(normalised)][: self._max_pieces]
        ids = sorted({self._ids[part] for word in words for part in self._parts(word) if part in self._ids})
        pieces = [tuple(self._vocabulary[number]) for number in ids]
        model = Unigram([*pieces, ("", self._lowest_score)], unk_id=len(pieces))
        ids.append(self._special_ids[UNKNOWN])
        tokens = [ids[token.id] for word in words for token in model.tokenize(word)]
        return [self._special_ids[START], *tokens[: self._max_pieces], self._special_ids[END]]

    def _parts(self, word: str) -> set[str]:
        return {word[start : start + length] for start in range(len(word)) for length in range(1, self._longest + 1)}
