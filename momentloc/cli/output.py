"""Functions that print each kind of result to the terminal, as text or as JSON.

Every command imports this module, even for `--help`. So the modules that need NumPy are imported where they are used.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from momentloc.kinds import PHOTO
from momentloc.progress import abridged, counted, timestamp
from momentloc.results import (
    LIKELY,
    Baselines,
    Comparison,
    FindAllScores,
    Heading,
    Intervals,
    ListedRun,
    OccurrenceScores,
    RunSummary,
    ScorerScores,
    Scores,
    StoreSummary,
    Table,
)

if TYPE_CHECKING:
    from momentloc.moments import Moment

Result = TypeVar("Result")

METRICS_IN_A_BLOCK = 9  # This many columns of scores fit across a terminal.
LISTED_SENTENCES = 12
SENTENCE_CHARACTERS = 40  # A longer sentence is cut short, so that its row fits.
# Control characters other than the newline, and the surrogates that stand for undecodable bytes.
UNPRINTABLE = r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]"


def printable(text: str) -> str:
    """Replace the terminal escapes and undecodable bytes that file names and sentences may hold."""
    return re.sub(UNPRINTABLE, "\N{REPLACEMENT CHARACTER}", text)


def say(text: str) -> None:
    """Print text that is made safe for a terminal."""
    click.echo(printable(text))


def as_json(result: object) -> None:
    """Print a result as one line of JSON."""
    click.echo(json.dumps(result))


def emit(result: Result, wants_json: bool, as_text: Callable[[Result], None]) -> None:
    """Print a result as JSON if that is wanted, and otherwise with `as_text`."""
    if wants_json:
        as_json(result)
    else:
        as_text(result)


def columns(rows: Sequence[Sequence[str]]) -> None:
    """Print rows with the first column aligned left and the others right. No cell is wrapped or cut."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *values in rows:
        cells = [name.ljust(widths[0])]
        for value, width in zip(values, widths[1:], strict=True):
            cells.append(value.rjust(width))
        say("  ".join(cells).rstrip())


def scorer_scores(result: ScorerScores) -> None:
    """Print a scorer's metrics, above those of its controls."""
    annotated = counted(result["annotated_queries"], "query")
    _print_heading(result, f"{result['queries']:,} of {annotated}")

    name = result["model"]
    if result["epoch"]:
        name += f", epoch {result['epoch']}"
    rows = _score_rows(name, result)
    if "unseen" in result:
        rows.append(_metrics_row("unseen videos only", result["unseen"]))
    rows.append(_metrics_row("clips shuffled", result["shuffled"]))
    rows.extend(_prior_rows(result))
    _print_in_blocks(rows)
    if "find_all" in result:
        say("")
        find_all_scores(result["find_all"])


def find_all_scores(result: FindAllScores) -> None:
    """Print how well every occurrence was found: overall, and for the sentences that have the most labels."""
    sentences = result["sentences"]
    footage = f"{counted(result['videos'], 'video')} ({60 * result['hours']:,.1f} min)"
    header = ["", "moments", "AP"]
    if result["min_confidence"] is None:
        threshold = "these hits have no confidence, so there is only AP"
    else:
        threshold = f"a match has a confidence of {100 * result['min_confidence']:g}% or more"
        header += ["precision", "recall", "false alarms/h"]
    say(f"Finding all: {counted(len(sentences), 'sentence')} in {footage}; {threshold}")

    rows = [header, _occurrence_row("all sentences", result)]
    for scores in sentences[:LISTED_SENTENCES]:
        rows.append(_occurrence_row(f"  {_shortened(scores['sentence'])}", scores))
    columns(rows)
    if len(sentences) > LISTED_SENTENCES:
        say(f"  and {len(sentences) - LISTED_SENTENCES:,} more, which --json lists")
    say("Scores are percentages. A hit that overlaps no label is a false alarm, even if the thing is there.")


def file_scores(result: Scores) -> None:
    """Print the metrics of a file of predictions."""
    _print_heading(result, counted(result["queries"], "query"))
    rows = _score_rows("predictions", result)
    rows.extend(_prior_rows(result))
    _print_in_blocks(rows)


def baselines(result: Baselines) -> None:
    """Print the metrics of the baselines, which need no trained model."""
    _print_heading(result, counted(result["queries"], "query"))
    rows = [
        _header_row(result["ceiling"]),
        *_prior_rows(result),
        _metrics_row("ceiling", result["ceiling"]),
        _metrics_row("whole video", result["whole-video"]),
    ]
    columns(rows)


