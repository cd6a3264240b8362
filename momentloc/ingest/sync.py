"""Compare a source's listing with the catalogue: what is unchanged, renamed, copied, deleted or new.

A file is read for its hash here only if its size says that it may be known. Otherwise its worker hashes it.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from momentloc import files
from momentloc.ingest.sources.base import Listing, Recognition, Source
from momentloc.media import colour
from momentloc.media.container import VideoError, open_video
from momentloc.progress import Progress, counted
from momentloc.store.inventory import Inventory
from momentloc.store.records import PARTIAL_CONTENT, UNKNOWN_CONTENT, Failure, Name
from momentloc.store.writer import Writer

log = logging.getLogger(__name__)
READERS = 4


@dataclass(frozen=True)
class Rename:
    old: Name
    new_id: str


def sync(source: Source, listing: Listing, writer: Writer) -> dict[str, Name]:
    """Record what has changed. Returns the listed videos, each with its content if that is known."""
    if source.recognition is not Recognition.NONE:
        _identify_format_1(listing.names, writer)
    known = writer.inventory()
    listed = {video: _as_before(name, known.names.get(video)) for video, name in listing.names.items()}
    unlisted = [name for name in known.names.values() if name.present and name.id not in listed]

    renames: list[Rename] = []
    if source.recognition is not Recognition.NONE:
        vacated = _vacated(source, listing, listed, known) + writer.former_names()
        takes_copies = source.recognition is Recognition.RENAMES_AND_COPIES
        familiar = [*known.names.values(), *vacated] if takes_copies else vacated
        listed |= _recognise(listed, familiar, takes_copies, known)
        renames = _find_renames(listed, vacated, known)
        listed |= _with_first_names(listed, renames, familiar, known)

    renamed = {rename.old for rename in renames if rename.old.present}
    departed = set(source.departed(unlisted, listing, known)) - renamed
    with writer.transaction():
        writer.mark_absent(renamed | departed)
        _move_labels(renames, writer)
        writer.add_names(name for name in listed.values() if name.content and name != known.names.get(name.id))
    if renames:
        log.info("Renamed or moved, with their features and labels: %s", counted(len(renames), "video"))
    if departed:
        log.info("Gone from the folder, and so from the results: %s", counted(len(departed), "video"))
    return listed


def _as_before(name: Name, old: Name | None) -> Name:
    """A file with its old stamp has its old content."""
    if not old:
        return name
    is_unchanged = old.stamp == name.stamp and not old.content.startswith(PARTIAL_CONTENT)
    return replace(name, content=old.content if is_unchanged else "", first_name=old.first_name)


def _vacated(source: Source, listing: Listing, listed: Mapping[str, Name], known: Inventory) -> list[Name]:
    """The names that may no longer hold their content."""
    vacated = []
    for name in known.names.values():
        if name.id in listed:
            is_vacated = not listed[name.id].content
        else:
            is_vacated = not name.present or source.may_have_moved(name, listing, known)
        if is_vacated:
            vacated.append(name)
    return vacated


def _recognise(
    listed: Mapping[str, Name], familiar: list[Name], takes_copies: bool, known: Inventory
) -> dict[str, Name]:
    """Hash the new files that are as large as a familiar one or, for copies, as each other."""
    sizes = {name.size_bytes for name in familiar}
    if takes_copies:
        size_counts = Counter(name.size_bytes for name in listed.values())
        sizes |= {size for size, count in size_counts.items() if count > 1}
    candidates = [name for name in listed.values() if not name.content and name.size_bytes in sizes]
    contents = {name.content for name in familiar}
    return {
        video: replace(listed[video], content=content)
        for video, content in _hash(candidates, known).items()
        if takes_copies or content in contents
    }


def _arrivals(listed: Mapping[str, Name], known: Inventory) -> list[Name]:
    """The recognised files whose name did not have that content before."""
    return [
        name
        for name in listed.values()
        if name.content and not (name.id in known.names and known.names[name.id].content == name.content)
    ]


def _find_renames(listed: Mapping[str, Name], vacated: list[Name], known: Inventory) -> list[Rename]:
    left_by_content = defaultdict(list)
    for old in sorted(vacated, key=lambda name: not name.present):  # a content's latest name comes first
        if old.id not in listed or listed[old.id].content != old.content:
            left_by_content[old.content].append(old)
    return [
        Rename(left_by_content[name.content].pop(0), name.id)
        for name in _arrivals(listed, known)
        if left_by_content[name.content]
    ]


def _with_first_names(
    listed: Mapping[str, Name], renames: list[Rename], familiar: list[Name], known: Inventory
) -> dict[str, Name]:
    """A renamed file or a copy takes its content's first name, and so stays in the same split."""
    of_renamed = {rename.new_id: rename.old.first_name for rename in renames}
    of_content = {name.content: name.first_name for name in familiar}
    changed = {}
    for name in _arrivals(listed, known):
        first_name = of_renamed.get(name.id) or of_content.setdefault(name.content, name.first_name)
        changed[name.id] = replace(name, first_name=first_name)
    return changed


