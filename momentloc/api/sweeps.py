"""Train many runs, and make their table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from momentloc import models
from momentloc.api.arguments import AnyPath, Paths, as_names, as_path, as_paths
from momentloc.errors import explained
from momentloc.experiments.sweeps import entrants, scores, table_formats, table_rows, trials
from momentloc.ingest.compute import Compute
from momentloc.results import SweepSummary, Table
from momentloc.runs import summaries
from momentloc.store.reader import Store

if TYPE_CHECKING:
    from momentloc.models.base import Model

AnyModel: TypeAlias = "str | type[Model]"


@explained()
def sweep(
    store: AnyPath | None = None,
    *,
    out: AnyPath,
    model: "AnyModel | Sequence[AnyModel]" = (),
    seeds: Sequence[int] = (0,),
    epochs: int | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    config: Paths = (),
    settings: Mapping[str, Any] | None = None,
    split: Sequence[str] = (),
    iou: Sequence[float] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> SweepSummary:
    """Train and score a run for each model, config file, varied setting and seed. Call it again to finish.

    This starts worker processes, so a script must call it under `if __name__ == "__main__":`.

    Args:
        store: By default, the latest under ./work.
        out: The folder for the runs.
        model: One model or several, each as `train` takes it.
        seeds: Each set-up is trained once with each.
        epochs: How many to train for. By default, each model's own number.
        vary: The values to try, for each setting that varies.
        config: Files of settings. Each is a set-up of its own.
        settings: For every model that has the key, or for one, as "MODEL.KEY".
        split: The splits to score. By default, every test split.
        iou: IoU thresholds, in place of the dataset's.
        workers: How many runs to train at once. By default, one for each GPU or for every four cores.
        scheduler: The address of a running Dask scheduler, in place of local workers.
        device: "auto", "cpu", "cuda", "cuda:1" and so on.
        precision: "auto", "fp32", "bf16" or "fp16".
    """
    from momentloc.experiments.sweeps import execution  # imports Dask and torch, which `table` does not need

    opened = Store.open(as_path(store))
    compute = Compute(workers, scheduler, device, precision)
    given_models = [model] if isinstance(model, str | type) else model
    names = [models.admit(each) for each in given_models]
    overrides = dict(settings or {})
    if epochs is not None:
        overrides["epochs"] = epochs
    planned = trials.plan(names, as_paths(config), overrides, vary or {}, seeds, opened.dataset, Path(out))
    scoring = scores.Scoring(opened.path.absolute(), as_names(split), iou, device, precision)
    scores.check(opened, scoring)
    return execution.run(planned, Path(out), scoring, compute)


@explained()
def table(
    runs: Paths = (),
    *,
    zero_shot: bool = False,
    export: AnyPath | None = None,
    published: bool = False,
    metric: Sequence[str] = (),
    store: AnyPath | None = None,
    split: Sequence[str] = (),
    iou: Sequence[float] = (),
    device: str = "auto",
    precision: str = "auto",
) -> Table:
    """Return the mean and the spread of runs over their seeds, as `table --json` prints them.

    Args:
        runs: Runs, or folders of runs. They may be trained or adapted.
        zero_shot: Whether to add a row for zero-shot on the runs' stores. With no runs, on `store` or the latest.
        export: A .csv, .md or .tex file to write the table to.
        published: Whether to add the rows of the 2D-TAN and ROLE papers.
        metric: The only columns to show, such as "R1@0.5".
        store: Whose labels to score on. By default, each run's saved scores, or else its own store.
        split: The splits to score. By default, every test split.
        iou: IoU thresholds, in place of the dataset's.
        device: "auto", "cpu", "cuda", "cuda:1" and so on.
        precision: "auto", "fp32", "bf16" or "fp16".
    """
    write = table_formats.writer(Path(export)) if export else None  # refuses a bad name before the work
    scoring = scores.Scoring(as_path(store), as_names(split), iou, device, precision)
    scored = entrants.score(summaries.find(as_paths(runs)), scoring, zero_shot)
    result = table_rows.build(scored, as_names(metric), published)
    if write:
        write(result)
    return result
