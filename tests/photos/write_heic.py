"""Wrote sideways.heic, which is stored on its side as a phone stores it. It needs pillow-heif, which can encode."""

from pathlib import Path

import pillow_heif
from PIL import ExifTags, Image

pillow_heif.register_heif_opener()
upright = Image.new("RGB", (64, 96), (30, 30, 220))
upright.paste((220, 30, 30), (0, 0, 64, 48))
exif = Image.Exif()
exif[ExifTags.Base.Orientation] = 6
exif.get_ifd(ExifTags.IFD.Exif).update(
    {ExifTags.Base.DateTimeOriginal: "2019:07:04 12:00:00", ExifTags.Base.OffsetTimeOriginal: "+02:00"}
)
upright.transpose(Image.Transpose.ROTATE_90).save(Path(__file__).with_name("sideways.heic"), exif=exif.tobytes())
