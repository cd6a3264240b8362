"""Move a store's speech to another sentence encoder, from the lines that it holds. No video is opened.

The new rows are saved beside the old, under another track's name, and replace them all in one transaction. So a kill
loses only the videos in hand, and a search never meets the vectors of two encoders.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from momentloc.batches import batches
from momentloc.encoders.speech.meaning import SentenceEncoder
from momentloc.moments import TimedRows
from momentloc.progress import Progress, counted
from momentloc.store.records import SPEECH, Rows
from momentloc.store.shards import Features, write_shard
from momentloc.store.writer import Writer

log = logging.getLogger(__name__)
WAITING_TRACK = "renewed speech"
SHARD_LINES = 1000  # a shard takes no more videos once it has this many


def renew(writer: Writer, model: str) -> None:
    """Does nothing to a store that has no speech, or that has this model's."""
    recipe = writer.facts().tracks.get(SPEECH)
    if not recipe or recipe["meaning"] == model:
        return
    spoken = [rows for rows in writer.rows(SPEECH).values() if rows.row_count]
    marks = {content: rows.mark for content, rows in writer.rows(WAITING_TRACK).items()}
    if due := [rows for rows in spoken if marks.get(rows.content) != _mark(rows, model)]:
        _embed(due, model, writer)

    waiting = writer.rows(WAITING_TRACK)
    renewed = [
        replace(old, shard=waiting[old.content].shard, first_row=waiting[old.content].first_row) for old in spoken
    ]
    with writer.transaction():
        writer.drop_rows([*spoken, *waiting.values()])  # and with them, their places in the search index
        writer.put_rows(renewed)
        writer.follow_track(SPEECH, recipe | {"meaning": model})


def _mark(old: Rows, model: str) -> str:
    """Differs if the lines have been replaced since a renewal was interrupted, since new lines get a new shard."""
    return f"{model} {old.shard}"


def _embed(videos: Sequence[Rows], model: str, writer: Writer) -> None:
    line_count = sum(rows.row_count for rows in videos)
    log.info("Embedding %s again with %s. Nothing is transcribed", counted(line_count, "line"), model.partition("@")[0])
    encoder = SentenceEncoder(model)
    with Progress("Embedding speech again, video", len(videos)) as progress:
        for members in batches(videos, lambda rows: rows.row_count, SHARD_LINES):
            features = []
            for old in members:
                said = writer.lines(SPEECH).read(old.content)
                passages = [" ".join(each.text for each in said[line.position : line.last + 1]) for line in said]
                seconds = np.array([(line.start, line.end) for line in said])  # [lines, 2]
                rows = TimedRows(encoder.embed(passages), seconds, step_count=len(said), step_seconds=1)
                features.append(Features(old.content, rows, old.duration, mark=_mark(old, model)))
                progress.advance()
            writer.replace_rows(write_shard(writer.path, features, WAITING_TRACK))
