"""Find the subtitle files that lie beside a store's videos."""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from momentloc.media import subtitles
from momentloc.store.reader import Store

TAGS = re.compile(r"(\.[^\W\d][\w\-\[\]() ]*){0,3}")  # such as .en, .pt-BR or .English.sdh


def by_content(store: Store, language: str) -> dict[str, list[Path]]:
    """For any content, the files beside each of its copies, best first."""
    contents_by_folder: dict[Path, dict[str, str]] = defaultdict(dict)  # under each video's name and its stem
    for name in store.names():
        if path := store.file(name):
            contents_by_folder[path.parent][path.stem.casefold()] = name.content
            contents_by_folder[path.parent][path.name.casefold()] = name.content

    tags_by_content: dict[str, dict[str, str]] = defaultdict(dict)  # each file's tags, by its path
    for folder, contents in contents_by_folder.items():
        for file in os.listdir(folder) if os.access(folder, os.R_OK) else []:
            if parts := _split(file, contents):
                video, tags = parts
                tags_by_content[contents[video]][str(folder / file)] = tags

    ranked: dict[str, list[Path]] = defaultdict(list)
    for content, tags_by_file in tags_by_content.items():
        ranked[content] = [Path(file) for file in subtitles.choose(tags_by_file, language)]
    return ranked


def _split(file: str, videos: Collection[str]) -> tuple[str, str] | None:
    """`talk.en.srt` gives ("talk", "en"), by the longest video name that it begins with."""
    stem, suffix = os.path.splitext(file.casefold())
    if suffix not in subtitles.SUFFIXES:
        return None
    video = stem
    while video and video not in videos:
        video = video.rpartition(".")[0]
    tags = stem[len(video) :]
    return (video, tags.removeprefix(".")) if video and TAGS.fullmatch(tags) else None
