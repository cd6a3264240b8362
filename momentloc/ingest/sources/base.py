"""A source lists videos, says where their files are, stamps them, and says what their absence means."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar

from momentloc import files
from momentloc.datasets import Dataset, custom
from momentloc.errors import first_line
from momentloc.ingest.label_sheets import Sheet
from momentloc.store.facts import is_library
from momentloc.store.inventory import Inventory
from momentloc.store.records import Failure, Folder, Name


class Recognition(Enum):
    """Which new files are read for their hash before they are embedded, in case the store knows their content."""

    NONE = auto()
    RENAMES = auto()
    RENAMES_AND_COPIES = auto()


@dataclass
class Listing:
    """What a source holds now."""

    folders: list[Folder]  # those that were looked at
    names: dict[str, Name] = field(default_factory=dict)  # by id; their contents are not yet known
    unreadable: list[Failure] = field(default_factory=list)  # files and subfolders
    sheets: list[Sheet] = field(default_factory=list)
    takes_recordings: bool = False  # whether a file with a video's name but only sound is a recording, or a failure
    facts: dict[str, Any] = field(default_factory=dict)  # for the store to remember; see `Facts`

    def add_file(self, video: str, folder: Folder, file: str, stamp: str = "") -> None:
        """`stamp` is the file's, if it came with the listing."""
        try:
            stamp = stamp or files.stamp(folder.place / file)
        except OSError as error:  # such as a broken link
            self.unreadable.append(Failure(video, folder.id, first_line(error)))
        else:
            self.names[video] = Name(video, "", video, folder.id, file, stamp)


class Source(ABC):
    """To add a source, subclass this and write `scan`. Everything else has a default."""

    kind: ClassVar[str]  # the store records it
    path: Path  # where it is; a new store is named after this
    recognition: Recognition = Recognition.NONE
    may_be_empty: bool = False  # Usually, a source with no videos is a mistake or an unplugged disk.

    @property
    def dataset(self) -> Dataset:
        """How its label files are read and its answers scored. Only a benchmark has rules of its own."""
        return custom.DATASET

    @property
    def is_library(self) -> bool:
        return is_library(self.kind)

    @abstractmethod
    def scan(self, known: Inventory) -> Listing:
        """Look at the source, and change nothing. Whatever is wrong with it is refused here."""

    def departed(self, unlisted: list[Name], listing: Listing, known: Inventory) -> list[Name]:
        """Which of the videos that are no longer listed should leave the store's results. By default, none."""
        return []

    def may_have_moved(self, unlisted: Name, listing: Listing, known: Inventory) -> bool:
        """Whether a new file with this video's content would be its new name, and not a copy."""
        return True

    def answers_for(self, failure: Failure, listing: Listing) -> bool:
        """Whether the listing shows if a failure still stands."""
        return True
