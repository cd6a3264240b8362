"""Bring a store up to date with a source: names, then labels, then rows, each skipping what the store already has."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from momentloc.datasets import Query, annotations, parsing
from momentloc.errors import require
from momentloc.ingest import label_ownership, label_sync, repair, sync
from momentloc.ingest import sentences as text
from momentloc.ingest.sources.base import Listing, Source
from momentloc.progress import abridged, counted
from momentloc.recipes import Pictures
from momentloc.store import summary
from momentloc.store.inventory import Inventory
from momentloc.store.label_table import Placement
from momentloc.store.reader import Store
from momentloc.store.records import BY_HAND, COLLECTED, Name
from momentloc.store.writer import Writer, writing

log = logging.getLogger(__name__)
MAX_FAILURES_LISTED = 20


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
    recipe: Pictures
    words: text.WordSource
    embed: Callable[[list[Name], Writer], None]  # gives these videos their rows
    then: Callable[[Listing, Writer], None] = lambda *_: None
    keep_labels: Sequence[str] = ()  # videos whose labels pass to whatever footage now has their name

    def run(self, path: Path) -> Path:
        source = self.scan.source
        with writing(path, source.dataset.name, self.recipe) as writer:
            listing = self._current_listing(writer.inventory())
            labels_before = writer.label_table.place(writer.contents())
            with writer.transaction():
                writer.set_facts(source=source.kind, **listing.facts)
                writer.add_folders(listing.folders)
            listed = sync.sync(source, listing, writer)
            label_ownership.follow_contents(writer)
            self._add_labels(listing, listed, labels_before, writer)

            wanted = _wanted(listing, writer)
            videos = [name for name in listed.values() if name.id in wanted]
            repair.drop_short_rows(videos, writer, source.dataset.first_seconds)
            self.embed(sync.stale(source, videos, writer), writer)
            unreadable = [failure for failure in listing.unreadable if failure.video in wanted or failure.is_folder]
            sync.record_failures(source, replace(listing, unreadable=unreadable), videos, writer)
            label_ownership.settle(writer, labels_before, self.keep_labels)
            self.then(listing, writer)
        _report(Store(path))
        return path

    def _current_listing(self, known: Inventory) -> Listing:
        """The scan came before the lock, so that a mistake leaves no store. Another writer may have come between."""
        before = self.scan.known
        is_current = known.folders == before.folders and known.names == before.names
        return self.scan.listing if is_current else self.scan.source.scan(known)

    def _add_labels(
        self, listing: Listing, listed: Mapping[str, Name], labels_before: Placement, writer: Writer
    ) -> None:
        rows = [label_sync.rows_of(sheet, listed, writer) for sheet in listing.sheets]
        videos = listed.keys() | writer.names().keys()
        sentences = [row.label.sentence for each in rows for row in each if row.label.video in videos or row.ambiguity]
        sentences += [
            label.sentence
            for label in writer.label_table.all()
            if label.origin == BY_HAND and label.kind != COLLECTED and not label.deleted
        ]
        # Format 2 let a label hold characters that no tokenizer takes. Those are read again when they are used.
        sentences = [sentence for sentence in sentences if sentence == parsing.plain_text(sentence)]
        if sentences:  # first, so that a failed download leaves the old labels
            queries = [query for sheet in listing.sheets for query in sheet.queries]
            words = self.words.given(queries) if isinstance(self.words, text.Named) else self.words
            text.run(sentences, words, writer)
        for sheet, own_rows in zip(listing.sheets, rows, strict=True):
            label_sync.save(sheet, own_rows, labels_before, writer)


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


def _report(store: Store) -> None:
    described = summary.describe(store)
    measured = {video: entry.rows.duration for video, entry in store.videos.items()}
    annotations.clip([query for query in store.labels if not query.duration_seconds], measured)  # for its warning
    _report_odd_lengths(store.labels, measured, max(store.dataset.chunk_seconds, 1))
    if missing := described["missing"]:
        log.warning("Annotated videos missing: %s (%s)", f"{len(missing):,}", abridged(missing, 3))
    failed = described["failed"]
    for video, reason in list(failed.items())[:MAX_FAILURES_LISTED]:
        log.warning("Failed: %s: %s", video, reason)
    if failed:
        log.warning("%s failed. Mend each and run this again; `inspect` has the list", counted(len(failed), "video"))
    require(measured, f"Every video failed, so {store.path} is empty. `inspect {store.path}` has the reasons.")


def _report_odd_lengths(queries: Sequence[Query], measured: Mapping[str, float], slack_seconds: float) -> None:
    annotated = {query.video: query.duration_seconds for query in queries if query.duration_seconds}
    odd = [
        f"{video} ({measured[video]:.1f} s, annotated {seconds:.1f} s)"
        for video, seconds in annotated.items()
        if abs(measured.get(video, seconds) - seconds) > max(slack_seconds, 0.05 * seconds)
    ]
    if odd:
        log.warning("The annotated length is off for %s: %s", counted(len(odd), "video"), abridged(odd, 3))
