"""Subtitles as people have them: in old encodings, in folders, in other languages, as captions, and not speech."""

import re
import unicodedata
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from support import write_video

import momentloc
from momentloc.media import languages, subtitle_names, subtitles
from momentloc.media.container import open_media

ASS_HEAD = """[Script Info]
ScriptType: v4.00+

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
"""


def srt(texts):
    times = [f"00:{n // 60:02}:{n % 60:02},000" for n in range(len(texts) + 1)]
    return "".join(f"{n + 1}\r\n{times[n]} --> {times[n + 1]}\r\n{text}\r\n\r\n" for n, text in enumerate(texts))


def ass(texts):
    return ASS_HEAD + "".join(
        f"Dialogue: 0,0:00:0{n}.00,0:00:0{n + 1}.00,Default,,0,0,0,,{text}\n" for n, text in enumerate(texts)
    )


def read(text, name="a.srt", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return texts_of(subtitles.read_file(Path(name)))


def texts_of(lines):
    return [line.text for line in lines]


def with_streams(path, streams, has_picture=True):
    """`streams` are pairs of a language tag and the text of a subtitle file."""
    sources = []
    if has_picture:
        write_video(Path("plain.mp4"), seconds=2)
        sources.append(("und", av.open("plain.mp4")))
    for number, (tag, text) in enumerate(streams):
        Path(f"{number}.txt").write_text(text)
        sources.append((tag, av.open(f"{number}.txt", format="ass" if text.startswith("[") else "srt")))
    with av.open(path, "w") as output:
        copies = [output.add_stream_from_template(source.streams[0]) for _, source in sources]
        for (tag, _), copy in zip(sources, copies, strict=True):
            copy.metadata["language"] = tag
        for (_, source), copy in zip(sources, copies, strict=True):
            with source:
                for packet in (packet for packet in source.demux() if packet.size):
                    packet.stream = copy
                    output.mux(packet)
    return Path(path)


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1252", ["A piñata at the fête.", "It costs £5…"]),
        ("cp1252", ["Où est la bibliothèque ?", "À bientôt, ma sœur."]),
        ("cp1252", ["Não há informação.", "Você está bem?"]),
        ("cp1252", ["Vi går på søndag.", "Det er svært."]),
        ("cp1250", ["Pociąg się spóźnił.", "Już późno."]),
        ("iso8859_2", ["Pociąg się spóźnił.", "Chodźmy stąd, proszę."]),
        ("cp1250", ["Děkuji, příteli.", "Ještě není pozdě."]),
        ("cp1254", ["Çok teşekkür ederim.", "Yağmur yağacak."]),
        ("cp1251", ["Поезд сегодня не придёт.", "Где находится вокзал?"]),
        ("cp932", ["おはようございます。", "電車は今日来ません。"]),
        ("cp949", ["좋은 아침입니다.", "기차가 오늘 오지 않아요."]),
        ("cp1252", [*(f"This is line number {n}." for n in range(300)), "Voilà."]),
        *((wide, ["Plain words.", "Zoë, 電車"]) for wide in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        ("utf-16-le", ["Plain words."]),
    ],
)
def test_encodings(encoding, texts):
    assert read(srt(texts), encoding=encoding) == texts


def test_a_guess_from_little_text_is_reported_unless_the_name_gives_the_language(caplog):
    texts = ["איפה התחנה?", "בוקר טוב, חברים."]
    assert read(srt(texts), "a.heb.srt", "cp1255") == texts
    assert not caplog.text
    read(srt(texts), "a.srt", "cp1255")
    assert "a.srt is not UTF-8" in caplog.text


def test_one_broken_byte_does_not_turn_utf_8_into_a_code_page():
    Path("a.srt").write_bytes(srt(["Déjà été à Orléans", "X"]).encode().replace(b"X", b"\xc3"))
    assert subtitles.read_file(Path("a.srt"))[0].text == "Déjà été à Orléans"


