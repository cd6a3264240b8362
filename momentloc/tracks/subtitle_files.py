"""Find the subtitle files of a store's videos."""

import logging
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from momentloc.errors import MomentlocError
from momentloc.media import languages, subtitle_names, subtitles
from momentloc.media.container import open_media, sound_track
from momentloc.media.subtitle_names import SubtitleMatch
from momentloc.progress import abridged
from momentloc.store.reader import Store

log = logging.getLogger(__name__)
USUAL_LANGUAGE = "en"  # of a sound track that names none


class Inside(NamedTuple):
    """What a video's own streams offer."""

    has_speech: bool  # whether it has subtitles, or sound to transcribe
    language: str  # of its sound, if that is tagged


def by_content(store: Store, language: str) -> dict[str, list[Path]]:
    """For any content, the files of each of its copies, best first. It warns of those that lack the language."""
    contents_by_folder: dict[Path, dict[str, str]] = defaultdict(dict)  # under the name of each video's file
    paths_by_content = {}
    for name in store.names():
        if path := store.file(name):
            contents_by_folder[path.parent][path.name] = name.content
            paths_by_content[name.content] = path

    matches_by_content: dict[str, list[SubtitleMatch]] = defaultdict(list)
    for folder, contents in contents_by_folder.items():
        for match in subtitle_names.matches(folder, contents):
            matches_by_content[contents[match.video]].append(match)

    ranked: dict[str, list[Path]] = defaultdict(list)
    in_other_languages = []
    for content, matches in matches_by_content.items():
        path = paths_by_content[content]
        if all(match.is_forced for match in matches) and _inside(path).has_speech:
            continue
        ordered = subtitle_names.best_first(matches, language)
        if not language and ordered[0].tags and len(ordered) > 1:  # the first by name would be any translation
            ordered = subtitle_names.best_first(matches, _inside(path).language or USUAL_LANGUAGE)
        if languages.is_other(ordered[0].tags, language):
            if _has_stream_in(path, language):
                continue
            in_other_languages.append(str(ordered[0].path))
        ranked[content] = [match.path for match in ordered]
    if in_other_languages:
        log.warning("No subtitles are in '%s', so another language is used: %s", language, abridged(in_other_languages))
    return ranked


def _inside(path: Path) -> Inside:
    try:
        with open_media(path) as container:
            sound = sound_track(container)
            language = languages.named(sound.language or "") if sound else ""
            return Inside(sound is not None or subtitles.has_text_stream(container), language)
    except MomentlocError:
        return Inside(has_speech=False, language="")


def _has_stream_in(path: Path, language: str) -> bool:
    try:
        return subtitles.has_stream_in(path, language)
    except MomentlocError:
        return False
