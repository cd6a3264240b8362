"""No speech is lost: to a change of language, to Whisper's limits, to a second channel or to a source with no words."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from faster_whisper import decode_audio
from faster_whisper.transcribe import get_compression_ratio
from test_sound import track, write_sound
from test_speech import RATE, say, srt, write_talk  # noqa: F401

from momentloc.encoders.speech import dictation, spoken_language, utterances, whisper
from momentloc.encoders.speech.dictation import Attempt, Dictation
from momentloc.encoders.speech.listener import is_repeated
from momentloc.encoders.speech.spoken_language import Guess
from momentloc.encoders.speech.utterances import Utterance
from momentloc.media import subtitles
from momentloc.media.lines import Line, words
from momentloc.store.reader import Store
from momentloc.tracks import transcripts
from momentloc.tracks.speech_settings import SpeechSettings

ORDINARY = {
    "Tamil": "இன்று காலை நாங்கள் சந்தைக்குச் சென்று காய்கறிகளும் பழங்களும் வாங்கினோம். மாலையில் மழை பெய்ததால் "
    "குழந்தைகள் வீட்டுக்குள்ளேயே விளையாடினார்கள். நாளை பள்ளிக்கூடம் திறக்கப்படும் என்று ஆசிரியர் சொன்னார்.",
    "Malayalam": "ഇന്ന് രാവിലെ ഞങ്ങൾ ചന്തയിൽ പോയി പച്ചക്കറികളും പഴങ്ങളും വാങ്ങി. വൈകുന്നേരം മഴ പെയ്തതിനാൽ "
    "കുട്ടികൾ വീട്ടിനുള്ളിൽ കളിച്ചു. നാളെ വിദ്യാലയം തുറക്കുമെന്ന് അധ്യാപകൻ പറഞ്ഞു. എല്ലാവരും നേരത്തെ ഉറങ്ങാൻ പോയി. "
    "അടുത്ത ആഴ്ച മുത്തശ്ശിയെ കാണാൻ ഗ്രാമത്തിലേക്ക് പോകണമെന്ന് അമ്മ ആഗ്രഹിക്കുന്നു.",
    "Hindi": "आज सुबह हम बाज़ार गए और वहाँ से सब्ज़ियाँ और फल खरीदे। शाम को बारिश होने के कारण बच्चे घर के अंदर ही "
    "खेलते रहे। अध्यापक ने कहा कि कल विद्यालय खुलेगा और सभी को समय पर आना होगा। रात को सबने साथ बैठकर खाना खाया। "
    "अगले हफ़्ते माँ हमें दादी से मिलाने के लिए गाँव ले जाना चाहती हैं, लेकिन अभी तक रेल का टिकट नहीं मिला है। "
    "पिताजी का कहना है कि अगर टिकट नहीं मिला तो हम बस से चले जाएँगे।",
}


@pytest.mark.parametrize("language", ORDINARY)
def test_ordinary_text_is_no_loop_though_its_bytes_compress_like_one(language):
    text = ORDINARY[language]
    assert get_compression_ratio(text) > dictation.MAX_COMPRESSION_RATIO
    assert not dictation.is_repetitive(text)
    assert dictation.is_repetitive(text[:20] * 6)


@pytest.mark.parametrize("loop", [" Thank you." * 8, "谢谢观看" * 15, " no," * 30])
def test_loops_are_found(loop):
    assert dictation.is_repetitive(loop)


def guess(language, seconds, probability=0.98):
    return Guess(dict.fromkeys(["en", "fr", "zh"], (1 - probability) / 2) | {language: probability}, seconds)


@pytest.mark.parametrize(
    ("guesses", "before", "expected"),
    [
        ([guess("en", 5), guess("fr", 4), guess("zh", 5)], "", "en fr zh"),
        ([guess("en", 5), guess("fr", 4), guess("en", 5)], "", "en fr en"),
        ([guess("en", 5), guess("fr", 1, 0.9999), guess("en", 5)], "", "en en en"),
        ([guess("en", 5), guess("fr", 6, 0.6), guess("en", 5)], "", "en en en"),
        ([guess("zh", 1), guess("en", 5)], "", "en en"),
        ([guess("fr", 1)], "en", "en"),
        ([guess("fr", 1)], "", "fr"),
    ],
)
def test_the_language_changes_only_on_good_evidence(guesses, before, expected):
    assert spoken_language.steadiest(guesses, before) == expected.split()


@pytest.mark.parametrize("fault", ["cut off", "skipped", "loop"])
def test_a_faulty_chunk_is_heard_again_and_only_a_loop_is_left_out(fault, monkeypatch):
    def draft(chunk):
        """Each utterance of three seconds says its own number."""
        numbers = [utterance.start // (4 * whisper.RATE) for utterance in chunk.utterances]
        said = [Line(3 * place, 3 * place + 3, str(number)) for place, number in enumerate(numbers)]
        if fault == "loop":
            return Attempt(said, is_cut_off=False, is_loop=5 in numbers)
        return Attempt(said[:2], is_cut_off=fault == "cut off" and len(said) > 2, is_loop=False)

    monkeypatch.setattr(Dictation, "_drafts", lambda self, model, chunks: [draft(chunk) for chunk in chunks])
    spoken = [Utterance(4 * number * whisper.RATE, np.ones(3 * whisper.RATE)) for number in range(8)]
    expected = [Line(4 * n, 4 * n + 3, str(n)) for n in range(8) if (fault, n) != ("loop", 5)]
    assert Dictation("en").words(None, spoken) == expected


def test_a_line_is_repeated_only_by_the_same_words_at_the_same_time():
    others = [Line(0, 2, "The bridge is closed."), Line(2, 4, "After the storm.")]
    assert is_repeated(Line(0.2, 4, "The fridge is closed after the storm."), others)
    assert not is_repeated(Line(0.2, 4, "Please close the window."), others)
    assert not is_repeated(Line(5, 7, "The bridge is closed."), others)


@pytest.fixture(scope="module")
def transcriber(say, tmp_path_factory):  # noqa: F811
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOMENTLOC_CACHE", str(tmp_path_factory.mktemp("cache")))
        return whisper.Transcriber(whisper.prepare("openai/whisper-tiny", ""), "cpu", threads=1)


@pytest.fixture(scope="module")
def voices(say):  # noqa: F811
    """Two sentences, as functions that put them at a second of ten."""

    def placed(samples):
        return lambda second: np.pad(samples, (second * RATE, (10 - second) * RATE - len(samples)))

    return placed(say("The weather is cold today.")), placed(say("Please close the window before you go."))


def heard(transcriber, *tracks, language="en"):
    lines = transcriber.transcribe(write_sound("a.mka", *tracks, rate=RATE), language)
    topics = [word for line in lines for word in words(line.text) if word in ("weather", "window")]
    return topics, [line.start for line in lines]


def test_each_microphone_gives_its_own_speaker_once(transcriber, voices):
    weather, window = voices
    timecode = 0.5 * np.sign(np.sin(2 * np.pi * 1200 * np.arange(10 * RATE) / RATE))
    first = track(timecode, window(5) + 0.1 * weather(1))
    second = track(weather(1) + 0.1 * window(5))
    assert heard(transcriber, first, second) == (["weather", "window"], pytest.approx([1, 5], abs=0.6))


def test_two_who_speak_at_once_on_their_own_channels_are_both_heard(transcriber, voices):
    weather, window = voices
    assert heard(transcriber, track(weather(1), window(2)))[0] == ["weather", "window"]


def test_only_the_track_in_the_language_is_heard_unless_it_is_silent(transcriber, voices):
    weather, window = voices
    dub = track(window(1), language="ger")
    assert heard(transcriber, dub, track(weather(1), -weather(1), language="eng"))[0] == ["weather"]
    assert heard(transcriber, dub, track(0 * weather(1), language="eng"))[0] == ["window"]


def test_a_faint_voice_is_found_after_a_loud_one(voices):
    weather, window = voices
    stretch = decode_audio(str(write_sound("a.wav", track(weather(1) + 0.003 * window(5)), rate=RATE)))[None]
    [found] = utterances.find(0, stretch, [1]).values()
    assert [utterance.start / whisper.RATE for utterance in found] == pytest.approx([0.6, 4.6], abs=0.3)


def test_ctranslate2_stops_at_half_of_its_positions_and_the_rest_is_heard(transcriber, voices, monkeypatch):
    weather, window = voices
    model = transcriber._loaded()
    assert model.max_length == 2 * dictation.MAX_TOKENS
    monkeypatch.setattr(model, "max_length", 18)
    assert heard(transcriber, track(weather(1) + window(5)))[0] == ["weather"]
    monkeypatch.setattr(dictation, "MAX_TOKENS", 9)
    assert heard(transcriber, track(weather(1) + window(5)))[0] == ["weather", "window"]


def test_three_languages_in_one_recording(transcriber, data):
    parts = [decode_audio(str(data / "real-speech" / name)) for name in ("en-4.ogg", "es-6.ogg", "zh-0.wav")]
    lines = transcriber.transcribe(write_sound("a.wav", track(np.concatenate(parts))), "")
    assert {"feathers", "companeros", "月"} <= {word for line in lines for word in words(line.text)}


def to_do(options):
    store = Store(Path("store"))
    return {todo.name.id for todo in transcripts.pending(store.names(), store, options, is_asked_now=True)}


def test_a_file_with_no_words_gives_way_and_only_faulty_old_transcripts_are_redone(reindex, monkeypatch):
    texts = {"english": "Grüße, and hello.", "tamil": ORDINARY["Tamil"], "empty": "Hello.", "russian": "Добрый день."}
    for seconds, (name, text) in enumerate(texts.items(), 2):
        write_talk(Path(f"raw/{name}.mkv"), {0: np.zeros(RATE)}, seconds)
        Path(f"raw/{name}.en.srt").write_text(srt(text))
    Path("raw/english.srt").write_text(srt("<i></i>"))
    reindex("--speech")
    options = SpeechSettings()
    with monkeypatch.context() as patch:
        patch.setattr(subtitles, "read_file", lambda path: pytest.fail(f"{path} is read again"))
        assert to_do(options) == set()

    for path in Path("raw").glob("*.srt"):
        path.unlink()
    store = Store(Path("store"))
    contents = {name.id: name.content for name in store.names()}
    assert [said.text for said in store.lines("speech").read(contents["english"])] == [texts["english"]]
    with closing(sqlite3.connect("store/catalogue.sqlite")) as catalogue, catalogue:
        catalogue.execute("UPDATE rows SET mark = ? WHERE track = 'speech'", [f"whisper {options.speech_model} "])
        catalogue.execute("DELETE FROM lines WHERE content = ?", [contents["empty"]])
    monkeypatch.setattr(whisper, "prepare", lambda *_: None)
    assert to_do(options) == {"tamil", "empty"}
