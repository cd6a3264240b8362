"""Where a video's lines come from: a subtitle file beside it, a text stream inside it, or else Whisper."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from momentloc import files
from momentloc.encoders.speech import meaning, whisper
from momentloc.errors import MomentlocError, explained, first_line
from momentloc.hardware import Hardware
from momentloc.media import lines, subtitles
from momentloc.media.container import open_media, sound_track
from momentloc.media.lines import Line
from momentloc.moments import TimedRows
from momentloc.progress import counted
from momentloc.store.reader import Store
from momentloc.store.records import PARTIAL_CONTENT, SPEECH, Name
from momentloc.store.shards import Features
from momentloc.store.writer import Writer
from momentloc.tracks import subtitle_files
from momentloc.tracks.base import Embedded, Todo, Unusable, Workplace
from momentloc.tracks.speech_settings import SpeechSettings

log = logging.getLogger(__name__)
SILENT = "none"  # the origin of a video that has neither subtitles nor sound
EDITION = "#2"  # ends the origin of lines that were made by today's rules
PASSED_OVER = " passing over "  # In a mark, this comes before the stamp of each subtitle file that holds no speech.
SAMPLED_LINES = 5  # of an old transcript, to tell its script
# The scripts of India and Southeast Asia, Georgian and Ethiopic take so many tokens that the first edition lost speech.
COSTLY_LETTER = re.compile(r"[\u0900-\u137f\u1780-\u17ff]")


@dataclass(frozen=True)
class Transcript:
    origin: str  # begins with "subtitles", "stream", "whisper" or "none"
    lines: list[Line]
    warning: str = ""  # about how it was made


@dataclass(frozen=True)
class Beside:
    """What the subtitle files beside a video gave."""

    transcript: Transcript | None
    wordless_stamps: list[str]  # The store's mark keeps them, so that a drone's readings are not parsed every time.


def pending(videos: Sequence[Name], store: Store, options: SpeechSettings, is_asked_now: bool) -> list[Todo]:
    """Each todo has a `Beside` as its `detail`. It needs no worker if that holds the transcript."""
    marks = store.marks(SPEECH)
    subtitle_paths = subtitle_files.by_content(store, options.language)
    todos = []
    for_whisper = []
    for name in videos:
        path = store.file(name) or Path()
        known_origin, *wordless_stamps = marks.get(name.content, "").split(PASSED_OVER)
        beside = _from_files(subtitle_paths[name.content], known_origin, wordless_stamps)
        if beside.transcript:
            if beside.transcript.origin != known_origin:
                todos.append(Todo(name, path, needs_worker=False, detail=beside))
        elif not _lasts(known_origin, name, store, options) and not name.content.startswith(PARTIAL_CONTENT):
            has_text, has_sound = _streams(path)
            if has_text:
                todos.append(Todo(name, path, detail=beside))
            elif has_sound:
                for_whisper.append(Todo(name, path, detail=beside))
            elif has_sound is not None:
                silent = replace(beside, transcript=Transcript(SILENT, []))
                todos.append(Todo(name, path, needs_worker=False, detail=silent))
    if for_whisper and _prepare_whisper(options, is_asked_now):
        todos += for_whisper
        if again := [todo for todo in for_whisper if _is_first_edition(marks.get(todo.name.content, ""), options)]:
            log.info("Transcribing %s again: an earlier release may have lost speech", counted(len(again), "file"))
    return todos


def confirm_old_subtitles(writer: Writer, options: SpeechSettings) -> None:
    """Lines from a file that today's rules read just as the first edition did need not be embedded again."""
    from_files = [rows for rows in writer.rows(SPEECH).values() if rows.mark.startswith("subtitles ")]
    unconfirmed = [rows for rows in from_files if EDITION not in rows.mark]
    if not unconfirmed:
        return
    subtitle_paths = subtitle_files.by_content(Store(writer.path), options.language)
    confirmed = []
    for rows in unconfirmed:
        stored = [Line(said.start, said.end, said.text) for said in writer.lines(SPEECH).read(rows.content)]
        with suppress(MomentlocError, OSError):  # `pending` reports it
            for best in subtitle_paths[rows.content][:1]:
                if stored and subtitles.read_file(best) == stored:
                    confirmed.append(replace(rows, mark=_file_origin(files.stamp(best))))
    writer.put_rows(confirmed)


def _file_origin(stamp: str) -> str:
    return f"subtitles {stamp} {EDITION}"


def _stream_origin(options: SpeechSettings) -> str:
    return f"stream {options.language} {EDITION}"


def _whisper_origin(options: SpeechSettings) -> str:
    return f"whisper {options.speech_model} {options.language} {EDITION}"


def _is_first_edition(origin: str, options: SpeechSettings) -> bool:
    return f"{origin} {EDITION}" == _whisper_origin(options)


def _lasts(origin: str, name: Name, store: Store, options: SpeechSettings) -> bool:
    """Whether the lines that came from inside a video still stand.

    Transcribing is slow, so one of the first edition is redone only where that is known to have lost speech: if it
    has no line, or is in one of the costly scripts.
    """
    if not _is_first_edition(origin, options):
        return origin in (SILENT, _stream_origin(options), _whisper_origin(options))
    text = "".join(said.text for said in store.lines(SPEECH).read(name.content, count=SAMPLED_LINES))
    return bool(text) and not COSTLY_LETTER.search(text)


def _streams(path: Path) -> tuple[bool, bool] | tuple[None, None]:
    """Whether it has a text stream, and whether it has sound. None for both, if it cannot be opened just now."""
    try:
        with open_media(path) as container:
            return subtitles.has_text_stream(container), sound_track(container) is not None
    except MomentlocError:
        return None, None


def _from_files(paths: Sequence[Path], known_origin: str, known_wordless_stamps: Sequence[str]) -> Beside:
    """The transcript is that of the first file that has lines. They are left out if the store already has them."""
    wordless_stamps: list[str] = []
    for path in paths:
        try:
            with explained():
                stamp = files.stamp(path)
                origin = _file_origin(stamp)
                if origin == known_origin:
                    return Beside(Transcript(origin, []), wordless_stamps)
                found = [] if stamp in known_wordless_stamps else subtitles.read_file(path)
        except MomentlocError as error:
            log.warning("Leaving out subtitles: %s", error)
            continue
        if found:
            log.info("Read %s from %s", counted(len(found), "line"), path)
            return Beside(Transcript(origin, found), wordless_stamps)
        wordless_stamps.append(stamp)
    return Beside(None, wordless_stamps)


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
    beside: Beside = todo.detail
    try:
        transcript = beside.transcript or _listen(todo.path, options, workplace)
    except Exception as error:  # whatever one file provokes must cost only that file
        return Unusable(todo.name.id, first_line(error))
    found = transcript.lines
    vectors = _encoder(meaning_model).embed(lines.passages(found))  # [lines, H]
    seconds = np.array([(line.start, line.end) for line in found])  # [lines, 2]
    features = Features(
        content=todo.name.content,
        rows=TimedRows(vectors, seconds, step_count=len(found), step_seconds=1),
        duration_seconds=found[-1].end if found else 0,
        mark=PASSED_OVER.join([transcript.origin, *beside.wordless_stamps]),
    )
    return Embedded(todo.name.id, features, found, transcript.warning)


def _listen(path: Path, options: SpeechSettings, workplace: Workplace) -> Transcript:
    """A text stream that holds no speech gives way to Whisper."""
    if found := subtitles.read_stream(path, options.language):
        return Transcript(_stream_origin(options), found, subtitles.language_warning(path, options.language))
    with open_media(path) as container:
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
