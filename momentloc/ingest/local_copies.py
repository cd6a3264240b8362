"""A worker's own copies of remote videos. It needs every byte for the hash, and a decoder seeks back and forth."""

import tempfile
import uuid
from dataclasses import replace
from pathlib import Path

from momentloc.addresses import Address
from momentloc.tracks.base import Todo


class LocalCopies:
    """Each copy lasts only while its video is in hand."""

    def __init__(self, scratch: Path | None) -> None:
        self._scratch = scratch or Path(tempfile.gettempdir())
        self._paths: dict[str, Path] = {}  # by the video's id

    def fetch(self, todo: Todo) -> Todo:
        """The same work, on a file on disk. Light work reads only the parts that it needs, from where they are."""
        if not (isinstance(todo.path, Address) and todo.needs_worker):
            return todo
        copy = self._scratch / f"{uuid.uuid4().hex}{todo.path.suffix}"
        self._paths[todo.name.id] = copy
        todo.path.download(copy)
        return replace(todo, path=copy)

    def drop(self, video: str) -> None:
        if video in self._paths:
            self._paths.pop(video).unlink(missing_ok=True)

    def close(self) -> None:
        for video in list(self._paths):
            self.drop(video)
