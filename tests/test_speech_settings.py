"""A store remembers only the speech settings that worked, and speech can be switched off."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import av
import numpy as np
import pytest
from libraries import STORE, library, write_take

from momentloc.encoders.speech.meaning import SentenceEncoder

SUBTITLES = "1\n00:00:01,000 --> 00:00:02,000\n{}\n"


@pytest.fixture
def with_sound(reindex):
    """A library of one video whose sound only Whisper could transcribe."""
    Path("raw").mkdir()
    with av.open("raw/talk.mkv", "w") as file:
        video = file.add_stream("mpeg4", 1, width=32, height=32)
        audio = file.add_stream("pcm_s16le", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.int16), "s16", "mono")
        silence.sample_rate = 8000
        for _ in range(2):
            file.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
        file.mux(audio.encode(silence) + video.encode() + audio.encode())
    reindex()


@pytest.mark.parametrize("setting", ["language=english", "language=xx", "speech_model=."])
def test_a_refused_setting_is_not_remembered(with_sound, reindex, setting):
    reindex("--speech", "--set", setting, status=1)
    assert "Warning" not in reindex()


def test_speech_without_its_extra_is_not_remembered(with_sound, reindex, monkeypatch):
    monkeypatch.setattr("momentloc.encoders.speech.whisper.find_spec", lambda name: None)
    assert "needs the speech extra" in reindex("--speech", status=1)
    assert "Warning" not in reindex()


def test_a_bad_setting_that_an_earlier_release_remembered_stops_nothing(with_sound, reindex):
    Path("raw/talk.srt").write_text(SUBTITLES.format("Hello."))
    reindex("--speech")
    with closing(sqlite3.connect(STORE / "catalogue.sqlite")) as catalogue, catalogue:
        [[text]] = catalogue.execute("SELECT value FROM facts WHERE key = 'tracks'")
        tracks = json.loads(text)
        tracks["speech"]["language"] = "english"
        catalogue.execute("UPDATE facts SET value = ? WHERE key = 'tracks'", [json.dumps(tracks)])
    Path("raw/talk.srt").unlink()
    log = reindex()
    assert "no language 'english'" in log and "--no-speech" in log
    assert "Warning" not in reindex("--no-speech")


def test_no_speech_keeps_the_lines_and_lasts_until_speech_is_asked_for(reindex):
    def said():
        return [line.line for line in library().transcript("talk")]

    write_take("raw/talk.mp4", 1)
    Path("raw/talk.srt").write_text(SUBTITLES.format("Hello."))
    reindex("--speech")
    assert "not both" in reindex("--speech", "--no-speech", status=1)
    Path("raw/talk.srt").write_text(SUBTITLES.format("Goodbye, all."))
    reindex("--no-speech")
    reindex()
    assert said() == ["Hello."]
    reindex("--speech")
    assert said() == ["Goodbye, all."]


def test_an_interrupt_keeps_the_subtitles_that_were_read_before_it(reindex, monkeypatch):
    for seed, name in enumerate("abc"):
        write_take(f"raw/{name}.mp4", seed)
        Path(f"raw/{name}.srt").write_text(SUBTITLES.format(name))
    embed = SentenceEncoder.embed

    def interrupted_at_the_third(encoder, texts):
        if texts == ["c"]:
            raise KeyboardInterrupt
        return embed(encoder, texts)

    monkeypatch.setattr(SentenceEncoder, "embed", interrupted_at_the_third)
    reindex("--speech", status=130)
    assert [len(library().transcript(video)) for video in "abc"] == [1, 1, 0]
