"""Routes for labels, the collection and downloads."""

import re
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from flask import Blueprint, Response, abort, request, send_file

import momentloc
from momentloc import Moment, MomentlocError
from momentloc.server import body
from momentloc.server.session import count, optional, required, seconds, session

routes = Blueprint("editing", __name__)

PAGE = 100
EXPORTS = ("csv", "json", "srt", "edl", "xml", "otio")
LABEL_FILES = re.compile(r"\.(csv|tsv|txt|jsonl|json|xlsx|ods)$", re.IGNORECASE)


@routes.get("/api/labels")
def labels() -> dict[str, Any]:
    """The newest first, but a collection in its order. `sentence` and `video` narrow them."""
    kinds, library = request.args.getlist("kind") or ["accepted", "rejected"], session().library
    sentence, video = optional("sentence", lambda text: " ".join(text.split())), optional("video", str)
    found = [
        label
        for kind in kinds
        for label in library.labels.all(kind)
        if sentence in (None, label.sentence) and video in (None, label.video)
    ]
    found.sort(key=lambda label: label.id, reverse=kinds != ["collected"])
    return {"labels": [asdict(label) for label in found[: optional("top", count) or PAGE]], "count": len(found)}


@routes.post("/api/labels")
def add_label() -> dict[str, Any]:
    """`added` and `deleted` are what undoing it must reverse."""
    video = body.text("video")
    start = round(body.seconds("start"), 3)
    end = round(body.seconds("end"), 3)
    sentence = body.text("sentence", default="")
    kind = body.text("kind", default="accepted")
    old = body.optional_id("replacing")
    labels = session().library.labels
    known = labels.all(kind)
    label = labels.add(video, start, end, sentence, kind, replacing=old)
    return {"added": [] if label in known else [label.id], "deleted": [] if old is None else [old]}


@routes.post("/api/labels/change")
def change_labels() -> dict[str, Any]:
    delete = body.ids("delete")
    restore = body.ids("restore")
    session().library.labels.change(delete=delete, restore=restore)
    return {"added": restore, "deleted": delete}


@routes.post("/api/labels/import")
def import_labels() -> dict[str, Any]:
    """Only the extension of the file's name is used."""
    name = required("name", str)
    suffix = LABEL_FILES.search(name) or abort(400, "Labels must be a .csv, .tsv, .json, .jsonl, .xlsx or .ods file.")
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, f"labels{suffix[0]}")).write_bytes(request.get_data())
        try:
            return {"added": [label.id for label in session().library.labels.import_file(path)], "deleted": []}
        except MomentlocError as error:
            abort(400, str(error).replace(str(path), name[:80]))


@routes.get("/download/labels")
def download_labels() -> Response:
    def write(folder: Path) -> list[Path]:
        session().library.labels.export_file(folder / "annotations.csv")
        return [folder / "annotations.csv"]

    return _download(write)


@routes.get("/download/clip")
def download_clip() -> Response:
    moment = _moment(required("video", str), required("start", seconds), required("end", seconds))
    return _download(lambda folder: momentloc.cut([moment], folder, sentence=request.args.get("sentence", "")))


@routes.get("/download/collection")
def download_collection() -> Response:
    kind, collected = required("format", str), session().library.labels.all("collected")
    if not collected or kind not in ("clips", *EXPORTS):
        abort(400, f"Collect some moments, and choose clips or one of {', '.join(EXPORTS)}.")
    moments, sentences = [_moment(each.video, *each.moments[0]) for each in collected], [x.sentence for x in collected]
    if kind == "clips":
        return _download(lambda folder: momentloc.cut(moments, folder, sentence=sentences))
    return _download(lambda folder: momentloc.export(moments, folder / f"collection.{kind}", sentence=sentences))


@routes.get("/download/transcript")
def download_transcript() -> Response:
    lines = session().library.transcript(required("video", str))
    return _download(lambda folder: momentloc.export(lines, folder / "transcript.srt"))


def _moment(video: str, start: float, end: float) -> Moment:
    return Moment(video, start, end, 0, session().library.path_of(video))


def _download(write: Callable[[Path], Sequence[Path]]) -> Response:
    """Several files come as one archive. An open file outlives its folder."""
    with tempfile.TemporaryDirectory() as scratch:
        path, *others = written = write(Path(scratch))
        if others:
            with zipfile.ZipFile(path := Path(scratch, "collection.zip"), "w") as archive:
                for file in written:
                    archive.write(file, file.name)
        return send_file(path.open("rb"), as_attachment=True, download_name=re.sub(r"[\x00-\x1f]", " ", path.name))
