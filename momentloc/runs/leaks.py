"""Which of a store's videos a run has already seen, in training or in choosing its epoch."""

from collections.abc import Iterable

from momentloc import datasets, files
from momentloc.runs.run import VIDEOS, Run
from momentloc.store.reader import Store
from momentloc.store.records import UNKNOWN_CONTENT


def seen_videos(run: Run, store: Store, videos: Iterable[str]) -> set[str] | None:
    """None if that is unknown: format 1 kept no list, and an imported checkpoint has none."""
    if run.imported_from or not (run.path / VIDEOS).exists():
        return None
    known = {video: content for part in files.read_json(run.path / VIDEOS).values() for video, content in part.items()}
    contents = {content for content in known.values() if not content.startswith(UNKNOWN_CONTENT)}
    if not (store.dataset.named_by_path or datasets.get(run.dataset).named_by_path):
        key = store.dataset.video_key  # a benchmark's id names the same video in any store
        ids = {key(video) for video in known}
    else:
        key, ids = str, {video for video in known if run.store_id == store.id and known[video] not in contents}
    return {video for video in videos if store.videos[video].name.content in contents or key(video) in ids}
