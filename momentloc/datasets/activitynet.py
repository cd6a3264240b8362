"""ActivityNet Captions (Krishna et al., 2017), with `val_1` as val and `val_2` as test."""

from functools import partial

from momentloc.datasets import parsing
from momentloc.datasets.base import Convention, Dataset, videox, without_video_suffix

YOUTUBE_ID_LENGTH = 11


def video_key(name: str) -> str:
    """Return the YouTube id, without the "v_" that the annotations put before it."""
    stem = without_video_suffix(name)
    if len(stem) == YOUTUBE_ID_LENGTH:  # A bare YouTube id can itself begin with "v_".
        return stem
    return stem.removeprefix("v_")


DATASET = Dataset(
    name="activitynet",
    read=partial(parsing.queries_by_video, length_key="duration"),
    split_files={
        "train": ("train.json",),
        "val": ("val.json", "val_1.json"),
        "test": ("test.json", "val_2.json"),
    },
    convention=Convention((0.3, 0.5, 0.7)),
    backbone="c3d",
    clips={"image": {"fps": 30, "clip_frames": 16}, "video": {"fps": 30}},
    url=videox("ActivityNet"),
    checksums={
        "train.json": "704536b2779011c1a729c927ae30e39ea9c90c38557836bbe969499917243d69",
        "val.json": "466aaccb9ebe45c6db4c98488a4ddbeb5b22faffe62e1bbce81222c14fc29e1c",
        "test.json": "08fe56568bc92dd02a6150fe1094457a5f2ac72975b8778a922bc9a65aa7f0e9",
    },
    video_key=video_key,
)
