"""Reading, hashing, locking and atomic writing of files. A killed process leaves a file either whole or absent."""

import hashlib
import json
import logging
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from momentloc.addresses import Address
from momentloc.errors import MomentlocError, first_line

log = logging.getLogger(__name__)
PARTIAL_PREFIX = ".partial-"  # Begins the name of a file that is still being written.
WORK = Path("work")  # Stores and runs go here unless the user names another place.
SHA256_DIGITS = 64


class FolderBusy(MomentlocError):
    """Another process is writing to a store or a run."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has finished."""
    scratch = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{path.suffix[:16]}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise MomentlocError(
            f"Cannot write {path}: {first_line(error)}. Free some space or fix the folder, then try again."
        ) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_bytes(path: Path, data: bytes | memoryview) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(data)


def write_json(path: Path, value: object) -> None:
    write_bytes(path, json.dumps(value).encode())


def read_text(path: Path) -> str:
    """Read UTF-8 text, with or without a byte order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise MomentlocError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise MomentlocError(f"Cannot read {path}: {first_line(error)}. Check the path.") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise MomentlocError(
            f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Correct or restore the file."
        ) from error


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """Read the JSON record of a store or a run, refusing a format number above `newest`."""
    record = read_json(path)
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise MomentlocError(f"{path} was not written by momentloc. Check the path.")
    if record["format"] > newest:
        raise MomentlocError(
            f"{path} has format {record['format']}, and this momentloc reads up to {newest}. Upgrade momentloc."
        )
    return record


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remembered_sha256(path: Path) -> str:
    """Return the SHA-256 of a large file, from a note in the cache while the file is unchanged."""
    status = path.stat()
    note = cache_folder() / "checksums" / fingerprint([str(path.resolve()), stamp(path), status.st_ctime_ns])
    with suppress(OSError):
        known = note.read_text()
        if len(known) == SHA256_DIGITS:
            return known
    digest = sha256(path)
    with suppress(MomentlocError):  # A cache that cannot be written costs only time.
        write_bytes(note, digest.encode())
    return digest


def fingerprint(value: object) -> str:
    """Return 16 hexadecimal digits that identify any value that JSON can hold."""
    text = json.dumps(value, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def stamp(path: Path) -> str:
    """Return a file's size and modification time, which show a change without reading the file."""
    if isinstance(path, Address):
        return path.details().stamp
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"


def is_file(path: Path) -> bool:
    """On disk or at an address. A name that the disk refuses is no file."""
    return path.is_file() if isinstance(path, Address) else os.path.isfile(path)


def may_exist(path: Path | None) -> bool:
    """A remote file is not asked for, since that takes too long for a whole library."""
    return isinstance(path, Address) or os.path.exists(path or "")


def share(source: Path, target: Path, link: bool = True) -> None:
    """Put a file that is never edited at `target` too: as a hard link where the disk allows, or else as a copy."""
    with atomic(target) as scratch:
        if link:
            with suppress(OSError):
                scratch.hardlink_to(source.resolve())
        if not scratch.exists():
            shutil.copyfile(source, scratch)


@contextmanager
def sole_writer(folder: Path, wait_seconds: float = 0) -> Iterator[None]:
    """Hold a lock on `folder` that the operating system drops if the process dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout):
            lock.acquire(blocking=False)
        if not lock.is_locked:
            if wait_seconds:
                log.info("Waiting for the process that is writing to %s", folder)
            lock.acquire(timeout=wait_seconds)
    except Timeout as error:
        raise FolderBusy(
            f"Another process is writing to {folder}. Wait for it to end, or choose another --out."
        ) from error
    except OSError as error:
        raise MomentlocError(f"Cannot write {folder}: {first_line(error)}. Choose another --out.") from error
    try:
        yield
    finally:
        lock.release()


def new_folder(stem: Path) -> Path:
    """Make a folder named `stem` or, if that is taken, `stem-2`, ... Two processes never get the same one."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        folder = stem.with_name(f"{stem.name}-{number}") if number > 1 else stem
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def folders_with(marker: str, root: Path = WORK) -> list[Path]:
    """Return the folders up to three levels under `root` that hold a file named `marker`, newest first."""
    markers: list[Path] = []
    for depth in (1, 2, 3):
        markers += root.glob("*/" * depth + marker)
    markers.sort(key=lambda path: -path.stat().st_mtime_ns)
    return [path.parent for path in markers]


def cache_folder() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MOMENTLOC_CACHE") or user_cache / "momentloc")
