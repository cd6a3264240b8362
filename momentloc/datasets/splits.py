"""Split by video, from the ids alone, so that adding videos moves none between splits."""

from collections.abc import Collection

from momentloc import files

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
