"""QVHighlights (Lei et al., 2021)."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from momentloc.datasets import parsing
from momentloc.datasets.base import Convention, Dataset, Query, github


def read(path: Path) -> Iterator[Query]:
    for place, record in parsing.json_lines(path):
        with parsing.at(path, place):
            yield Query(
                qid=parsing.identifier(record["qid"]),
                video=parsing.name(record["vid"]),
                sentence=parsing.sentence(record["query"]),
                moments=tuple(parsing.span(pair) for pair in record["relevant_windows"]),
                duration_seconds=parsing.duration(record["duration"]),
                saliency=_ratings(record),
            )


def _ratings(record: dict[str, Any]) -> tuple[tuple[int, ...], ...]:
    """Return the saliency ratings in the form of `Query.saliency`."""
    clips = record.get("relevant_clip_ids", [])
    scores = record.get("saliency_scores", [])
    rated = zip(clips, scores, strict=False)
    return tuple((int(clip), *map(int, ratings)) for clip, ratings in rated)


DATASET = Dataset(
    name="qvhighlights",
    read=read,
    split_files={
        "train": ("highlight_train_release.jsonl",),
        "val": ("highlight_val_release.jsonl",),
        "test": ("highlight_test_with_gt.jsonl",),
    },
    default_splits=("val", "test"),
    convention=Convention((0.5, 0.7), inclusive=True, average_precision=True),
    backbone="vgg16",
    clips={"image": {"fps": 30, "clip_frames": 60}, "video": {"fps": 30}},
    url=github("jayleicn/moment_detr", "b7e553ac3b0c898ee6b85e03ee507c064eab89ca", "data"),
    checksums={
        "highlight_train_release.jsonl": "fd28404187468f57cf99242be2963127dc9b4aef26c7de3cb9469569801f2625",
        "highlight_val_release.jsonl": "f668a1eaea156ec5315e14718999cea043a8cf948d3cafbd8e8d655318c3cd02",
        "highlight_test_with_gt.jsonl": "bd50ec6bb5dd3f72571126ba5fdc7418efdd9219a9487984e483a02e2ce5d493",
    },
)
