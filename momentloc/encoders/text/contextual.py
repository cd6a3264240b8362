"""Contextual word vectors from a Hugging Face text encoder."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from momentloc import checkpoints, downloads, files
from momentloc.encoders.pretrained import quiet_transformers
from momentloc.encoders.text.base import as_table
from momentloc.errors import MomentlocError, first_line, require
from momentloc.progress import abridged
from momentloc.recipes import Words

BATCH_SENTENCES = 64
TOKENIZER = "the encoder's own"
# A tokenizer is recognised partly by how it splits this awkward sentence. Recipes depend on it, so never edit it.
PROBE = "The Café's  unbelievable DOOR (no. 42) re-opens, 東京!"


class TextEncoder:
    """A pretrained transformer that gives a vector for each token of a sentence."""

    def __init__(self, source: str, cure: str, revision: str | None = None) -> None:
        """`source` is a folder or a name on the hub. `cure` is the advice that ends an error message."""
        import transformers

        self.revision = revision
        try:
            with quiet_transformers(), torch.random.fork_rng([]):
                self._tokenizer = transformers.AutoTokenizer.from_pretrained(source, revision=revision)
                # An unused pooler may be missing from the file, and its random weights enter the checksum.
                torch.default_generator.manual_seed(0)
                self._model, loading = transformers.AutoModel.from_pretrained(
                    source, revision=revision, dtype=torch.float32, output_loading_info=True
                )
        except Exception as error:  # safetensors' and the tokenizer's errors share no base class with transformers'.
            raise MomentlocError(f"Cannot load the text encoder {source}: {first_line(error)}\n{cure}") from error
        # transformers leaves random weights wherever the file has none.
        missing = sorted(key for key in loading["missing_keys"] if not key.startswith(("pooler.", "decoder.")))
        require(not missing, f"The text encoder {source} has no weights for {abridged(missing, 2)}.\n{cure}")
        self._tokenizer.padding_side = "right"
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token

    def recipe(self, name: str) -> Words:
        # We hash what the tokenizer does, and not its file, whose layout changes with the library's version.
        vocabulary = sorted(self._tokenizer.get_vocab().items())
        probe_ids = self._tokenizer(PROBE)["input_ids"]
        behaviour = json.dumps([vocabulary, probe_ids])
        weights_sha256 = checkpoints.digest(self._model.state_dict())
        sample_vectors, _ = self.embed(["a"])
        return Words(
            name=name,
            tokenizer=TOKENIZER,
            sha256=weights_sha256,
            dim=sample_vectors.shape[1],
            tokenizer_sha256=hashlib.sha256(behaviour.encode()).hexdigest(),
            revision=self.revision,
        )

    def save(self, folder: Path) -> None:
        # safetensors refuses tensors that share memory, as tied weights do.
        state = {key: tensor.clone() for key, tensor in self._model.state_dict().items()}
        checkpoints.write(folder / "model.safetensors", state)
        try:
            self._model.config.save_pretrained(folder)
            self._tokenizer.save_pretrained(folder)
        except Exception as error:  # The tokenizer's Rust side raises a bare Exception on a full disk.
            raise MomentlocError(f"Cannot write {folder}: {first_line(error)}. Free some space.") from error
        # transformers notes the paths of the files that it loaded, but a run must hold no path.
        config_path = folder / "tokenizer_config.json"
        config = files.read_json(config_path)
        without_paths = {key: value for key, value in config.items() if not key.endswith(("_file", "_path"))}
        files.write_json(config_path, without_paths)

    def tokens(self, sentence: str) -> list[tuple[str, bool]]:
        encoding = self._tokenizer(
            sentence, truncation=True, return_special_tokens_mask=True, return_offsets_mapping=True
        )
        encoded = zip(encoding["input_ids"], encoding["offset_mapping"], encoding["special_tokens_mask"], strict=True)
        tokens = []
        for token_id, (start, end), is_special in encoded:
            if not is_special:
                is_known = token_id != self._tokenizer.unk_token_id
                tokens.append((sentence[start:end], is_known))
        return tokens

    @torch.inference_mode()
    def embed(self, sentences: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
        """Special tokens are left out, except that a sentence with no other token keeps its first."""
        # Sentences of similar lengths need little padding.
        distinct = sorted(set(sentences), key=lambda sentence: (len(sentence), sentence))
        network = self._encoding_network()
        embedded = {}
        for first in range(0, len(distinct), BATCH_SENTENCES):
            batch = distinct[first : first + BATCH_SENTENCES]
            encoding = self._tokenizer(
                batch, padding=True, truncation=True, return_special_tokens_mask=True, return_tensors="pt"
            )
            output = network(input_ids=encoding["input_ids"], attention_mask=encoding["attention_mask"])
            batch_states = output.last_hidden_state  # [B, T, H]
            special_masks = encoding["special_tokens_mask"].bool()  # [B, T]
            for sentence, states, is_special in zip(batch, batch_states, special_masks, strict=True):
                kept = states[:1] if is_special.all() else states[~is_special]
                embedded[sentence] = kept.numpy()
        return as_table(sentences, embedded)

    def _encoding_network(self) -> torch.nn.Module:
        """The part of the model that encodes text, without any decoder or picture side."""
        if self._model.config.is_encoder_decoder:
            return self._model.get_encoder()
        return getattr(self._model, "text_model", self._model)


def open_named(source: str, cure: str) -> tuple[TextEncoder, Words]:
    """The encoder in a folder, or on the hub as `NAME` or `NAME@REVISION`, and its recipe."""
    if Path(source).is_dir():
        name = Path(source).resolve().name
        encoder = TextEncoder(source, cure)
    else:
        name, _, revision = source.partition("@")
        encoder = _open_from_hub(name, revision or None, cure)
    return encoder, encoder.recipe(f"hf:{name}")


def _open_from_hub(name: str, revision: str | None, cure: str) -> TextEncoder:
    """Open an encoder from the hub's cache, without the network if it has been opened before.

    Given a name, transformers asks the hub about it even when it has every file. Given a folder, it does not. Only
    transformers knows which files an encoder needs, so we note those that are there once it has loaded the encoder.
    """
    snapshot = downloads.from_hub(name, "config.json", cure, revision).parent
    commit = snapshot.name
    note = files.cache_folder() / "encoders" / f"{files.fingerprint([name, commit])}.json"
    if note.exists() and all((snapshot / file).exists() for file in files.read_json(note)):
        return TextEncoder(str(snapshot), cure, commit)
    encoder = TextEncoder(name, cure, commit)
    with suppress(MomentlocError, OSError):  # Without the note, the hub is only asked again.
        files.write_json(note, sorted(path.name for path in snapshot.iterdir()))
    return encoder
