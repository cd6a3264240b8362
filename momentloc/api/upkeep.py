"""Describe stores and runs, and look after a store."""

import os
from functools import partial
from pathlib import Path

from momentloc import addresses, files
from momentloc.api.arguments import AnyPath
from momentloc.errors import explained, require
from momentloc.ingest import forget as forgetting
from momentloc.ingest import prune as pruning
from momentloc.ingest import relocate as relocating
from momentloc.results import ListedRun, RunList, RunSummary, StoreSummary
from momentloc.runs import adapted, summaries
from momentloc.runs.run import RECORD, Run
from momentloc.store import summary, upkeep
from momentloc.store.formats import MANIFEST
from momentloc.store.reader import Store


@explained()
def inspect(path: AnyPath, *, verify: bool = False) -> StoreSummary | RunSummary | RunList:
    """Describe whatever is at a path, and return what `inspect --json` prints.

    Args:
        path: A store, a run, or a folder of runs.
        verify: For a store, as in `inspect_store`.
    """
    folder = Path(path)
    if (folder / RECORD).exists():
        require(not verify, f"{folder} is a run; --verify checks stores.")
        return inspect_run(folder)
    if not (folder / MANIFEST).exists() and files.folders_with(RECORD, folder):
        return {"runs": inspect_runs(folder)}
    return inspect_store(folder, verify=verify)


@explained()
def inspect_store(store: AnyPath, *, verify: bool = False) -> StoreSummary:
    """Return what `inspect STORE --json` prints.

    Args:
        store: Its folder.
        verify: Whether to checksum every file. `damaged` then lists the bad ones.
    """
    opened = Store(Path(store))
    opened.warn_of_edited_labels()
    described = summary.describe(opened)
    if verify:
        described["damaged"] = upkeep.verify(opened.path)
    return described


@explained()
def inspect_run(run: AnyPath) -> RunSummary:
    """Return what `inspect RUN --json` prints.

    Args:
        run: Its folder.
    """
    return Run.load(Path(run)).to_json()


@explained()
def inspect_runs(folder: AnyPath) -> list[ListedRun]:
    """List runs, each named by what sets it apart, as `inspect FOLDER --json` does under `runs`.

    Args:
        folder: Holds the runs, up to three levels down.
    """
    return summaries.describe(Path(folder))


@explained()
def prune(store: AnyPath) -> list[str]:
    """Drop the features of videos whose files are gone, and return their ids. Their labels stay.

    Args:
        store: Its folder.
    """
    return pruning.prune(Path(store))


@explained()
def forget(store: AnyPath, target: AnyPath | None = None) -> list[str]:
    """Remove footage from a store, with its labels and all that was derived from it, and return the videos' ids.

    No video file is deleted. This cannot be undone.

    Args:
        store: Its folder.
        target: A folder, or a video by its id or its path. With none, only what is left of earlier deletions is erased.
    """
    path = Path(store)
    return forgetting.forget(path, None if target is None else os.fspath(target), partial(adapted.unlearn, path))


@explained()
def relocate(store: AnyPath, old: AnyPath, new: AnyPath) -> list[str]:
    """Tell a store that its videos have moved, and return the new places of its folders.

    Args:
        store: Its folder.
        old: One of its folders, or a folder above them such as a mount point. It need not exist.
        new: Where that is now, on disk or at an address.
    """
    return relocating.relocate(Path(store), addresses.parse_given(old), addresses.parse_given(new))
