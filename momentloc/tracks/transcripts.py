"""Where a video's lines come from: a subtitle file beside it, a text stream inside it, or else Whisper."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from momentloc import files
from momentloc.encoders.speech import meaning, whisper
from momentloc.errors import MomentlocError, explained, first_line
from momentloc.hardware import Hardware
from momentloc.media import lines, subtitles
from momentloc.media.container import open_video, sound_track
from momentloc.media.lines import Line
from momentloc.moments import TimedRows
from momentloc.progress import counted
from momentloc.store.reader import Store
from momentloc.store.records import PARTIAL_CONTENT, SPEECH, Name
from momentloc.store.shards import Features
from momentloc.tracks import subtitle_files
from momentloc.tracks.base import Embedded, Todo, Unusable, Workplace
from momentloc.tracks.speech_settings import SpeechSettings

log = logging.getLogger(__name__)
SILENT = "none"  # the origin of a video that has neither subtitles nor sound


@dataclass(frozen=True)
class Transcript:
    origin: str  # begins with "subtitles", "stream", "whisper" or "none"; the store keeps it as the rows' mark
    lines: list[Line]
    warning: str = ""  # about how it was made


def pending(videos: Sequence[Name], store: Store, options: SpeechSettings, is_asked_now: bool) -> list[Todo]:
    """A todo whose transcript is known already has it as its `detail`, and needs no worker."""
    known_origins = store.marks(SPEECH)
    lasting_origins = SILENT, _stream_origin(options), _whisper_origin(options)
    beside = subtitle_files.by_content(store, options.language)
    todos = []
    for_whisper = []
    for name in videos:
        path = store.file(name) or Path()
        known_origin = known_origins.get(name.content)
        if transcript := _from_files(beside[name.content], known_origin):
            if transcript.origin != known_origin:
                todos.append(Todo(name, path, needs_worker=False, detail=transcript))
        elif known_origin not in lasting_origins and not name.content.startswith(PARTIAL_CONTENT):
            has_text, has_sound = _streams(path)
            if has_text:
                todos.append(Todo(name, path))
            elif has_sound:
                for_whisper.append(Todo(name, path))
            elif has_sound is not None:
                todos.append(Todo(name, path, needs_worker=False, detail=Transcript(SILENT, [])))
    if for_whisper and _prepare_whisper(options, is_asked_now):
        todos += for_whisper
    return todos


def _stream_origin(options: SpeechSettings) -> str:
    return f"stream {options.language}"


def _whisper_origin(options: SpeechSettings) -> str:
    return f"whisper {options.speech_model} {options.language}"


def _streams(path: Path) -> tuple[bool, bool] | tuple[None, None]:
    """Whether it has a text stream, and whether it has sound. None for both, if it cannot be opened just now."""
    try:
        with open_video(path) as (container, _):
            return subtitles.has_text_stream(container), sound_track(container) is not None
    except MomentlocError:
        return None, None


def _from_files(paths: Sequence[Path], known_origin: str | None) -> Transcript | None:
    """That of the first file that can be read. Its lines are left out if the store already has them."""
    for path in paths:
        try:
            with explained():
                origin = f"subtitles {files.stamp(path)}"
                if origin == known_origin:
                    return Transcript(origin, [])
                found = subtitles.read_file(path)
        except MomentlocError as error:
            log.warning("Leaving out subtitles: %s", error)
            continue
        log.info("Read %s from %s", counted(len(found), "line"), path)
        return Transcript(origin, found)
    return None


def _prepare_whisper(options: SpeechSettings, is_asked_now: bool) -> bool:
    """What an earlier command asked for must not make this one fail."""
    try:
        whisper.prepare(options.speech_model, options.language)
    except MomentlocError as error:
        if is_asked_now:
            raise
        log.warning("New speech is not transcribed. %s To stop trying, give --no-speech", " ".join(str(error).split()))
        return False
    return True


def embed(todo: Todo, options: SpeechSettings, meaning_model: str, workplace: Workplace) -> Embedded | Unusable:
    try:
        transcript = todo.detail or _listen(todo.path, options, workplace)
    except Exception as error:  # whatever one file provokes must cost only that file
        return Unusable(todo.name.id, first_line(error))
    found = transcript.lines
    vectors = _encoder(meaning_model).embed(lines.passages(found))  # [lines, H]
    seconds = np.array([(line.start, line.end) for line in found])  # [lines, 2]
    features = Features(
        content=todo.name.content,
        rows=TimedRows(vectors, seconds, step_count=len(found), step_seconds=1),
        duration_seconds=found[-1].end if found else 0,
        mark=transcript.origin,
    )
    return Embedded(todo.name.id, features, found, transcript.warning)


def _listen(path: Path, options: SpeechSettings, workplace: Workplace) -> Transcript:
    if found := subtitles.read_stream(path, options.language):
        return Transcript(_stream_origin(options), found)
    with open_video(path) as (container, _):
        if not sound_track(container):
            return Transcript(SILENT, [])
    device = Hardware.choose(workplace.start_torch()).device
    transcriber = _transcriber(workplace.job, options, str(device), workplace.threads)
    said = transcriber.transcribe(path, options.language)
    warning = ""
    if transcriber.gpu_failure:
        warning = f"Whisper cannot use the GPU, so it runs on the CPU, which is slower: {transcriber.gpu_failure}"
    return Transcript(_whisper_origin(options), said, warning)


@lru_cache(1)
def _transcriber(job: str, options: SpeechSettings, device: str, threads: int) -> whisper.Transcriber:
    """One for each job, so that a worker that outlives a command tries its GPU again in the next."""
    return whisper.Transcriber(whisper.prepare(options.speech_model, options.language), device, threads)


@cache
def _encoder(model: str) -> meaning.SentenceEncoder:
    return meaning.SentenceEncoder(model)
