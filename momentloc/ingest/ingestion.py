"""Bring a store up to date with a source: names, then labels, then rows, each skipping what the store already has."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from momentloc.datasets import parsing
from momentloc.ingest import label_ownership, label_sync, repair, report, sentences, sync, track_update
from momentloc.ingest.compute import Compute
from momentloc.ingest.label_pairing import Row
from momentloc.ingest.sources.base import Listing, Recognition, Source
from momentloc.ingest.word_sources import WordSource
from momentloc.kinds import PHOTO, RECORDING, RECORDING_SUFFIXES
from momentloc.media import recordings
from momentloc.recipes import Recipe
from momentloc.store.inventory import Inventory
from momentloc.store.label_table import Placement
from momentloc.store.reader import Store
from momentloc.store.records import BY_HAND, COLLECTED, PICTURES, SPEECH, TEXT, Name
from momentloc.store.writer import Writer, writing
from momentloc.tracks.base import Track
from momentloc.tracks.recordings import RecordingEntries

log = logging.getLogger(__name__)
UNREAD_KINDS = {SPEECH: PHOTO, TEXT: RECORDING}  # the kind of file in which a track can find nothing


@dataclass(frozen=True)
class Scan:
    """A source as it was found, beside the store as it was then."""

    source: Source
    known: Inventory
    listing: Listing

    @classmethod
    def of(cls, source: Source, known: Inventory) -> "Scan":
        return cls(source, known, source.scan(known))

    @property
    def has_labels(self) -> bool:
        return any(sheet.queries for sheet in self.listing.sheets)


@dataclass(frozen=True)
class Ingestion:
    scan: Scan
    words: WordSource
    pictures: Track
    further_tracks: Sequence[Track] = ()
    paused_tracks: Sequence[str] = ()
    compute: Compute = field(default_factory=Compute)
    keep_labels: Sequence[str] = ()  # videos whose labels pass to whatever footage now has their name

    def run(self, path: Path) -> Path:
        source = self.scan.source
        recipe = Recipe.from_json(self.pictures.recipe()).pictures
        with writing(path, source.dataset.name, recipe) as writer:
            listing = self._current_listing(writer.inventory())
            labels_before = writer.label_table.place(writer.contents())
            with writer.transaction():
                writer.set_facts(source=source.kind, **listing.facts)
                writer.add_folders(listing.folders)
                writer.pause_tracks(self.paused_tracks)

            listed = sync.sync(source, listing, writer)
            label_ownership.follow_contents(writer)
            self._add_labels(listing, listed, labels_before, writer)
            self._add_pictures(listing, listed, writer)
            label_ownership.settle(writer, labels_before, self.keep_labels)
            self.pictures.after_embedding(writer)
            for track in self.further_tracks:
                track_update.update(track, _embedded_videos(listing, writer, track), writer, self.compute)
                track.after_embedding(writer)
        report.log_problems(Store(path), source.may_be_empty)
        return path

    def _current_listing(self, known: Inventory) -> Listing:
        """The scan came before the lock, so that a mistake leaves no store. Another writer may have come between."""
        before = self.scan.known
        is_current = known.folders == before.folders and known.names == before.names
        return self.scan.listing if is_current else self.scan.source.scan(known)

    def _add_labels(
        self, listing: Listing, listed: Mapping[str, Name], labels_before: Placement, writer: Writer
    ) -> None:
        rows_by_sheet = [label_sync.rows_of(sheet, listed, writer) for sheet in listing.sheets]
        rows = [row for own_rows in rows_by_sheet for row in own_rows]
        # The sentences come first, so that a failed download leaves the old labels.
        if texts := _sentences_to_embed(rows, listed, writer):
            queries = [query for sheet in listing.sheets for query in sheet.queries]
            sentences.embed(texts, self.words.for_queries(queries), writer)
        for sheet, own_rows in zip(listing.sheets, rows_by_sheet, strict=True):
            label_sync.save(sheet, own_rows, labels_before, writer)

    def _add_pictures(self, listing: Listing, listed: Mapping[str, Name], writer: Writer) -> None:
        source = self.scan.source
        wanted = _wanted(listing, writer)
        videos = [name for name in listed.values() if name.id in wanted]
        repair.drop_short_rows(videos, writer, source.dataset.first_seconds)
        shares_copies = source.recognition is Recognition.RENAMES_AND_COPIES
        originals = _first_copies(videos) if shares_copies else videos
        new_recordings = _new_recordings(originals, listing, writer) if source.is_library else {}
        if new_recordings:
            track_update.update(RecordingEntries(), list(new_recordings.values()), writer, self.compute)
        with_pictures = [name for name in originals if name.id not in new_recordings]
        track_update.update(self.pictures, with_pictures, writer, self.compute)
        unreadable = [failure for failure in listing.unreadable if failure.video in wanted or failure.is_folder]
        sync.record_failures(source, replace(listing, unreadable=unreadable), videos, writer)


def _sentences_to_embed(rows: Sequence[Row], listed: Mapping[str, Name], writer: Writer) -> list[str]:
    """Those of the labels that have a video, from files and made by hand."""
    videos = listed.keys() | writer.names().keys()
    labels = [row.label for row in rows if row.label.video in videos or row.ambiguity]
    for label in writer.label_table.all():
        if label.origin == BY_HAND and label.kind != COLLECTED and not label.deleted:
            labels.append(label)
    # Format 2 let a label hold characters that no tokenizer takes. Such a sentence is embedded when it is used.
    return [label.sentence for label in labels if label.sentence == parsing.plain_text(label.sentence)]


def _first_copies(videos: Sequence[Name]) -> list[Name]:
    """One name for each content, and every name whose content is not known yet."""
    firsts = {name.content: name for name in reversed(videos)}
    return [name for name in videos if not name.content or firsts[name.content] is name]


def _new_recordings(videos: Sequence[Name], listing: Listing, writer: Writer) -> dict[str, Name]:
    """By id. Only a file's streams tell whether an MP4 has a picture, so those are opened if recordings are wanted."""
    embedded = writer.embedded()
    known = writer.inventory()
    found = {}
    for name in videos:
        path = known.path_of(name)
        may_be_recording = listing.takes_recordings or path.suffix.lower() in RECORDING_SUFFIXES
        if name.content not in embedded and may_be_recording and recordings.kind_of(path) == RECORDING:
            found[name.id] = name
    return found


def _embedded_videos(listing: Listing, writer: Writer, track: Track) -> list[Name]:
    names = writer.names()
    pictures = writer.rows(PICTURES)
    listed = [names[video] for video in writer.contents() if video in listing.names]
    return _first_copies([name for name in listed if pictures[name.content].kind != UNREAD_KINDS.get(track.name)])


def _wanted(listing: Listing, writer: Writer) -> set[str]:
    """The ids of the videos that the store is to have."""
    found = listing.names.keys() | {failure.video for failure in listing.unreadable if not failure.is_folder}
    if writer.facts().whole_folder:
        return found
    labelled = {label.video for label in writer.label_table.all() if not label.withdrawn}
    wanted = found & (labelled | writer.names().keys())
    if left_out := len(found - wanted):
        log.info("Videos left out for having no annotations: %d. `extract --like RUN` can index them", left_out)
    return wanted
