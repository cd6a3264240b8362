"""Downloads files into the cache, once each, from a URL or from the Hugging Face hub."""

import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from time import sleep
from typing import TypeVar

from momentloc import files
from momentloc.errors import MomentlocError, first_line, require

log = logging.getLogger(__name__)

CONNECT_TIMEOUT_SECONDS = 5
READ_TIMEOUT_SECONDS = 30  # The longest wait between two chunks.
HUB_TIMEOUT_SECONDS = 15  # The longest wait for a file's metadata.
CHUNK_BYTES = 1 << 20
LARGE_BYTES = 100_000_000  # A larger download from the hub is announced with a warning.
BUSY_STATUSES = (429, 500, 502, 503, 504)  # HTTP statuses that are worth another try.
PAUSES_SECONDS = (1, 2, 4, 8, 16)  # The pauses between tries, unless the server asks for its own.
LONGEST_PAUSE_SECONDS = 300  # The limit on a pause that the server asks for.

Result = TypeVar("Result")


class DownloadError(MomentlocError):
    """A file could not be fetched: there is no connection, or the server refused."""


def download(url: str, sha256_prefix: str, cure: str) -> Path:
    """Return the cached copy of `url`, downloading it if there is none.

    The checksum is a prefix because weight hubs publish only its first digits. `cure` ends any error message.
    """
    name = url.rsplit("/", 1)[-1]
    path = files.cache_folder() / "downloads" / files.fingerprint([url, sha256_prefix]) / name
    if path.exists():
        return path
    import pooch

    log.info("Downloading %s", url)
    fetch = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty(),
        timeout=(CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS),
        chunk_size=CHUNK_BYTES,
    )
    with files.atomic(path) as scratch:
        try:
            _patiently(lambda: fetch(url, str(scratch), None))
        except OSError as error:  # The errors of `requests` are OSErrors too.
            reason = "no connection" if "Connect" in type(error).__name__ else first_line(error)
            raise DownloadError(f"Cannot download {url}: {reason}.\n{cure}") from error
        if not files.sha256(scratch).startswith(sha256_prefix):
            raise MomentlocError(f"The download of {url} has the wrong checksum.\n{cure}")
    return path


def from_hub(repository: str, name: str, cure: str, revision: str | None = None) -> Path:
    """Return one file of a Hugging Face model, from the hub's own cache if it is there."""
    import huggingface_hub as hub

    try:
        cached = hub.try_to_load_from_cache(repository, name, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        # Ask for the metadata first: with no network that fails at once, whereas a download retries for a long time.
        url = hub.hf_hub_url(repository, name, revision=revision)
        metadata = _patiently(lambda: hub.get_hf_file_metadata(url, timeout=HUB_TIMEOUT_SECONDS))
        size_bytes = metadata.size or 0
        if size_bytes > LARGE_BYTES:
            log.warning("Downloading %.1f GB, once: %s of %s", size_bytes / 1e9, name, repository)
        return Path(_patiently(lambda: hub.hf_hub_download(repository, name, revision=revision)))
    except (TypeError, AttributeError, ImportError):
        raise  # The hub's library has changed, and that must not be reported as a missing network.
    except Exception as error:  # The hub's errors share no base class with those of its HTTP library.
        raise DownloadError(f"Cannot download {repository} from Hugging Face: {first_line(error)}\n{cure}") from error


def hub_folder(model: str, names: Sequence[str], cure: str) -> Path:
    """Return a folder that holds the named files. `model` is a local folder, or `NAME[@REVISION]` on the hub."""
    folder = Path(model)
    if folder.is_dir():
        missing = [name for name in names if not (folder / name).is_file()]
        require(not missing, f"The model folder {folder} lacks {', '.join(missing)}.\n{cure}")
        return folder.resolve()
    repository, _, revision = model.partition("@")
    folder = from_hub(repository, names[0], cure, revision or None).parent
    commit = folder.name
    for name in names:
        if not (folder / name).exists():
            from_hub(repository, name, cure, commit)
    return folder


def _patiently(request: Callable[[], Result]) -> Result:
    """Try again while the server says that it is busy. Any other failure, such as no connection, is raised at once."""
    for pause_seconds in PAUSES_SECONDS:
        try:
            return request()
        except OSError as error:
            response = getattr(error, "response", None)
            if response is None or response.status_code not in BUSY_STATUSES:
                raise
            retry_after = response.headers.get("Retry-After", "")
            if retry_after.isdecimal():
                pause_seconds = min(int(retry_after), LONGEST_PAUSE_SECONDS)
            log.warning("The server is busy (HTTP %d); trying again in %d s", response.status_code, pause_seconds)
            sleep(pause_seconds)
    return request()
