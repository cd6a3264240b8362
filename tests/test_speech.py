"""What was said: subtitles as people save them, a real Whisper on a synthetic voice, and the search."""

import signal
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import PROGRAM, cli, cli_json, refusal, skip_without_download, wait_for, write_video

import momentloc
from momentloc import downloads
from momentloc.encoders.speech import meaning, utterances, whisper
from momentloc.media import subtitles
from momentloc.media.lines import words

SAID = [(1, 3, "Good morning, Mr. Oyelaran."), (3.5, 5, "The invoice is due on Friday.")]
SRT = "1\n00:00:01,000 --> 00:00:03,000\nGood morning,\nMr. Oyelaran.\n\n"
SRT += "2\n00:00:03,500 --> 00:00:05,000\n{\\an8}The <i>invoice</i> is due on Friday.\n"
VTT = """WEBVTT A title

STYLE
::cue { color: red }

opening
00:01.000 --> 00:03.000 align:start
<v Host>Good morning, Mr.&nbsp;Oyelaran.

NOTE not said

00:03.500 --> 00:05.000
The<00:03.900><c> invoice</c> is due on Friday.
"""
ASS = """[Script Info]
ScriptType: v4.00+

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:01.00,0:00:03.00,Default,,0,0,0,,{\\b1}Good morning,{\\b0}\\NMr. Oyelaran.
Comment: 0,0:00:02.00,0:00:03.00,Default,,0,0,0,,not said
Dialogue: 0,0:00:03.50,0:00:05.00,Default,,0,0,0,,The invoice is due on Friday.
"""
TINY = ["--speech", "--set", "speech_model=openai/whisper-tiny"]
RATE = 22_050


def read(text, name="a.srt"):
    Path(name).write_bytes(text.encode())
    return [(line.start, line.end, line.text) for line in subtitles.read_file(Path(name))]


def transcript(video="talk"):
    return [(line.start, line.end, line.line) for line in momentloc.open_library().transcript(video)]


def srt(*texts):
    return "".join(f"{n + 1}\n00:00:{2 * n:02},000 --> 00:00:{2 * n + 2:02},000\n{x}\n\n" for n, x in enumerate(texts))


@pytest.mark.parametrize("text", [SRT, VTT, ASS], ids=["srt", "vtt", "ass"])
@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda x: "\ufeff" + x,
        lambda x: x.replace("\n", "\r\n"),
        lambda x: "\n" + x.replace("\n", "\n\n"),
        str.strip,
    ],
)
def test_each_format_as_people_save_it(text, saved):
    assert read(saved(text)) == SAID


def test_joiners_stay_and_control_characters_go():
    assert read(srt("a\u200cb\u200dc\x07d")) == [(0, 2, "a\u200cb\u200dc d")]


@given(st.lists(st.integers(1, 4), min_size=1, max_size=12), st.booleans())
def test_rolling_captions_say_each_word_once(sizes, grows):
    rows, cues = [[f"w{n}x{k}" for k in range(size)] for n, size in enumerate(sizes)], []
    for above, row in zip([[], *rows], rows, strict=False):
        cues += [f"{' '.join(above)}\n{' '.join(row[:n])}" for n in range(1 if grows else len(row), len(row) + 1)]
    lines = subtitles._without_repeats(subtitles.Line(n, n + 1, cue) for n, cue in enumerate(cues))
    assert " ".join(line.text for line in lines).split() == [word for row in rows for word in row]


@pytest.mark.parametrize(
    ("text", "cause"), [("hello", "no subtitles"), (SRT.replace("00:00:05,000", "soon"), "line 7: cannot read")]
)
def test_bad_subtitles_name_their_cause(text, cause):
    with pytest.raises(momentloc.MomentlocError, match=cause):
        read(text)


def test_subtitles_are_followed_without_embedding_pictures_again(index):
    write_video(Path("raw/talk.mp4"), 0)
    write_video(Path("raw/other.mp4"), 1)
    index("raw", "--speech")
    [store] = Path("work/stores").iterdir()
    shards = {path: path.stat().st_mtime_ns for path in store.glob("shards/*")}
    Path("raw/talk.en.SRT").write_text(SRT)
    Path("raw/other.vtt").write_bytes(b"\xff\xfe\x00")
    assert "other.vtt is not UTF-8" in index("raw")
    assert transcript() == SAID
    cli("transcript", "talk.mp4", "--export", "out.srt")
    assert read(Path("out.srt").read_text()) == SAID
    Path("raw/talk.en.SRT").write_text(srt("The meeting has moved."))
    index("raw")
    assert transcript() == [(0, 2, "The meeting has moved.")]
    assert not cli_json("search", '"invoice"', "--in", "speech")["moments"]
    Path("raw/talk.en.SRT").unlink()
    index("raw")
    assert transcript() == []
    assert shards and all(path.stat().st_mtime_ns == stamp for path, stamp in shards.items())


