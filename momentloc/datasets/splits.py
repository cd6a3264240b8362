"""Split by video, from the ids alone, so that adding videos moves none between splits."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from momentloc import files
from momentloc.datasets.base import Query, without_video_suffix

HELD_OUT_SHARE = 0.1


def held_out(videos: Collection[str], purpose: str) -> set[str]:
    """About a tenth of the videos; at least one, and never all."""
    draws = {video: int(files.fingerprint([purpose, video]), 16) / 16**16 for video in videos}
    ranked = sorted(draws, key=draws.__getitem__)
    count = max(sum(draw < HELD_OUT_SHARE for draw in draws.values()), 1)
    return set(ranked[: min(count, len(ranked) - 1)])


def by_video(videos: set[str]) -> dict[str, str]:
    test = held_out(videos, "test")
    val = held_out(videos - test, "val")
    return {video: "test" if video in test else "val" if video in val else "train" for video in videos}


def complete(queries: Sequence[Query], first_name: Callable[[str], str] = str) -> list[Query]:
    """Give each query that has no split its video's. A video that was renamed goes by its first name."""
    keys = {query.video: without_video_suffix(first_name(query.video)).lower() for query in queries if not query.split}
    split_of = by_video(set(keys.values()))
    return [query if query.split else replace(query, split=split_of[keys[query.video]]) for query in queries]
