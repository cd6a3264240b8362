"""What `inspect` says about a store."""

from collections import Counter

from momentloc.kinds import PHOTO, RECORDING
from momentloc.results import StoreSummary
from momentloc.store.reader import Store
from momentloc.store.records import SPEECH, TEXT

NOT_TRANSCRIBED = "it is not transcribed yet, so no search finds it; run `index --speech` again"


def describe(store: Store) -> StoreSummary:
    videos = store.videos
    failed = {failure.video: failure.reason for failure in store.failures()}
    absent = {query.video for query in store.labels} - videos.keys() - failed.keys()
    usable_queries = Counter(query.split for query in store.queries.values())
    set_aside = Counter(label.video for label in store.placement().set_aside)
    speech = _speech_sources(store)
    recordings = [video for video, entry in videos.items() if entry.kind == RECORDING]
    heard = store.marks(SPEECH)
    failed |= {video: NOT_TRANSCRIBED for video in recordings if videos[video].name.content not in heard}
    return {
        "path": str(store.path),
        "dataset": store.dataset.name,
        "recipe": store.embedder(store.text).recipe.to_json(),
        "videos": {
            video: {"clips": entry.rows.clips, "duration": entry.rows.duration} for video, entry in videos.items()
        },
        "queries": dict.fromkeys(store.annotated, 0) | usable_queries,
        "annotated_queries": store.annotated,
        "unknown_word_share": store.facts.unknown_word_share,
        "missing": store.facts.missing or sorted(absent),
        "failed": failed,
        "salvaged": {
            video: [list(span) for span in entry.rows.lost] for video, entry in videos.items() if entry.rows.lost
        },
        "hdr": [video for video, entry in videos.items() if entry.rows.hdr],
        "speech": speech,
        "text": _shown_line_counts(store),
        "recordings": recordings,
        "photos": [video for video, entry in videos.items() if entry.kind == PHOTO],
        "without_speech": [video for video in recordings if video not in speech and video not in failed],
        "folders": [folder.path for folder in store.folders.values()],
        "excluded": store.facts.excluded,
        "set_aside": dict(set_aside),
    }


def _shown_line_counts(store: Store) -> dict[str, int]:
    counts = dict.fromkeys(store.marks(TEXT), 0)
    counts |= {content: rows.row_count for content, rows in store.rows(TEXT).items()}
    return {video: counts[entry.name.content] for video, entry in store.videos.items() if entry.name.content in counts}


def _speech_sources(store: Store) -> dict[str, str]:
    """Where each video's lines came from: the first word of their mark."""
    speech = store.rows(SPEECH)
    return {
        video: speech[entry.name.content].mark.partition(" ")[0]
        for video, entry in store.videos.items()
        if entry.name.content in speech
    }