def test_an_export_spares_the_subtitles_that_a_transcript_comes_from(index):
    write_video(Path("raw/talk.mp4"), 0)
    source = Path("raw/talk.en.srt")
    source.write_text(SRT)
    others = [Path("raw/notes.srt"), Path("talk.en.srt")]
    for other in others:
        other.write_text(srt("Something else."))
    index("raw", "--speech", "--out", "store")

    for command in ["transcript", "talk"], ["search", "red"]:
        assert "holds the subtitles of talk.mp4" in refusal(*command, "--store", "store", "--export", source)
    with pytest.raises(momentloc.MomentlocError, match="is an input"):
        momentloc.export([], source)
    assert source.read_text() == SRT
    for other in others:
        cli("transcript", "talk", "--store", "store", "--export", other)
        assert read(other.read_text()) == SAID

    source.write_text(srt("Corrected, and not yet indexed."))
    assert "is an input" in refusal("transcript", "talk", "--store", "store", "--export", source)

    # Our own export may be replaced even once it is the source, but not after the user has edited it.
    source.unlink()
    cli("transcript", "talk", "--store", "store", "--export", source)
    index("raw", "--out", "store")
    cli("transcript", "talk", "--store", "store", "--export", source)
    source.write_text(source.read_text().replace("Friday", "Monday"))
    index("raw", "--out", "store")
    assert "is an input" in refusal("transcript", "talk", "--store", "store", "--export", source)
    assert "Monday" in source.read_text()


def test_a_text_stream_inside_the_video(index):
    write_video(Path("plain.mp4"))
    Path("lines.ass").write_text(ASS)
    Path("raw").mkdir()
    with av.open("plain.mp4") as video, av.open("lines.ass") as text, av.open("raw/talk.mkv", "w") as output:
        copies = [(source, output.add_stream_from_template(source.streams[0])) for source in (video, text)]
        for source, stream in copies:
            for packet in (packet for packet in source.demux() if packet.size):
                packet.stream = stream
                output.mux(packet)
    index("raw", "--speech")
    assert transcript() == [(pytest.approx(start), pytest.approx(end), text) for start, end, text in SAID]


def test_search_by_words_and_by_meaning(index):
    write_video(Path("raw/talk.mp4"), 0, 12)
    write_video(Path("raw/cook.mp4"), 1, 12)
    Path("raw/talk.srt").write_text(srt("Welcome, all.", "The invoice is", "due on Friday.", "Ask Zbigniew about it."))
    Path("raw/cook.srt").write_text(srt("Friday is due for rain.", "Stir the soup.", "Salt AND pepper, NOT sugar."))
    index("raw", "--speech")

    def first(query, *options):
        hit = cli_json("search", query, *options)["moments"][0]
        return hit["track"], hit["video"], hit["start"], hit["line"]

    invoice = "speech", "talk", 2, "The invoice is due on Friday."
    assert first('"INVOICE is due"') == first("when must the bill be paid", "--in", "speech") == invoice
    assert first("zbigniew")[:3] == ("speech", "talk", 6)
    assert first("salt AND pepper NOT sugar")[:3] == ("speech", "cook", 4)
    assert first("stir the soup", "--in", "pictures")[0] == "pictures"
    assert not cli_json("search", '"due on Monday"', "--in", "speech")["moments"]
    assert "The invoice is" in cli("search", '"invoice"').stdout
    for query in 'soup" OR x', "NEAR(soup, 2)", "text: soup*", "^soup -", "soup'); DROP TABLE said;--":
        assert momentloc.open_library().search(query, track="speech")


def test_speech_must_be_indexed_to_be_searched(index):
    write_video(Path("raw/talk.mp4"))
    index("raw")
    assert "index --speech" in refusal("search", "hello", "--in", "speech")


