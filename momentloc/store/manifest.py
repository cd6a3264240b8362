"""The index of a store. A file belongs to the store once the manifest names it."""

import uuid
from dataclasses import dataclass, field
from pathlib import Path

from momentloc import files
from momentloc.errors import MomentlocError, require
from momentloc.store.recipe import Recipe

FORMAT = 1
MANIFEST = "manifest.json"
BACKBONE = "backbone.safetensors"


@dataclass(frozen=True)
class Entry:
    """Where a video's rows are, and which file they came from."""

    shard: str
    first_row: int
    clips: int
    duration: float
    file: str  # relative to the manifest's `source`
    stamp: str


@dataclass
class Manifest:
    dataset: str
    recipe: Recipe
    source: str = ""  # the folder of videos, or the imported features
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    videos: dict[str, Entry] = field(default_factory=dict)
    checksums: dict[str, dict[str, str]] = field(default_factory=dict)  # file: its sha256 and stamp
    text: str = ""  # the folder of the queries and their encoder
    annotated: dict[str, int] = field(default_factory=dict)  # queries by split, with or without a video
    unknown_word_share: float = 0
    missing: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST
        require(path.is_file(), f"{folder} is not a store: it has no {MANIFEST}. Make one with `extract`.")
        record = files.read_versioned(path, FORMAT)
        del record["format"]
        try:
            videos = {video: Entry(**entry) for video, entry in record["videos"].items()}
            record.update(recipe=Recipe(**record["recipe"]), videos=videos)
            return cls(**record)
        except (KeyError, TypeError) as error:
            raise MomentlocError(f"{path} is damaged ({error}). Restore it, or extract to a new --out.") from error

    def save(self, folder: Path) -> None:
        videos = {video: vars(entry) for video, entry in self.videos.items()}
        record = {"format": FORMAT} | vars(self) | {"recipe": vars(self.recipe), "videos": videos}
        files.write_json(folder / MANIFEST, record)
