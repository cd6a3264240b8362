"""What a catalogue says about its store as a whole."""

from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

# The kinds of source that `extract` has.
DATASET_VIDEOS = "videos"
DATASET_FEATURES = "features"


def is_library(source_kind: str) -> bool:
    """Any other source makes a library: a store that lists copies once, keeps a search index, and needs no run."""
    return source_kind not in ("", DATASET_VIDEOS, DATASET_FEATURES)


@dataclass(frozen=True)
class Facts:
    """Each field is one row of the `facts` table, as JSON."""

    dataset: str = ""  # whose label files and metrics the store uses
    source: str = ""  # the kind of source that fills it
    tracks: dict[str, Json] = field(default_factory=dict)  # each track's recipe
    paused_tracks: list[str] = field(default_factory=list)  # still searched, but no longer brought up to date
    excluded: list[str] = field(default_factory=list)  # patterns of files that are not indexed
    whole_folder: bool = False  # whether videos with no label are taken too
    takes_photos: bool = False  # whether new photos are indexed
    model_folder: str | None = None  # of an image-text model that is not from the hub
    is_established: bool = False  # whether it keeps its recipe and its labels even when it has no video
    made_like: str | None = None  # the id of the store from which `index --like` made it
    timebases: dict[str, list[str]] = field(default_factory=dict)  # each video's rate and first timecode

    texts: dict[str, Json] = field(default_factory=dict)  # each text encoder's recipe, by its folder
    text: str | None = None  # the folder of the encoder that was used last
    embedded: str | None = None  # a fingerprint of the sentences that it was given
    unknown_word_share: float = 0

    # Format 1 kept no labels for videos that it lacked, only these summaries of them.
    annotated: dict[str, int] | None = None
    missing: list[str] | None = None

    @property
    def is_library(self) -> bool:
        return is_library(self.source)
