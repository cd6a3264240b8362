"""The kinds of answer that routes send: JSON, refusals, files to play and files to save."""

import json
import mimetypes
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse

from momentloc import addresses

CHUNK_BYTES = 1 << 18
RANGE = re.compile(r"bytes=(\d{1,18})?-(\d{1,18})?")
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")
NOT_PLAIN = re.compile(r"[^A-Za-z0-9 ._()-]")
BINARY = {"schema": {"type": "string", "format": "binary"}}
# For a route's decorator. They tell OpenAPI of bodies that are no JSON.
SENDS_FILE: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"description": "The file.", "content": {"application/octet-stream": BINARY}}},
}
TAKES_FILE: dict[str, Any] = {
    "openapi_extra": {"requestBody": {"required": True, "content": {"application/octet-stream": BINARY}}}
}


class AsciiJson(JSONResponse):
    """A file's name may hold bytes that are not UTF-8, and only an escape can carry those."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


def refusal(status: int, message: str) -> Response:
    return AsciiJson({"error": message}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


def playable(file: Path, request: Request) -> Response:
    """It answers requests for a range of bytes, which a browser needs in order to seek."""
    media_type = _media_type(file)
    if not addresses.is_remote(file):
        return FileResponse(file, media_type=media_type)

    size_bytes = file.stat().st_size
    wanted = _wanted_bytes(request.headers.get("Range", ""), size_bytes)
    if wanted is not None and not wanted:
        return Response(status_code=416, headers={"Content-Range": f"bytes */{size_bytes}"})
    sent = wanted or range(size_bytes)
    headers = {"Accept-Ranges": "bytes", "Content-Length": str(len(sent))}
    if wanted:
        headers["Content-Range"] = f"bytes {sent[0]}-{sent[-1]}/{size_bytes}"
    chunks = iter(()) if request.method == "HEAD" else _chunks(file.open("rb"), sent)
    return StreamingResponse(chunks, 206 if wanted else 200, headers, media_type)


def download(write: Callable[[Path], Sequence[Path]]) -> Response:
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
        size_bytes = path.stat().st_size
        headers = {"Content-Disposition": _attachment(path.name), "Content-Length": str(size_bytes)}
        # The folder is deleted before the response is sent, but a file that is already open can still be read.
        return StreamingResponse(_chunks(path.open("rb"), range(size_bytes)), 200, headers, _media_type(path))


def _media_type(file: Path) -> str:
    return mimetypes.guess_type(f"file{file.suffix}")[0] or "application/octet-stream"


def _attachment(file_name: str) -> str:
    name = CONTROL_CHARACTER.sub(" ", file_name)
    plain_name = NOT_PLAIN.sub("_", name)
    header = f'attachment; filename="{plain_name}"'
    return header if plain_name == name else f"{header}; filename*=UTF-8''{quote(name, errors='replace')}"


def _wanted_bytes(header: str, size_bytes: int) -> range | None:
    """None for the whole file, which HTTP allows in answer to any request that is not for one plain range."""
    parts = RANGE.fullmatch(header)
    if not parts or not any(parts.groups()):
        return None
    first, last = parts.groups()
    if first is None:
        return range(max(size_bytes - int(last), 0), size_bytes)
    return range(int(first), size_bytes if last is None else min(int(last) + 1, size_bytes))


def _chunks(file: IO[bytes], wanted: range) -> Iterator[bytes]:
    with file:
        file.seek(wanted.start)
        for start in wanted[::CHUNK_BYTES]:
            yield file.read(min(CHUNK_BYTES, wanted.stop - start))
