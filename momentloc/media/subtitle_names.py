"""Matches subtitle files to videos by their names, beside the videos or in a folder such as `Subs`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from momentloc.datasets.base import VIDEO_SUFFIXES, without_video_suffix
from momentloc.media import languages

SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")
FOLDERS = ("subs", "subtitles", "sub", "subtitle")
TAGS = re.compile(r"(\.[^\W\d][\w\-\[\]() ]*){0,3}")  # such as .en, .pt-BR or .English.sdh
TRACK_NUMBER = re.compile(r"^\d+[_ .\-]+")  # as in 2_English
EXTRAS = re.compile(r"(^|[._ \-])(sample|trailer)$")  # the videos that a release has beside its film


@dataclass(frozen=True)
class SubtitleMatch:
    video: str  # the name of its file
    path: Path  # of the subtitles
    tags: str  # such as "de.forced"

    @property
    def is_forced(self) -> bool:
        """Such a file has only the lines that are in a foreign language."""
        return "forced" in languages.words(self.tags)


def matches(folder: Path, videos: Collection[str]) -> Iterator[SubtitleMatch]:
    """The subtitle files of some videos in a folder, which are given by the names of their files."""
    videos_by_key: dict[str, list[str]] = defaultdict(list)
    for video in videos:
        for key in {_key(video), _key(Path(video).stem)}:
            videos_by_key[key].append(video)

    entries = _entries(folder)
    for path in _subtitle_files(entries):
        yield from _by_name(path, videos_by_key)
    for subfolder in (entry for entry in entries if _key(entry.name) in FOLDERS):
        films = [entry.name for entry in entries if _is_film(entry)]
        only_film = films[0] if len(films) == 1 and films[0] in videos else None
        yield from _in_subfolder(subfolder, videos_by_key, only_film)


def video_of(path: Path, suffixes: Collection[str] = VIDEO_SUFFIXES) -> str | None:
    """The name of a video, with one of these suffixes, that has this file as its subtitles."""
    for folder in path.parents[:3]:
        videos = [entry.name for entry in _entries(folder) if entry.suffix.lower() in suffixes]
        for match in matches(folder, videos):
            if match.path == path:
                return match.video
    return None


def best_first(found: Iterable[SubtitleMatch], language: str) -> list[SubtitleMatch]:
    """Files in the wanted language, then those that name none. Forced ones cover only a part, so they come last."""

    def rank(match: SubtitleMatch) -> tuple[bool, int, bool, int, str]:
        has_tags = bool(match.tags)
        mismatch = languages.mismatch(match.tags, language)
        return match.is_forced, mismatch, has_tags, len(match.path.parts), str(match.path)

    return sorted(found, key=rank)


def _in_subfolder(
    subfolder: Path, videos_by_key: dict[str, list[str]], only_film: str | None
) -> Iterator[SubtitleMatch]:
    """`Subs/talk.en.srt`, `Subs/talk/2_English.srt`, `Subs/English/talk.srt` and, for one film, `Subs/English.srt`."""
    entries = _entries(subfolder)
    for path in _subtitle_files(entries):
        named = list(_by_name(path, videos_by_key))
        if not named and only_film and _begins_with_language(path.stem):
            named = [SubtitleMatch(only_film, path, path.stem)]
        yield from named
    for inner in entries:
        for path in _subtitle_files(_entries(inner)):
            if named := list(_by_name(path, videos_by_key)):
                folder_tags = inner.name if _begins_with_language(inner.name) else ""
                yield from (
                    SubtitleMatch(match.video, path, f"{match.tags}.{folder_tags}".strip(".")) for match in named
                )
            else:
                yield from (SubtitleMatch(video, path, path.stem) for video in videos_by_key.get(_key(inner.name), []))


def _by_name(path: Path, videos_by_key: dict[str, list[str]]) -> Iterator[SubtitleMatch]:
    """`talk.en.srt` belongs to the videos with the longest name that it begins with."""
    stem = _key(path.stem)
    key = stem
    while key and key not in videos_by_key:
        key = key.rpartition(".")[0]
    tags = stem[len(key) :]
    if key and TAGS.fullmatch(tags):
        for video in videos_by_key[key]:
            yield SubtitleMatch(video, path, tags.removeprefix("."))


def _begins_with_language(name: str) -> bool:
    first_word = re.split(r"[._ \-(\[]", TRACK_NUMBER.sub("", name))[0]
    return first_word.isalpha() and bool(languages.named(first_word))


def _is_film(path: Path) -> bool:
    stem = without_video_suffix(path.name)
    return stem != path.name and not stem.startswith(".") and not EXTRAS.search(_key(stem))


def _key(name: str) -> str:
    """A Mac writes an accent as a character of its own, and other systems do not."""
    return unicodedata.normalize("NFC", name).casefold()


def _entries(folder: Path) -> list[Path]:
    """None, if it is a file."""
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _subtitle_files(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in SUFFIXES and not path.name.startswith("._")]
