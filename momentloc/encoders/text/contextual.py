"""Contextual word vectors from a Hugging Face text encoder."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from momentloc import checkpoints, files
from momentloc.encoders.text.base import as_table
from momentloc.errors import MomentlocError, first_line, require
from momentloc.progress import abridged
from momentloc.recipes import Words

BATCH = 64
TOKENIZER = "the encoder's own"
PROBE = "The Café's  unbelievable DOOR (no. 42) re-opens, 東京!"


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """It lists every weight that we leave out on purpose. We check for missing ones ourselves."""
    from transformers import logging

    bars, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


class TextEncoder:
    def __init__(self, source: str, cure: str, revision: str | None = None) -> None:
        """`source` is a folder or a name on the hub."""
        import transformers

        self.revision = revision
        try:
            with quiet_transformers(), torch.random.fork_rng([]):
                self._tokenizer = transformers.AutoTokenizer.from_pretrained(source, revision=revision)
                torch.default_generator.manual_seed(0)  # an unused pooler may be missing, and enters the checksum
                self._model, loading = transformers.AutoModel.from_pretrained(
                    source, revision=revision, dtype=torch.float32, output_loading_info=True
                )
        except Exception as error:  # safetensors' and the tokenizer's errors share no base class with transformers'
            raise MomentlocError(f"Cannot load the text encoder {source}: {first_line(error)}\n{cure}") from error
        # transformers leaves random weights wherever the file has none.
        missing = sorted(key for key in loading["missing_keys"] if not key.startswith(("pooler.", "decoder.")))
        require(not missing, f"The text encoder {source} has no weights for {abridged(missing, 2)}.\n{cure}")
        self._tokenizer.padding_side = "right"
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token

    def recipe(self, name: str) -> Words:
        # What the tokenizer does, not its file, whose layout changes with the library's version.
        behaviour = sorted(self._tokenizer.get_vocab().items()), self._tokenizer(PROBE)["input_ids"]
        tokenizer_sha256 = hashlib.sha256(json.dumps(behaviour).encode()).hexdigest()
        sha256, dim = checkpoints.digest(self._model.state_dict()), self.embed(["a"])[0].shape[1]
        return Words(name, TOKENIZER, sha256, dim, tokenizer_sha256, self.revision)

    def save(self, folder: Path) -> None:
        checkpoints.write(folder / "model.safetensors", {k: v.clone() for k, v in self._model.state_dict().items()})
        try:
            self._model.config.save_pretrained(folder)
            self._tokenizer.save_pretrained(folder)
        except Exception as error:  # the tokenizer's Rust side raises a bare Exception on a full disk
            raise MomentlocError(f"Cannot write {folder}: {first_line(error)}. Free some space.") from error
        # transformers notes the files it loaded, and a run must hold no path.
        settings = folder / "tokenizer_config.json"
        kept = {k: v for k, v in files.read_json(settings).items() if not k.endswith(("_file", "_path"))}
        files.write_json(settings, kept)

    def tokens(self, sentence: str) -> list[tuple[str, bool]]:
        encoding = self._tokenizer(
            sentence, truncation=True, return_special_tokens_mask=True, return_offsets_mapping=True
        )
        tokens = zip(encoding["input_ids"], encoding["offset_mapping"], encoding["special_tokens_mask"], strict=True)
        return [(sentence[a:b], id_ != self._tokenizer.unk_token_id) for id_, (a, b), special in tokens if not special]

    @torch.inference_mode()
    def embed(self, sentences: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
        distinct = sorted(set(sentences), key=lambda sentence: (len(sentence), sentence))
        model = self._model
        encoder = model.get_encoder() if model.config.is_encoder_decoder else getattr(model, "text_model", model)
        states = []
        for first in range(0, len(distinct), BATCH):
            batch = self._tokenizer(
                distinct[first : first + BATCH],
                padding=True,
                truncation=True,
                return_special_tokens_mask=True,
                return_tensors="pt",
            )
            hidden = encoder(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"]).last_hidden_state
            for state, special in zip(hidden, batch["special_tokens_mask"].bool(), strict=True):
                states.append((state[:1] if special.all() else state[~special]).numpy())
        return as_table(sentences, dict(zip(distinct, states, strict=True)))
