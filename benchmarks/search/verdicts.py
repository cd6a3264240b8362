"""Whether search says "match" for what is there and "no match" for what is not, and how often sure hits are right.

Each domain is judged with weights, or a cut, that only the other domains chose.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from domains import UNTOUCHED, Domain, Question
from scipy.optimize import minimize

from momentloc import Filter, Moment, moments
from momentloc.moments import unit
from momentloc.scoring.confidence import WEIGHTS, Scale, Signs, picture_chance
from momentloc.tracks.base import SearchRequest, Selection

KINDS = ("short", "sentence", "translated")
VIDEOS_FOR_EACH = 7  # the best hit of this many videos is judged for each query
RIDGE = 1e-3
SHORTFALL = Signs._fields.index("shortfall")
LIBRARY_SIZES = (1, 10, 100)
LIBRARY_DRAWS = 5
FALL = "a person falls"
NONSENSE = ("vbnvbn", "trelk mozzin", "poiuy", "9931", "an", "glorp", "wwww", "ksjdhf ksjd", "fnarg the blit", "zq")


@dataclass(frozen=True)
class Answers:
    """For Q questions, and H hits of each."""

    questions: Sequence[Question]
    signs: np.ndarray  # [Q, H, signs]
    senses: np.ndarray  # [Q]
    is_right: np.ndarray  # [Q, H]: whether the hit's video holds what was asked
    cosines: np.ndarray  # [Q]: the plain score, which is the best of any frame

    def confidences(self, weights: np.ndarray) -> np.ndarray:
        """`[Q, H]`."""
        return self.senses[:, None] * np.vectorize(picture_chance)(self.signs @ weights)

    @property
    def is_present(self) -> np.ndarray:
        return np.array([bool(question.videos) for question in self.questions])

    @property
    def is_complete(self) -> np.ndarray:
        return np.array([question.is_complete for question in self.questions])

    def cell(self, kind: str, is_present: bool) -> np.ndarray:
        return np.array([question.kind == kind for question in self.questions]) & (self.is_present == is_present)

    @property
    def shares(self) -> np.ndarray:
        """`[Q]` weights that add up to 1, under which each kind of query, present or absent, counts the same."""
        cells = [self.cell(kind, is_present) for kind in KINDS for is_present in (True, False)]
        shares = sum(cell / cell.sum() for cell in cells if cell.any())
        return shares / shares.sum()


def report(domains: dict[str, Domain]) -> None:
    answers = {name: _ask(domain, domain.questions, domain.search.select(Filter())) for name, domain in domains.items()}
    fitted_on = {name: each for name, each in answers.items() if name != UNTOUCHED}
    print(f"\nFitted on all but {UNTOUCHED}: {Signs(*_fit(list(fitted_on.values())).round(2).tolist())}")
    print(f"In use: {WEIGHTS}")
    print(f"\n{'Right verdicts: present / absent':34}", *(f"{kind:>12}" for kind in KINDS), "  right at 50%+, at 90%+")
    weights_for = {}
    for name, own in answers.items():
        others = [each for other, each in fitted_on.items() if other != name]
        weights_for[name] = np.array(WEIGHTS) if name == UNTOUCHED else _fit(others)
        confidences = own.confidences(weights_for[name])  # [Q, H]
        sure = [_precision(own, confidences >= least) for least in (0.5, 0.9)]
        print(f"{name:34}", *_cells(own, confidences[:, 0] >= 0.5), *sure)
        print(f"{'  plain cut':34}", *_cells(own, own.cosines >= _plain_cut(others)))
        print(
            f"{'  queries':34}", *(f"{own.cell(kind, True).sum():6} /{own.cell(kind, False).sum():4}" for kind in KINDS)
        )
    print()
    for name, domain in domains.items():
        nonsense = [Question("short", sentence, frozenset()) for sentence in NONSENSE]
        confidences = _ask(domain, nonsense, domain.search.select(Filter())).confidences(weights_for[name])
        print(f"Nonsense that matches in {name}: {np.sum(confidences[:, 0] >= 0.5)} of {len(NONSENSE)}")
    _report_sizes(domains["charades"], weights_for["charades"])
    _report_falls(domains["falls"], weights_for["falls"])


def _search(domain: Domain, sentence: str, videos: Selection, top: int, per_video: int) -> tuple[list[Moment], Scale]:
    pictures = domain.search.pictures
    hits = pictures.score(SearchRequest(sentence, videos, top, per_video, exact=True), videos.entries)
    words = domain.scorer.words_of(sentence)
    probe = domain.scorer.runner.scorer.as_query(words)
    return hits, Scale.of(domain.bank, pictures.yardstick(videos), words, probe, hits[0].score)


def _ask(domain: Domain, questions: Sequence[Question], videos: Selection) -> Answers:
    frames = np.concatenate([domain.videos[entry.name.id].tensors["rows"] for entry in videos.entries])
    signs = []
    senses = []
    is_right = []
    for question in questions:
        hits, scale = _search(domain, question.sentence, videos, VIDEOS_FOR_EACH, per_video=1)
        signs.append([scale.signs(hit.score) for hit in hits])
        senses.append(scale.sense)
        is_right.append([hit.video in question.videos for hit in hits])
    vectors = unit(np.array([domain.scorer.words_of(question.sentence)[-1] for question in questions]))
    return Answers(questions, np.array(signs), np.array(senses), np.array(is_right), (vectors @ frames.T).max(1))


def _fit(domains: Sequence[Answers]) -> np.ndarray:
    """First the verdict, from each query's best hit. Then how steep it is, and the shortfall, from all the hits."""
    verdict = _logistic(
        np.concatenate([each.signs[:, 0] for each in domains]),
        np.concatenate([each.is_present for each in domains]),
        np.concatenate([each.shares for each in domains]),
    )
    signs = np.concatenate([each.signs[each.is_complete].reshape(-1, len(verdict)) for each in domains])
    is_right = [each.is_right[each.is_complete].ravel() for each in domains]
    steepness, shortfall = _logistic(
        np.column_stack([signs @ verdict, signs[:, SHORTFALL]]),
        np.concatenate(is_right),
        np.concatenate([np.full(len(own), 1 / len(own)) for own in is_right]),
    )
    weights = steepness * verdict
    weights[SHORTFALL] = shortfall
    return weights