def found(videos, files, language=""):
    for file in [*videos, *files]:
        Path("raw", file).parent.mkdir(parents=True, exist_ok=True)
        Path("raw", file).touch()
    ordered = subtitle_names.best_first(subtitle_names.matches(Path("raw"), videos), language)
    return [(match.video, match.path.relative_to("raw").as_posix()) for match in ordered]


@pytest.mark.parametrize(
    "file",
    [
        "Café.2019.srt",
        unicodedata.normalize("NFD", "CAFÉ.2019.en.SRT"),
        "Subs/Café.2019.en.srt",
        "subtitles/café.2019.srt",
        "Subs/Café.2019/2_English.srt",
        "Subs/English/Café.2019.srt",
        "Subs/2_English.srt",
        "Subs/eng.sdh.srt",
    ],
)
def test_layouts_are_found_and_protected_from_exports(file):
    assert found(["Café.2019.mkv", "sample.mkv"], [file, "Subs/Another film.en.srt"]) == [("Café.2019.mkv", file)]
    with pytest.raises(momentloc.MomentlocError, match="holds the subtitles of Café"):
        momentloc.export([], Path("raw", file))


def test_episodes_get_only_their_own_subtitles():
    files = ["Subs/e1/2_English.srt", "Subs/e2.srt", "Subs/English.srt", "Subs/e3.srt"]
    assert sorted(found(["e1.mkv", "e2.mkv"], files)) == [("e1.mkv", files[0]), ("e2.mkv", files[1])]


@pytest.mark.parametrize("tag", ["de", "ger", "deu", "de-DE", "de_AT", "German", "Deutsch", "de.hi", "sdh.ger"])
def test_a_language_in_any_spelling(tag):
    files = ["a.srt", "a.den.srt", "a.de.forced.srt", "a.aa.srt", f"a.{tag}.srt"]
    assert found(["a.mp4"], files, "de")[:2] == [("a.mp4", f"a.{tag}.srt"), ("a.mp4", "a.srt")]
    assert languages.named(tag) == "de"


@pytest.mark.parametrize("has_picture", [True, False])
def test_the_stream_in_the_language_and_a_warning_without_one(has_picture):
    path = with_streams(
        "a.mkv", [("eng", srt(["Hello."])), ("est", srt(["Tere."])), ("spa", srt(["Hola."]))], has_picture
    )
    assert texts_of(subtitles.read_stream(path, "es")) == ["Hola."]
    assert not subtitles.language_warning(path, "es") and not subtitles.language_warning(path, "")
    assert texts_of(subtitles.read_stream(path, "fr")) == ["Hello."]
    assert "are in 'fr', so those in 'en' are used" in subtitles.language_warning(path, "fr")


def test_neither_forced_lines_nor_the_first_translation_stand_for_the_speech(reindex):
    Path("raw/Subs").mkdir(parents=True)
    with_streams("raw/film.mkv", [("eng", srt(["All of it."]))])
    write_video(Path("raw/show.mp4"), 1, 2)
    texts = {"film.English.forced": "A part.", "show.Arabic": "صباح الخير", "show.English": "Good morning."}
    for name, text in texts.items():
        Path(f"raw/Subs/{name}.srt").write_text(srt([text]))
    reindex("--speech")
    library = momentloc.open_library("store")
    assert [library.transcript(video)[0].line for video in ("film", "show")] == ["All of it.", "Good morning."]


def test_a_stream_in_the_language_beats_a_file_in_another(index):
    Path("raw").mkdir()
    with_streams("raw/both.mkv", [("ger", srt(["Guten Tag."]))])
    write_video(Path("raw/english.mp4"), 1, 2)
    for name in "both", "english":
        Path(f"raw/{name}.en.srt").write_text(srt(["Good day."]))
    logged = index("raw", "--speech", "--set", "language=de")
    [warning] = [row for row in logged.splitlines() if "No subtitles are in 'de'" in row]
    assert "english.en.srt" in warning and "both.en.srt" not in warning
    library = momentloc.open_library()
    assert [library.transcript(name)[0].line for name in ("both", "english")] == ["Guten Tag.", "Good day."]


