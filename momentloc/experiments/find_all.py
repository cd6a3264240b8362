"""The work of `evaluate --find-all`: each labelled sentence is searched for in all the videos that count."""

import logging
import sys
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from statistics import fmean

from momentloc.datasets.base import Span
from momentloc.kinds import VIDEO
from momentloc.metrics import occurrences
from momentloc.metrics.occurrences import HitKind, Occurrences
from momentloc.progress import Progress, counted
from momentloc.results import FindAllScores, SentenceScores
from momentloc.retrieval.search import FIRST_LOOK, Search
from momentloc.runs import leaks
from momentloc.runs.run import Run
from momentloc.scoring.examples import Examples
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.reader import Store
from momentloc.store.records import PICTURES, Entry
from momentloc.tracks.base import SearchRequest, Selection

log = logging.getLogger(__name__)

SECONDS_IN_HOUR = 3600


def evaluate(scorer: LoadedScorer, examples: Examples, min_confidence: float) -> FindAllScores:
    """Score the searches for the examples' sentences. A scorer with no confidence gets only average precision."""
    store = examples.store
    videos = Selection(_videos_that_count(store, examples.videos))
    hours = sum(entry.rows.duration for entry in videos.entries) / SECONDS_IN_HOUR
    seen_count = _count_seen(scorer.run, store, videos.entries)
    if not scorer.runner.scorer.comparable_scores:
        log.warning("%s scores do not compare across videos, which lowers its average precision", scorer.name)

    occurrences_of = _occurrences(examples)
    search = Search(store, scorer.with_stored_words(examples.labelled, occurrences_of))
    sentences: list[SentenceScores] = []
    every_confident_hit: list[HitKind] = []
    with Progress("Searching for sentences", len(occurrences_of)) as progress:
        for sentence, own_occurrences in occurrences_of.items():
            request = SearchRequest(sentence, videos, FIRST_LOOK, per_video=sys.maxsize)
            scores = _score_ranking(search, request, own_occurrences)
            if scorer.has_confidence:
                hits = search.find_all(request, min_confidence, PICTURES)
                kinds = occurrences.classify(hits, own_occurrences)
                scores["at_threshold"] = occurrences.at_threshold(kinds, scores["moments"], hours)
                every_confident_hit += kinds
            sentences.append(scores)
            progress.advance()

    moment_count = sum(scores["moments"] for scores in sentences)
    result: FindAllScores = {
        "videos": len(videos.entries),
        "hours": hours,
        "seen_in_training": seen_count,
        "min_confidence": None,
        "moments": moment_count,
        "average_precision": round(fmean(scores["average_precision"] for scores in sentences), 2),
        "at_threshold": None,
        "sentences": sorted(sentences, key=lambda scores: (-scores["moments"], scores["sentence"])),
    }
    if scorer.has_confidence:
        result["min_confidence"] = min_confidence
        result["at_threshold"] = occurrences.at_threshold(every_confident_hit, moment_count, hours * len(sentences))
    return result


def _score_ranking(search: Search, request: SearchRequest, own_occurrences: Occurrences) -> SentenceScores:
    moment_count = sum(len(spans) for spans in own_occurrences.values())
    request = replace(request, top=occurrences.depth(moment_count))
    # Only the order matters here, so the stage that adds a confidence is left out.
    hits = search.pictures.score(request, search.pictures.candidates(request))
    kinds = occurrences.classify(hits, own_occurrences)
    return {
        "sentence": request.sentence,
        "moments": moment_count,
        "average_precision": occurrences.average_precision(kinds, moment_count),
        "at_threshold": None,
    }


def _videos_that_count(store: Store, own_videos: Collection[str]) -> list[Entry]:
    """Return the split's videos and the unlabelled ones. A copy has no labels of its own, but is not unlabelled."""
    labelled = {label.video for label in store.labels}
    known_contents = {entry.name.content for video, entry in store.videos.items() if video in labelled}
    entries = []
    for video, entry in store.videos.items():
        if entry.kind == VIDEO and (video in own_videos or entry.name.content not in known_contents):
            entries.append(entry)
            known_contents.add(entry.name.content)
    return entries


def _occurrences(examples: Examples) -> dict[str, Occurrences]:
    """Return the moments of each sentence. If one of the videos also has labels of another split, those are as true."""
    found: dict[str, dict[str, list[Span]]] = {query.sentence: defaultdict(list) for query in examples.queries}
    for query in examples.store.queries.values():
        if query.sentence in found and query.video in examples.videos:
            spans = found[query.sentence][query.video]
            spans += [span for span in dict.fromkeys(query.moments) if span not in spans]
    return {sentence: dict(by_video) for sentence, by_video in found.items()}


def _count_seen(run: Run | None, store: Store, entries: Sequence[Entry]) -> int | None:
    """Return how many of the videos the run has seen, and warn of them. None means that it is unknown."""
    if not run:
        return 0
    seen = leaks.seen_videos(run, store, [entry.name.id for entry in entries])
    if seen:
        counts = f"{len(seen):,} of the {counted(len(entries), 'video')}"
        log.warning("%s to search trained the run or chose its epoch, which flatters its score", counts)
    return None if seen is None else len(seen)
