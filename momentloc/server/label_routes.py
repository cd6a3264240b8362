"""Routes that list and change labels.

The collection is the labels of the kind "collected". The page sends `strict`, and gets status 409 if another tab has
changed those labels first.
"""

import re
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query

from momentloc import MomentlocError
from momentloc.labels.ledger import Draft, HitFacts, ListedLabel
from momentloc.server.answers import ChangeAnswer, LabelAnswer, LabelsAnswer, MoveAnswer, SavedLabelAnswer
from momentloc.server.requests import CollectionMove, LabelExchange, LabelsQuery, NewLabel, UploadedFile
from momentloc.server.responses import TAKES_FILE
from momentloc.server.session import CurrentSession

routes = APIRouter()

QUOTED_NAME_CHARACTERS = 80  # An error message repeats this much of an uploaded file's name.
TIME_DECIMALS = 6  # The page's address keeps as many.
LABEL_FILE_SUFFIX = re.compile(r"\.(csv|tsv|txt|jsonl|json|xlsx|ods)$", re.IGNORECASE)


@routes.get("/labels", tags=["labels"])
def list_labels(query: Annotated[LabelsQuery, Query()], session: CurrentSession) -> LabelsAnswer:
    """List the labels that pass the filters. The newest come first, except that the collection keeps its own order."""
    labels = session.library.labels.ledger.listed(query.kind)
    if query.kind != ["collected"]:
        if query.order != "place":
            labels.sort(key=lambda label: label.id or 0)
        labels.reverse()
    passing = _filtered(labels, query)
    shown = passing[query.first :][: query.top or LabelsQuery().top]
    return LabelsAnswer(
        labels=[LabelAnswer(**asdict(label)) for label in shown],
        count=len(passing),
        total=len(labels),
        splits=sorted({label.split for label in labels} - {""}),
    )


@routes.post("/labels", tags=["labels"])
def add_label(new: NewLabel, session: CurrentSession) -> SavedLabelAnswer:
    """Add a label. One that is already there is not saved twice, and a verdict replaces the opposite one."""
    span = round(new.start, TIME_DECIMALS), round(new.end, TIME_DECIMALS)
    facts = HitFacts(new.hit_track, new.hit_line, new.hit_score, new.hit_confidence)
    draft = Draft(new.video, span, new.sentence, new.kind, None if facts == HitFacts() else facts)
    label, change = session.library.labels.ledger.save(draft, replacing=new.replacing, strict=new.strict)
    assert label.id is not None
    return SavedLabelAnswer(**asdict(change), id=label.id)


@routes.post("/labels/change", tags=["labels"])
def change_labels(exchange: LabelExchange, session: CurrentSession) -> ChangeAnswer:
    """Delete some labels, and restore others that were deleted."""
    change = session.library.labels.ledger.exchange(exchange.delete, exchange.restore, strict=exchange.strict)
    return ChangeAnswer(**asdict(change))


@routes.post("/labels/import", tags=["labels"], **TAKES_FILE)
def import_labels(name: str, contents: UploadedFile, session: CurrentSession) -> ChangeAnswer:
    """Import the file in the request's body. The extension of its `name` gives its format."""
    suffix_match = LABEL_FILE_SUFFIX.search(name)
    if not suffix_match:
        raise MomentlocError("Labels must be a .csv, .tsv, .json, .jsonl, .xlsx or .ods file.")

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, f"labels{suffix_match[0]}")
        path.write_bytes(contents)
        try:
            imported = session.library.labels.import_file(path)
        except MomentlocError as error:
            # The user knows the file by its own name, and not by that of our copy.
            raise MomentlocError(str(error).replace(str(path), name[:QUOTED_NAME_CHARACTERS])) from error
    return ChangeAnswer(added=[label.id for label in imported], deleted=[])


@routes.post("/collection/move", tags=["collection"])
def move_collected(move: CollectionMove, session: CurrentSession) -> MoveAnswer:
    """Move a collected moment to another place."""
    return MoveAnswer(steps=session.library.labels.ledger.move(move.id, int(move.steps)))


@routes.post("/collection/clear", tags=["collection"])
def clear_collection(session: CurrentSession) -> ChangeAnswer:
    """Delete every collected moment."""
    return ChangeAnswer(**asdict(session.library.labels.ledger.clear_collection()))


def _filtered(labels: list[ListedLabel], query: LabelsQuery) -> list[ListedLabel]:
    if query.sentence is not None:
        sentence = " ".join(query.sentence.split())
        labels = [label for label in labels if label.sentence == sentence]
    if videos := set(query.video):
        labels = [label for label in labels if label.video in videos]
    if query.verdict:
        labels = [label for label in labels if label.kind == query.verdict]
    if query.split:
        labels = [label for label in labels if label.split == query.split]
    for word in query.match.casefold().split():
        labels = [label for label in labels if word in f"{label.sentence} {label.video}".casefold()]
    return labels