def comparison(result: Comparison) -> None:
    """Print the metrics of two sides, their difference, and its significance."""
    first_run_count, second_run_count = result["runs"]
    if first_run_count > 1 or second_run_count > 1:
        method = f"resampling the videos, and the {first_run_count} and {second_run_count} runs"
    else:
        method = "a paired permutation test over videos"
    say(f"{counted(result['queries'], 'query')}; p is from {method}")

    p_values = [f"{p:.4f}" for p in result["p"].values()]
    rows = [
        _header_row(result["first"]),
        _metrics_row("first", result["first"]),
        _metrics_row("second", result["second"]),
        _metrics_row("difference", result["difference"]),
        _interval_row(result["interval"]),
        ["p", *p_values],
    ]
    columns(rows)


def table(result: Table) -> None:
    """Print a table of runs. Its query sets go one under another, because a terminal is narrow."""
    from momentloc.experiments.sweeps import table_formats

    for query_set, metrics in result["columns"].items():
        rows = [row for row in result["rows"] if query_set in row["cells"]]
        part = Table(columns={query_set: metrics}, rows=rows, notes=[])
        columns(table_formats.grid(part))
    for note in result["notes"]:
        say(note)


def runs(listed: Sequence[ListedRun]) -> None:
    """Print one row for each run."""
    rows = [["", "seed", "epochs", "best", "val mIoU", "path"]]
    for entry in listed:
        epochs = str(entry["epochs"])
        if not entry["finished"]:
            epochs += " so far"
        mean_iou = entry["val"].get("mIoU", "")
        rows.append([entry["name"], str(entry["seed"]), epochs, str(entry["best_epoch"]), str(mean_iou), entry["path"]])
    columns(rows)


def store(result: StoreSummary, detail: bool = True) -> None:
    """Print what a store holds. With `detail`, add its recipe and each video that gave trouble."""
    say(f"Store {result['path']} ({result['dataset']})")
    say(f"  videos   {_describe_videos(result)}")
    if result["recordings"]:
        say(f"  sound    {_describe_recordings(result)}")
    if result["photos"]:
        say(f"  photos   {len(result['photos']):,}")
    say(f"  queries  {_describe_queries(result)}")

    videos_by_speech_source = Counter(result["speech"].values())
    if videos_by_speech_source:
        sources = [f"{count:,} from {source}" for source, count in videos_by_speech_source.items()]
        say(f"  speech   {', '.join(sources)}")
    if line_counts := result["text"].values():
        say(f"  text     {counted(sum(line_counts), 'line')} in the {counted(len(line_counts), 'file')} read")
    set_aside = result["set_aside"]
    if set_aside:
        label_count = sum(set_aside.values())
        names = abridged(list(set_aside), 3)
        say(f"  labels   {label_count:,} set aside; other footage now has the name {names}")
    if result["excluded"]:
        say(f"  excluded {', '.join(result['excluded'])}")

    if detail:
        _print_fields("Recipe", result["recipe"])
        _print_fields("Salvaged, and the seconds lost", result["salvaged"])
        _print_fields("Failed", result["failed"])
        _print_fields("Damaged", result.get("damaged", {}))


def run(result: RunSummary) -> None:
    """Print how a run was trained. A run that `adapt` made has a verdict, and only that is printed."""
    if result["verdict"]:
        say(result["verdict"])
        return

    history = result["history"]
    seconds = sum(epoch["seconds"] for epoch in history)
    epochs = counted(len(history), "epoch")
    say(f"{result['model']} on {result['dataset']}: {epochs} in {seconds:,.0f} s, {result['precision']}")
    if result["command"]:
        say(f"momentloc {result['version']}: {result['command']}")
    _print_fields("Imported from", result["imported_from"] or {})
    best_epoch = result["best_epoch"]
    if best_epoch:
        _print_fields(f"Validation at the best epoch, {best_epoch}", history[best_epoch - 1]["val"])
    _print_fields("Settings", result["config"] | result["training"])
    _print_fields("Recipe", result["recipe"])


def moments(found: Sequence["Moment"], clips: Sequence[Path], match: bool | None) -> None:
    """Print ranked hits. If `clips` were cut, each hit shows its clip in place of its video.

    `match` says whether any hit is likely, and is None where nothing measures that.
    """
    if not found:
        say("No video passes the filters, or those words are never said or shown, or not all at one time.")
    elif match is False:
        say("No match: nothing is likely. The nearest moments:")
    for rank, moment in enumerate(found, 1):
        times = f"{timestamp(moment.start)} - {timestamp(moment.end)}"
        if moment.kind == PHOTO:
            times = PHOTO.ljust(len(times))
        merit = f"score {moment.score:.3f}" if moment.confidence is None else f"confidence {moment.confidence:4.0%}"
        video = moment.path or moment.video
        location = clips[rank - 1] if clips else video
        fits_throughout = moment.throughout and (moment.confidence is None or moment.confidence >= LIKELY)
        note = "  (fits most of the video)" if fits_throughout else ""
        say(f"{rank:2}. {times}  {merit}  {location}{note}")
        if moment.line:
            verb = "shown" if moment.track == "text" else "said"
            say(f'    {verb}: "{moment.line}"')