@pytest.fixture(scope="module")
def say():
    from piper import PiperVoice, SynthesisConfig

    stem = "en/en_US/ljspeech/medium/en_US-ljspeech-medium"
    with skip_without_download():
        paths = [downloads.from_hub("rhasspy/piper-voices", stem + end, "") for end in (".onnx", ".onnx.json")]
        downloads.hub_folder("openai/whisper-tiny", whisper.FILES, "")
    voice = PiperVoice.load(*paths)
    # By default Piper draws the voice's timbre and rhythm from noise that cannot be seeded.
    steady = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda text: 0.5 * np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text, steady)])


def test_the_voice_says_a_sentence_the_same_way_each_time(say):
    assert np.array_equal(say("The weather is cold today."), say("The weather is cold today."))


def write_talk(path, sounds, seconds):
    """`sounds` by their start. Between them the track has no packets at all."""
    path.parent.mkdir(exist_ok=True)
    with av.open(path, "w") as output:
        video, audio = output.add_stream("mpeg4", 1), output.add_stream("pcm_s16le", RATE, layout="mono")
        video.width = video.height = 32
        for second in range(seconds):
            output.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
            for start, samples in sounds.items():
                if second >= start and len(part := samples[(second - start) * RATE :][:RATE]):
                    frame = av.AudioFrame.from_ndarray((32767 * part[None]).astype(np.int16), "s16", "mono")
                    frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), second * RATE
                    output.mux(audio.encode(frame))
        output.mux(video.encode() + audio.encode())


@pytest.mark.usefixtures("converted_whisper")
def test_whisper_follows_the_videos_clock_and_hears_nothing_in_noise(index, say):
    noise = np.random.default_rng(0).normal(0, 0.1, 10 * RATE)
    tone = 0.3 * np.sin(2 * np.pi * 440 * np.arange(10 * RATE) / RATE)
    sounds = {7: say("The weather is cold today."), 20: noise, 32: tone, 50: say("Please close the window.")}
    write_talk(Path("raw/talk.mkv"), sounds, 56)
    index("raw", *TINY)
    (first, _, cold), (second, _, window) = transcript()
    assert (first, second) == pytest.approx((7, 50), abs=1)
    assert "weather" in words(cold) and "window" in words(window)
    assert "Finding the speech" not in index("raw")


def test_long_sound_is_held_a_stretch_at_a_time_and_cut_where_it_is_quiet():
    loud = np.ones((1, whisper.RATE), np.float32)
    stretches = utterances.stretches(loud * (n != 230) for n in range(600))
    found = [(start / whisper.RATE, samples.shape[1] / whisper.RATE) for start, samples in stretches]
    assert 230 < found[1][0] < 231 and max(length for _, length in found) <= utterances.STRETCH_SECONDS + 1
    assert [start for start, _ in found] == pytest.approx(np.cumsum([0] + [length for _, length in found[:-1]]))
    assert sum(found[-1]) == pytest.approx(600)


@pytest.mark.usefixtures("converted_whisper")
@pytest.mark.slow
def test_a_kill_loses_only_the_video_in_hand(index, say, image_text_model):
    sound = say("The weather is cold today.")
    for n in range(5):
        write_talk(Path(f"raw/talk{n}.mkv"), {n: sound}, 10)
    index("raw", "--out", "store")
    process = subprocess.Popen([*PROGRAM, "index", "raw", "--out", "store", "--workers", "1", *TINY])
    done = wait_for(lambda: momentloc.inspect_store("store")["speech"])
    for member in [process, *psutil.Process(process.pid).children(recursive=True)]:
        member.send_signal(signal.SIGKILL)
    process.wait()
    kept = momentloc.inspect_store("store")["speech"]
    assert done.keys() <= kept.keys() and len(kept) < 5
    assert f"Finding the speech in {5 - len(kept)} video" in index("raw", "--out", "store")
    assert len(momentloc.inspect_store("store", verify=True)["speech"]) == 5


@torch.no_grad()
def test_the_sentence_encoder_equals_transformers():
    import transformers

    name, revision = meaning.pinned().split("@")
    passages = ["Hello.", "Größe, 学校 и школа", " ".join(f"{n} geese" for n in range(50))]
    tokens = transformers.AutoTokenizer.from_pretrained(name, revision=revision)(
        passages, padding=True, truncation=True, max_length=meaning.MAX_TOKENS, return_tensors="pt"
    )
    states = transformers.AutoModel.from_pretrained(name, revision=revision)(**tokens).last_hidden_state
    expected = torch.nn.functional.normalize((states * tokens["attention_mask"][..., None]).sum(1))
    np.testing.assert_allclose(meaning.SentenceEncoder().embed(passages), expected, atol=1e-5)
