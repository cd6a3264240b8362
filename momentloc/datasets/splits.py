"""Assigns videos to train, val and test by a hash of their ids, so that adding videos moves none between splits."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from momentloc import files
from momentloc.datasets.base import Query, without_video_suffix

HELD_OUT_SHARE = 0.1  # Of the videos, for each of test and val.


def held_out(videos: Collection[str], purpose: str) -> set[str]:
    """Choose about a tenth of the videos: at least one, but never all. Each `purpose` gives another choice."""
    draws = {video: _draw(video, purpose) for video in videos}
    ranked = sorted(draws, key=lambda video: draws[video])
    lucky = [video for video in ranked if draws[video] < HELD_OUT_SHARE]
    count = min(max(len(lucky), 1), len(ranked) - 1)
    return set(ranked[:count])


def _draw(video: str, purpose: str) -> float:
    """Return a number from 0 to 1 that looks random, but is always the same for a video and a purpose."""
    digits = files.fingerprint([purpose, video])
    return int(digits, 16) / 16 ** len(digits)


def by_video(videos: set[str]) -> dict[str, str]:
    """Return each video's split."""
    test = held_out(videos, "test")
    val = held_out(videos - test, "val")
    split_of = dict.fromkeys(videos, "train")
    split_of |= dict.fromkeys(val, "val")
    split_of |= dict.fromkeys(test, "test")
    return split_of


def complete(queries: Sequence[Query], first_name: Callable[[str], str] = str) -> list[Query]:
    """Give each query that has no split its video's. A renamed video is hashed by the name that it had first."""
    unsplit_videos = [query.video for query in queries if not query.split]
    keys = {video: without_video_suffix(first_name(video)).lower() for video in unsplit_videos}
    split_of = by_video(set(keys.values()))
    return [query if query.split else replace(query, split=split_of[keys[query.video]]) for query in queries]
