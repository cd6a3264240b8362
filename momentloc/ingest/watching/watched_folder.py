"""A library's folder as a watcher lists it: without the files that are still being written."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from momentloc import addresses
from momentloc.ingest.sources import folder_places
from momentloc.ingest.sources.base import Listing
from momentloc.ingest.sources.followed_folder import FollowedFolder
from momentloc.ingest.watching.witness import Witness
from momentloc.store.inventory import Inventory
from momentloc.store.records import PARTIAL_CONTENT, Failure


class LeftTheStore(Exception):
    """`forget` or `relocate` has taken the folder out of the store since it was last looked at."""


@dataclass
class WatchedFolder(FollowedFolder):
    must_be_known: bool = False  # whether it is watched only for being one of the store's folders
    settled_stamps: Collection[str] = ()
    # The videos that failed and are not to be tried again yet, by their ids and the stamps that they had then.
    resting: Mapping[tuple[str, str], Failure] = field(default_factory=dict)
    witness: Witness = field(default_factory=Witness)

    def __post_init__(self) -> None:
        self.listed_stamps: dict[str, str] = {}  # by id, once it has been scanned

    def scan(self, known: Inventory) -> Listing:
        own = folder_places.known_folder(self.path, known)
        if self.must_be_known and not own:
            raise LeftTheStore
        is_remote = addresses.is_remote(self.path)
        self.may_be_empty = is_remote or not (own and known.names_in(own)) or self.witness.has_seen(self.path)
        listing = super().scan(known)
        listing.facts["is_established"] = True
        self.listed_stamps = {video: name.stamp for video, name in listing.names.items()}
        if not is_remote:
            self.witness.note(_folders_with_videos(listing))
        self._hold_back(listing, known)
        return listing

    def _hold_back(self, listing: Listing, known: Inventory) -> None:
        """A file that is being written again keeps the rows that it had, until it has settled."""
        for video, name in list(listing.names.items()):
            if failure := self.resting.get((video, name.stamp)):
                del listing.names[video]
                listing.unreadable.append(failure)
            elif name.stamp not in self.settled_stamps:
                old = known.names.get(video)
                if old and old.present and not old.content.startswith(PARTIAL_CONTENT):
                    listing.names[video] = replace(name, stamp=old.stamp)
                else:
                    del listing.names[video]


def _folders_with_videos(listing: Listing) -> set[Path]:
    roots = {folder.id: folder.place for folder in listing.folders}
    subfolders = {(name.folder, name.file.rpartition("/")[0]) for name in listing.names.values()}
    found = set()
    for folder, subfolder in subfolders:
        found |= {roots[folder] / part for part in [Path(subfolder), *Path(subfolder).parents]}
    return found
