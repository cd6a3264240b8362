"""The source of a library: a folder whose every video is taken, and whose deletions are followed. It may be remote.

A library may have several folders, also one inside another. A file belongs to the innermost that holds it.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from momentloc import files
from momentloc.addresses import is_remote, real, short_name
from momentloc.datasets import custom, matching
from momentloc.ingest import exclusions, other_kinds, video_files
from momentloc.ingest.exclusions import Exclusions
from momentloc.ingest.label_sheets import SheetReader
from momentloc.ingest.presence import Presence, presence, presence_on_disk
from momentloc.ingest.sources import folder_places
from momentloc.ingest.sources.base import Listing, Recognition, Source
from momentloc.kinds import PHOTO, RECORDING
from momentloc.store.inventory import Inventory
from momentloc.store.records import Failure, Folder, Name

log = logging.getLogger(__name__)


@dataclass
class FollowedFolder(Source):
    path: Path
    annotations: Path | None = None  # by default, the file that was given last time, or else the folder's own
    exclude: Sequence[str] = ()  # besides the patterns that the store remembers
    clear_excludes: bool = False
    # Whether to take these too. By default, as the store remembers.
    recordings: bool | None = None
    photos: bool | None = None

    kind = "folders"
    recognition = Recognition.RENAMES_AND_COPIES

    def scan(self, known: Inventory) -> Listing:
        video_files.require_folder(self.path, self.may_be_empty)
        own = self._own_folder(known)
        folders = _after_move(own, known)
        inner = [folder for folder in folders.values() if real(own.path) in real(folder.path).parents]
        listing = Listing([own, *inner])

        new_patterns = [exclusions.as_pattern(given, self.path) for given in self.exclude]
        remembered = [] if self.clear_excludes else known.facts.excluded
        rules = Exclusions(list(dict.fromkeys([*remembered, *new_patterns])))
        wanted_kinds = other_kinds.wanted(known.facts, self.recordings, self.photos)
        listing.takes_recordings = RECORDING in wanted_kinds
        listing.facts = {"whole_folder": True, "excluded": rules.patterns, "takes_photos": PHOTO in wanted_kinds}
        left_out = _add_files(listing, rules, wanted_kinds, folders, known)
        if not self.may_be_empty:
            video_files.require_videos(self.path, [*listing.names, *listing.unreadable], rules, left_out)
        other_kinds.log_left_out(left_out)
        for pattern in set(new_patterns) - rules.used:
            log.warning("--exclude %s matches nothing in %s", pattern, self.path)

        reader = SheetReader(self.dataset, listing.names, folders, known)
        for folder in listing.folders:
            if is_remote(folder.place) or presence_on_disk(folder.place / "annotations") is not Presence.UNREACHABLE:
                given = self.annotations if folder is own else None
                given = given or reader.remembered_file(folder)
                listing.sheets.append(reader.read(folder, folder.id, given, may_be_blank=True))
        return listing

    def departed(self, unlisted: list[Name], listing: Listing, known: Inventory) -> list[Name]:
        """Deletions in the library's other folders count too, since nobody may index those again."""
        by_folder = defaultdict(list)
        for name in unlisted:
            by_folder[name.folder].append(name)
        looked_at = {folder.id for folder in listing.folders}
        departed = []
        for folder, names in by_folder.items():
            if folder in looked_at:
                departed += [name for name in names if not _is_out_of_reach(name, listing, known)]
                continue
            states = [presence(name, known) for name in names]
            if Presence.THERE in states:  # with none left, it may be an unplugged disk
                departed += [name for name, state in zip(names, states, strict=True) if state is Presence.DELETED]
        return departed

    def may_have_moved(self, unlisted: Name, listing: Listing, known: Inventory) -> bool:
        was_looked_for = any(folder.id == unlisted.folder for folder in listing.folders)
        return was_looked_for or not files.may_exist(known.path_of(unlisted))

    def answers_for(self, failure: Failure, listing: Listing) -> bool:
        return any(folder.id == failure.folder for folder in listing.folders)

    def _own_folder(self, known: Inventory) -> Folder:
        folder = folder_places.folder_at(self.path, known)
        if folder.id in known.folders or not known.folders:
            return folder
        return replace(folder, prefix=_new_prefix(real(self.path), known))


