"""Fetch a file once into the cache, and check it."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from momentloc import files
from momentloc.errors import MomentlocError, first_line, require

log = logging.getLogger(__name__)
TIMEOUT_SECONDS = (5, 30)  # to connect, and between two blocks
HUB_TIMEOUT_SECONDS = 15
LARGE_BYTES = 100_000_000


def download(url: str, sha256_prefix: str, cure: str) -> Path:
    """Return the cached copy of `url`. Weight hubs publish only the first digits of a checksum."""
    name = url.rsplit("/", 1)[-1]
    path = files.cache_folder() / "downloads" / files.fingerprint([url, sha256_prefix]) / name
    if path.exists():
        return path
    import pooch

    log.info("Downloading %s", url)
    fetch = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=TIMEOUT_SECONDS, chunk_size=1 << 20)
    with files.atomic(path) as scratch:
        try:
            fetch(url, str(scratch), None)
        except OSError as error:  # what requests raises, too
            reason = "no connection" if "Connect" in type(error).__name__ else first_line(error)
            raise MomentlocError(f"Cannot download {url}: {reason}.\n{cure}") from error
        if not files.sha256(scratch).startswith(sha256_prefix):
            raise MomentlocError(f"The download of {url} has the wrong checksum.\n{cure}")
    return path


def from_hub(repository: str, name: str, cure: str, revision: str | None = None) -> Path:
    """A file of a Hugging Face model, from the hub's own cache if it is there."""
    import huggingface_hub as hub

    try:
        if isinstance(cached := hub.try_to_load_from_cache(repository, name, revision=revision), str):
            return Path(cached)
        # The download itself retries for a long time before it admits that there is no network.
        url = hub.hf_hub_url(repository, name, revision=revision)
        size_bytes = hub.get_hf_file_metadata(url, timeout=HUB_TIMEOUT_SECONDS).size or 0
        if size_bytes > LARGE_BYTES:
            log.warning("Downloading %.1f GB, once: %s of %s", size_bytes / 1e9, name, repository)
        return Path(hub.hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # the hub's errors share no base class with those of its HTTP library
        raise MomentlocError(f"Cannot download {repository} from Hugging Face: {first_line(error)}\n{cure}") from error


def hub_folder(model: str, names: Sequence[str], cure: str) -> Path:
    """A folder that holds these files: the user's own, or the hub's copy of `NAME` or `NAME@REVISION`."""
    if (folder := Path(model)).is_dir():
        missing = [name for name in names if not (folder / name).is_file()]
        require(not missing, f"The model folder {folder} lacks {', '.join(missing)}.\n{cure}")
        return folder.resolve()
    repository, _, revision = model.partition("@")
    folder = from_hub(repository, names[0], cure, revision or None).parent  # named after its commit
    for name in names:
        if not (folder / name).exists():
            from_hub(repository, name, cure, folder.name)
    return folder
