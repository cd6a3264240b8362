"""Ask one question, exactly as the command of the same name does. For many questions, open a library once."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from momentloc.api import exports, scorers
from momentloc.api.arguments import AnyPath, Paths, as_names, as_path, as_paths
from momentloc.datasets.base import VIDEO_SUFFIXES
from momentloc.errors import explained, require
from momentloc.exports import moment_files
from momentloc.kinds import RECORDING_SUFFIXES
from momentloc.moments import Moment
from momentloc.results import LIKELY, Hit, Hits
from momentloc.retrieval import default_scorer, several
from momentloc.retrieval.conditions import Phrases
from momentloc.retrieval.filters import Filter
from momentloc.retrieval.library import Library
from momentloc.scoring import confidence
from momentloc.scoring.loaded_scorer import LoadedScorer
from momentloc.store.reader import Store
from momentloc.store.records import SPEECH

log = logging.getLogger(__name__)


@explained()
def search(
    sentence: str | None = None,
    *,
    image: AnyPath | None = None,
    said: Phrases = (),
    shown: Phrases = (),
    without: Phrases = (),
    store: Paths | None = None,
    run: AnyPath | None = None,
    zero_shot: bool = False,
    top: int = 5,
    find_all: bool = False,
    min_confidence: float | None = None,
    seconds: float | None = None,
    per_video: int | None = None,
    where: Filter | None = None,
    track: str | None = None,
    exact: bool = False,
    cut: AnyPath | None = None,
    pad_seconds: float = 0,
    export: AnyPath | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Hits:
    """Find the moments of a whole store, and return what `search --json` prints.

    Args:
        sentence: What to find. It may be left out if `said` or `shown` is given.
        image: In place of a sentence, a picture that the moments should look like.
        said: Words, or a topic, that must be spoken at the same time. With several, all must be.
        shown: Words that must be on screen at the same time.
        without: Sentences that describe what must not be seen.
        store: One, or several to rank together. By default, the run's own, or else the latest under ./work.
        run: By default, the store's default scorer.
        zero_shot: Whether to use no run, but the image-text model itself.
        top: How many moments to return, from 1 to 1,000.
        find_all: Whether to return every likely moment, in place of the `top` best.
        min_confidence: As `find_all`, but with this least confidence in place of 0.5.
        seconds: How long each moment in pictures is to be. By default, the scorer chooses.
        per_video: How many of them may come from one video. By default, any number.
        where: Which videos to look in. By default, all.
        track: The only track in which to look for the sentence: "pictures", "speech" or "text". By default, all.
        exact: Whether to scan a large library whole for a sentence, without its index.
        cut: A folder in which to save each moment as a clip.
        pad_seconds: How much to add at each end of a clip.
        export: A file to write the moments to, as `momentloc.export` does.
        device: "auto", "cpu", "cuda", "cuda:1" and so on.
        precision: "auto", "fp32", "bf16", "fp16", or "int8" for the backbone.
    """
    if sentence is None and image is None and (said or shown or without):
        sentence = ""
    require(isinstance(sentence, str) if image is None else sentence is None, "Give either one sentence or an image.")
    require(image is None or not (said or shown or without), "An image cannot be combined with other conditions.")
    if find_all and min_confidence is None:
        min_confidence = LIKELY
    require(image is None or min_confidence is None, "Hits for an image have no confidence. Ask for the top ones.")
    _check_outputs(export, pad_seconds)

    def ask(library: Library) -> list[Moment]:
        if not library.locator.scores_compare_across_videos:
            model = library.locator.model
            log.warning("%s scores do not compare across videos, so this order is rough. Train --model span", model)
        options: dict[str, Any] = {"per_video": per_video, "where": where, "seconds": seconds}
        if image is not None:
            return library.search_image(image, top, **options)
        options |= {"track": track, "exact": exact, "said": said, "shown": shown, "without": without}
        if min_confidence is None:
            return library.search(str(sentence), top, **options)
        return library.find_all(str(sentence), min_confidence, **options)

    paths = {path.resolve(): path for path in as_paths(store or [])}.values() or [None]
    opened = [default_scorer.open_meant(as_path(run), path, zero_shot, device, precision) for path in paths]
    model = ", ".join(dict.fromkeys(scorer.name for scorer, _ in opened))
    caption = sentence or ", ".join([*as_names(said), *as_names(shown)])
    if image is not None:
        caption = f"like {Path(image).name}"
    if len(opened) == 1:
        return _deliver(ask(Library(*opened[0])), caption, model, cut, pad_seconds, export, min_confidence)

    hits = _best_of_several(opened, ask, bool(said or shown or without), top, min_confidence)
    result = _deliver([hit.moment for hit in hits], caption, model, cut, pad_seconds, export, min_confidence)
    for record, hit in zip(result["moments"], hits, strict=True):
        record["store"] = str(hit.store)
    return result


def _best_of_several(
    opened: Sequence[tuple[LoadedScorer, Store]],
    ask: Callable[[Library], list[Moment]],
    has_conditions: bool,
    top: int,
    min_confidence: float | None,
) -> list[several.StoreHit]:
    hits = several.ranked(opened, ask, has_conditions)
    if min_confidence is None:
        return hits[:top]
    return [hit for hit in hits if (hit.moment.confidence or 0) >= min_confidence]


@explained()
def locate(
    video: AnyPath,
    sentence: str,
    *,
    run: AnyPath | None = None,
    zero_shot: bool = False,
    store: AnyPath | None = None,
    top: int = 5,
    seconds: float | None = None,
    cut: AnyPath | None = None,
    pad_seconds: float = 0,
    export: AnyPath | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Hits:
    """Find the moments of one video file, and return what `locate --json` prints.

    Args:
        video: Its file. It need not be in any store.
        sentence: What to find.
        run: By default, the store's default scorer.
        zero_shot: Whether to use no run, but the image-text model itself.
        store: The store whose model or default scorer to use. By default, the latest under ./work.
        top: How many moments to return, from 1 to 1,000.
        seconds: How long each moment is to be. By default, the scorer chooses.
        cut: A folder in which to save each moment as a clip.
        pad_seconds: How much to add at each end of a clip.
        export: A file to write the moments to, as `momentloc.export` does.
        device: "auto", "cpu", "cuda", "cuda:1" and so on.
        precision: "auto", "fp32", "bf16", "fp16", or "int8" for the backbone.
    """
    _check_outputs(export, pad_seconds)
    choice = default_scorer.meant(as_path(run), as_path(store), zero_shot)
    if not choice.zero_shot:
        locator = scorers.load_run(choice.run, device=device, precision=precision)
    elif choice.store:
        locator = scorers.open_library(choice.store, device=device, precision=precision).locator
    else:
        locator = scorers.load_zero_shot(device=device, precision=precision)
    moments = locator.locate(video, sentence, top, seconds=seconds)
    return _deliver(moments, sentence, locator.model, cut, pad_seconds, export)


@explained()
def transcript(video: str, *, store: AnyPath | None = None, export: AnyPath | None = None) -> list[Moment]:
    """Return each line that is said in one video, in order.

    Args:
        video: Its id, with or without its file's extension.
        store: By default, the latest under ./work.
        export: An .srt, .csv or .json file to write the lines to.
    """
    opened = Store.open(as_path(store))
    no_speech = f"The store has no speech for {video}. Run `index --speech`, if you have not."
    require(opened.has_rows(SPEECH), no_speech)
    library = scorers.open_library(opened.path)
    stem, suffix = os.path.splitext(video)
    is_file_name = video not in library.durations and suffix.lower() in {*VIDEO_SUFFIXES, *RECORDING_SUFFIXES}
    video = stem if is_file_name else video
    lines = library.transcript(video)
    was_heard = opened.entry(video).name.content in opened.marks(SPEECH)
    require(lines, f"No speech was found in {video}." if was_heard else no_speech)
    if export:
        exports.export(lines, export)
    return lines


def _check_outputs(export: AnyPath | None, pad_seconds: float) -> None:
    """Mistakes are refused before the work."""
    moment_files.check_padding(pad_seconds)
    if export:
        moment_files.check(Path(export))


def _deliver(
    moments: Sequence[Moment],
    sentence: str,
    model: str,
    cut: AnyPath | None,
    pad_seconds: float,
    export: AnyPath | None,
    min_confidence: float | None = None,
) -> Hits:
    if export:
        exports.export(moments, export, sentence=sentence)
    hits = [cast(Hit, asdict(moment)) for moment in moments]
    if cut:
        for hit, clip in zip(hits, exports.cut(moments, cut, sentence=sentence, pad_seconds=pad_seconds), strict=True):
            hit["clip"] = str(clip)
    return {"moments": hits, "match": confidence.is_match(moments, min_confidence), "model": model}
