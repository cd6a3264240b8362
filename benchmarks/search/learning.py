"""What `adapt` gains, on videos that gave it no labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from domains import Domain

from momentloc import moments
from momentloc.datasets import Query
from momentloc.labels.adaptation import learning
from momentloc.labels.adaptation.cases import Case, Labelling
from momentloc.models.adapted import Adapted, Lessons
from momentloc.scoring import confidence

LABELS_FOR_EACH_ACTION = 20
LEAST_TEST_VIDEOS = 5  # that hold an action, for it to be scored
VARIED_COUNTS = (20, 50, 150)
DRAWS = 5
SHUFFLES = 20


def report(domains: dict[str, Domain]) -> None:
    charades = domains["charades"]
    taught_actions = _report_actions(charades)
    print(f"\n{'Varied labels':24}{'kept':>8}{'R1@0.5':>8}{'R1@0.7':>8}{'mIoU':>8}")
    for domain in charades, domains["web"]:
        _report_varied(domain)

    print(f"\n{'Shuffled labels that change nothing':48}{'sentences':>10}{'times':>10}")
    varied = [label for label in charades.labels if label.video in charades.tuning_videos]
    web = [label for label in domains["web"].labels if label.video in domains["web"].tuning_videos]
    actions = list(taught_actions.values())

    def five_actions(rng: np.random.Generator) -> list[Query]:
        return [label for number in rng.choice(len(actions), 5, replace=False) for label in actions[number]]

    _report_shuffled("charades, 50 varied labels", charades, lambda rng: _draw(varied, 50, rng))
    _report_shuffled("charades, 20 labels for each of five actions", charades, five_actions)
    _report_shuffled("web, 50 varied labels", domains["web"], lambda rng: _draw(web, 50, rng))


def _adapt(domain: Domain, accepted: Sequence[Query], rejected: Sequence[Query] = ()) -> Adapted:
    """As the command does, in a library of only the tuning half."""

    def case_of(label: Query, is_accepted: bool) -> Case:
        words = domain.scorer.words_of(label.sentence)
        return Case(label.video, domain.videos[label.video], words, np.array(label.moments), is_accepted)

    cases = [case_of(label, True) for label in accepted] + [case_of(label, False) for label in rejected]
    sampled = confidence.sample(domain.store.videos[video] for video in domain.tuning_videos)
    sample = {entry.name.id: domain.videos[entry.name.id] for entry in sampled}
    return _scorer(domain, learning.learn(Labelling(cases, sample, domain.bank)).lessons)


def _scorer(domain: Domain, lessons: Lessons) -> Adapted:
    return Adapted(domain.bank.background, domain.bank.sentence_axis, lessons)


def _draw(labels: Sequence[Query], count: int, rng: np.random.Generator) -> list[Query]:
    return [labels[number] for number in rng.permutation(len(labels))[:count]]


def _report_actions(domain: Domain) -> dict[str, list[Query]]:
    rng = np.random.default_rng(0)
    test_videos = [video for video in domain.videos if video not in domain.tuning_videos]
    by_action: dict[str, dict[str, Query]] = {}
    for label in domain.actions:
        by_action.setdefault(label.sentence, {}).setdefault(label.video, label)
    taught = {}
    for action, by_video in by_action.items():
        available = [label for video, label in by_video.items() if video in domain.tuning_videos]
        if len(available) >= LABELS_FOR_EACH_ACTION and len(by_video) - len(available) >= LEAST_TEST_VIDEOS:
            taught[action] = _draw(available, LABELS_FOR_EACH_ACTION, rng)

    def precision(scorer: Adapted, action: str) -> float:
        probe = scorer.as_query(domain.scorer.words_of(action))
        scores = np.array([probe.curve(domain.videos[video]).peaks.max() for video in test_videos])
        holds = np.array([video in by_action[action] for video in test_videos])[np.argsort(-scores)]
        return 100 * float((holds.cumsum() / np.arange(1, len(holds) + 1))[holds].mean())

    def print_row(name: str, scorers: dict[str, Adapted]) -> None:
        mean_precision = np.mean([precision(scorer, action) for action, scorer in scorers.items()])
        kept = np.mean([scorer.lessons.finding is not None for scorer in scorers.values()])
        print(f"{name:56}{kept:8.0%}{mean_precision:8.1f}", flush=True)

    plain = _scorer(domain, Lessons())
    print(f"\n{f'Which videos hold each of {len(taught)} actions':56}{'kept':>8}{'mAP':>8}")
    print_row("no labels", dict.fromkeys(taught, plain))
    together = _adapt(domain, [label for labels in taught.values() for label in labels])
    print_row(f"{LABELS_FOR_EACH_ACTION} labels for each, in one run", dict.fromkeys(taught, together))
    print_row("the same, in one run for each action", {action: _adapt(domain, taught[action]) for action in taught})
    hits = [hit for action in taught for hit in _first_hits(domain, plain, action)]
    accepted = [hit for hit in hits if hit.video in by_action[hit.sentence]]
    rejected = [hit for hit in hits if hit.video not in by_action[hit.sentence]]
    judged = _adapt(domain, accepted, rejected)
    print_row(
        f"the first {LABELS_FOR_EACH_ACTION} hits of each, accepted or rejected, in one run",
        dict.fromkeys(taught, judged),
    )
    return taught


def _first_hits(domain: Domain, scorer: Adapted, sentence: str) -> list[Query]:
    probe = scorer.as_query(domain.scorer.words_of(sentence))
    curves = {video: probe.curve(domain.videos[video]) for video in sorted(domain.tuning_videos)}
    best = sorted(curves, key=lambda video: -curves[video].peaks.max())[:LABELS_FOR_EACH_ACTION]
    return [Query("", video, sentence, (next(curves[video].moments())[:2],)) for video in best]


def _report_varied(domain: Domain) -> None:
    available = [label for label in domain.labels if label.video in domain.tuning_videos]
    tests = [label for label in domain.labels if label.video not in domain.tuning_videos]

    def scores(scorer: Adapted) -> list[float]:
        ious = np.zeros(len(tests))
        for number, label in enumerate(tests):
            curve = scorer.as_query(domain.scorer.words_of(label.sentence)).curve(domain.videos[label.video])
            ious[number] = moments.best_iou(np.array(next(curve.moments())[:2]), np.array(label.moments))
        return [100 * np.mean(ious > 0.5), 100 * np.mean(ious > 0.7), 100 * ious.mean()]

    plain_scores = scores(_scorer(domain, Lessons()))
    print(f"{domain.name + ', 0':32}" + "".join(f"{score:8.1f}" for score in plain_scores))
    for count in VARIED_COUNTS:
        count = min(count, len(available))
        scorers = [_adapt(domain, _draw(available, count, np.random.default_rng(draw))) for draw in range(DRAWS)]
        changed = [scorer for scorer in scorers if scorer.lessons != Lessons()]
        means = np.mean([scores(scorer) for scorer in changed] + [plain_scores] * (DRAWS - len(changed)), 0)
        kept = f"{len(changed)} of {DRAWS}"
        print(f"{f'{domain.name}, {count}':24}{kept:>8}" + "".join(f"{score:8.1f}" for score in means), flush=True)


def _report_shuffled(name: str, domain: Domain, draw: Callable[[np.random.Generator], list[Query]]) -> None:
    def with_sentence(label: Query, other: Query) -> Query:
        return replace(label, sentence=other.sentence)

    def with_times(label: Query, other: Query) -> Query:
        stretch = domain.videos[label.video].duration_seconds / domain.videos[other.video].duration_seconds
        return replace(label, moments=tuple((start * stretch, end * stretch) for start, end in other.moments))

    counts = []
    for mix in with_sentence, with_times:
        unchanged = 0
        for seed in range(SHUFFLES):
            rng = np.random.default_rng(seed)
            labels = draw(rng)
            mixed = list(map(mix, labels, _draw(labels, len(labels), rng)))
            unchanged += _adapt(domain, mixed).lessons == Lessons()
        counts.append(f"{unchanged} of {SHUFFLES}")
    print(f"{name:48}" + "".join(f"{count:>10}" for count in counts), flush=True)