def _new_prefix(path: Path, known: Inventory) -> str:
    """A folder inside another keeps its videos' ids. Any other puts its own name before them."""
    outer = [folder for folder in known.folders.values() if real(folder.path) in path.parents]
    if outer:
        nearest = max(outer, key=lambda folder: len(real(folder.path).parts))
        return f"{nearest.prefix}{custom.video_key('/'.join(path.parts[len(real(nearest.path).parts) :]))}/"
    taken = {video.partition("/")[0] for video in known.names}
    taken |= {folder.prefix.removesuffix("/") for folder in known.folders.values()}
    return next(f"{name}/" for name in folder_places.numbered(short_name(path)) if name not in taken)


def _after_move(own: Folder, known: Inventory) -> dict[int, Folder]:
    """All the library's folders. Those inside `own` have moved if it has."""
    folders = known.folders | {own.id: own}
    old_root = real(known.folders.get(own.id, own).path)
    if old_root != real(own.path):
        for folder in known.folders.values():
            if old_root in real(folder.path).parents and not files.may_exist(folder.place):
                moved = own.place / real(folder.path).relative_to(old_root)
                folders[folder.id] = replace(folder, path=str(moved))
    return folders


def _add_files(
    listing: Listing, rules: Exclusions, wanted_kinds: Collection[str], folders: dict[int, Folder], known: Inventory
) -> list[str]:
    """Returns the kind of each recording and photo that is not taken."""
    found = {}
    for folder in listing.folders:
        if is_remote(folder.place) or os.path.lexists(folder.path):
            others = [other.place for other in folders.values() if real(other.path) != real(folder.path)]
            found[folder] = video_files.find(folder.place, rules.inside(_place_of(folder, folders)), others)
    all_files = [name.file for name in known.names.values()] + [file for each in found.values() for file in each.videos]

    def add(folder: Folder, files_by_id: dict[str, str]) -> None:
        for video, file in files_by_id.items():
            video = folder.prefix + video
            if video in listing.names or _is_another_folders(known.names.get(video), folder, folders):
                video = f"{video} ({folder.id})"
            listing.add_file(video, folder, file, found[folder].stamps.get(file, ""))

    for folder, own in found.items():
        own.others |= dict.fromkeys(sorted(other_kinds.beside_videos(own.videos, folder, known)), RECORDING)
        videos = [file for file in own.videos if file not in own.others]
        videos = video_files.without_own_clips(folder.place, videos, all_files)
        add(folder, matching.path_ids(videos))
        listing.unreadable += own.failures(folder)

    # The videos have chosen their ids first, so that no recording or photo can change one.
    all_files += [file for each in found.values() for file in each.others]
    left_out = []
    for folder, own in found.items():
        taken = other_kinds.taken(own.others, wanted_kinds, folder, known)
        left_out += [own.others[file] for file in own.others.keys() - taken]
        originals = video_files.without_own_clips(folder.place, taken, all_files)
        add(folder, other_kinds.ids(originals, folder, listing.names, known))
    listing.unreadable += _behind_broken_links(listing, known)
    return left_out


def _place_of(folder: Folder, folders: dict[int, Folder]) -> PurePosixPath:
    """Its path within the outermost of the library's folders that holds it."""
    path = real(folder.path)
    roots = [root for other in folders.values() if path.is_relative_to(root := real(other.path))]
    return PurePosixPath(*path.parts[len(min(roots).parts) :])


def _is_another_folders(old: Name | None, folder: Folder, folders: dict[int, Folder]) -> bool:
    """The first folder has no prefix, so the ids in its subfolders can clash with those of another folder."""
    if not old or old.folder == folder.id:
        return False
    old_root = real(folders[old.folder].path)
    root = real(folder.path)
    is_handed_over = old_root in root.parents and (old_root / old.file).is_relative_to(root)
    return not is_handed_over


def _behind_broken_links(listing: Listing, known: Inventory) -> list[Failure]:
    """A link to a folder on an unplugged disk looks like any stray file, but for the videos that it led to."""
    broken = set()
    for folder in listing.folders:
        for name in known.names_in(folder):
            if name.id not in listing.names:
                broken |= {
                    Failure(f"{folder.prefix}{parent.as_posix()}/", folder.id, "it is a link that leads nowhere")
                    for parent in Path(name.file).parents[:-1]
                    if os.path.islink(link := folder.place / parent) and not os.path.exists(link)
                }
    return sorted(broken, key=lambda failure: failure.video)


def _is_out_of_reach(name: Name, listing: Listing, known: Inventory) -> bool:
    """Whether it, or a folder above it, was found but could not be read."""
    path_in_store = known.folders[name.folder].prefix + name.file
    return any(
        failure.video == name.id or (failure.is_folder and path_in_store.startswith(failure.video))
        for failure in listing.unreadable
    )
