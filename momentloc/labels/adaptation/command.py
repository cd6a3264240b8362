"""The work of `adapt`: learn a run from a store's labels, and put it in use if it clearly beats zero-shot."""

from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import numpy as np

from momentloc import files
from momentloc.datasets import Query
from momentloc.encoders.background import mean_vector
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.text.tower import TOKENIZER
from momentloc.errors import MomentlocError, require
from momentloc.labels import editor
from momentloc.labels.adaptation import cases, lessons
from momentloc.labels.adaptation.verdict import INTERVAL, LEAST_LABELS, LEAST_VIDEOS, Verdict, fit, judge
from momentloc.models.adapted import NAME, Adapted
from momentloc.progress import counted
from momentloc.results import Adaptation
from momentloc.runs import adapted
from momentloc.runs.run import RECORD, VIDEOS, Run
from momentloc.scoring.examples import Vocabulary
from momentloc.store.reader import Store
from momentloc.store.records import ACCEPTED, REJECTED

# If zero-shot's mIoU is above this, the labels are mostly its own hits, accepted as they were, and teach little.
ALREADY_MET_MIOU = 70


def adapt(store: Store, annotations: Path | None, out: Path | None) -> Adaptation:
    """Learn from the labels in `annotations`, or else from the store's own, and write the run to `out`."""
    require(store.pictures.reads_sentences, f"{store.path} has no zero-shot search to adapt. Use `train`, or `index`.")
    out = out or store.path / adapted.DEFAULT_FOLDER
    _require_room(out)
    store.warn_of_edited_labels()
    accepted = cases.usable(_accepted_labels(store, annotations), store)
    rejected = cases.usable([label.query() for label in store.marked(REJECTED)], store)
    video_count = len({store.videos[query.video].name.content for query in accepted})

    text = next(text for text in store.readable_texts if text.recipe.tokenizer == TOKENIZER)
    embedder = store.embedder(text)
    background = mean_vector(embedder)
    vocabulary = Vocabulary.of(embedder, store)
    verdict = None
    scorer = Adapted(background, lessons.nothing(len(background)))
    learnt_from: list[Query] = []
    if len(accepted) >= LEAST_LABELS and video_count >= LEAST_VIDEOS:
        every_case = cases.prepare(accepted + rejected, store, vocabulary, background)
        accepted_cases = every_case[: len(accepted)]
        rejected_cases = every_case[len(accepted) :]
        verdict = judge(accepted_cases, rejected_cases)
        if verdict.is_clear:
            scorer = fit(accepted_cases, rejected_cases, verdict.with_network)
            learnt_from = accepted + rejected
    has_gain = verdict is not None and verdict.is_clear

    summary = _summary(verdict, len(accepted), video_count)
    with files.sole_writer(out):
        run_in_use = _run_in_use(store)
        # An attempt that gains nothing must not replace an earlier run that learnt something.
        keeps_earlier_run = not has_gain and adapted.has_learnt(out)
        if not keeps_earlier_run:
            with adapted.replacing(out) as scratch:
                _write_run(scratch, scorer, embedder, store, learnt_from, summary)
        if has_gain:
            adapted.set_run_of(store.path, out)
        elif run_in_use:
            summary = _summary(verdict, len(accepted), video_count, kept="the earlier adapted run")
            summary += f" {run_in_use} stays in use."
        else:
            adapted.set_run_of(store.path, None)
            if keeps_earlier_run:
                summary += f" The earlier adapted run, {out}, is unchanged and not in use."
    return {
        "adapted": has_gain,
        "run": str(out),
        "labels": len(accepted),
        "rejected": len(rejected),
        "videos": video_count,
        "before": verdict.before if verdict else None,
        "after": verdict.after if verdict else None,
        "interval": list(verdict.interval) if verdict else None,
        "summary": summary,
    }


def _accepted_labels(store: Store, annotations: Path | None) -> list[Query]:
    if not annotations:
        return [label.query() for label in store.marked(ACCEPTED)]
    labels = editor.read_file(store, annotations)
    require(
        any(label.video in store.videos for label in labels),
        f"{store.path} has none of the videos that {annotations} names. Check --store.",
    )
    return labels


def _require_room(out: Path) -> None:
    """Refuse a folder unless it is empty or holds an earlier adapted run."""
    if adapted.is_half_replaced(out):
        with files.sole_writer(out):
            adapted.repair(out)
    is_free = Run.load(out).is_adapted if (out / RECORD).exists() else not any(out.glob("[!.]*"))
    require(is_free and not out.is_file(), f"{out} holds other files. Give a new --out.")


def _run_in_use(store: Store) -> Path | None:
    """Return the adapted run that the store's commands use, unless it is gone or damaged."""
    try:
        run = adapted.run_of(store.path)
    except MomentlocError:
        return None
    if run and adapted.has_learnt(run) and Run.load(run).store_id == store.id:
        return run
    return None


def _summary(verdict: Verdict | None, labels: int, videos: int, kept: str = "zero-shot") -> str:
    """Tell the user what was found. `kept` names the scorer that stays in use if there is no clear gain."""
    amount = f"{counted(labels, 'label')} in {counted(videos, 'video')}"
    if not verdict:
        return f"Kept {kept}: {amount}. Judging a gain needs at least {LEAST_LABELS} in {LEAST_VIDEOS} videos."
    low, high = verdict.interval
    scores = (
        f"On held-out videos, mIoU went from {verdict.before:.1f} to {verdict.after:.1f} "
        f"({INTERVAL:.0%} interval of the gain: {low:+.1f} to {high:+.1f})."
    )
    if verdict.is_clear:
        network = ", with the boundary network" if verdict.with_network else ""
        return f"Adapted to {amount}{network}. {scores}"
    if low > 0:
        return (
            f"Kept {kept}: the sentences of {amount} do not clearly fit their own moments better than each "
            f"other's. Check that they are not mixed up, or label more. {scores}"
        )
    is_already_met = verdict.before > ALREADY_MET_MIOU
    advice = "Label moments that search missed or cut badly" if is_already_met else "Label more videos"
    return f"Kept {kept}: {amount} gave no clear gain. {scores} {advice}, and try again."


def _write_run(out: Path, scorer: Adapted, embedder: Embedder, store: Store, learnt: list[Query], summary: str) -> None:
    entries = {query.video: store.videos[query.video] for query in learnt}
    durations = [entry.rows.duration for entry in entries.values()] or [0]
    embedder.keep_in(out)
    contents = {video: entry.name.content for video, entry in entries.items()}
    files.write_json(out / VIDEOS, {"train": contents})
    adapted.save_scorer(scorer, out)
    # The record comes last, since it marks the folder as a whole run.
    Run(
        path=out,
        model=NAME,
        config={},
        training={"epochs": 0, "patience": 0, "seed": 0},
        dataset=store.dataset.name,
        recipe=embedder.recipe,
        store_id=store.id,
        data_fingerprint=files.fingerprint([asdict(query) for query in learnt]),
        typical_seconds=float(np.median(durations)),
        longest_seconds=max(durations),
        prior=[],
        precision="fp32",
        training_queries=len(learnt),
        command="momentloc adapt",
        version=version("momentloc"),
        verdict=summary,
    ).save()
