"""`adapt`: from a store's labels to a run that the store's commands use, if it is clearly better than zero-shot."""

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
from momentloc.labels.adaptation import verdict as judging
from momentloc.labels.adaptation.verdict import INTERVAL, LEAST_LABELS, LEAST_VIDEOS, Verdict
from momentloc.models.adapted import NAME, Adapted
from momentloc.progress import counted
from momentloc.results import Adaptation
from momentloc.runs import adapted
from momentloc.runs.run import RECORD, VIDEOS, Run
from momentloc.scoring.examples import Vocabulary
from momentloc.store.reader import Store
from momentloc.store.records import ACCEPTED, REJECTED

ALREADY_MET = 70  # mIoU; labels like these are mostly zero-shot's own hits, accepted as they were


def adapt(store: Store, annotations: Path | None, out: Path | None) -> Adaptation:
    require(store.pictures.reads_sentences, f"{store.path} has no zero-shot search to adapt. Use `train`, or `index`.")
    out = out or store.path / adapted.DEFAULT_FOLDER
    _require_room(out)
    store.warn_of_edited_labels()
    labels = editor.read_file(store, annotations) if annotations else [x.query() for x in store.marked(ACCEPTED)]
    is_of_store = not annotations or any(label.video in store.videos for label in labels)
    require(is_of_store, f"{store.path} has none of the videos that {annotations} names. Check --store.")
    right, wrong = cases.usable(labels, store), cases.usable([x.query() for x in store.marked(REJECTED)], store)
    embedder = store.embedder(next(text for text in store.readable_texts if text.recipe.tokenizer == TOKENIZER))
    background, words = mean_vector(embedder), Vocabulary.of(embedder, store)
    scorer, verdict = Adapted(background, lessons.nothing(len(background))), None
    videos = len({store.videos[query.video].name.content for query in right})
    if len(right) >= LEAST_LABELS and videos >= LEAST_VIDEOS:
        both = cases.prepare(right + wrong, store, words, background)
        accepted, rejected = both[: len(right)], both[len(right) :]
        if (verdict := judging.judge(accepted, rejected)).is_clear:
            scorer = judging.fit(accepted, rejected, verdict.with_network)
    has_gain = bool(verdict and verdict.is_clear)
    summary = _summary(verdict, len(right), videos)
    with files.sole_writer(out):
        in_use = _run_in_use(store)
        keeps_out = not has_gain and adapted.has_learnt(out)
        if not keeps_out:
            with adapted.replacing(out) as scratch:
                _write_run(scratch, scorer, embedder, store, right + wrong if has_gain else [], summary)
        if has_gain:
            adapted.set_run_of(store.path, out)
        elif in_use:
            summary = _summary(verdict, len(right), videos, kept="the earlier adapted run")
            summary += f" {in_use} stays in use."
        else:
            adapted.set_run_of(store.path, None)
            if keeps_out:
                summary += f" The earlier adapted run, {out}, is unchanged and not in use."
    return {
        "adapted": has_gain,
        "run": str(out),
        "labels": len(right),
        "rejected": len(wrong),
        "videos": videos,
        "before": verdict.before if verdict else None,
        "after": verdict.after if verdict else None,
        "interval": list(verdict.interval) if verdict else None,
        "summary": summary,
    }


def _require_room(out: Path) -> None:
    """The folder must be free, or hold an earlier adapted run."""
    if adapted.is_half_replaced(out):
        with files.sole_writer(out):
            adapted.repair(out)
    is_free = Run.load(out).is_adapted if (out / RECORD).exists() else not any(out.glob("[!.]*"))
    require(is_free and not out.is_file(), f"{out} holds other files. Give a new --out.")


def _run_in_use(store: Store) -> Path | None:
    """The adapted run that the store's commands use, unless it is gone or damaged."""
    try:
        run = adapted.run_of(store.path)
    except MomentlocError:
        return None
    if run and adapted.has_learnt(run) and Run.load(run).store_id == store.id:
        return run
    return None


def _summary(verdict: Verdict | None, labels: int, videos: int, kept: str = "zero-shot") -> str:
    amount = f"{counted(labels, 'label')} in {counted(videos, 'video')}"
    if not verdict:
        return f"Kept {kept}: {amount}. Judging a gain needs at least {LEAST_LABELS} in {LEAST_VIDEOS} videos."
    low, high = verdict.interval
    scores = (
        f"On held-out videos, mIoU went from {verdict.before:.1f} to {verdict.after:.1f} "
        f"({INTERVAL:.0%} interval of the gain: {low:+.1f} to {high:+.1f})."
    )
    if verdict.is_clear:
        return f"Adapted to {amount}{', with the boundary network' if verdict.with_network else ''}. {scores}"
    if verdict.interval[0] > 0:
        return (
            f"Kept {kept}: the sentences of {amount} do not clearly fit their own moments better than each "
            f"other's. Check that they are not mixed up, or label more. {scores}"
        )
    advice = "Label moments that search missed or cut badly" if verdict.before > ALREADY_MET else "Label more videos"
    return f"Kept {kept}: {amount} gave no clear gain. {scores} {advice}, and try again."


def _write_run(out: Path, scorer: Adapted, embedder: Embedder, store: Store, learnt: list[Query], summary: str) -> None:
    entries = {query.video: store.videos[query.video] for query in learnt}
    durations = [entry.rows.duration for entry in entries.values()] or [0]
    embedder.keep_in(out)
    files.write_json(out / VIDEOS, {"train": {video: entry.name.content for video, entry in entries.items()}})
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
