"""Make stores."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from momentloc import addresses, datasets, watch_config
from momentloc.api.arguments import AnyPath, Paths, as_names, as_path, as_paths, as_place
from momentloc.encoders.picture_plan import Choice
from momentloc.errors import explained, require
from momentloc.ingest import index as indexing
from momentloc.ingest import reindex
from momentloc.ingest.compute import Compute
from momentloc.ingest.extract import Extraction, import_features
from momentloc.ingest.sources.dataset_files import DatasetVideos
from momentloc.ingest.sources.followed_folder import FollowedFolder
from momentloc.ingest.word_sources import Borrowed, Named, WordSource
from momentloc.results import Alert
from momentloc.runs import adapted
from momentloc.runs.run import Run
from momentloc.store.records import SPEECH, TEXT

log = logging.getLogger(__name__)

# The limits of `rate`, in rows a second.
LOWEST_RATE = 1 / 600
HIGHEST_RATE = 10_000


@explained()
def index(
    folder: AnyPath | None = None,
    *,
    out: AnyPath | None = None,
    like: AnyPath | None = None,
    backbone: str | None = None,
    annotations: AnyPath | None = None,
    speech: bool = False,
    no_speech: bool = False,
    text: bool = False,
    no_text: bool = False,
    photos: bool = False,
    no_photos: bool = False,
    exclude: Sequence[str] = (),
    clear_excludes: bool = False,
    watch: bool = False,
    webhook: str | None = None,
    on_alert: Callable[[Alert], None] | None = None,
    keep_labels: Sequence[str] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Make a folder of videos searchable, or bring its store up to date, and return the store's folder.

    This starts worker processes, so a script must call it under `if __name__ == "__main__":`.

    Args:
        folder: The videos, in any subfolders. It may be an address, such as "s3://bucket/videos".
        out: The store, which may hold several folders. By default, the folder's own under ./work/stores.
        like: A library whose folders, labels, lines and saved searches the new store `out` is to have.
        backbone: An image-text model, as "hf:NAME". By default, the store's, or else SigLIP 2.
        annotations: A file of labels. By default, the one given last time, or else the folder's annotations.csv.
        speech: Whether to index what is said too, from now on. Recordings with no picture are then taken as well.
        no_speech: Whether to stop doing so. The lines so far stay.
        text: Whether to index the text on screen too, from now on.
        no_text: Whether to stop doing so. The text so far stays.
        photos: Whether to index photos too, from now on.
        no_photos: Whether to stop doing so. The photos so far stay.
        exclude: Patterns of files and folders to leave out, from now on.
        clear_excludes: Whether to forget the earlier patterns.
        watch: Whether to go on taking in the folder's changes, and raising alerts, until SIGTERM or Ctrl-C.
        webhook: With `watch`, an address to which each alert is posted.
        on_alert: With `watch`, is called with each alert. By default, that is printed as a line of JSON.
        keep_labels: Videos that have changed but are the same footage, and so keep their labels.
        workers: How many local workers to start. By default, one for each GPU or for every four cores.
        scheduler: The address of a running Dask scheduler, in place of local workers.
        device: "auto", "cpu", "cuda", "cuda:1" and so on.
        precision: "auto", "fp32", "bf16", "fp16" or "int8".
        settings: What `--set` takes, such as {"fps": 2}.
    """
    require(folder is not None or like, "Name the folder to index, or give --like STORE.")
    require(watch or not (webhook or on_alert), "Only a watcher raises alerts. Add --watch.")
    require(not (watch and like), "--like makes a new store. Watch it once that is done.")
    config, other_settings = watch_config.split(settings or {}, webhook)
    options = indexing.IndexOptions(
        out=as_path(out),
        backbone=backbone,
        settings=other_settings,
        tracks=_switched(SPEECH, speech, no_speech) | _switched(TEXT, text, no_text),
        compute=Compute(workers, scheduler, device, precision),
        keep_labels=as_names(keep_labels),
    )
    source = FollowedFolder(
        path=as_place(folder) or Path(),
        annotations=as_place(annotations),
        exclude=as_names(exclude),
        clear_excludes=clear_excludes,
        recordings=options.tracks.get(SPEECH),
        photos=_switched("photos", photos, no_photos).get("photos"),
    )
    if like:
        require(folder is not None or not annotations, "--annotations needs the folder that they describe.")
        old_store = addresses.on_disk(like)
        new_store = reindex.run(old_store, source, folder is not None, options)
        if adapted.run_of(old_store):
            log.info(
                "What `adapt` learnt belongs to the old model. Run `adapt --store %s` to learn it again", new_store
            )
        return new_store
    if watch:
        from momentloc.service import watching

        return watching.follow(source, options, config, on_alert)
    return indexing.run(source, options)


