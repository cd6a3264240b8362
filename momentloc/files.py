"""Files that are either whole or absent, whenever the process is killed."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from momentloc.errors import MomentlocError, first_line

PARTIAL_PREFIX = ".partial-"
WORK = Path("work")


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
    """Read the index file of a store or a run."""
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
    """For large files that rarely change."""
    status = path.stat()
    note = cache_folder() / "checksums" / fingerprint([str(path.resolve()), stamp(path), status.st_ctime_ns])
    with suppress(OSError):
        if len(known := note.read_text()) == 64:
            return known
    digest = sha256(path)
    with suppress(MomentlocError):  # a cache that cannot be written costs only time
        write_bytes(note, digest.encode())
    return digest


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def stamp(path: Path) -> str:
    """A cheap sign that a file has changed."""
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"


def share(source: Path, target: Path, link: bool = True) -> None:
    """Give a file that is never edited a second name, without a copy where the disk allows."""
    with atomic(target) as scratch:
        if link:
            with suppress(OSError):
                scratch.hardlink_to(source.resolve())
        if not scratch.exists():
            shutil.copyfile(source, scratch)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Hold a lock on `folder` that the operating system drops if the process dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise MomentlocError(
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
    """Folders up to three levels under `root` that hold the file `marker`, newest first."""
    found = [path for depth in (1, 2, 3) for path in root.glob("*/" * depth + marker)]
    return [path.parent for path in sorted(found, key=lambda path: -path.stat().st_mtime_ns)]


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "momentloc"
    return Path(os.environ.get("MOMENTLOC_CACHE") or default)
