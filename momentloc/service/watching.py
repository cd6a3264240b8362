"""Start a watcher and its alerts, for `index --watch` and `serve --watch`."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from momentloc import settings
from momentloc.encoders.feature_extractor import WorkConfig
from momentloc.errors import require
from momentloc.ingest.compute import Compute
from momentloc.ingest.index import IndexOptions
from momentloc.ingest.sources.followed_folder import FollowedFolder
from momentloc.ingest.standing import Stopped
from momentloc.ingest.watching.watcher import Watcher
from momentloc.results import Alert
from momentloc.retrieval import default_scorer
from momentloc.retrieval.library import Library
from momentloc.service import alert_delivery, background
from momentloc.service.alert_delivery import Webhook
from momentloc.service.alert_finder import AlertFinder, LibraryTurn
from momentloc.service.background import Background
from momentloc.store.reader import Store
from momentloc.watch_config import WatchConfig

log = logging.getLogger(__name__)
ALERT_PAUSE_SECONDS = 0.5
LISTED_ERRORS = 10

OnAlert = Callable[[Alert], None]


@dataclass(frozen=True)
class Watching:
    """What a server can say about its own watcher."""

    watcher: Watcher
    finder: AlertFinder
    webhook: Webhook | None

    @property
    def waiting_files(self) -> int:
        return self.watcher.waiting_files

    @property
    def errors(self) -> list[str]:
        of_webhook = [self.webhook.error] if self.webhook and self.webhook.error else []
        return self.watcher.errors + self.finder.errors[:LISTED_ERRORS] + of_webhook


def follow(folder: FollowedFolder, options: IndexOptions, config: WatchConfig, on_alert: OnAlert | None) -> Path:
    """Watch one folder in this thread, until SIGTERM. Returns the store."""
    store = options.out or Path()
    with background.running() as threads, closing(Watcher(options, config, threads.stop)) as watcher, suppress(Stopped):
        store = watcher.begin(folder)
        log.info("The store %s is ready. Ctrl-C or SIGTERM stops the watcher", store)
        device = options.compute.device

        @cache  # A store with no saved search needs no scorer.
        def library() -> Library:
            return Library(*default_scorer.open_meant(None, store, False, device, "auto"))

        @contextmanager
        def library_turn() -> Iterator[Library]:
            yield library()

        _start_alerts(store, library_turn, config, on_alert, threads)
        watcher.run()
    return store


def beside_server(
    store: Path,
    library_turn: LibraryTurn,
    compute: Compute,
    config: WatchConfig,
    work_settings: Mapping[str, Any],
    on_alert: OnAlert | None,
    threads: Background,
) -> Watching:
    """Watch all of a store's folders, in other threads."""
    require(Store(store).is_library, f"--watch needs a store that `index` made, and {store} is not one.")
    settings.check_keys(work_settings, WorkConfig, WatchConfig)
    settings.build(WorkConfig, work_settings)
    watcher = Watcher(IndexOptions(store, settings=work_settings, compute=compute), config, threads.stop)
    finder, webhook = _start_alerts(store, library_turn, config, on_alert, threads)
    threads.start(watcher.run)
    return Watching(watcher, finder, webhook)


def _start_alerts(
    store: Path, library_turn: LibraryTurn, config: WatchConfig, on_alert: OnAlert | None, threads: Background
) -> tuple[AlertFinder, Webhook | None]:
    """Each has a thread, so that a slow receiver or a full pipe holds up nothing else."""
    finder = AlertFinder(store, library_turn, has_webhook=bool(config.webhook))
    threads.repeat("run the saved searches", partial(finder.find, threads.stop.is_set), ALERT_PAUSE_SECONDS)
    threads.repeat("report alerts", partial(alert_delivery.report, store, on_alert or _print), ALERT_PAUSE_SECONDS)
    if not config.webhook:
        return finder, None
    webhook = Webhook(store, config.webhook)
    threads.repeat("post alerts", partial(webhook.deliver, threads.stop.is_set), ALERT_PAUSE_SECONDS)
    return finder, webhook


def _print(alert: Alert) -> None:
    print(json.dumps(alert) + "\n", end="", flush=True)  # One write, so that a kill leaves no half line.
