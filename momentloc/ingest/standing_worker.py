"""Dask runs this as each of a watcher's own workers starts."""

import signal


def dask_setup(worker: object) -> None:
    """A terminal sends Ctrl-C to every process. The watcher stops its workers itself."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
