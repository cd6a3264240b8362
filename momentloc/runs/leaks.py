"""Which of a store's videos a run has already seen, in training or in choosing its epoch."""

from collections.abc import Iterable

from momentloc import datasets, files
from momentloc.runs.run import VIDEOS, Run
from momentloc.store.reader import Store
from momentloc.store.records import UNKNOWN_CONTENT


def seen_videos(run: Run, store: Store, videos: Iterable[str]) -> set[str] | None:
    """Return those of the store's `videos` that the run has seen.

    Return None if that is unknown: format 1 kept no list of videos, and an imported checkpoint has none.
    """
    if run.imported_from or not (run.path / VIDEOS).exists():
        return None
    content_by_id: dict[str, str] = {}
    for split in files.read_json(run.path / VIDEOS).values():
        content_by_id |= split
    seen_contents = {content for content in content_by_id.values() if not content.startswith(UNKNOWN_CONTENT)}

    asked = set(videos)
    seen = {video for video in asked if store.videos[video].name.content in seen_contents}

    ids_are_paths = store.dataset.named_by_path or datasets.get(run.dataset).named_by_path
    if not ids_are_paths:
        # A benchmark's id names the same video in any store.
        video_key = store.dataset.video_key
        seen_keys = {video_key(video) for video in content_by_id}
        seen |= {video for video in asked if video_key(video) in seen_keys}
    elif run.store_id == store.id:
        # A path is evidence only within one store, and only where the content was not recorded.
        seen_paths = {video for video, content in content_by_id.items() if content not in seen_contents}
        seen |= asked & seen_paths
    return seen
