"""A toy track and a toy source. This folder is on the path of the tests' Dask workers too."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import momentloc
from momentloc import Moment
from momentloc.ingest.sources.base import Listing, Source
from momentloc.moments import TimedRows
from momentloc.store.records import Folder
from momentloc.store.shards import Features
from momentloc.tracks.base import Embedded, Track, TrackSearch

COLOURS = ["red", "green", "blue"]


class ColourSearch(TrackSearch):
    def __init__(self, store):
        self.store = store
        self.rows = store.rows(ColourTrack.name)

    def candidates(self, request):
        return [entry for entry in request.videos.entries if request.sentence in COLOURS]

    def score(self, request, candidates):
        hits = []
        for entry in candidates:
            rows = self.store.timed_rows(self.rows[entry.name.content])
            shares = rows.vectors[:, COLOURS.index(request.sentence)] / rows.vectors.sum(1)
            start, end = rows.seconds[shares.argmax()].tolist()
            path = str(self.store.file(entry.name))
            hits.append(Moment(entry.name.id, start, end, float(shares.max()), path, track=ColourTrack.name))
        return sorted(hits, key=lambda hit: -hit.score)[: request.top]

    def with_confidence(self, request, hits):
        return [replace(hit, confidence=hit.score) for hit in hits]


class ColourTrack(Track):
    """The mean colour of every two seconds."""

    name = "colours"

    def recipe(self):
        return {"seconds": 2}

    def embed(self, todos, workplace):
        for todo in todos:
            means = np.array([frame.mean((0, 1)) for frame in momentloc.read_frames(todo.path, 0.5)])
            yield Embedded(todo.name.id, Features(todo.name.content, TimedRows.regular(means, 2), 2 * len(means)))

    @staticmethod
    def search(store, scorer):
        return ColourSearch(store)


@dataclass
class Playlist(Source):
    """A text file that names one video on each line. A video that is taken off it leaves the library."""

    path: Path
    kind = "playlist"

    def scan(self, known):
        folder = Folder(0, str(self.path.parent.absolute()))
        listing = Listing([folder], facts={"whole_folder": True})
        for number, file in enumerate(self.path.read_text().splitlines()):
            listing.add_file(f"item-{number}", folder, file)
        return listing

    def departed(self, unlisted, listing, known):
        return unlisted
