"""Files in a bucket, or at any other address that fsspec knows, as paths that can be read but never written."""

import datetime
import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PosixPath
from typing import Any
from urllib.parse import quote

from momentloc.errors import MomentlocError, first_line, require

ADDRESS = re.compile(r"(?P<scheme>[A-Za-z][\w+.-]+)://(?P<host>[^/]*)(?P<key>.*)", re.DOTALL)
BLOCK_BYTES = 1 << 20  # of one request for a range
KEPT_BLOCKS = 64  # A player opens a file many times, and each time reads the same header.
FLAT_STORES = ("s3", "s3a", "gs", "gcs")  # These list all their subfolders in one series of pages.
TIME_KEYS = ("LastModified", "mtime", "last_modified", "created")  # Each file system has its own name for it.


class Unreachable(MomentlocError):
    """A remote file system failed as a whole. This says nothing about any one file."""


@dataclass(frozen=True)
class RemoteFile:
    """What a listing, or a request for one file's details, says about it."""

    size_bytes: int
    modified_seconds: int  # since 1970. A listing may have milliseconds where the file's own details have none.
    tag: str  # changes with the content, where the file system has such a thing

    @classmethod
    def of(cls, info: dict[str, Any]) -> "RemoteFile":
        modified = next((info[key] for key in TIME_KEYS if info.get(key)), 0)
        seconds = modified.timestamp() if isinstance(modified, datetime.datetime) else float(modified)
        tag = info.get("ETag") or info.get("etag") or ""
        return cls(int(info["size"] or 0), int(seconds), tag.strip('"'))

    @property
    def stamp(self) -> str:
        """It begins as that of a file on disk does."""
        return f"{self.size_bytes}:{self.modified_seconds * 10**9}:{self.tag}"


