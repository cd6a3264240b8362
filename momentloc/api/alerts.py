"""Keep the saved searches from which a watcher raises alerts."""

import os

from momentloc import addresses
from momentloc.api.arguments import AnyPath, as_names, as_path
from momentloc.errors import explained, require
from momentloc.results import LIKELY, SavedSearches
from momentloc.retrieval.conditions import Phrases
from momentloc.service import saved_searches
from momentloc.service.saved_searches import SavedSearch
from momentloc.store.reader import Store


@explained()
def alert(
    name: str | None = None,
    sentence: str | None = None,
    *,
    store: AnyPath | None = None,
    min_confidence: float = LIKELY,
    said: Phrases = (),
    shown: Phrases = (),
    without: Phrases = (),
    track: str | None = None,
    folder: AnyPath | None = None,
    kind: str | None = None,
    delete: bool = False,
) -> SavedSearches:
    """Save a search, whose new matches a watcher then reports. Return what `alert --json` prints.

    Args:
        name: Replaces any saved search of this name. With no name, the searches are only listed.
        sentence: What to find. It may be left out if `said` or `shown` is given.
        store: By default, the latest under ./work.
        min_confidence: The least confidence of a match, above 0 and at most 1.
        said: Words, or a topic, that must be spoken at the same time.
        shown: Words that must be on screen at the same time.
        without: Sentences that describe what must not be seen.
        track: The only track in which to look for the sentence: "pictures", "speech" or "text". By default, all.
        folder: The only folder to look in, as in `Filter`. It need not hold any video yet.
        kind: The only kind of file to look in: "video", "recording" or "photo".
        delete: Whether to delete the search of that name.
    """
    path = Store.open(as_path(store)).path
    describes_search = sentence or said or shown or without or track or folder or kind or min_confidence != LIKELY
    require(name is not None or not (describes_search or delete), "Give the saved search a name.")
    require(not (delete and describes_search), "--delete takes only a name.")
    if name is not None and delete:
        saved_searches.delete(path, name)
    elif name is not None:
        said, shown, without = (tuple(as_names(phrases)) for phrases in (said, shown, without))
        search = SavedSearch(name, sentence or "", min_confidence, said, shown, without, track, _lasting(folder), kind)
        saved_searches.save(path, search)
    return {"searches": saved_searches.listed(path)}


def _lasting(folder: AnyPath | None) -> str | None:
    """The watcher may run in another working folder."""
    if folder is None:
        return None
    place = addresses.parse_given(folder)
    return os.path.abspath(place) if os.path.isdir(place) else str(place)