def _move_labels(renames: list[Rename], writer: Writer) -> None:
    """Of several copies, the one that was renamed keeps showing the labels that it had."""
    if renames:
        new_ids = {(rename.old.id, rename.old.content): rename.new_id for rename in renames}
        writer.label_table.put(
            replace(label, video=new_ids[label.video, label.content])
            for label in writer.label_table.all()
            if label.content and (label.video, label.content) in new_ids
        )


def record_failures(source: Source, listing: Listing, wanted: Collection[Name], writer: Writer) -> None:
    """After the work: forget the failures that no longer stand, and give a failed video's copies its reason."""
    embedded = writer.embedded()
    failures = {failure.video: failure for failure in writer.failures() if source.answers_for(failure, listing)}
    lacking = {name.id: name for name in wanted if name.content not in embedded}
    reasons = {name.content: failures[video].reason for video, name in lacking.items() if video in failures}
    copies = [
        Failure(video, name.folder, reasons[name.content])
        for video, name in lacking.items()
        if name.content and name.content in reasons and video not in failures
    ]
    standing = lacking.keys() | {failure.video for failure in listing.unreadable}
    added = [failure for failure in listing.unreadable + copies if failures.get(failure.video) != failure]
    writer.change_failures(failures.keys() - standing, added)


def _identify_format_1(listed: Mapping[str, Name], writer: Writer) -> None:
    """Format 1 kept no hashes. A file that was renamed since shows by its size and time, where those are unique."""
    known = writer.inventory()
    unknown = [name for name in known.names.values() if name.content.startswith(UNKNOWN_CONTENT)]
    stamp_uses = Counter(name.stamp for name in [*unknown, *listed.values()])
    by_stamp = {name.stamp: name for name in listed.values() if stamp_uses[name.stamp] == 2}
    holders = {}
    for old in unknown:
        if old.id in listed and listed[old.id].stamp == old.stamp:
            holders[old.content] = listed[old.id]
        elif old.stamp in by_stamp:
            holders[old.content] = by_stamp[old.stamp]
    hashes = _hash(list(holders.values()), known)
    for content, holder in holders.items():
        if holder.id in hashes:
            writer.identify(content, hashes[holder.id], _is_hdr(known.path_of(holder)))


def _hash(names: list[Name], known: Inventory) -> dict[str, str]:
    """The content of each file that can be read, by its id."""
    if not names:
        return {}
    hashes = {}
    with ThreadPoolExecutor(READERS) as readers, Progress("Recognising files", len(names)) as progress:
        contents = readers.map(_sha256, map(known.path_of, names))
        for name, content in zip(names, contents, strict=True):
            progress.advance()
            if content:
                hashes[name.id] = content
    return hashes


def _sha256(path: Path) -> str | None:
    with suppress(OSError):  # the decoder will say what is wrong with it
        if path.is_file():
            return files.sha256(path)
    return None


def _is_hdr(path: Path) -> bool:
    with suppress(VideoError), open_video(path) as (_, stream):
        return colour.is_hdr(stream.codec_context)
    return False