class Address(PosixPath):
    """Get one from `parse`.

    pathlib would drop a slash of `s3://bucket/key`, so that is held as `/s3:bucket/key` and only printed whole. The
    functions of `os.path` know nothing of addresses: use the methods, or those of `files`.
    """

    def __str__(self) -> str:
        scheme, _, rest = super().__str__().removeprefix("/").partition(":")
        return f"{scheme}://{rest}"

    def absolute(self) -> "Address":
        return self

    def resolve(self, strict: bool = False) -> "Address":
        return self

    def as_uri(self) -> str:
        return quote(str(self), safe="/:")

    # Files.

    def details(self) -> RemoteFile:
        with self._asking() as (system, key):
            info = system.info(key)
        if info["type"] == "directory":
            raise IsADirectoryError(0, "it is a folder", str(self))
        return RemoteFile.of(info)

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        """Only the size and the times mean anything."""
        details = self.details()
        seconds = details.modified_seconds
        return os.stat_result((stat.S_IFREG, 0, 0, 1, 0, 0, details.size_bytes, seconds, seconds, seconds))

    def exists(self, *, follow_symlinks: bool = True) -> bool:
        return bool(self._type())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._type() not in ("", "directory")

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._type() == "directory"

    def open(
        self,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> Any:
        """Only the parts that are read are fetched."""
        require(mode in ("r", "rb"), f"Cannot write {self}. Name a place on disk.")
        reader = io.BufferedReader(_RangeReader(self, self.details()))
        return reader if mode == "rb" else io.TextIOWrapper(reader, encoding, errors, newline)

    def read_range(self, start: int, end: int) -> bytes:
        with self._asking() as (system, key):
            return system.cat_file(key, start=start, end=end)

    def download(self, target: Path) -> None:
        """The copy has the file's own time, which may stand for the day on which it was recorded."""
        seconds = self.details().modified_seconds
        with self._asking() as (system, key):
            system.get_file(key, str(target))
        os.utime(target, (seconds, seconds))

    # Folders.

    def iterdir(self) -> Iterator["Address"]:  # type: ignore[override]
        with self._asking() as (system, key):
            names = [_relative(info, key) for info in system.ls(key, detail=True)]
        return (self / name for name in names if name.strip("/"))

    def glob(self, pattern: str) -> Iterator["Address"]:  # type: ignore[override]
        """Only within this folder. As on disk, one that is absent or may not be read holds nothing."""
        if self.parent != self:
            try:
                yield from (entry for entry in self.iterdir() if fnmatchcase(entry.name, pattern))
            except OSError:
                return

    def files(self) -> dict[str, RemoteFile]:
        """Every file below this folder, by its path within it. If any page of the listing fails, all of it does."""
        is_flat = str(self).partition(":")[0] in FLAT_STORES
        with self._asking() as (system, key):
            found = system.find(key, detail=True).values() if is_flat else list(_walk(system, key))
        by_name = {_relative(info, key): info for info in found if info["type"] != "directory"}
        # Consoles make a folder as an empty object whose name ends in a slash.
        return {name: RemoteFile.of(info) for name, info in by_name.items() if name and not name.endswith("/")}

    def _type(self) -> str:
        """Empty if there is no such thing."""
        try:
            with self._asking() as (system, key):
                return system.info(key)["type"]
        except FileNotFoundError:
            return ""

    @contextmanager
    def _asking(self) -> Iterator[tuple[Any, str]]:
        """Yield the file system, and its own name for this path. It finds its credentials by itself."""
        try:
            from fsspec.core import url_to_fs

            yield url_to_fs(str(self), use_listings_cache=False)
        except (FileNotFoundError, PermissionError) as error:
            reason = "No such file or folder" if isinstance(error, FileNotFoundError) else first_line(error)
            raise type(error)(0, reason, str(self)) from error
        except ImportError as error:
            needs = "`pip install 'momentloc[remote]'`" if str(self).startswith("s3") else first_line(error)
            raise Unreachable(f"Reading {self} needs another package: {needs}.") from error
        except Exception as error:  # Each file system has errors of its own.
            cure = "Check the address, the network and the credentials."
            raise Unreachable(f"Cannot reach {self}: {first_line(error).rstrip('.')}.\n{cure}") from error


def parse(place: str | os.PathLike[str]) -> Path:
    """An `Address` if the text is one, and otherwise a path on disk."""
    if isinstance(place, Path):
        return place
    parts = ADDRESS.fullmatch(os.fspath(place))
    if not parts:
        return Path(place)
    scheme = parts["scheme"].lower()
    return Path(parts["key"]) if scheme == "file" else Address(f"/{scheme}:{parts['host']}", parts["key"].lstrip("/"))


def parse_given(place: str | os.PathLike[str]) -> Path:
    """For what a user types. A store keeps its folders' addresses, so they must hold no secret."""
    if parts := ADDRESS.fullmatch(os.fspath(place)):
        rest = parts["host"] + parts["key"]
        has_password = ":" in parts["host"] and ":" in rest.rpartition("@")[0]  # It may hold a slash.
        cure = "Set credentials in the environment, or in fsspec's configuration."
        require(not (has_password or "?" in rest), f"An address must hold no password and no query. {cure}")
    return parse(place)


def on_disk(place: str | os.PathLike[str]) -> Path:
    path = parse_given(place)
    require(
        not is_remote(path), f"{path} is an address, and this must be on disk. Only videos and labels may be remote."
    )
    return path


def is_remote(path: Path | None) -> bool:
    return isinstance(path, Address)


def real(place: str | Path) -> Path:
    """With its links followed."""
    path = parse(place)
    return path if is_remote(path) else Path(os.path.realpath(path))


def short_name(path: Path) -> str:
    """Its last part, which for a whole bucket is the bucket's name."""
    return str(path).rpartition("/")[2]


def _relative(info: dict[str, Any], folder_key: str) -> str:
    name = info["name"].lstrip("/")
    return name.removeprefix(folder_key.strip("/")).removeprefix("/")


def _walk(system: Any, key: str) -> Iterator[dict[str, Any]]:
    """fsspec's own walk passes over a subfolder that cannot be listed, whose files would then count as deleted."""
    for info in system.ls(key, detail=True):
        if info["type"] != "directory":
            yield info
        elif _relative(info, key).strip("/"):
            yield from _walk(system, info["name"])


class _RangeReader(io.RawIOBase):
    def __init__(self, address: Address, details: RemoteFile) -> None:
        self.name = str(address)
        self._address = address
        self._details = details
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._details.size_bytes}
        self._position = max(origins[whence] + offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._details.size_bytes:
            return 0
        number, first = divmod(self._position, BLOCK_BYTES)
        data = _block(self._address, self._details, number)[first : first + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@lru_cache(KEPT_BLOCKS)
def _block(address: Address, details: RemoteFile, number: int) -> bytes:
    start = number * BLOCK_BYTES
    return address.read_range(start, min(start + BLOCK_BYTES, details.size_bytes))