def test_drawings_are_left_out_and_the_words_beside_them_stay():
    texts = [
        r"{\an7\p1}m 0 0 l 40 0 40 20{\p0}",
        r"{\p4\c&HFF&}m 5 5 b 40 9 40 30 5 40",
        r"{\pos(1,2)\pbo2}Before {\p1}m 0 0 l 1 1{\b1} 2 2{\p0}and after.",
        "m 0 0 l 100 0 100 -50.5",
    ]
    in_stream = texts_of(subtitles.read_stream(with_streams("a.mkv", [("eng", ass(texts))]), ""))
    assert read(ass(texts)) == read(srt(texts)) == in_stream == ["Before and after."]


READINGS = [
    "Time: 2021-03-04 10:15:0{n}\nSpeed: 3{n}.0 km/h",
    '<font size="28">FrameCnt: {n}, DiffTime: 33ms\n[iso: 100] [shutter: 1/1000.0] [color_md: default]</font>',
    "HOME(149.0251,-20.2532) 2017.08.05 14:11:5{n}\nGPS(149.0251,-20.2533,16) BAROMETER:1.9",
    "$GPRMC,10150{n}.00,A,4807.038,N,01131.000,E,022.4,084.4,230394,003.1,W*6A",
    "gsensori,4,512,0{n},-012,003;CAR,0,0,0,0.0,0,0,0,0",
    "Signal:4 CH:1 FlightTime:{n} SBat:16.4V Delay:27ms Bitrate:25.4Mbps",
    "4{n} MPH",
    "04/03/2021 10:15:0{n}",
]


@pytest.mark.parametrize("form", READINGS)
def test_readings_are_not_speech(form):
    readings = [form.format(n=n) for n in range(6)]
    assert read(srt(readings)) == []
    assert read(srt([*readings, "No GPS fix", "Look at that roof!"])) == ["Look at that roof!"]


@pytest.mark.parametrize(
    "texts",
    [
        [str(n) + "..." for n in range(10, 0, -1)],
        [f"{n} times 7 is {7 * n}" for n in range(10)],
        [f"Number {n}" for n in range(10)],
        [f"We are doing {n}0 km/h." for n in range(5, 10)],
        ["Arsenal 2, Chelsea 1", "Leeds 0, Everton 3", "Fulham 1, Burnley 1"],
        ["he hit 320 km/h on lap 3", "the record is 1:12:09 from 2004", "set ISO 100 and open up", "pi is 3.14159"],
        ["Set it to ISO 100"],
    ],
)
def test_speech_that_is_full_of_numbers_stays(texts):
    assert read(srt(texts)) == texts


def test_a_stream_of_readings_gives_way_to_the_next():
    readings = srt([READINGS[0].format(n=n) for n in range(2)])
    path = with_streams("a.mkv", [("eng", readings), ("eng", srt(["Hello."]))])
    assert texts_of(subtitles.read_stream(path, "")) == ["Hello."]


# CEA-608's commands
LOAD, SHOW, ERASE, ROLL_UP, RETURN, BOTTOM_ROW = "\x14\x20", "\x14\x2f", "\x14\x2c", "\x14\x25", "\x14\x2d", "\x14\x70"
POP_ON = {5: LOAD + BOTTOM_ROW + "SNOW TODAY", 30: SHOW, 60: ERASE, 65: LOAD + BOTTOM_ROW + "STAY HOME.", 90: SHOW}
POPPED = [(1, 2, "SNOW TODAY"), (3, 4, "STAY HOME.")]


def with_parity(text):
    return bytes(byte | (byte.bit_count() + 1) % 2 << 7 for byte in text.encode())


def caption_block(pair, is_dvd):
    """The block for one frame, which also has letters in the second field."""
    if is_dvd:
        return b"CC\x01\xf8\x82\xff" + with_parity(pair) + b"\xfeXX"
    return b"GA94\x03\x42\xff\xfdXX\xfc" + with_parity(pair) + b"\xff"


