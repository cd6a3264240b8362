"""Tell the user what `index` or `extract` could not use."""

import logging
from collections.abc import Mapping, Sequence

from momentloc.datasets import Query, annotations
from momentloc.errors import require
from momentloc.progress import abridged, counted
from momentloc.store import summary
from momentloc.store.reader import Store

log = logging.getLogger(__name__)
MAX_FAILURES_LISTED = 20
LENGTH_SLACK_SHARE = 0.05
NO_PICTURE = "it has no video stream"  # as `open_video` puts it


def log_problems(store: Store, may_be_empty: bool) -> None:
    described = summary.describe(store)
    measured = {video: entry.rows.duration for video, entry in store.videos.items()}
    annotations.clip([query for query in store.labels if not query.duration_seconds], measured)  # for its warning
    _log_odd_lengths(store.labels, measured, max(store.dataset.chunk_seconds, 1))
    if missing := described["missing"]:
        log.warning("Annotated videos missing: %s (%s)", f"{len(missing):,}", abridged(missing, 3))
    failed = described["failed"]
    for video, reason in list(failed.items())[:MAX_FAILURES_LISTED]:
        log.warning("Failed: %s: %s", video, reason)
    if failed:
        log.warning(
            "%s failed. The next `index`, or a watcher, takes each once it is mended; `inspect` has the list",
            counted(len(failed), "video"),
        )
    if store.is_library and NO_PICTURE in failed.values():
        log.warning("A file that has sound but no picture is a recording, which `index --speech` would take")
    if wordless := described["without_speech"]:
        recordings = counted(len(wordless), "recording")
        log.warning("No speech was found in %s, which no search will find: %s", recordings, abridged(wordless, 3))
    require(
        measured or may_be_empty,
        f"Every video failed, so {store.path} is empty. `inspect {store.path}` has the reasons.",
    )


def _log_odd_lengths(queries: Sequence[Query], measured: Mapping[str, float], slack_seconds: float) -> None:
    annotated = {query.video: query.duration_seconds for query in queries if query.duration_seconds}
    odd = [
        f"{video} ({measured[video]:.1f} s, annotated {seconds:.1f} s)"
        for video, seconds in annotated.items()
        if abs(measured.get(video, seconds) - seconds) > max(slack_seconds, LENGTH_SLACK_SHARE * seconds)
    ]
    if odd:
        log.warning("The annotated length is off for %s: %s", counted(len(odd), "video"), abridged(odd, 3))
