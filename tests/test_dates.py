"""The day on which a video or a sound was recorded."""

import os
import struct
import time
from datetime import UTC, date, datetime
from pathlib import Path

import av
import numpy as np
import pytest

from momentloc.media.container import Header

APPLE = "com.apple.quicktime.creationdate"


@pytest.fixture(params=["UTC0", "WEST8", "EAST-10"])
def zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


def write(name, tags, codec="aac", **options):
    with av.open(name, "w", options=options) as output:
        output.metadata.update(tags)
        stream = output.add_stream(codec, 48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 9600), np.float32), "fltp", "mono")
        frame.sample_rate = 48_000
        frame.pts = 0
        output.mux(stream.encode(frame) + stream.encode())
    return Path(name)


def day_of(path):
    recorded = Header.read(path).recorded
    return None if recorded is None else date.fromtimestamp(recorded).isoformat()


def with_creation_field(seconds):
    data = bytearray(write("a.mp4", {}).read_bytes())
    struct.pack_into(">I", data, data.index(b"mvhd") + 8, seconds)
    Path("a.mp4").write_bytes(data)
    return Path("a.mp4")


def since_1904(*day):
    return int((datetime(*day) - datetime(1904, 1, 1)).total_seconds())


@pytest.mark.parametrize("clock", ["00:20:00+1300", "23:40:00-0700"])
def test_a_copied_phone_video_has_the_day_of_the_place_where_it_was_taken(clock, zone):
    tags = {APPLE: f"2019-07-14T{clock}", "creation_time": "2024-02-03T12:00:00Z"}
    assert day_of(write("a.mov", tags, movflags="use_metadata_tags")) == "2019-07-14"
    assert day_of(write("a.mkv", tags)) == "2019-07-14"


@pytest.mark.parametrize("year", [1925, 1956, 1969, 1971, 2022])
def test_mp4_counts_from_1904(year):
    recorded = Header.read(with_creation_field(since_1904(year, 8, 11))).recorded
    assert recorded == datetime(year, 8, 11, tzinfo=UTC).timestamp()


def test_a_device_that_counts_from_1970_is_known_by_its_files_date():
    path = with_creation_field(1_660_305_600)
    os.utime(path, (1_660_305_700, 1_660_305_700))
    assert Header.read(path).recorded == 1_660_305_600


@pytest.mark.parametrize("field", [0, 95, 40 * 86_400, since_1904(1970, 1, 1), since_1904(1970, 1, 1, 0, 5)])
def test_an_unset_clock_gives_no_date(field):
    assert day_of(with_creation_field(field)) is None


@pytest.mark.parametrize(
    ("name", "codec", "tags", "options", "day"),
    [
        ("a.wav", "pcm_s16le", {"origination_date": "1998:03:09"}, {"write_bext": "1"}, "1998-03-09"),
        ("a.mp3", "libmp3lame", {"date": "1961-04-12"}, {}, "1961-04-12"),
        ("a.mp3", "libmp3lame", {"date": "1961-04-12"}, {"id3v2_version": "3"}, "1961-04-12"),
        ("a.ogg", "libopus", {"DATE": "2005-06-07T23:30"}, {}, "2005-06-07"),
        ("a.flac", "flac", {"DATE": "1956"}, {}, "1956-01-01"),
        ("a.mkv", "flac", {"creation_time": "1956-08-11T12:00:00Z"}, {}, "1956-08-11"),
        ("a.m4a", "aac", {"date": "2019", "creation_time": "2019-05-06T12:00:00Z"}, {}, "2019-05-06"),
        *(("a.flac", "flac", {"DATE": text}, {}, None) for text in ("soon", "0000", "2019-13-45", "9999-01-01")),
    ],
)
def test_the_tags_of_sound_recordings(name, codec, tags, options, day, zone):
    assert day_of(write(name, tags, codec, **options)) == day