def _logistic(inputs: np.ndarray, truths: np.ndarray, shares: np.ndarray) -> np.ndarray:
    def loss(weights: np.ndarray) -> float:
        margins = np.where(truths, 1, -1) * (inputs @ weights)
        return shares @ np.logaddexp(0, -margins) + RIDGE * weights @ weights

    return minimize(loss, np.zeros(inputs.shape[1])).x


def _plain_cut(domains: Sequence[Answers]) -> float:
    cuts = np.concatenate([each.cosines for each in domains])
    right = sum(((each.cosines >= cuts[:, None]) == each.is_present) @ each.shares for each in domains)
    return float(cuts[right.argmax()])


def _cells(answers: Answers, is_match: np.ndarray) -> list[str]:
    cells = []
    for kind in KINDS:
        present = is_match[answers.cell(kind, True)]
        absent = ~is_match[answers.cell(kind, False)]
        cells.append(f"{100 * present.mean():6.0f} /{100 * absent.mean():4.0f}" if len(present) else " " * 12)
    return cells


def _precision(answers: Answers, is_chosen: np.ndarray) -> str:
    is_right = answers.is_right[is_chosen & answers.is_complete[:, None]]
    return f"{is_right.sum():6} of {len(is_right):<4}"


def _report_sizes(domain: Domain, weights: np.ndarray) -> None:
    print(f"\n{'The same, in parts of ' + domain.name:34}", *(f"{kind:>12}" for kind in KINDS[:2]))
    entries = [domain.store.videos[video] for video in domain.videos]
    rng = np.random.default_rng(0)
    for size in LIBRARY_SIZES:
        parts = []
        for _ in range(LIBRARY_DRAWS):
            videos = Selection([entries[number] for number in rng.choice(len(entries), size, replace=False)])
            ids = {entry.name.id for entry in videos.entries}
            questions = [
                each for each in domain.questions if each.is_complete and (not each.videos or each.videos & ids)
            ]
            own_labels = [label for label in domain.labels if label.video in ids][:50]
            questions += [Question("sentence", label.sentence, frozenset([label.video])) for label in own_labels]
            parts.append(_ask(domain, questions, videos))
        questions = [question for part in parts for question in part.questions]
        is_match = np.concatenate([part.confidences(weights)[:, 0] >= 0.5 for part in parts])
        print(f"{size:<34}", *_cells(replace(parts[0], questions=questions), is_match))


def _report_falls(domain: Domain, weights: np.ndarray) -> None:
    falls = {label.video: np.array(label.moments) for label in domain.labels if label.sentence == FALL}
    hits, scale = _search(domain, FALL, domain.search.select(Filter()), top=100, per_video=100)
    for name, own_weights in ("the other domains' weights", weights), ("the weights in use", np.array(WEIGHTS)):
        matches = [hit for hit in hits if scale.sense * picture_chance(own_weights @ scale.signs(hit.score)) >= 0.5]
        found = [
            hit.video
            for hit in matches
            if hit.video in falls and moments.best_iou(np.array([hit.start, hit.end]), falls[hit.video]) > 0
        ]
        false_alarms = len(matches) - len(found)
        print(f'"{FALL}", with {name}: {len(set(found))} of {len(falls)} falls, {false_alarms} false alarms')
