"""Fit the weights of a speech hit's confidence, and show them beside the plainest rule: one threshold on the cosine.

STORE holds the pictures of activitynet-library. The lines are the talks, and the lone sentences of sentences.txt, in
libraries of several sizes. They, their paraphrases and the absent topics are model-written. All is development data.
"""

import argparse
import logging
import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import speech_libraries
import talks
from scipy.optimize import minimize
from search.domains import RememberingScorer
from speech_libraries import STRAY_LINES, Question, Script

from momentloc import Filter, Moment
from momentloc.encoders.speech import meaning
from momentloc.moments import TimedRows
from momentloc.results import LIKELY
from momentloc.retrieval.search import Search
from momentloc.store.reader import Store
from momentloc.store.records import PICTURES, SPEECH, Name
from momentloc.store.shards import Features, write_shard
from momentloc.store.writer import writing
from momentloc.tracks.base import SearchRequest
from momentloc.tracks.speech_evidence import WEIGHTS, Passage, Weights
from momentloc.tracks.speech_search import as_moment

TOP = 5
FIT_ROUNDS = 3
PICTURE_QUERY_WEIGHT = 0.25  # They are many, and a line that names the thing is not clearly wrong.

Recording = list[tuple[str, list[str]]]  # each line, with its paraphrases
Rule = Callable[[Passage], float]  # gives a confidence


@dataclass(frozen=True)
class Trial:
    question: Question
    passages: list[tuple[Passage, bool]]  # each with whether it is right
    picture: Moment  # the best


def remember_vectors(path: Path, texts: Sequence[str]) -> Callable[[Sequence[str]], np.ndarray]:
    """Embed the texts once, and have every search take its query's vector from them."""
    encoder = meaning.loaded(meaning.pinned())
    known = dict(zip(*np.load(path).values(), strict=True)) if path.exists() else {}
    if new := sorted(set(texts) - known.keys()):
        known |= dict(zip(new, encoder.embed(new), strict=True))
        np.savez(path, texts=list(known), vectors=list(known.values()))
    encoder.embed = lambda wanted: np.array([known[text] for text in wanted])
    return encoder.embed


def write_library(path: Path, like: Store, recordings: Sequence[Recording], embed: Callable) -> list[Question]:
    """A store of only speech. Returns its paraphrases."""
    script = Script()
    questions = []
    for number, recording in enumerate([*recordings, [(text, []) for text in STRAY_LINES]]):
        for text, paraphrases in recording:
            place = script.say(f"r{number}", text)
            questions += [Question("paraphrases", paraphrase, [], [place]) for paraphrase in paraphrases]
    shutil.rmtree(path, ignore_errors=True)
    picture = like.timed_rows(next(iter(like.videos.values())).rows, range(1))
    with writing(path, like.dataset.name, like.pictures) as writer, writer.transaction():
        writer.follow_track(SPEECH, {"meaning": meaning.pinned()})
        names = [Name(video, video, video, 0, "", "1:1") for video in script.lines]
        writer.add_shard(write_shard(path, [Features(name.content, picture, 1) for name in names]), names)
        speech = []
        for video, lines in script.lines.items():
            speech.append(Features(video, TimedRows.regular(embed([line.text for line in lines]), 1), lines[-1].end))
            writer.lines(SPEECH).replace(video, lines)
        writer.replace_rows(write_shard(path, speech, SPEECH))
    return questions


def run_trials(pictures: Store, work: Path) -> dict[str, list[Trial]]:
    sections = Path(__file__).with_name("sentences.txt").read_text("utf-8").split("# ")[1:]
    said, absent = ([line.split(" | ") for line in section.splitlines()[1:]] for section in sections)
    lone = [[(text, paraphrases)] for _, text, *paraphrases in said]
    spoken = [[(text, [query] if query else []) for text, query in talk] for talk in talks.read().values()]
    libraries = {"even sentences": lone[::2], "odd sentences": lone[1::2], "talks": spoken, "all": lone + spoken}
    others = [Question("absent topics", topic) for _, topic in absent]
    others += speech_libraries.picture_questions("web", own_speech={})

    lines = [line for recording in libraries["all"] for line in recording]
    queries = [query for _, own in lines for query in own] + [question.sentence for question in others]
    embed = remember_vectors(work / "meanings.npz", [*queries, *STRAY_LINES, *(text for text, _ in lines)])
    scorer = RememberingScorer(pictures, work / "web.npz")
    scorer.prepare(queries)
    in_pictures = Search(pictures, scorer)
    best_pictures = {query: in_pictures.run(_request(in_pictures, query), PICTURES)[0] for query in queries}

    trials = defaultdict(list)
    for name, recordings in libraries.items():
        paraphrases = write_library(work / name, pictures, recordings, embed)
        search = Search(Store(work / name), scorer)
        for question in paraphrases + others:
            passages = search.tracks[SPEECH].candidates(_request(search, question.sentence))
            judged = [(x, question.is_right(as_moment(search.store, x.entry, x.said, 0))) for x in passages]
            trials[name].append(Trial(question, judged, best_pictures[question.sentence]))
    return trials