def transcript(lines: Sequence["Moment"]) -> None:
    """Print each spoken line after the time at which it starts."""
    for line in lines:
        say(f"{timestamp(line.start)}  {line.line}")


def _describe_videos(summary: StoreSummary) -> str:
    others = {*summary["recordings"], *summary["photos"]}
    videos = [described for video, described in summary["videos"].items() if video not in others]
    minutes = sum(video["duration"] for video in videos) / 60
    clip_count = sum(video["clips"] for video in videos)
    stored = f"{len(videos):,} ({minutes:,.1f} min, {counted(clip_count, 'clip')})"
    return f"{stored}; {len(summary['missing']):,} missing, {len(summary['failed']):,} failed"


def _describe_recordings(summary: StoreSummary) -> str:
    minutes = sum(summary["videos"][video]["duration"] for video in summary["recordings"]) / 60
    stored = f"{counted(len(summary['recordings']), 'recording')} ({minutes:,.1f} min)"
    wordless = summary["without_speech"]
    return f"{stored}; no speech in {abridged(wordless, 3)}" if wordless else stored


def _describe_queries(summary: StoreSummary) -> str:
    if not summary["queries"]:
        return "none"
    splits = []
    for split, stored_count in summary["queries"].items():
        annotated_count = summary["annotated_queries"].get(split, stored_count)
        splits.append(f"{split} {stored_count:,} of {annotated_count:,}")
    return f"{', '.join(splits)}; {summary['unknown_word_share']:.2%} unknown words"


def _print_heading(result: Heading, queries: str) -> None:
    say(f"{result['dataset']} {result['split']}: {queries}; {result['convention']}")


def _print_in_blocks(rows: Sequence[Sequence[str]]) -> None:
    """Print rows of scores, the first being the header, in blocks of columns that fit a terminal.

    A baseline's row may be short, because the last metrics need saliency scores. Such a row is padded in the block
    where it ends, and left out of later blocks.
    """
    column_count = len(rows[0])
    for first in range(1, column_count, METRICS_IN_A_BLOCK):
        stop = min(first + METRICS_IN_A_BLOCK, column_count)
        block = []
        for row in rows:
            values = row[first:stop]
            if values:
                padding = [""] * (stop - first - len(values))
                block.append([row[0], *values, *padding])
        columns(block)


def _print_fields(title: str, values: Mapping[str, Any]) -> None:
    """Print a title over the names and values that are not empty, or nothing if they all are."""
    shown = {name: value for name, value in values.items() if value not in ("", {})}
    if not shown:
        return
    say(title)
    name_width = max(len(name) for name in shown)
    for name, value in shown.items():
        say(f"  {name.ljust(name_width)}  {value}")


def _score_rows(name: str, result: Scores) -> list[list[str]]:
    return [
        _header_row(result["metrics"]),
        _metrics_row(name, result["metrics"]),
        _interval_row(result["interval"]),
    ]


def _prior_rows(result: Scores | Baselines) -> list[list[str]]:
    """Return the prior's row, or no row if the result has no prior."""
    prior = result.get("prior")
    if not prior:
        return []
    return [_metrics_row("prior (no video)", prior)]


def _occurrence_row(name: str, scores: OccurrenceScores) -> list[str]:
    row = [name, f"{scores['moments']:,}", f"{scores['average_precision']:.2f}"]
    if passed := scores["at_threshold"]:
        precision = "-" if passed["precision"] is None else f"{passed['precision']:.2f}"
        row += [precision, f"{passed['recall']:.2f}", f"{passed['false_alarms_per_hour']:,.2f}"]
    return row


def _shortened(sentence: str) -> str:
    if len(sentence) <= SENTENCE_CHARACTERS:
        return sentence
    return sentence[: SENTENCE_CHARACTERS - len("...")] + "..."


def _header_row(metrics: Mapping[str, float]) -> list[str]:
    return ["", *metrics]


def _metrics_row(name: str, metrics: Mapping[str, float]) -> list[str]:
    cells = [f"{value:.2f}" for value in metrics.values()]
    return [name, *cells]


def _interval_row(intervals: Intervals) -> list[str]:
    cells = [f"{low:.1f} to {high:.1f}" for low, high in intervals.values()]
    return ["  95% interval", *cells]