def _switched(name: str, is_started: bool, is_stopped: bool) -> dict[str, bool]:
    """Empty if the command gives neither flag, so that the store goes on as before."""
    require(not (is_started and is_stopped), f"Give --{name} or --no-{name}, not both.")
    return {name: is_started} if is_started or is_stopped else {}


@explained()
def extract(
    dataset: str,
    *,
    videos: AnyPath | None = None,
    features: Paths | None = None,
    annotations: AnyPath | None = None,
    out: AnyPath | None = None,
    backbone: str | None = None,
    weights: AnyPath | None = None,
    words: AnyPath | None = None,
    decoder: str | None = None,
    like: AnyPath | None = None,
    rate: float | None = None,
    text_model: str | None = None,
    keep_labels: Sequence[str] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Make or update a store to train on, from raw videos or from existing features, and return its folder.

    This starts worker processes, so a script must call it under `if __name__ == "__main__":`.

    Args:
        dataset: A benchmark's name, such as "charades", or "custom" for your own labels.
        videos: A folder of raw videos, or its address, such as "s3://bucket/videos".
        features: In place of `videos`, an HDF5 file or a folder of .npz or .npy files. Several are joined.
        annotations: A folder of the dataset's files, or one file. By default, they are found or downloaded.
        out: The store. By default, one under ./work/stores.
        backbone: "vgg16", "c3d", "timm:NAME", "hf:NAME", "i3d", "slowfast" or "x3d". By default, the dataset's.
        weights: A file of the backbone's weights, or "random". By default, the published ones.
        words: "glove", a file of word vectors, a folder of each query's vectors, or "hf:NAME".
        decoder: "pyav" or "decord".
        like: A run whose backbone, clips and words to use.
        rate: How many rows of `features` make a second. By default, it follows from the annotated durations.
        text_model: The image-text model, as "hf:NAME", whose picture embeddings `features` are.
        keep_labels: Videos that have changed but are the same footage, and so keep their labels.
        workers: How many local workers to start. By default, one for each GPU or for every four cores.
        scheduler: The address of a running Dask scheduler, in place of local workers.
        device: "auto", "cpu", "cuda", "cuda:1" and so on.
        precision: "auto", "fp32", "bf16", "fp16" or "int8".
        settings: What `--set` takes, such as {"overlap": 0.8}.
    """
    compute = Compute(workers, scheduler, device, precision)
    require(bool(videos) != bool(features), "Give either --videos or --features.")
    names_recipe = backbone or weights or words or decoder
    require(not (like and names_recipe), "--like brings its own backbone, weights, words and decoder.")
    rules = datasets.get(dataset)
    embedder = Run.load(Path(like)).embedder() if like else None
    word_source: WordSource | None = None
    if embedder:
        word_source = Borrowed(embedder)
    elif words:
        word_source = Named(os.fspath(words))

    if features:
        for_videos = backbone or weights or decoder or settings or keep_labels
        require(not for_videos, "--features are copied as they are. Leave out the options for videos.")
        is_rate_usable = rate is None or LOWEST_RATE <= rate <= HIGHEST_RATE
        require(is_rate_usable, f"--rate must be from 1/600 to {HIGHEST_RATE:,} rows a second.")
        paths = as_paths(features)
        return import_features(rules, paths, as_place(annotations), as_path(out), word_source, rate, text_model)

    assert videos
    require(rate is None, "--rate is for --features. For videos, use --set fps=...")
    require(text_model is None, "--text-model is for --features. For videos, use --backbone hf:NAME.")
    source = DatasetVideos(rules, addresses.parse_given(videos), as_place(annotations))
    extraction = Extraction(source, as_path(out), compute, word_source, as_names(keep_labels))
    if embedder:
        return extraction.like(embedder, settings or {})
    choice = Choice(backbone or rules.backbone, os.fspath(weights) if weights else None, decoder or "pyav")
    return extraction.with_new_recipe(choice, rules.clips, settings or {})
