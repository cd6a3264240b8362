"""Contextual word vectors from a Hugging Face text encoder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from momentloc import checkpoints, files
from momentloc.errors import MomentlocError, first_line, require
from momentloc.progress import some

BATCH = 64


class TextEncoder:
    tokenizer = "the encoder's own"

    def __init__(self, source: str, cure: str) -> None:
        """`source` is a folder or a name on the hub."""
        import transformers

        bars = transformers.logging.is_progress_bar_enabled()
        transformers.logging.disable_progress_bar()
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(source)
            with torch.random.fork_rng([]):
                torch.default_generator.manual_seed(0)  # an unused pooler may be missing, and enters the checksum
                self._model, loading = transformers.AutoModel.from_pretrained(
                    source, dtype=torch.float32, output_loading_info=True
                )
        except (OSError, ValueError) as error:
            raise MomentlocError(f"Cannot load the text encoder {source}: {first_line(error)}\n{cure}") from error
        finally:
            if bars:
                transformers.logging.enable_progress_bar()
        # transformers leaves random weights wherever the file has none.
        missing = sorted(key for key in loading["missing_keys"] if not key.startswith(("pooler.", "decoder.")))
        require(not missing, f"The text encoder {source} has no weights for {some(missing, 2)}.\n{cure}")
        self._tokenizer.padding_side = "right"
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token

    def digest(self) -> str:
        return checkpoints.digest(self._model.state_dict())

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
        """Each token, and whether it is known."""
        encoding = self._tokenizer(
            sentence, truncation=True, return_special_tokens_mask=True, return_offsets_mapping=True
        )
        tokens = zip(encoding["input_ids"], encoding["offset_mapping"], encoding["special_tokens_mask"], strict=True)
        return [(sentence[a:b], id_ != self._tokenizer.unk_token_id) for id_, (a, b), special in tokens if not special]

    @torch.inference_mode()
    def embed(self, sentences: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
        """A table of vectors, and each sentence's rows in it."""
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
        ends = np.cumsum([len(state) for state in states])
        rows = {s: np.arange(end - len(state), end) for s, state, end in zip(distinct, states, ends, strict=True)}
        return np.concatenate(states), [rows[sentence] for sentence in sentences]
