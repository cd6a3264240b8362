"""The work of `adapt`: learn a run from a store's labels, and put it in use if it clearly beats zero-shot."""

import logging
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import numpy as np

from momentloc import files
from momentloc.datasets import Query
from momentloc.encoders import phrase_bank
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.text.tower import TOKENIZER
from momentloc.errors import MomentlocError, require
from momentloc.labels import editor
from momentloc.labels.adaptation import cases, learning
from momentloc.labels.adaptation.gains import LEAST_LABELS, LEAST_VIDEOS, Gain
from momentloc.labels.adaptation.summary import Taught, summary
from momentloc.models.adapted import NAME, Adapted, Lessons
from momentloc.progress import counted
from momentloc.results import Adaptation, AdaptedPart
from momentloc.runs import adapted
from momentloc.runs.run import RECORD, VIDEOS, Run
from momentloc.scoring.examples import Vocabulary
from momentloc.store.reader import Store
from momentloc.store.records import ACCEPTED, REJECTED

log = logging.getLogger(__name__)


def adapt(store: Store, annotations: Path | None, out: Path | None) -> Adaptation:
    """Learn from the labels in `annotations`, or else from the store's own, and write the run to `out`."""
    require(store.pictures.reads_sentences, f"{store.path} has no zero-shot search to adapt. Use `train`, or `index`.")
    out = out or store.path / adapted.DEFAULT_FOLDER
    _require_room(out)
    store.warn_of_edited_labels()
    accepted = cases.usable(_accepted_labels(store, annotations), store)
    rejected = cases.usable(_standing(store, REJECTED), store)
    video_count = len({store.videos[query.video].name.content for query in accepted})
    taught = Taught(accepted, rejected, video_count, origin=annotations.name if annotations else "the store")

    text = next((text for text in store.readable_texts if text.recipe.tokenizer == TOKENIZER), None)
    require(text, f"{store.path} has only other word vectors. Run `extract` again without --words.")
    embedder = store.embedder(text)
    bank = phrase_bank.load(embedder)
    conclusion = learning.Conclusion(Lessons())
    if len(accepted) >= LEAST_LABELS and video_count >= LEAST_VIDEOS:
        conclusion = learning.learn(cases.prepare(accepted, rejected, Vocabulary.of(embedder, store), bank))
    scorer = Adapted(bank.background, bank.sentence_axis, conclusion.lessons)
    learnt_from = accepted + rejected if conclusion.helps else []

    words = summary(conclusion, taught)
    with files.sole_writer(out):
        run_in_use = _run_in_use(store)
        # An attempt that gains nothing must not replace an earlier run that learnt something.
        keeps_earlier_run = not conclusion.helps and adapted.has_learnt(out)
        if not keeps_earlier_run:
            with adapted.replacing(out) as scratch:
                _write_run(scratch, scorer, embedder, store, learnt_from, words)
        if conclusion.helps:
            adapted.set_run_of(store.path, out)
        elif run_in_use:
            words = summary(conclusion, taught, kept="the earlier adapted run") + f" {run_in_use} stays in use."
        else:
            adapted.set_run_of(store.path, None)
            if keeps_earlier_run:
                words += f" The earlier adapted run, {out}, is unchanged and not in use."
    overall = conclusion.overall
    return {
        "adapted": conclusion.helps,
        "run": str(out),
        "labels": len(accepted),
        "rejected": len(rejected),
        "videos": video_count,
        "before": overall.before if overall else None,
        "after": overall.after if overall else None,
        "interval": list(overall.interval) if overall else None,
        "finding": _part(conclusion.finding),
        "threshold": _part(conclusion.threshold),
        "boundaries": _part(conclusion.boundaries),
        "summary": words,
    }


def _part(gain: Gain | None) -> AdaptedPart | None:
    if not gain:
        return None
    return {
        "kept": gain.is_clear,
        "labels": gain.labels,
        "before": gain.before,
        "after": gain.after,
        "interval": list(gain.interval),
    }


def _accepted_labels(store: Store, annotations: Path | None) -> list[Query]:
    if not annotations:
        return _standing(store, ACCEPTED)
    labels = editor.read_file(store, annotations)
    require(
        any(label.video in store.videos for label in labels),
        f"{store.path} has none of the videos that {annotations} names. Check --store.",
    )
    return labels


def _standing(store: Store, kind: str) -> list[Query]:
    """The store's labels of one kind, less those whose very moment was given the opposite verdict later."""
    oldest_first = sorted([*store.marked(ACCEPTED), *store.marked(REJECTED)], key=lambda label: label.id or 0)
    last_verdicts = {(label.video, label.sentence, label.moments): label.kind for label in oldest_first}
    labels = [label for label in store.marked(kind) if store.describes_footage(label)]
    if left_out := len(store.marked(kind)) - len(labels):
        log.info("Left out as not about a video's pictures: %s", counted(left_out, f"{kind} label"))
    return [label.query() for label in labels if last_verdicts[label.video, label.sentence, label.moments] == kind]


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


def _write_run(out: Path, scorer: Adapted, embedder: Embedder, store: Store, learnt: list[Query], verdict: str) -> None:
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
        verdict=verdict,
    ).save()
