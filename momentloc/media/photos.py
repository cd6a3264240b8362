"""Read a photo as people see it: upright, in 8-bit RGB, and with the date on which it was taken."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from momentloc import outputs
from momentloc.errors import MomentlocError, first_line
from momentloc.kinds import PHOTO_SUFFIXES

# A format is told by the file's bytes, since downloads often have the wrong extension.
FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "GIF", "BMP")
MOST_PIXELS = 178_000_000  # just under the size at which Pillow refuses a file
JPEG_QUALITY = 95

pi_heif.register_heif_opener()
# Pillow warns from half of the size that it refuses, which today's cameras reach.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class PhotoError(MomentlocError):
    """A photo cannot be used. Trying again will not help."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"Cannot use {path}: {reason}. Replace or convert it.")
        self.reason = reason


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES


def read(path: Path, shortest_side: int | None = None) -> Image.Image:
    """The upright picture, in RGB. A JPEG is decoded faster, and smaller, if `shortest_side` pixels are enough."""
    with _opened(path) as photo:
        if shortest_side:
            photo.draft("RGB", (shortest_side, shortest_side))
        return as_seen(photo)


def as_seen(photo: Image.Image) -> Image.Image:
    """An open picture, upright and in 8-bit RGB. What is transparent becomes white."""
    profile = photo.info.get("icc_profile") if photo.mode in ("RGB", "RGBA") else None
    upright = ImageOps.exif_transpose(photo)
    if upright.mode.startswith("I"):  # Pillow would clip 16-bit grey to white, and not scale it.
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    if upright.has_transparency_data:
        paper = Image.new("RGBA", upright.size, "white")
        upright = Image.alpha_composite(paper, upright.convert("RGBA"))
    rgb = upright if upright.mode == "RGB" else upright.convert("RGB")
    rgb.info = {"icc_profile": profile}
    return rgb


def save(source: Path, target: Path, longest_side: int | None = None) -> None:
    """Write the upright picture, with its colour profile: as a PNG if `target` is named so, and else as a JPEG."""
    outputs.check(target, [source])
    picture = read(source, longest_side)
    if longest_side:
        picture.thumbnail((longest_side, longest_side))
    file_format = "PNG" if target.suffix.lower() == ".png" else "JPEG"
    with outputs.writing(target) as scratch:
        picture.save(scratch, file_format, quality=JPEG_QUALITY, icc_profile=picture.info["icc_profile"])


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
    too_large = f"it has more than {MOST_PIXELS // 10**6} million pixels"
    if path.exists() and not path.is_file():  # Opening a pipe would wait for its writer.
        raise PhotoError(path, "it is not a regular file")
    try:
        with path.open("rb") as file, Image.open(file, formats=FORMATS) as photo:
            if photo.width * photo.height > MOST_PIXELS:
                raise PhotoError(path, too_large)
            yield photo
    except Image.DecompressionBombError as error:
        raise PhotoError(path, too_large) from error
    except UnidentifiedImageError as error:
        raise PhotoError(path, "not a JPEG, PNG, WebP or HEIC photo") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise PhotoError(path, f"not a readable photo ({first_line(error)})") from error
