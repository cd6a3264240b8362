"""Clips of sources that are interlaced, partly transparent, or wrapped around the viewer."""

import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from test_everyday_files import is_combed, pictures_of

from momentloc import read_frames
from momentloc.media import mp4_boxes, projection, transcoder
from momentloc.media.mp4_boxes import pack
from momentloc.media.projection import Projection


def write(path, codec, images, pixel_format, options=None):
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, 25, options or {})
        stream.height, stream.width = images[0].shape[:2]
        stream.pix_fmt = pixel_format
        for image in images:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgba")))
        output.mux(stream.encode())
    return Path(path)


def moving_bar(count):
    """In frame n, a bar starts at column 8n in the even rows, and 4 further on in the odd ones."""
    images = np.zeros((count, 64, 128, 4), np.uint8)
    for number, image in enumerate(images):
        image[0::2, 8 * number :][:, :16] = 255
        image[1::2, 8 * number + 4 :][:, :16] = 255
    return images


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"x264-params": "tff=1", "flags": "+ildct"}),
        ("a.ts", "mpeg2video", {"flags": "+ildct+ilme", "b": "2M"}),
    ],
)
@pytest.mark.parametrize("style", [transcoder.CLIP, transcoder.PIECE])
def test_interlaced_frames_lose_their_combs_and_keep_their_times(name, codec, options, style):
    source = write(name, codec, moving_bar(12), "yuv420p", options)
    assert all(map(is_combed, pictures_of(source))) and not transcoder.plays_in_browsers(source)
    transcoder.transcode(source, Path("clip.mp4"), 0.12, 0.48, style)
    pictures = pictures_of("clip.mp4")
    assert not any(map(is_combed, pictures))
    assert [(picture.mean((0, 2)) > 200).argmax() // 8 for picture in pictures] == list(range(3, 12))


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv422p10le"])
def test_deinterlacing_keeps_colours_and_their_tags(pixel_format):
    options = {"x264-params": "tff=1:colormatrix=bt709:fullrange=on", "flags": "+ildct"}
    source = write("a.mp4", "libx264", [np.full((64, 64, 4), (200, 90, 40, 255), np.uint8)] * 3, pixel_format, options)
    transcoder.transcode(source, Path("clip.mp4"))
    assert np.abs(pictures_of("clip.mp4")[0] - pictures_of(source)[0]).max() <= 4
    with av.open("clip.mp4") as clip:
        assert next(clip.decode(video=0)).colorspace == 1


def test_fine_stripes_in_a_progressive_video_stay():
    transcoder.transcode(write("a.mp4", "libx264", moving_bar(4), "yuv420p"), Path("clip.mp4"))
    assert all(map(is_combed, pictures_of("clip.mp4")))


def title(alpha):
    """Red all over, and opaque only on the left."""
    image = np.full((32, 64, 4), (255, 0, 0, 255), np.uint8)
    image[:, 32:, 3] = alpha
    return [image] * 3


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("a.mov", "prores_ks", "yuva444p10le"),
        ("a.mov", "qtrle", "argb"),
        ("a.mov", "png", "rgba"),
        ("a.webm", "libvpx-vp9", "yuva420p"),
    ],
)
@pytest.mark.parametrize(("alpha", "shown"), [(0, (128, 128, 128)), (128, (192, 64, 64)), (255, (255, 0, 0))])
def test_transparent_parts_are_grey_in_frames_and_clips(name, codec, pixel_format, alpha, shown, caplog):
    source = write(name, codec, title(alpha), pixel_format)
    transcoder.transcode(source, Path("clip.mp4"))
    for picture in next(read_frames(source, 1)), pictures_of("clip.mp4")[0]:
        assert picture[16, 8].tolist() == pytest.approx([255, 0, 0], abs=8)
        assert picture[16, 56].tolist() == pytest.approx(shown, abs=8)
    assert ("alpha channel" in caplog.text) == (alpha < 255)


def test_an_unused_fourth_byte_is_not_transparency():
    source = write("a.avi", "rawvideo", [np.full((32, 32, 4), (255, 0, 0, 0), np.uint8)] * 3, "bgra")
    assert next(read_frames(source, 1))[0, 0].tolist() == [255, 0, 0]


def side_data(path):
    """As FFmpeg reads it: the fields of the mapping, and the packing of the two eyes."""
    with av.open(path) as container:
        data = next(container.decode(video=0)).side_data
        return struct.unpack("=4i5I", bytes(data["SPHERICAL"])), bytes(data["STEREO3D"])[0]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (Projection(0, (90 << 16, -5 << 16, 0), (0, 0, 0, 0), 0, 1), ((0, 90 << 16, -5 << 16, 0, 0, 0, 0, 0, 0), 2)),
        (Projection(1, (0, 0, 0), (0, 0, 0, 0), 4, 0), ((1, 0, 0, 0, 0, 0, 0, 0, 4), 0)),
        (Projection(2, (0, 0, 0), (1, 2, 3, 4), 0, 2), ((2, 0, 0, 0, 3, 1, 4, 2, 0), 1)),
    ],
)
def test_a_projection_is_carried(written, read):
    source = write("a.mp4", "libx264", moving_bar(10), "yuv420p")
    written.add_to(source)
    transcoder.transcode(source, Path("clip.mp4"), 0.2, 0.4)
    assert side_data(source) == side_data("clip.mp4") == read
    assert len(list(read_frames("clip.mp4", Fraction(25)))) == 5


def test_a_projection_that_cannot_be_written_is_reported(monkeypatch, caplog):
    source = write("a.mp4", "libx264", moving_bar(2), "yuv420p")
    Projection(projection.CUBEMAP, (0, 0, 0), (0, 0, 0, 0), 0, 0).add_to(source)
    monkeypatch.setattr(projection, "WRITABLE", ())
    transcoder.transcode(source, Path("clip.mp4"))
    assert "projection of a.mp4 cannot be written" in caplog.text


@pytest.mark.parametrize(("encoder", "codec"), [("libx264", b"avc1"), ("libx265", b"hev1")])
def test_a_mesh_projection_is_reported(encoder, codec, caplog):
    source = write("a.mp4", encoder, moving_bar(2), "yuv420p")
    transcoder.transcode(source, Path("flat.mp4"))
    assert "projection" not in caplog.text

    mesh = pack(b"prhd", bytes(16)) + pack(b"mshp", bytes(8) + b"raw ")
    boxes = pack(b"sv3d", pack(b"svhd", bytes(4) + b"camera\0") + pack(b"proj", mesh))
    with source.open("r+b") as file:
        mp4_boxes.append(file, [*projection.DESCRIPTIONS, codec], boxes)
    transcoder.transcode(source, Path("clip.mp4"))
    assert "projection of a.mp4 cannot be written" in caplog.text
