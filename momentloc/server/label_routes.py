"""Routes that list and change labels.

The collection is the labels of the kind "collected". A route that changes labels answers with the ids that it `added`
and `deleted`, so that the page can undo the change. The page sends `strict`, and gets status 409 if another tab has
changed those labels first.
"""

import re
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from flask import Blueprint, abort, request

from momentloc import MomentlocError
from momentloc.labels.ledger import Draft, HitFacts, Ledger, ListedLabel
from momentloc.server import body
from momentloc.server.parameters import as_count, optional, required
from momentloc.server.session import current_session

routes = Blueprint("labels", __name__)

DEFAULT_LABEL_COUNT = 100  # A list has at most this many labels, unless the request gives `top`.
QUOTED_NAME_CHARACTERS = 80  # An error message repeats this much of an uploaded file's name.
TIME_DECIMALS = 6  # The page's address keeps as many.
LABEL_FILE_SUFFIX = re.compile(r"\.(csv|tsv|txt|jsonl|json|xlsx|ods)$", re.IGNORECASE)


@routes.get("/api/labels")
def list_labels() -> dict[str, Any]:
    """List the labels of each `kind` that pass the filters. `total` and `splits` are of all that have those kinds.

    The newest come first, except that the collection keeps its own order. With `order=place`, a correction comes
    where its original did.
    """
    kinds = request.args.getlist("kind") or ["accepted", "rejected"]
    labels = _ledger().listed(kinds)
    if kinds != ["collected"]:
        if request.args.get("order") != "place":
            labels.sort(key=lambda label: label.id or 0)
        labels.reverse()
    passing = _filtered(labels)
    top = optional("top", as_count) or DEFAULT_LABEL_COUNT
    return {
        "labels": [asdict(label) for label in passing[:top]],
        "count": len(passing),
        "total": len(labels),
        "splits": sorted({label.split for label in labels} - {""}),
    }


@routes.post("/api/labels")
def add_label() -> dict[str, Any]:
    """Add a label, in place of the one whose id is `replacing` if that is given. `id` is the saved label's."""
    video = body.text("video")
    start = round(body.seconds("start"), TIME_DECIMALS)
    end = round(body.seconds("end"), TIME_DECIMALS)
    sentence = body.text("sentence", default="")
    kind = body.text("kind", default="accepted")
    draft = Draft(video, (start, end), sentence, kind, _requested_hit())
    label, change = _ledger().save(draft, replacing=body.optional_id("replacing"), strict=body.switch("strict"))
    return asdict(change) | {"id": label.id}


@routes.post("/api/labels/change")
def change_labels() -> dict[str, Any]:
    """Delete some labels, and restore others that were deleted."""
    change = _ledger().exchange(body.ids("delete"), body.ids("restore"), strict=body.switch("strict"))
    return asdict(change)


@routes.post("/api/collection/move")
def move_collected() -> dict[str, int]:
    """Move a collected moment by some `steps`, and answer how many it went before it met an end."""
    label_id = body.optional_id("id")
    steps = body.optional_number("steps")
    if label_id is None or steps is None:
        abort(400, "Give id and steps.")
    return {"steps": _ledger().move(label_id, int(steps))}


@routes.post("/api/collection/clear")
def clear_collection() -> dict[str, Any]:
    """Delete every collected moment."""
    return asdict(_ledger().clear_collection())


@routes.post("/api/labels/import")
def import_labels() -> dict[str, Any]:
    """Import the file in the request's body. Only the extension of its `name` ever becomes part of a path."""
    name = required("name", str)
    suffix_match = LABEL_FILE_SUFFIX.search(name)
    if not suffix_match:
        abort(400, "Labels must be a .csv, .tsv, .json, .jsonl, .xlsx or .ods file.")

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, f"labels{suffix_match[0]}")
        path.write_bytes(request.get_data())
        try:
            imported = current_session().library.labels.import_file(path)
        except MomentlocError as error:
            # The user knows the file by its own name, and not by that of our copy.
            message = str(error).replace(str(path), name[:QUOTED_NAME_CHARACTERS])
            abort(400, message)
    return {"added": [label.id for label in imported], "deleted": []}


def _ledger() -> Ledger:
    return current_session().library.labels.ledger


def _filtered(labels: list[ListedLabel]) -> list[ListedLabel]:
    """Keep those of one `sentence`, `verdict` or `split`, of some `video`s, or with each word of `match`."""
    sentence = optional("sentence", _collapse_whitespace)
    if sentence is not None:
        labels = [label for label in labels if label.sentence == sentence]
    if videos := set(request.args.getlist("video")) - {""}:
        labels = [label for label in labels if label.video in videos]
    if verdict := optional("verdict", str):
        labels = [label for label in labels if label.kind == verdict]
    if split := optional("split", str):
        labels = [label for label in labels if label.split == split]
    for word in request.args.get("match", "").casefold().split():
        labels = [label for label in labels if word in f"{label.sentence} {label.video}".casefold()]
    return labels


def _requested_hit() -> HitFacts | None:
    facts = HitFacts(
        track=body.text("hit_track", default=HitFacts.track),
        line=body.text("hit_line", default="") or None,
        score=body.optional_number("hit_score") or 0,
        confidence=body.optional_number("hit_confidence"),
    )
    return None if facts == HitFacts() else facts


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())
