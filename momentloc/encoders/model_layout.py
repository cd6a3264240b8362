"""Which files an image-text model consists of, in each of the layouts that transformers has saved."""

from pathlib import Path

from momentloc import downloads, files
from momentloc.errors import require

CURE = "Give hf:NAME or hf:FOLDER a whole image-text model, such as SigLIP or CLIP, with safetensors weights."
CONFIG = "config.json"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
PREPROCESSOR = "preprocessor_config.json"
PROCESSOR = "processor_config.json"  # transformers 5 saves the preprocessor's settings inside this file.
WEIGHTS = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"
# Some tokenizers are saved only in these files, which transformers alone can read.
VOCABULARIES = ("spiece.model", "tokenizer.model", "sentencepiece.bpe.model", "vocab.txt", "vocab.json")
SETTINGS = (PREPROCESSOR, PROCESSOR, TOKENIZER_CONFIG, "special_tokens_map.json", "added_tokens.json")
MERGES = "merges.txt"  # goes with vocab.json
# A model needs one file of each group.
NEEDED = ((CONFIG,), (PREPROCESSOR, PROCESSOR), (TOKENIZER, *VOCABULARIES), (TOKENIZER_CONFIG,), (WEIGHTS, SHARD_INDEX))
NOT_FOUND = 404  # the HTTP status


def weight_names(folder: Path) -> list[str]:
    """The one file of weights, or else the shards. transformers has the same preference."""
    index_path = folder / SHARD_INDEX
    if (folder / WEIGHTS).is_file() or not index_path.is_file():
        return [WEIGHTS]
    index = files.read_json(index_path)
    shard_by_tensor = index.get("weight_map") if isinstance(index, dict) else None
    require(shard_by_tensor and isinstance(shard_by_tensor, dict), f"{index_path} lists no weights.\n{CURE}")
    assert shard_by_tensor
    shards = sorted({str(shard) for shard in shard_by_tensor.values()})
    for shard in shards:
        is_plain_name = shard == Path(shard).name and shard.endswith(".safetensors")
        require(is_plain_name, f"{index_path} lists {shard}, which is no safetensors file beside it.\n{CURE}")
    return shards


def names(folder: Path) -> list[str]:
    """All of the model's files, without whatever else is in its folder, such as an optimiser's state."""
    candidates = [CONFIG, *SETTINGS, TOKENIZER, *VOCABULARIES, MERGES, SHARD_INDEX, *weight_names(folder)]
    return [name for name in candidates if (folder / name).is_file()]


def require_whole(folder: Path, place: str) -> None:
    """`place` is what an error message calls the folder."""
    missing = _missing(folder)
    require(not missing, f"{place} lacks {', '.join(missing)}.\n{CURE}")


def download_rest(repository: str, snapshot: Path) -> None:
    """Complete a snapshot in the hub's cache. A whole one needs no network."""
    if not _missing(snapshot):
        return
    for name in SETTINGS:
        _download_if_published(repository, snapshot, name)
    if not _download_if_published(repository, snapshot, TOKENIZER):
        for name in *VOCABULARIES, MERGES:
            _download_if_published(repository, snapshot, name)
    # The weights come last, so that an interrupted download never looks whole.
    if not _download_if_published(repository, snapshot, WEIGHTS):
        _download_if_published(repository, snapshot, SHARD_INDEX)
        for name in weight_names(snapshot):
            _download_if_published(repository, snapshot, name)
    require_whole(snapshot, f"The model {repository}")


def _missing(folder: Path) -> list[str]:
    unmet = [group[0] for group in NEEDED if not any((folder / name).is_file() for name in group)]
    return unmet or [name for name in weight_names(folder) if not (folder / name).is_file()]


def _download_if_published(repository: str, snapshot: Path, name: str) -> bool:
    """Returns whether the repository has such a file."""
    try:
        downloads.from_hub(repository, name, CURE, revision=snapshot.name)
    except downloads.DownloadError as error:
        response = getattr(error.__cause__, "response", None)
        if response is None or response.status_code != NOT_FOUND:
            raise
        return False
    return True
