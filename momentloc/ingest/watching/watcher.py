"""The watcher's loop: look at each folder in turn, and run a pass of `index` once something in it has settled."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from momentloc import addresses
from momentloc.encoders.feature_extractor import WorkConfig
from momentloc.errors import MomentlocError, explained, first_line, require
from momentloc.files import FolderBusy
from momentloc.ingest import index
from momentloc.ingest.exclusions import Exclusions
from momentloc.ingest.index import IndexOptions
from momentloc.ingest.sources import folder_places
from momentloc.ingest.sources.followed_folder import FollowedFolder
from momentloc.ingest.standing import Standing, Stopped
from momentloc.ingest.watching.changes import Changes
from momentloc.ingest.watching.repeats import Repeats
from momentloc.ingest.watching.tidying import Tidier
from momentloc.ingest.watching.watched_folder import LeftTheStore, WatchedFolder
from momentloc.ingest.watching.witness import Witness
from momentloc.progress import abridged, counted
from momentloc.store.reader import Store
from momentloc.store.records import Failure
from momentloc.watch_config import WatchConfig

log = logging.getLogger(__name__)
TICK_SECONDS = 0.25
REST_PER_LOOK = 4  # A large folder is left alone for this many times as long as it took to list.
RETRY_SECONDS = 15  # after a folder could not be read, or a pass failed as a whole
FAILED_FILES_SECONDS = 600  # after which the files that failed are tried again, even if they have not changed
WORK_KEYS = {setting.name for setting in fields(WorkConfig)}


@dataclass
class Watch:
    """One folder. Times are on the monotonic clock."""

    changes: Changes
    next_look: float = 0
    next_full_pass: float = 0  # which runs even if nothing has changed, and tries every file
    resting: dict[tuple[str, str], Failure] = field(default_factory=dict)  # see `WatchedFolder`
    announced: list[str] = field(default_factory=list)  # the files of a pass that has to be tried again
    waiting_files: int = 0
    error: str = ""
    repeats: Repeats = field(default_factory=Repeats)


class Watcher:
    def __init__(self, options: IndexOptions, config: WatchConfig, stop: threading.Event) -> None:
        """It watches all the folders of `options.out`, unless `begin` names one."""
        index.check(options)
        self._standing = Standing(stop)
        self._options = replace(options, compute=replace(options.compute, standing=self._standing))
        self._config = config
        self._stop = stop
        self._only_folder: Path | None = None
        self._watches: dict[Path, Watch] = {}
        self._witness = Witness()
        self._tidier = Tidier(self._witness, config.keep_seconds)
        self._housekeeping = Watch(Changes(Path(), 0))  # for its errors, which belong to no folder
        self._store: Store | None = None

    @property
    def waiting_files(self) -> int:
        """How many have changed, and are not in the store yet."""
        return sum(watch.waiting_files for watch in list(self._watches.values()))

    @property
    def errors(self) -> list[str]:
        return [watch.error for watch in [*self._watches.values(), self._housekeeping] if watch.error]

    def begin(self, folder: FollowedFolder) -> Path:
        """Make or open the store with the command's options, and load the models. A mistake is raised from here."""
        require(not self._options.keep_labels, "--keep-labels is for one run. Give it to `index` without --watch.")
        source = WatchedFolder(**vars(folder), witness=self._witness)
        self._only_folder = folder.path
        self._watch_of(folder.path).changes.look(Exclusions(), self._options.out, [])
        while True:
            try:
                out = index.run(source, self._options)
                break
            except FolderBusy:
                if self._stop.wait(self._config.poll_seconds):
                    raise Stopped from None
        # From here on, the store remembers the recipe and the tracks.
        work_settings = {key: value for key, value in self._options.settings.items() if key in WORK_KEYS}
        self._options = IndexOptions(out, settings=work_settings, compute=self._options.compute)
        return out

    def run(self) -> None:
        """Until it is told to stop. No error ends it."""
        with closing(self), suppress(Stopped):
            while not self._stop.is_set():
                self._turn()
                self._stop.wait(TICK_SECONDS)

    def close(self) -> None:
        self._standing.close()
        self._store = None

    def _turn(self) -> None:
        if time.monotonic() >= self._housekeeping.next_look:
            with self._surviving(self._housekeeping):
                store = self._current_store()
                folders = [self._only_folder] if self._only_folder else _folders_of(store)
                self._watches = {folder: self._watch_of(folder) for folder in folders}
                self._tidier.tidy_if_due(store.path)
                self._housekeeping.next_look = time.monotonic() + self._config.poll_seconds
        for watch in list(self._watches.values()):
            if time.monotonic() >= watch.next_look:
                with self._surviving(watch):
                    self._visit(watch)

    def _watch_of(self, folder: Path) -> Watch:
        if folder not in self._watches:
            self._watches[folder] = Watch(Changes(folder, self._config.settle_seconds))
            log.info("Watching %s", folder)
        return self._watches[folder]

    def _visit(self, watch: Watch) -> None:
        self._look(watch)
        settled = watch.changes.settled()
        ready = [file for file in watch.changes.pending() if file in settled]
        is_full = time.monotonic() >= watch.next_full_pass
        if not (ready or is_full):
            return
        if ready and ready != watch.announced:
            log.info("Checking %s: %s", counted(len(ready), "file"), abridged(ready, 3))
        watch.announced = ready
        source = WatchedFolder(
            watch.changes.folder,
            must_be_known=not self._only_folder,
            settled_stamps=set(settled.values()),
            resting={} if is_full else watch.resting,
            witness=self._witness,
        )
        with watch.repeats.dropped():
            index.run(source, self._options)
        watch.changes.mark_taken(settled)
        watch.announced = []
        watch.waiting_files = len(watch.changes.pending())

        store = self._current_store()
        listed = source.listed_stamps
        watch.resting = {(each.video, listed[each.video]): each for each in store.failures() if each.video in listed}
        if is_full:
            watch.next_full_pass = time.monotonic() + FAILED_FILES_SECONDS
        self._tidier.after_pass(store)

    def _look(self, watch: Watch) -> None:
        store = self._current_store()
        started = time.monotonic()
        label_files = [file.path for file in store.label_files()]
        is_absent = not (addresses.is_remote(watch.changes.folder) or watch.changes.folder.is_dir())
        require(
            not is_absent, f"{watch.changes.folder} is not there. Plug in its disk or, if it has moved, `relocate` it."
        )
        watch.changes.look(Exclusions(store.facts.excluded), store.path, label_files)
        is_remote = addresses.is_remote(watch.changes.folder)
        usual_seconds = self._config.remote_poll_seconds if is_remote else self._config.poll_seconds
        watch.next_look = time.monotonic() + max(usual_seconds, REST_PER_LOOK * (time.monotonic() - started))
        watch.waiting_files = len(watch.changes.pending())

    def _current_store(self) -> Store:
        assert self._options.out
        if not self._store or self._store.has_changed():
            self._store = Store(self._options.out)
        return self._store

    @contextmanager
    def _surviving(self, watch: Watch) -> Iterator[None]:
        """What could not be done stays pending, and is tried again."""
        try:
            with explained():
                yield
        except Stopped:
            raise
        except (FolderBusy, LeftTheStore):
            watch.next_look = time.monotonic() + self._config.poll_seconds
        except Exception as error:  # A service must outlast whatever one pass meets.
            is_expected = isinstance(error, MomentlocError)
            message = " ".join(str(error).split()) if is_expected else f"{type(error).__name__}: {first_line(error)}"
            if message != watch.error:
                log.warning("The watcher will try again. %s", message)
            watch.error = message
            watch.next_look = time.monotonic() + RETRY_SECONDS
        else:
            if watch.error:
                log.info("The watcher is working again")
            watch.error = ""


def _folders_of(store: Store) -> list[Path]:
    return [folder.place for folder in folder_places.outermost(store.folders)]
