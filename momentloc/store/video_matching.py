"""Which of a store's videos a label file means. `index`, `adapt` and the viewer's import all ask here."""

import os
from collections.abc import Collection, Mapping

from momentloc import addresses
from momentloc.datasets.matching import VideoMatcher
from momentloc.store.records import Folder, Name


def matcher(names: Collection[Name], folders: Mapping[int, Folder], home: Folder | None = None) -> VideoMatcher:
    """A label may give a video's id, its path within a folder, or its whole path.

    A label file that belongs to the folder `home` means paths within that folder. Any other may mean any folder.
    """
    roots = {folder.id: os.path.join(addresses.real(folder.path), "") for folder in folders.values()}
    real_paths = [(roots[name.folder] + _file(name), name.id) for name in names]
    given_paths = [(os.path.join(folders[name.folder].path, _file(name)), name.id) for name in names]
    in_store = [(folders[name.folder].prefix + _file(name), name.id) for name in names]
    if home is None:
        ids = [(name.id, name.id) for name in names]
        in_any_folder = [(_file(name), name.id) for name in names]
        return VideoMatcher(in_store, ids, in_any_folder, given_paths, real_paths)
    root = roots[home.id]
    in_home = [(path.removeprefix(root), video) for path, video in real_paths if path.startswith(root)]
    # An export writes ids. Those of the first folder have no prefix, so only the others' can be told from our own.
    prefixed = [pair for pair, name in zip(in_store, names, strict=True) if folders[name.folder].prefix]
    return VideoMatcher(in_home, prefixed, given_paths, real_paths)


def _file(name: Name) -> str:
    return name.file or name.id  # imported features have no file
