"""The speech stage: give each video lines from its subtitles, or else from Whisper. Each is saved as it is done."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from momentloc import files, settings
from momentloc.encoders.speech import meaning, whisper
from momentloc.errors import MomentlocError, explained, first_line, require
from momentloc.ingest.compute import Compute
from momentloc.ingest.sources.base import Listing
from momentloc.media import lines, subtitles
from momentloc.media.container import open_video, sound_track
from momentloc.media.lines import Line
from momentloc.moments import TimedRows
from momentloc.progress import Progress, counted
from momentloc.store.facts import Facts
from momentloc.store.records import SPEECH, Name, Rows
from momentloc.store.shards import Features, write_shard
from momentloc.store.writer import Writer

log = logging.getLogger(__name__)

TAGS = re.compile(r"(\.[^\W\d][\w\-\[\]() ]*){0,3}")  # such as .en, .pt-BR or .English.sdh


@dataclass(frozen=True)
class SpeechConfig:
    speech_model: str = whisper.DEFAULT
    language: str = ""  # to detect it


@dataclass(frozen=True)
class Transcript:
    content: str
    source: str  # begins with "subtitles", "stream", "whisper" or "none"
    lines: list[Line]
    vectors: np.ndarray  # [lines, H]


@dataclass(frozen=True)
class _Task:
    name: Name
    path: Path
    config: SpeechConfig
    device: str
    meaning_model: str

    @property
    def source(self) -> str:
        return f"whisper {self.config.speech_model} {self.config.language}"

    def is_unchanged(self) -> bool:
        """Whether the file still holds the content that its pictures came from."""
        with suppress(OSError):
            return files.stamp(self.path) == self.name.stamp
        return False


def stage(
    facts: Facts, wanted: bool | None, asked: Mapping[str, Any], compute: Compute
) -> Callable[[Listing, Writer], None] | None:
    """Once a store has speech, every `index` keeps it up to date, unless `wanted` says otherwise.

    Settings that this command gives are tried here, so that the store never remembers one that is refused.
    """
    remembered = facts.tracks.get(SPEECH, {})
    is_on = bool(remembered) and SPEECH not in facts.paused_tracks if wanted is None else wanted
    if not is_on:
        require(not asked, f"The setting {next(iter(asked), '')} needs --speech.")
        return _pause if remembered else None
    given = settings.build(SpeechConfig, {**remembered, **asked})
    model = os.path.abspath(given.speech_model) if os.path.isdir(given.speech_model) else given.speech_model
    config = SpeechConfig(model, given.language.lower())
    if "language" in asked:
        whisper.check_language(config.language)
    if "speech_model" in asked and model != remembered.get("speech_model"):
        whisper.prepare(model, config.language)
    return partial(_run, config=config, compute=compute, is_asked_now=bool(wanted or asked))


def _pause(_: Listing, writer: Writer) -> None:
    writer.set_facts(paused_tracks=sorted({*writer.facts().paused_tracks, SPEECH}))


def _run(listing: Listing, writer: Writer, config: SpeechConfig, compute: Compute, is_asked_now: bool) -> None:
    facts = writer.facts()
    meaning_model = facts.tracks.get(SPEECH, {}).get("meaning") or meaning.pinned()
    done = {content: rows.mark for content, rows in writer.rows(SPEECH).items()}
    known = writer.inventory()
    read_here: list[tuple[_Task, str, list[Line]]] = []
    for_workers: list[_Task] = []
    for_whisper: list[_Task] = []
    for name, beside in _videos(listing, writer, config.language):
        task = _Task(name, known.path_of(name), config, compute.device, meaning_model)
        source = done.get(name.content, "")
        if found := _from_files(beside, source):
            if found[0] != source:
                read_here.append((task, *found))
        elif source not in ("none", task.source, f"stream {config.language}") and task.is_unchanged():
            with suppress(MomentlocError), open_video(task.path) as (container, _):
                if subtitles.has_text_stream(container):
                    for_workers.append(task)
                elif sound_track(container):
                    for_whisper.append(task)
                else:
                    read_here.append((task, "none", []))
    if for_whisper and _prepare_whisper(config, is_asked_now):
        for_workers += for_whisper

    writer.set_facts(
        tracks=facts.tracks | {SPEECH: vars(config) | {"meaning": meaning_model}},
        paused_tracks=[track for track in facts.paused_tracks if track != SPEECH],
    )
    for task, source, found_lines in read_here:
        _save(_transcript(task, source, found_lines), writer)
    if for_workers:
        _run_workers(writer, for_workers, compute)


def _prepare_whisper(config: SpeechConfig, is_asked_now: bool) -> bool:
    """What an earlier command asked for must not make this one fail."""
    try:
        whisper.prepare(config.speech_model, config.language)
    except MomentlocError as error:
        if is_asked_now:
            raise
        log.warning("New speech is not transcribed. %s To stop trying, give --no-speech", " ".join(str(error).split()))
        return False
    return True


def _videos(listing: Listing, writer: Writer, language: str) -> Iterator[tuple[Name, list[Path]]]:
    """One name for each content, with the subtitle files beside it and beside its copies."""
    known = writer.inventory()
    names = [known.names[video] for video in writer.contents()]
    own = {name.content: name for name in reversed(names) if name.id in listing.names}
    by_parent: dict[Path, dict[str, str]] = defaultdict(dict)
    for name in names:
        path = known.path_of(name)
        by_parent[path.parent] |= {path.stem.casefold(): name.content, path.name.casefold(): name.content}
    tagged: dict[str, dict[str, str]] = defaultdict(dict)
    for parent, videos in by_parent.items():
        for file, stem, tags in _subtitle_files(parent, videos):
            tagged[videos[stem]][str(parent / file)] = tags
    for content, name in reversed(own.items()):
        yield name, [Path(file) for file in subtitles.choose(tagged[content], language)]


def _subtitle_files(parent: Path, videos: dict[str, str]) -> Iterator[tuple[str, str, str]]:
    """Each file, the longest video name that it begins with, and the tags after that."""
    for file in os.listdir(parent) if os.access(parent, os.R_OK) else []:
        name, suffix = os.path.splitext(file.casefold())
        if suffix in subtitles.SUFFIXES:
            ends = [len(name), *(dot for dot in reversed(range(len(name))) if name[dot] == ".")]
            end = next((end for end in ends if name[:end] in videos), 0)
            if end and TAGS.fullmatch(name[end:]):
                yield file, name[:end], name[end + 1 :]


def _from_files(paths: list[Path], known_source: str) -> tuple[str, list[Line]] | None:
    """The source and the lines of the first file that can be read. No lines, if the store already has them."""
    for path in paths:
        try:
            with explained():
                source = f"subtitles {files.stamp(path)}"
                if source == known_source:
                    return source, []
                found = subtitles.read_file(path)
        except MomentlocError as error:
            log.warning("Leaving out subtitles: %s", error)
            continue
        log.info("Read %s from %s", counted(len(found), "line"), path)
        return source, found
    return None


def _save(transcript: Transcript, writer: Writer) -> None:
    found = transcript.lines
    rows = Rows(transcript.content, SPEECH, "", 0, 0, 0, 0, transcript.source)
    shard = None
    if found:
        seconds = np.array([(line.start, line.end) for line in found])
        timed = TimedRows(transcript.vectors, seconds, len(found), 1)
        shard = write_shard(writer.path, [Features(transcript.content, timed, found[-1].end)])
        rows = replace(shard.rows[0], track=SPEECH, mark=transcript.source)
    with writer.transaction():
        if shard:
            writer.add_file(shard.name, shard.sha256)
        writer.put_rows([rows])
        writer.line_table.replace(transcript.content, found)


def _run_workers(writer: Writer, tasks: list[_Task], compute: Compute) -> None:
    from momentloc.ingest import cluster

    log.info("Finding the speech in %s", counted(len(tasks), "video"))
    with Progress("Speech", len(tasks)) as progress:
        for task, outcome in cluster.run_each(_listen, tasks, compute.device, compute.workers, compute.scheduler):
            if isinstance(outcome, Exception):
                log.warning("No speech for %s, until the next `index`: %s", task.name.id, first_line(outcome))
            elif task.is_unchanged():
                _save(outcome, writer)
            else:
                log.warning("No speech for %s, until the next `index`: it changed while it was read", task.name.id)
            progress.advance()


def _listen(task: _Task) -> Transcript:
    """On a worker."""
    from momentloc.hardware import Hardware
    from momentloc.ingest import worker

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
    return Transcript(task.name.content, source, found, _encoder(task.meaning_model).embed(lines.passages(found)))
