"""`serve`: the viewer's page, and the HTTP API that it and other programs use."""

from collections.abc import Callable, Mapping
from typing import Any

from momentloc import watch_config
from momentloc.api.arguments import AnyPath
from momentloc.api.scorers import open_library
from momentloc.errors import explained, require
from momentloc.results import Alert
from momentloc.server.access import Access
from momentloc.server.app import create_app
from momentloc.server.listener import LOOPBACK, listen
from momentloc.server.session import Session
from momentloc.service import background

REFRESH_SECONDS = 1  # An idle server lets go of a store's unused files within this.


@explained()
def serve(
    *,
    store: AnyPath | None = None,
    run: AnyPath | None = None,
    zero_shot: bool = False,
    host: str = LOOPBACK,
    port: int = 8000,
    prefix: str = "",
    watch: bool = False,
    webhook: str | None = None,
    on_alert: Callable[[Alert], None] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    settings: Mapping[str, Any] | None = None,
    on_ready: Callable[[str], None] | None = None,
) -> None:
    """Serve the viewer and the HTTP API, until SIGTERM or Ctrl-C.

    The tokens come from the variables MOMENTLOC_TOKEN and MOMENTLOC_READ_TOKEN. `watch` starts worker processes, so a
    script must then call this under `if __name__ == "__main__":`.

    Args:
        store: By default, the run's own, or else the latest under ./work.
        run: By default, the store's default scorer.
        zero_shot: Whether to use no run, but the image-text model itself.
        host: The address to listen on. Any but this machine's own needs a token.
        port: 0 takes any free one.
        prefix: The path that a proxy leaves before every route, such as "/videos".
        watch: Whether to take in the changes of the store's folders, and to raise alerts.
        webhook: With `watch`, an address to which each alert is posted.
        on_alert: With `watch`, is called with each alert. By default, that is printed as a line of JSON.
        workers: With `watch`, how many local workers to start.
        scheduler: With `watch`, the address of a running Dask scheduler, in place of local workers.
        device: "auto", "cpu", "cuda", "cuda:1" and so on.
        precision: "auto", "fp32", "bf16", "fp16", or "int8" for the backbone.
        settings: With `watch`, what `--set` takes, such as {"settle_seconds": 30}.
        on_ready: Is called with the page's address once it can be opened.
    """
    require(not (run and zero_shot), "Give --run or --zero-shot, not both.")
    config, work_settings = watch_config.split(settings or {}, webhook)
    is_for_watching = webhook or on_alert or workers or scheduler or work_settings
    require(watch or not is_for_watching, "Alerts, workers and their settings are for a watcher. Add --watch.")
    access = Access.from_environment(host, prefix)
    library = open_library(store, run, default_scorer=not zero_shot, device=device, precision=precision)
    app = create_app(library.locator, library, device=device, precision=precision, access=access)
    session: Session = app.state.session
    del library  # Adapting replaces it, and an idle library keeps the store's old files alive.

    with listen(app, port, host) as server, background.running() as threads:
        threads.repeat("read the store", session.refresh, REFRESH_SECONDS)
        if watch:
            from momentloc.service import watching  # imports torch

            compute = watching.Compute(workers, scheduler, device, precision)
            session.watching = watching.beside_server(
                session.library.path, session.scoring, compute, config, work_settings, on_alert, threads
            )
        if on_ready:
            on_ready(f"{server.address}{access.prefix}/")
        server.serve_forever(until=threads.stop)
