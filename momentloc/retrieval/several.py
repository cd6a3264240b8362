"""One ranking of the hits of several stores."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from momentloc import files
from momentloc.errors import NothingToSearch, require
from momentloc.moments import Moment
from momentloc.retrieval.library import Library
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.reader import Store
from momentloc.store.records import PICTURES, SPEECH
from momentloc.tracks.speech_evidence import EXACT_ODDS

BY_CONFIDENCE = "by confidence"


@dataclass(frozen=True)
class StoreHit:
    moment: Moment
    store: Path
    content: str  # the same for a file that is in several of the stores


def ranked(
    opened: Sequence[tuple[LoadedScorer, Store]], ask: Callable[[Library], list[Moment]], has_conditions: bool
) -> list[StoreHit]:
    """Best first. A store that lacks the folder or the track that is asked for is passed over, unless all do."""
    lanes: dict[Hashable, list[StoreHit]] = defaultdict(list)
    refusals = []
    for scorer, store in opened:
        try:
            moments = ask(Library(scorer, store))
        except NothingToSearch as refusal:
            refusals.append(refusal)
            continue
        for moment in moments:
            entry = store.videos.get(moment.video)
            hit = StoreHit(moment, store.path, entry.name.content if entry else moment.video)
            lanes[BY_CONFIDENCE if has_conditions else _scale_of(moment, scorer)].append(hit)
    if len(refusals) == len(opened):
        raise refusals[0]
    has_confidence = all(hit.moment.confidence is not None for lane in lanes.values() for hit in lane)
    require(
        has_confidence or len(lanes) == 1,
        "These stores have different models, and these hits have no confidence to compare. Search each store alone.",
    )
    return _without_repeats(_merged([_in_order(lane, scale) for scale, lane in lanes.items()]))


def _scale_of(moment: Moment, scorer: LoadedScorer) -> Hashable:
    """The scores of hits with one scale compare directly. Any others compare only by their confidences."""
    if moment.track != PICTURES:
        return moment.track
    # Zero-shot's score is a cosine in the model's own space, whichever way the frames were sampled.
    model = scorer.embedder.recipe.pictures.image_text_model
    return str(scorer.run.path.resolve()) if scorer.run else files.fingerprint(model and model.weights_sha256)


def _in_order(lane: list[StoreHit], scale: Hashable) -> deque[StoreHit]:
    """A store's confidence is high for its own best hit. Beside a better one from elsewhere, it can be no higher."""
    if scale == BY_CONFIDENCE:
        return deque(sorted(lane, key=lambda hit: -(hit.moment.confidence or 0)))
    ordered: deque[StoreHit] = deque()
    lowest_by_store: dict[Path, float] = {}
    for hit in sorted(lane, key=lambda hit: -hit.moment.score):
        if (confidence := hit.moment.confidence) is not None:
            ceiling = min((lowest for store, lowest in lowest_by_store.items() if store != hit.store), default=1)
            lowest_by_store[hit.store] = min(confidence, ceiling)
            hit = replace(hit, moment=replace(hit.moment, confidence=min(confidence, ceiling)))
        ordered.append(hit)
    return ordered


def _merged(lanes: list[deque[StoreHit]]) -> list[StoreHit]:
    """Each lane keeps its own order, as each track does within one store."""
    merged = []
    while waiting := [lane for lane in lanes if lane]:
        merged.append(max(waiting, key=lambda lane: _standing(lane[0].moment)).popleft())
    return merged


def _standing(moment: Moment) -> float:
    is_said_word_for_word = moment.track == SPEECH and moment.score >= EXACT_ODDS
    return math.inf if is_said_word_for_word else moment.confidence or 0


def _without_repeats(hits: list[StoreHit]) -> list[StoreHit]:
    """A file that is in several stores is answered by the first that finds it."""
    store_of: dict[tuple[str, str], Path] = {}
    return [hit for hit in hits if store_of.setdefault((hit.content, hit.moment.track), hit.store) == hit.store]