def _request(search: Search, sentence: str) -> SearchRequest:
    return SearchRequest(sentence, search.select(Filter()), TOP, TOP)


def fit(trials: Sequence[Trial]) -> Weights:
    """On whether each query's best passages are right. Which are best depends a little on the weights."""
    weights = WEIGHTS
    for _ in range(FIT_ROUNDS):
        judged = []
        for trial in trials:
            share = PICTURE_QUERY_WEIGHT if trial.question.kind.startswith("pictures") else 1
            best = sorted(trial.passages, key=lambda pair: -pair[0].inexact_chance(weights))[:TOP]
            judged += [(passage, is_right, share) for passage, is_right in best if not passage.is_exact]
        weights = Weights(*minimize(_log_loss, weights, args=(judged,)).x.round(1).tolist())
    return weights


def _log_loss(weights: np.ndarray, judged: Sequence[tuple[Passage, bool, float]]) -> float:
    passages, is_right, shares = zip(*judged, strict=True)
    tried = Weights(*weights.tolist())
    chances = np.array([passage.inexact_chance(tried) for passage in passages])
    return -np.average(np.log(np.where(is_right, chances, 1 - chances)), weights=shares)


def best_threshold(trials: Sequence[Trial]) -> float:
    """The cosine that gives most paraphrases and absent topics the right verdict in speech."""
    asked = [trial for trial in trials if not trial.question.kind.startswith("pictures")]
    firsts = [(*max(trial.passages, key=lambda pair: pair[0].cosine), trial.question.is_present) for trial in asked]

    def right_count(threshold: float) -> int:
        return sum(is_right if first.cosine >= threshold else not is_present for first, is_right, is_present in firsts)

    return max(np.arange(0.2, 0.8, 0.01), key=right_count)


def report(title: str, trials: dict[str, list[Trial]], rule: Rule) -> None:
    print(f"\n{title:52}queries  own track alone  both tracks  and a match")
    for name, own in trials.items():
        outcomes = defaultdict(list)
        for trial in own:
            question = trial.question
            kind = question.kind.partition(",")[0]
            title = f"{kind}: {'first' if question.is_present else 'no match'}"
            outcomes[title].append(_outcome(trial, rule, PICTURES if kind == "pictures" else SPEECH))
        for title, rows in outcomes.items():
            print(f"{name:18}{title:34}{len(rows):7}", *(f"{count:13}" for count in np.sum(rows, 0)))


def _outcome(trial: Trial, rule: Rule, own_track: str) -> tuple[bool, bool, bool]:
    passage, is_right = max(trial.passages, key=lambda pair: rule(pair[0]))
    confidences = {PICTURES: trial.picture.confidence, SPEECH: rule(passage)}
    first = max(confidences, key=confidences.get)
    is_match = confidences[first] >= LIKELY
    if not trial.question.is_present:
        return confidences[own_track] < LIKELY, not is_match, False
    right = {PICTURES: trial.question.is_right(trial.picture), SPEECH: is_right}
    return right[own_track], right[first], right[first] and is_match


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, metavar="STORE")
    parser.add_argument("work", type=Path, metavar="WORK")
    arguments = parser.parse_args()
    logging.getLogger("momentloc").setLevel(logging.ERROR)
    arguments.work.mkdir(parents=True, exist_ok=True)
    trials = run_trials(Store(arguments.store), arguments.work)
    pooled = [trial for own in trials.values() for trial in own]
    print(f"Fitted: {fit(pooled)}\nIn use: {WEIGHTS}")
    report("The weights in use", trials, lambda passage: 1 / (1 + np.exp(-passage.odds)))
    threshold = best_threshold(pooled)
    report(f"A cosine of {threshold:.2f} counts as 50%", trials, lambda passage: LIKELY * passage.cosine / threshold)


if __name__ == "__main__":
    main()
