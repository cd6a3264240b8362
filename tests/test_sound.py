"""Sound as people have it: several tracks and channels, an inverted side, a change of rate, and no picture."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from av.stream import Disposition
from hypothesis import given
from hypothesis import strategies as st

from momentloc.media import sound, sound_mix

RATE = 16_000


def tone(hertz, start=0, end=4, seconds=4, rate=RATE):
    times = np.arange(seconds * rate) / rate
    return 0.3 * np.sin(2 * np.pi * hertz * times) * ((start <= times) & (times < end))


def track(*channels, layout=None, **marks):
    return np.array(channels), layout or {1: "mono", 2: "stereo"}[len(channels)], marks


def write_sound(name, *tracks, codec="pcm_s16le", rate=RATE, cover=False, start=0):
    """A file with no moving picture. A track's marks are its metadata, and its `disposition`."""
    with av.open(name, "w") as output:
        streams = [output.add_stream(codec, rate, layout=layout) for _, layout, _ in tracks]
        for stream, (_, _, marks) in zip(streams, tracks, strict=True):
            stream.disposition = marks.get("disposition", 0)
            stream.metadata.update({key: value for key, value in marks.items() if key != "disposition"})
        if cover:
            art = output.add_stream("mjpeg", width=32, height=32, pix_fmt="yuvj420p")
            art.disposition = Disposition.attached_pic
            output.mux(art.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))) + art.encode())
        for stream, (samples, layout, _) in zip(streams, tracks, strict=True):
            for first in range(0, samples.shape[1], rate):
                interleaved = (32767 * samples[:, first : first + rate].T).astype(np.int16).reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(interleaved), "s16", layout)
                frame.sample_rate, frame.pts, frame.time_base = rate, start * rate + first, Fraction(1, rate)
                output.mux(stream.encode(frame))
            output.mux(stream.encode())
    return Path(name)


def played(path, start=0, steady=False):
    """In mono, as a telephone's loudspeaker plays it."""
    return np.concatenate(list(sound.blocks(path, start, rate=RATE, steady=steady)), axis=1).mean(axis=0)


def tones_in(samples):
    spectrum = np.abs(np.fft.rfft(samples[: 4 * RATE], 4 * RATE)) / (2 * RATE)
    return {hertz for hertz in range(100, 2000, 100) if spectrum[4 * hertz] > 0.02}


EARLY, LATE, SILENCE = tone(300, 0, 2), tone(500, 2, 4), np.zeros(4 * RATE)
MIXES = {
    "a silent first track": ([track(SILENCE), track(LATE)], {500}),
    "two microphones": ([track(EARLY, language="eng"), track(LATE, language="eng")], {300, 500}),
    "a game and a voice": ([track(tone(300), tone(300)), track(LATE, language="eng")], {300, 500}),
    "a track that ends early": ([track(EARLY[: 2 * RATE]), track(LATE)], {300, 500}),
    "a dub": ([track(EARLY, language="eng"), track(LATE, language="ger", disposition=Disposition.default)], {500}),
    "an unmarked dub": ([track(EARLY), track(tone(500, 0.1, 2.1))], {300}),
    "a marked commentary": ([track(EARLY, disposition=Disposition.comment), track(LATE)], {500}),
    "a titled commentary": ([track(EARLY), track(LATE, title="Director's Commentary")], {300}),
    "only a commentary is not silent": ([track(SILENCE), track(LATE, title="Commentary")], {500}),
    "an inverted side": ([track(LATE, -LATE)], {500}),
    "a side that is inverted midway": ([track(EARLY + LATE, EARLY - LATE)], {300, 500}),
    "a microphone where 5.1 has its bass": ([track(*[SILENCE] * 3, LATE, SILENCE, SILENCE, layout="5.1")], {500}),
    "eight channels": ([track(EARLY, *[SILENCE] * 6, LATE, layout="7.1")], {300, 500}),
    "sixteen channels": ([track(*[SILENCE] * 15, LATE, layout="hexadecagonal")], {500}),
}


@pytest.mark.parametrize("case", MIXES)
def test_what_is_played(case):
    tracks, expected = MIXES[case]
    assert tones_in(played(write_sound("a.mka", *tracks))) == expected


def test_ordinary_stereo_is_left_as_it_is():
    sides = [tone(300) + tone(700) / 2, tone(500) - tone(700) / 2]
    blocks = sound.blocks(write_sound("a.wav", track(*sides)), rate=RATE)
    np.testing.assert_allclose(np.concatenate(list(blocks), axis=1), sides, atol=1e-4)


def test_surround_is_a_finished_mix_whose_centre_is_played_without_its_bass():
    film = track(SILENCE, SILENCE, EARLY, tone(100), SILENCE, SILENCE, layout="5.1")
    assert tones_in(played(write_sound("a.mka", film, track(LATE), codec="aac"))) == {300}


@pytest.mark.parametrize(("language", "numbers"), [("", [0, 1]), ("de", [3]), ("fr", [4]), ("ja", [0, 1])])
def test_the_language_chooses_the_track(language, numbers):
    marks = [{"language": "eng"}, {}, {"language": "ger", "title": "Kommentar"}, {"language": "ger"}]
    path = write_sound("a.mka", *(track(EARLY, **mark) for mark in [*marks, {"language": "fra"}]))
    assert [chosen.number for chosen in sound.programmes(path, language)[0]] == numbers


@pytest.mark.parametrize("suffix", [".ts", ".aac"])
@pytest.mark.parametrize("rates", [(22_050, 48_000), (48_000, 32_000)])
@pytest.mark.parametrize("second_start", [0, 2])
def test_a_tone_is_unbroken_after_the_rate_and_the_layout_change(suffix, rates, second_start):
    first = write_sound(f"a{suffix}", track(tone(500, seconds=2, rate=rates[0])), codec="aac", rate=rates[0])
    stereo = track(*[tone(500, rate=rates[1])] * 2)
    second = write_sound(f"b{suffix}", stereo, codec="aac", rate=rates[1], start=second_start)
    first.write_bytes(first.read_bytes() + second.read_bytes())
    samples = played(first)
    assert len(samples) / RATE == pytest.approx(6, abs=0.25)
    after = samples[round(2.4 * RATE) : round(5.8 * RATE)]
    assert sound_mix.loudness(after, RATE // 100).min() > 0.18
    assert np.abs(np.diff(after)).max() < 0.08


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.wav", "pcm_s16le"), ("a.mp3", "libmp3lame"), ("a.m4a", "aac"), ("a.ogg", "libopus"), ("a.flac", "flac")],
)
def test_a_recording_keeps_its_times_from_any_start(name, codec):
    path = write_sound(name, track(tone(500, 10, 11, seconds=12)), codec=codec, cover=name in ("a.mp3", "a.flac"))
    for start, steady in (0, False), (9, False), (9, True):
        onset = (np.abs(played(path, start, steady)) > 0.1).argmax() / RATE
        assert start + onset == pytest.approx(10, abs=0.01)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=8), st.integers(1, 20))
def test_evened_blocks_hold_the_same_samples(sizes, size):
    samples = np.arange(sum(sizes))[None]
    even = list(sound_mix.evened(np.split(samples, np.cumsum(sizes)[:-1], axis=1), size))
    assert np.array_equal(np.concatenate(even, axis=1), samples)
    assert {block.shape[1] for block in even[:-1]} <= {size}
