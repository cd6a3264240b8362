"""Small photos and recordings with known contents."""

import shutil
from pathlib import Path

import av
import numpy as np
from PIL import ExifTags, Image
from support import COLOURS, write_video

HEIC = Path(__file__).with_name("photos") / "sideways.heic"  # taken on 4 July 2019, at 10:00 UTC
RATE = 16_000
TONES_HZ = (400, 800, 1200, 1600, 2000)  # each lasts two seconds
SUBTITLES = "1\n00:00:02,000 --> 00:00:04,000\nThe invoice is due on Friday.\n"


def write_photo(path, top="red", taken=None, offset=None):
    """Upright, it is 64 x 96 and blue under its top half. It is stored on its side."""
    upright = Image.new("RGB", (64, 96), COLOURS["blue"])
    upright.paste(COLOURS.get(top, top), (0, 0, 64, 48))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    dates = {ExifTags.Base.DateTimeOriginal: taken, ExifTags.Base.OffsetTimeOriginal: offset}
    exif.get_ifd(ExifTags.IFD.Exif).update({tag: text for tag, text in dates.items() if text})
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    upright.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif.tobytes())
    return Path(path)


def assert_upright(picture, top="red"):
    assert picture.size == (64, 96) and picture.mode == "RGB"
    np.testing.assert_allclose(picture.getpixel((32, 20)), COLOURS[top], atol=12)
    np.testing.assert_allclose(picture.getpixel((32, 76)), COLOURS["blue"], atol=12)


def write_recording(path, codec, has_cover=False, subtitles=SUBTITLES):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    pitches = np.repeat(TONES_HZ, 2 * RATE)
    samples = 0.4 * np.sin(2 * np.pi * pitches * np.arange(len(pitches)) / RATE)
    frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
    frame.sample_rate, frame.pts = RATE, 0
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, RATE, layout="mono")
        if has_cover:
            cover = output.add_stream("png", width=16, height=16, pix_fmt="rgb24")
            cover.disposition = av.stream.Disposition.attached_pic
            output.mux(cover.encode(av.VideoFrame.from_image(Image.new("RGB", (16, 16)))) + cover.encode())
        output.mux(stream.encode(frame) + stream.encode())
    if subtitles is not None:
        path.with_suffix(".srt").write_text(subtitles)
    return path


def tone_of(path):
    """The length of a file's sound in seconds, and its strongest pitch."""
    with av.open(path) as container:
        assert not container.streams.video
        rate = container.streams.audio[0].rate
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
        return container.duration / av.time_base, np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


def write_archive(folder):
    """A Live Photo, three other photos, and a recording that browsers play as it is and one that they do not."""
    folder.mkdir()
    write_video(folder / "made.mp4", fps=24)
    (folder / "made.mp4").rename(folder / "IMG_1.MOV")
    shutil.copy(HEIC, folder / "IMG_1.HEIC")
    write_photo(folder / "lawn.jpg", "green", taken="1956:03:02 12:00:00")
    write_photo(folder / "sky.png", (250, 250, 250))
    write_photo(folder / "night.webp", (5, 5, 5))
    write_recording(folder / "call.mp3", "libmp3lame", has_cover=True)
    write_recording(folder / "memo.wav", "pcm_s16le", subtitles=SUBTITLES.replace("invoice", "parcel"))
    return folder
