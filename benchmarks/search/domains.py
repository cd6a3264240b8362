"""The footage, its labels and its queries. The queries of queries.csv are model-labelled, from the frames."""

import csv
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

import momentloc
from momentloc import datasets
from momentloc.datasets import Query, annotations
from momentloc.datasets.base import without_video_suffix
from momentloc.encoders import phrase_bank
from momentloc.models.scorer import Encoded
from momentloc.models.zero_shot import encode_rows
from momentloc.retrieval.search import Search
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.reader import Store

FOLDERS = {
    "web": "activitynet-library",
    "falls": "falls",
    "broadcast": "broadcast",
    "charades": "charades-mini",
    "charades-raw": "charades-sample",
}
UNTOUCHED = "charades-raw"  # It chose no setting, and no rule.
CLIP_TEXT_SIDE = "hf:microsoft/xclip-base-patch32"
MOST_OWN_SENTENCES = 300  # of a domain, that are searched for in all its videos


@dataclass(frozen=True)
class Question:
    kind: str  # short, sentence or translated
    sentence: str
    videos: frozenset[str]  # that hold it; none if it is absent
    is_complete: bool = True  # false if other videos may hold it too


class RememberingScorer(LoadedScorer):
    """Zero-shot, with each sentence's vector kept in a file, since embedding takes longer than all the rest."""

    def __init__(self, store: Store, path: Path) -> None:
        super().__init__(store.embedder(), None, "cpu", "auto")
        self._path = path
        self._known = dict(zip(*np.load(path).values(), strict=True)) if path.exists() else {}

    def prepare(self, sentences: Iterable[str]) -> None:
        if new := sorted(set(sentences) - self._known.keys()):
            vectors, rows = self.embedder.text_tower.embed(new)
            self._known |= {sentence: vectors[own[-1]] for sentence, own in zip(new, rows, strict=True)}
            np.savez(self._path, sentences=list(self._known), vectors=list(self._known.values()))

    def _embed(self, sentence: str) -> np.ndarray:
        self.prepare([sentence])
        token_count = len(self.embedder.text_tower.tokens(sentence))
        return np.tile(self._known[sentence], (token_count + 1, 1))  # zero-shot reads only the last row, and counts


@dataclass
class Domain:
    name: str
    store: Store
    scorer: RememberingScorer
    labels: list[Query] = field(default_factory=list)  # timed sentences, by the data set's annotators
    actions: list[Query] = field(default_factory=list)  # timed names of Charades' actions, likewise
    questions: list[Question] = field(default_factory=list)

    @cached_property
    def search(self) -> Search:
        return Search(self.store, self.scorer)

    @cached_property
    def bank(self) -> phrase_bank.PhraseBank:
        return phrase_bank.load(self.scorer.embedder)

    @cached_property
    def videos(self) -> dict[str, Encoded]:
        """In the order of their ids."""
        stored = {video: self.store.videos[video].rows for video in sorted(self.store.videos)}
        return {video: encode_rows(self.store.timed_rows(rows), rows.duration) for video, rows in stored.items()}

    @cached_property
    def tuning_videos(self) -> set[str]:
        """Every other video of two domains chose the rules for boundaries and for `adapt`."""
        return set(list(self.videos)[::2]) if self.name in ("web", "charades") else set()


def load(data: Path, work: Path) -> dict[str, Domain]:
    return {name: _domain(name, data, work) for name in FOLDERS}


def _domain(name: str, data: Path, work: Path) -> Domain:
    folder = data / FOLDERS[name]
    store = _store(folder, work)
    domain = Domain(name, store, RememberingScorer(store, work / f"{name}.npz"))
    durations = {video: entry.rows.duration for video, entry in store.videos.items()}
    is_charades = name.startswith("charades")
    if name != "broadcast":
        read = annotations.load(datasets.get("charades" if is_charades else "custom"), folder)
        renamed = [replace(query, video=without_video_suffix(query.video)) for query in read]
        domain.labels = annotations.clip(renamed, durations)

    for row in _rows(Path(__file__).with_name("queries.csv")):
        if name.startswith(row["domain"]):
            domain.questions.append(Question(row["kind"], row["sentence"], frozenset(row["videos"].split())))
    if name == "web" or is_charades:
        for label in domain.labels[:: len(domain.labels) // MOST_OWN_SENTENCES + 1]:
            domain.questions.append(Question("sentence", label.sentence, frozenset([label.video]), is_complete=False))
    if is_charades:
        records = [row for path in sorted(folder.glob("Charades_v1_*.csv")) for row in _rows(path)]
        records = [record for record in records if record["id"] in durations]
        actions = _actions(records, data / "annotations/charades/Charades_v1_classes.txt")
        domain.actions = annotations.clip(actions, durations)
        rooms = [(_room(record["scene"]), record["id"]) for record in records if record["scene"] != "Other"]
        domain.questions += _short_questions(rooms + [(action.sentence, action.video) for action in domain.actions])

    domain.scorer.prepare(each.sentence for each in (*domain.labels, *domain.questions))
    return domain


def _store(folder: Path, work: Path) -> Store:
    out = work / folder.name
    if not out.exists():
        if features := list(folder.glob("*.hdf5")):
            momentloc.extract("charades", features=features, annotations=folder, text_model=CLIP_TEXT_SIDE, out=out)
        else:
            videos = work / "videos" / folder.name  # without their labels and subtitles
            shutil.copytree(folder, videos, ignore=lambda _, names: [name for name in names if name[-4:] != ".mp4"])
            momentloc.index(videos, out=out)
    return Store(out)


def _actions(records: list[dict[str, str]], classes: Path) -> list[Query]:
    name_of = dict(line.lower().split(" ", 1) for line in classes.read_text().splitlines())
    actions = []
    for record in records:
        for action in filter(None, record["actions"].split(";")):
            code, start, end = action.split()
            moments = ((float(start), float(end)),)
            actions.append(Query(str(len(actions)), record["id"], name_of[code], moments))
    return actions


def _room(scene: str) -> str:
    """The first name, without the explanation."""
    return re.split(r" \(| /", scene)[0].lower()


def _short_questions(sightings: list[tuple[str, str]]) -> list[Question]:
    videos_of: dict[str, set[str]] = {}
    for name, video in sightings:
        videos_of.setdefault(name, set()).add(video)
    return [Question("short", name, frozenset(videos)) for name, videos in videos_of.items()]


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
