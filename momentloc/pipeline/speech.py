"""The speech stage: give each video lines from its subtitles, or else from Whisper. Each is saved as it is done."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from momentloc import files
from momentloc.errors import MomentlocError, explained, first_line
from momentloc.extractors.speech import lines, meaning, subtitles, whisper
from momentloc.extractors.speech.lines import Line
from momentloc.extractors.video.container import open_video, sound_track
from momentloc.pipeline.extract import Compute
from momentloc.progress import Progress, counted
from momentloc.store import transcripts
from momentloc.store.records import SPEECH, Folder, Name, Rows
from momentloc.store.transcripts import Transcript
from momentloc.store.writer import Writer

log = logging.getLogger(__name__)

TAGS = re.compile(r"(\.[^\W\d][\w\-\[\]() ]*){0,3}")  # such as .en, .pt-BR or .English.sdh


@dataclass(frozen=True)
class SpeechConfig:
    speech_model: str = whisper.DEFAULT
    language: str = ""  # to detect it


@dataclass(frozen=True)
class _Task:
    video: str
    content: str
    path: Path
    config: SpeechConfig
    device: str
    meaning_model: str

    @property
    def source(self) -> str:
        return f"whisper {self.config.speech_model} {self.config.language}"


def run(writer: Writer, folder: Folder, config: SpeechConfig, compute: Compute) -> None:
    before = writer.catalogue.fact("speech", {})
    if before != (recipe := vars(config) | {"meaning": before.get("meaning") or meaning.pinned()}):
        writer.catalogue.set_facts(speech=recipe)
    done = {rows.content: rows.mark for rows in writer.catalogue.select(Rows, "WHERE track = ?", SPEECH)}
    tasks, needs_whisper = [], False
    for name, beside in _videos(writer, folder, config.language):
        task = _Task(name.id, name.content, Path(folder.path, name.file), config, compute.device, recipe["meaning"])
        known = done.get(name.content, "")
        if _from_files(writer, task, beside, known) or known in ("none", task.source, f"stream {config.language}"):
            continue
        with suppress(MomentlocError), open_video(task.path) as (container, _):
            if (has_text := subtitles.has_text_stream(container)) or sound_track(container):
                tasks.append(task)
                needs_whisper |= not has_text
            else:
                transcripts.save(writer, _transcript(task, "none", []))
    if needs_whisper:
        whisper.prepare(config.speech_model, config.language)
    if tasks:
        _run_workers(writer, tasks, compute)


def _videos(writer: Writer, folder: Folder, language: str) -> Iterator[tuple[Name, list[Path]]]:
    """One name for each content, with the subtitle files beside it and beside its copies."""
    folders, embedded = {known.id: known.path for known in writer.catalogue.select(Folder)}, writer.embedded()
    names = [name for name in writer.catalogue.select(Name, "WHERE present ORDER BY id") if name.content in embedded]
    own = {name.content: name for name in reversed(names) if name.folder == folder.id}
    by_parent: dict[Path, dict[str, str]] = defaultdict(dict)
    for name in names:
        path = Path(folders[name.folder], name.file)
        by_parent[path.parent] |= {path.stem.casefold(): name.content, path.name.casefold(): name.content}
    tagged: dict[str, dict[str, str]] = defaultdict(dict)
    for parent, videos in by_parent.items():
        for file, stem, tags in _subtitle_files(parent, videos):
            tagged[videos[stem]][str(parent / file)] = tags
    for content, name in reversed(own.items()):
        yield name, [Path(file) for file in subtitles.choose(tagged[content], language)]


def _subtitle_files(parent: Path, videos: dict[str, str]) -> Iterator[tuple[str, str, str]]:
    """Each file, the longest video name that it begins with, and the tags after that."""
    for file in os.listdir(parent) if parent.is_dir() else []:
        name, suffix = os.path.splitext(file.casefold())
        if suffix in subtitles.SUFFIXES:
            ends = [len(name), *(dot for dot in reversed(range(len(name))) if name[dot] == ".")]
            end = next((end for end in ends if name[:end] in videos), 0)
            if end and TAGS.fullmatch(name[end:]):
                yield file, name[:end], name[end + 1 :]


def _from_files(writer: Writer, task: _Task, paths: list[Path], known: str) -> bool:
    for path in paths:
        try:
            with explained():
                if known == (source := f"subtitles {files.stamp(path)}"):
                    return True
                found = subtitles.read_file(path)
        except MomentlocError as error:
            log.warning("Leaving out subtitles: %s", error)
            continue
        transcripts.save(writer, _transcript(task, source, found))
        log.info("Read %s from %s", counted(len(found), "line"), path)
        return True
    return False


def _run_workers(writer: Writer, tasks: list[_Task], compute: Compute) -> None:
    from momentloc.pipeline import cluster

    log.info("Finding the speech in %s", counted(len(tasks), "video"))
    with Progress("Speech", len(tasks)) as progress:
        for task, outcome in cluster.run_each(_listen, tasks, compute.device, compute.workers, compute.scheduler):
            if isinstance(outcome, Exception):
                log.warning("No speech for %s, until the next `index`: %s", task.video, first_line(outcome))
            else:
                transcripts.save(writer, outcome)
            progress.advance()


def _listen(task: _Task) -> Transcript:
    """On a worker."""
    from momentloc.hardware import Hardware
    from momentloc.pipeline import worker

    with worker.whole_worker() as threads:
        if found := subtitles.read_stream(task.path, task.config.language):
            return _transcript(task, f"stream {task.config.language}", found)
        with open_video(task.path) as (container, _):
            if not sound_track(container):
                return _transcript(task, "none", [])
        chosen = Hardware.choose(worker.start_torch(task.device, threads)).device
        transcriber = _transcriber(task.config, str(chosen) if chosen.type == "cuda" else "cpu", threads)
        return _transcript(task, task.source, transcriber.transcribe(task.path, task.config.language))


@lru_cache(1)
def _transcriber(config: SpeechConfig, device: str, threads: int) -> whisper.Transcriber:
    return whisper.Transcriber(whisper.prepare(config.speech_model, config.language), device, threads)


@cache
def _encoder(model: str) -> meaning.SentenceEncoder:
    return meaning.SentenceEncoder(model)


def _transcript(task: _Task, source: str, found: list[Line]) -> Transcript:
    return Transcript(task.content, source, found, _encoder(task.meaning_model).embed(lines.passages(found)))
