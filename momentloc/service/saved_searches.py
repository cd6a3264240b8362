"""Save, list and delete the searches that raise alerts, and list those alerts."""

import json
import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

from momentloc import settings
from momentloc.datasets import parsing
from momentloc.errors import NothingToSearch, require
from momentloc.kinds import KINDS
from momentloc.results import LIKELY, SavedSearchSummary
from momentloc.retrieval import conditions, filters
from momentloc.retrieval.filters import Filter
from momentloc.retrieval.search import check_confidence
from momentloc.scoring.loaded_scorer import cleaned, letter_count
from momentloc.store import formats
from momentloc.store.reader import Store
from momentloc.store.records import SPEECH, TEXT, StoredSearch
from momentloc.tracks.registry import TRACKS

log = logging.getLogger(__name__)
MAX_NAME_CHARACTERS = 80
MAX_SEARCHES = 100  # Each is run on every new video.


@dataclass(frozen=True)
class SavedSearch:
    """The fields after `min_confidence` mean what they do in a search."""

    name: str
    sentence: str = ""
    min_confidence: float = LIKELY
    said: tuple[str, ...] = ()
    shown: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    track: str | None = None
    folder: str | None = None
    kind: str | None = None

    @classmethod
    def of(cls, stored: StoredSearch) -> "SavedSearch":
        request = json.loads(stored.request)
        phrases = {key: tuple(value) for key, value in request.items() if isinstance(value, list)}
        return cls(stored.name, min_confidence=stored.min_confidence, **request | phrases)

    def as_stored(self) -> StoredSearch:
        request = {key: value for key, value in asdict(self).items() if key not in ("name", "min_confidence")}
        return StoredSearch(None, self.name, json.dumps(request), self.min_confidence)


def listed(store: Path) -> list[SavedSearchSummary]:
    searches = map(SavedSearch.of, Store(store).alert_table().searches())
    return cast(list[SavedSearchSummary], json.loads(json.dumps(list(map(asdict, searches)))))


def save(store: Path, search: SavedSearch) -> None:
    """It will look only at footage that arrives from now on."""
    _check(search)
    require(Store(store).is_library, f"{store} was not made by `index`, so nothing can watch it.")
    formats.require_current(store)
    table = Store(store).alert_table()
    with table.transaction():
        others = [other for other in table.searches() if other.name != search.name]
        require(len(others) < MAX_SEARCHES, f"A store holds at most {MAX_SEARCHES} saved searches. Delete one.")
        if len(others) < len(table.searches()):
            log.info("Replacing the saved search '%s'. It keeps none of its earlier options", search.name)
        table.save(search.as_stored())
    _warn_if_idle(search, Store(store))


def _warn_if_idle(search: SavedSearch, store: Store) -> None:
    """It is saved all the same, since the track or the folder may be yet to come."""
    needed = {SPEECH: search.said or search.track == SPEECH, TEXT: search.shown or search.track == TEXT}
    for track, is_needed in needed.items():
        if is_needed and (track not in store.facts.tracks or track in store.facts.paused_tracks):
            log.warning("'%s' raises no alert until the store is indexed with --%s", search.name, track)
    try:
        filters.passing(Filter(search.folder), store)
    except NothingToSearch:
        log.warning("The store has no video in the folder %s so far. Check its spelling", search.folder)


def delete(store: Path, name: str) -> None:
    table = Store(store).alert_table()
    by_name = {search.name: search for search in table.searches()}
    if name not in by_name:
        raise settings.unknown("saved search", name[:MAX_NAME_CHARACTERS], by_name)
    table.delete(by_name[name])


def newest_alerts(store: Path, count: int) -> list[dict[str, Any]]:
    """Each with the id and the path that its video has now, and whether the webhook has yet to take it."""
    opened = Store(store)
    by_content = {entry.name.content: entry for entry in opened.videos.values()}
    listed_alerts = []
    for alert in opened.alert_table().newest(count):
        message = json.loads(alert.message) | {"is_pending": bool(alert.awaits_post)}
        entry = opened.videos.get(alert.video)
        if not entry or entry.name.content != alert.content:
            entry = by_content.get(alert.content, entry)
        if entry:
            message |= {"video": entry.name.id, "path": str(opened.file(entry.name))}
        listed_alerts.append(message)
    return listed_alerts


def _check(search: SavedSearch) -> None:
    name = search.name
    is_plain = name and name == parsing.plain_text(name).strip() and name.isprintable()
    require(is_plain, "A saved search needs a name of ordinary characters, with no space at either end.")
    require(len(name) <= MAX_NAME_CHARACTERS, f"A saved search's name has at most {MAX_NAME_CHARACTERS} characters.")
    require(search.sentence or search.said or search.shown, "Give a sentence to look for, or --said or --shown.")
    require(not search.sentence or letter_count(cleaned(search.sentence)), "The sentence has no word in it.")
    check_confidence(search.min_confidence)
    require(search.track in (None, *TRACKS), f"The tracks are {', '.join(TRACKS)}.")
    require(search.kind in (None, *KINDS), f"The kinds are {', '.join(KINDS)}.")
    conditions.of_search(search.sentence, search.said, search.shown, search.without, TRACKS, search.track)
