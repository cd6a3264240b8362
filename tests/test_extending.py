"""A new track and a new source need no change to any other module."""

import csv
from pathlib import Path

import pytest
from libraries import STORE, library, videos
from support import cli, cli_json, write_video
from toy_parts import ColourTrack, Playlist

import momentloc
from momentloc.ingest import index
from momentloc.ingest.compute import Compute
from momentloc.tracks.registry import TRACKS


@pytest.fixture
def index_playlist(monkeypatch, scheduler, image_text_model):
    monkeypatch.setitem(TRACKS, ColourTrack.name, ColourTrack)

    def run(files, **tracks):
        Path("list.txt").write_text("\n".join(files))
        compute = Compute(scheduler=scheduler, precision="fp32")
        options = index.IndexOptions(STORE, f"hf:{image_text_model}", tracks=tracks, compute=compute)
        index.run(Playlist(Path("list.txt")), options)

    return run


def test_a_toy_track_of_a_toy_source_is_indexed_searched_and_exported(index_playlist):
    spans = [write_video(Path(f"anywhere/{seed}.mp4"), seed) for seed in range(3)]
    reds = [next((start, end) for colour, start, end in own if colour == "red") for own in spans]
    index_playlist(["anywhere/0.mp4"], colours=True)
    index_playlist(["anywhere/0.mp4", "anywhere/1.mp4"])  # the store remembers the track
    assert videos() == ["item-0", "item-1"] and library().tracks == ["pictures", "colours"]

    hits = library().search("red", track="colours")
    assert {hit.video: (hit.start, hit.end) for hit in hits} == {"item-0": reds[0], "item-1": reds[1]}

    # Its hits are surer than an even bet, which is what the tiny model's count as, so they are merged in first.
    found = cli_json("search", "red", "--store", STORE, "--top", 3, "--export", "hits.csv", "--cut", "clips")
    assert [hit["track"] for hit in found["moments"]] == ["colours", "colours", "pictures"]
    with open("hits.csv", encoding="utf-8-sig") as file:
        assert [row["track"] for row in csv.DictReader(file)] == ["colours", "colours", "pictures"]
    [frame] = momentloc.read_frames(found["moments"][0]["clip"], 0.5)
    assert frame.mean((0, 1)).argmax() == 0

    index_playlist(["anywhere/0.mp4"])
    cli("prune", STORE)
    assert [(hit.video, hit.start, hit.end) for hit in library().search("red", track="colours")] == [
        ("item-0", *reds[0])
    ]
