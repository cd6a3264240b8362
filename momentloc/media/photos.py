"""Read a photo as people see it: upright, in 8-bit RGB, and with the date on which it was taken."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from momentloc.errors import MomentlocError, first_line

SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".webp", ".heic", ".heif"})
FORMATS = ("JPEG", "PNG", "WEBP", "HEIF")  # told by a file's bytes, since people rename files
MOST_PIXELS = 178_000_000  # just under the size at which Pillow refuses a file

pi_heif.register_heif_opener()


class PhotoError(MomentlocError):
    """A photo cannot be used. The message says why, without naming the file."""


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def read(path: Path, shortest_side: int | None = None) -> Image.Image:
    """The upright picture, in RGB. A JPEG is decoded faster, and smaller, if `shortest_side` pixels are enough."""
    with _opened(path) as photo:
        if shortest_side:
            photo.draft("RGB", (shortest_side, shortest_side))
        return _in_rgb(ImageOps.exif_transpose(photo))


def taken(path: Path) -> float | None:
    """When the camera says that it was taken, in seconds since 1970. A time with no offset is this machine's."""
    with _opened(path) as photo:
        tags = photo.getexif().get_ifd(ExifTags.IFD.Exif)
    time = str(tags.get(ExifTags.Base.DateTimeOriginal, "")).strip("\0 ")
    offset = str(tags.get(ExifTags.Base.OffsetTimeOriginal, "")).strip("\0 ")
    # A camera fills a field that it does not know with blanks or zeros.
    for text, pattern in (time + offset, "%Y:%m:%d %H:%M:%S%z"), (time, "%Y:%m:%d %H:%M:%S"):
        with suppress(ValueError, OverflowError):
            return datetime.strptime(text, pattern).timestamp()
    return None


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = f"the photo has more than {MOST_PIXELS // 10**6} million pixels"
    try:
        # Pillow warns of large photos and of flawed EXIF, neither of which stops us.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as photo:
            if photo.width * photo.height > MOST_PIXELS:
                raise PhotoError(too_large)
            yield photo
    except Image.DecompressionBombError as error:
        raise PhotoError(too_large) from error
    except UnidentifiedImageError as error:
        raise PhotoError("not a JPEG, PNG, WebP or HEIC photo") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise PhotoError(f"the photo cannot be read: {first_line(error)}") from error


def _in_rgb(photo: Image.Image) -> Image.Image:
    if photo.mode.startswith("I"):  # Pillow would clip 16-bit grey to white, not scale it
        photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
    if photo.has_transparency_data:
        paper = Image.new("RGBA", photo.size, "white")
        photo = Image.alpha_composite(paper, photo.convert("RGBA"))
    return photo.convert("RGB")
