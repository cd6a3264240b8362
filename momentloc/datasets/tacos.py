"""TACoS (Regneri et al., 2013). Its files count time in frames."""

from functools import partial

from momentloc.datasets import parsing
from momentloc.datasets.base import Convention, Dataset, videox, without_video_suffix

FPS = 29.4


def video_key(name: str) -> str:
    return without_video_suffix(name).lower().removesuffix("-cam-002")


DATASET = Dataset(
    name="tacos",
    read=partial(parsing.queries_by_video, length_key="num_frames", rate_key="fps"),
    split_files={"train": ("train.json",), "val": ("val.json",), "test": ("test.json",)},
    convention=Convention((0.1, 0.3, 0.5)),
    backbone="c3d",
    clips={
        "image": {"fps": FPS, "clip_frames": 16},
        "video": {"fps": FPS},
        "c3d": {"fps": FPS, "overlap": "4/5"},
    },
    url=videox("TACoS"),
    checksums={
        "train.json": "ee5e1527885122f0d3cf1dbfcf0efb0de0c54f8290937fe3ff8b5844742112e9",
        "val.json": "f8f350e5727e8c0ab3ca2a5d4df93027dcd0546aebe8e2087ae220c850db59fe",
        "test.json": "1c64c8a5ada2b812ee7e230d1577139c5ee8e1e5d9ae2141479c980a0c3fb847",
    },
    video_key=video_key,
)
