"""Routes that list, change and download labels, and download clips and transcripts.

The collection is the labels of the kind "collected". A route that changes labels answers with the ids that it `added`
and `deleted`, so that the page can undo the change.
"""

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
from momentloc.server.parameters import as_count, as_seconds, optional, required
from momentloc.server.session import current_session

routes = Blueprint("labels", __name__)

DEFAULT_LABEL_COUNT = 100  # A list has at most this many labels, unless the request gives `top`.
QUOTED_NAME_CHARACTERS = 80  # An error message repeats this much of an uploaded file's name.
EXPORT_FORMATS = ("csv", "json", "srt", "edl", "xml", "otio")
LABEL_FILE_SUFFIX = re.compile(r"\.(csv|tsv|txt|jsonl|json|xlsx|ods)$", re.IGNORECASE)
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")


@routes.get("/api/labels")
def list_labels() -> dict[str, Any]:
    """List the labels of each `kind`, or only those of one `sentence` or `video`.

    The newest come first, except that the collection keeps the order in which it was collected.
    """
    library = current_session().library
    kinds = request.args.getlist("kind") or ["accepted", "rejected"]
    sentence = optional("sentence", _collapse_whitespace)
    video = optional("video", str)

    labels = []
    for kind in kinds:
        labels.extend(library.labels.all(kind))
    if sentence is not None:
        labels = [label for label in labels if label.sentence == sentence]
    if video is not None:
        labels = [label for label in labels if label.video == video]

    newest_first = kinds != ["collected"]
    labels.sort(key=lambda label: label.id, reverse=newest_first)
    top = optional("top", as_count) or DEFAULT_LABEL_COUNT
    return {"labels": [asdict(label) for label in labels[:top]], "count": len(labels)}


@routes.post("/api/labels")
def add_label() -> dict[str, Any]:
    """Add a label, in place of the one whose id is `replacing` if that is given."""
    video = body.text("video")
    start = round(body.seconds("start"), 3)
    end = round(body.seconds("end"), 3)
    sentence = body.text("sentence", default="")
    kind = body.text("kind", default="accepted")
    replaced_id = body.optional_id("replacing")

    editor = current_session().library.labels
    labels_before = editor.all(kind)
    label = editor.add(video, start, end, sentence, kind, replacing=replaced_id)
    added = [] if label in labels_before else [label.id]
    deleted = [] if replaced_id is None else [replaced_id]
    return {"added": added, "deleted": deleted}


@routes.post("/api/labels/change")
def change_labels() -> dict[str, Any]:
    """Delete some labels, and restore others that were deleted."""
    delete = body.ids("delete")
    restore = body.ids("restore")
    current_session().library.labels.change(delete=delete, restore=restore)
    return {"added": restore, "deleted": delete}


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


@routes.get("/download/labels")
def download_labels() -> Response:
    """Send the labels as CSV."""

    def write(folder: Path) -> list[Path]:
        path = folder / "annotations.csv"
        current_session().library.labels.export_file(path)
        return [path]

    return _download(write)


@routes.get("/download/clip")
def download_clip() -> Response:
    """Cut one moment out of its video, and send the clip."""
    video = required("video", str)
    start = required("start", as_seconds)
    end = required("end", as_seconds)
    sentence = request.args.get("sentence", "")
    moment = _moment_with_path(video, start, end)
    return _download(lambda folder: momentloc.cut([moment], folder, sentence=sentence))


@routes.get("/download/collection")
def download_collection() -> Response:
    """Send the collected moments as clips, or as a file in one of `EXPORT_FORMATS`."""
    file_format = required("format", str)
    collected = current_session().library.labels.all("collected")
    if not collected or file_format not in ("clips", *EXPORT_FORMATS):
        abort(400, f"Collect some moments, and choose clips or one of {', '.join(EXPORT_FORMATS)}.")

    moments = [_moment_with_path(label.video, *label.moments[0]) for label in collected]
    sentences = [label.sentence for label in collected]
    if file_format == "clips":
        return _download(lambda folder: momentloc.cut(moments, folder, sentence=sentences))
    file_name = f"collection.{file_format}"
    return _download(lambda folder: momentloc.export(moments, folder / file_name, sentence=sentences))


@routes.get("/download/transcript")
def download_transcript() -> Response:
    """Send what is said in a video as subtitles."""
    video = required("video", str)
    lines = current_session().library.transcript(video)
    return _download(lambda folder: momentloc.export(lines, folder / "transcript.srt"))


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _moment_with_path(video: str, start: float, end: float) -> Moment:
    path = current_session().library.path_of(video)
    return Moment(video, start, end, score=0, path=path)


def _download(write: Callable[[Path], Sequence[Path]]) -> Response:
    """Call `write` with a temporary folder, and send the file that it returns. Several files go as one archive."""
    with tempfile.TemporaryDirectory() as scratch:
        written = write(Path(scratch))
        if len(written) > 1:
            path = Path(scratch, "collection.zip")
            with zipfile.ZipFile(path, "w") as archive:
                for file in written:
                    archive.write(file, file.name)
        else:
            path = written[0]
        download_name = CONTROL_CHARACTER.sub(" ", path.name)
        # The folder is deleted before the response is sent, but a file that is already open can still be read.
        return send_file(path.open("rb"), as_attachment=True, download_name=download_name)
