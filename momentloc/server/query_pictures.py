"""The pictures that users search by. Each is cached under its hash, so that the address of a search can name it."""

import hashlib
import io
from pathlib import Path

from PIL import Image

from momentloc import MomentlocError, files
from momentloc.errors import require
from momentloc.media import photos, playback

KEY_BYTES = 16  # This much of a picture's hash names it.
THUMBNAIL_PIXELS = (240, 160)


def keep(picture: bytes) -> str:
    """Save a picture, and return its key in hexadecimal. Any other file is refused."""
    thumbnail(picture)
    key = hashlib.sha256(picture).digest()[:KEY_BYTES]
    path = _path(key)
    files.write_bytes(path, picture)
    playback.make_room(path)
    return key.hex()


def find(key: bytes) -> Path:
    """Return the file of a picture that was kept."""
    path = _path(key)
    require(path.exists(), "That picture is no longer kept. Drop it here again.")
    return path


def thumbnail(picture: bytes) -> bytes:
    """Return a small JPEG, which a browser can show whatever the picture's own format."""
    try:
        with Image.open(io.BytesIO(picture)) as image:
            upright = photos.as_seen(image)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise MomentlocError("That file cannot be read as a picture. Give a JPEG or a PNG.") from error
    upright.thumbnail(THUMBNAIL_PIXELS)
    jpeg = io.BytesIO()
    upright.save(jpeg, "JPEG")
    return jpeg.getvalue()


def _path(key: bytes) -> Path:
    # A key from a request is cut short, so that it still makes a valid file name.
    return playback.cache_folder() / f"{key[:KEY_BYTES].hex()}.picture"