def captioned(path, codec, script, first_frame=0):
    """Four seconds with B-frames. `script` gives the frame at which each run of two-byte codes starts."""
    pairs = {start + n: pair for start, text in script.items() for n, pair in enumerate(re.findall("..", text, re.S))}
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, 30, {"bf": "2"})
        stream.width = stream.height = 32
        packets = []
        for number in range(120):
            frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), number, np.uint8))
            frame.pts = first_frame + number
            packets += stream.encode(frame)
        for packet in packets + stream.encode():
            block = caption_block(pairs.get(packet.pts - first_frame, "\0\0"), path.endswith(".vob")) if script else b""
            data = bytes(packet)
            if block and codec == "mpeg2video":
                data = data.replace(b"\0\0\1\1", b"\0\0\1\xb2" + block + b"\0\0\1\1", 1)
            elif block:
                data = b"\0\0\0\1\x06\x04" + bytes([len(block) + 3]) + b"\xb5\0\x31" + block + b"\x80" + data
            copy = av.Packet(data)
            copy.stream, copy.time_base, copy.is_keyframe = stream, Fraction(1, 30), packet.is_keyframe
            copy.pts, copy.dts = packet.pts, packet.dts
            output.mux(copy)
    return Path(path)


def timed(path):
    return [(round(line.start, 2), round(line.end, 2), line.text) for line in subtitles.read_stream(path, "")]


@pytest.mark.parametrize(
    ("name", "codec"), [("a.ts", "libx264"), ("a.mp4", "libx264"), ("a.ts", "mpeg2video"), ("a.vob", "mpeg2video")]
)
def test_closed_captions(name, codec):
    path = captioned(name, codec, POP_ON)
    with open_media(path) as container:
        assert subtitles.has_text_stream(container)
        assert next(container.decode(video=0)).side_data.get("A53_CC")  # FFmpeg agrees that they are captions.
    assert timed(path) == POPPED


def test_a_caption_track():
    write_video(Path("plain.mp4"), seconds=5)
    rows = [f"00:00:0{frame // 30}:{frame % 30:02}\t{with_parity(text).hex(' ', 2)}" for frame, text in POP_ON.items()]
    Path("a.scc").write_text("\n\n".join(["Scenarist_SCC V1.0", *rows, "00:00:04:00\t942c\n"]))
    with av.open("plain.mp4") as video, av.open("a.scc") as captions, av.open("a.mov", "w") as output:
        copies = [(source, output.add_stream_from_template(source.streams[0])) for source in (video, captions)]
        for source, copy in copies:
            for packet in (packet for packet in source.demux() if packet.size):
                packet.stream = copy
                output.mux(packet)
    assert timed(Path("a.mov")) == POPPED


def test_closed_captions_follow_a_clock_that_jumps():
    parts = [captioned(f"{first}.ts", "libx264", POP_ON | {119: ERASE}, first) for first in (9000, 30)]
    Path("joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert [start for start, _, _ in timed(Path("joined.ts"))] == [1, 3, 5, 7]


def test_rolling_closed_captions_say_each_row_once():
    rows = ["GOOD EVENING", "HERE IS THE NEWS", "OF THE DAY"]
    script = {30 * n + 14: ROLL_UP + RETURN + BOTTOM_ROW + row for n, row in enumerate(rows)}
    lines = timed(captioned("a.ts", "libx264", script))
    assert [text for _, _, text in lines] == rows
    assert [start for start, _, _ in lines] == pytest.approx([0.5, 1.5, 2.5], abs=0.2)


def test_a_video_without_captions_is_not_decoded_to_find_that_out(monkeypatch):
    path = captioned("a.ts", "libx264", {})
    monkeypatch.delattr("momentloc.media.decoder.decode")
    with open_media(path) as container:
        assert not subtitles.has_text_stream(container)
    assert subtitles.read_stream(path, "") == []
