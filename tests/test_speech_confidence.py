"""Speech must not bury pictures: known answers, with the real sentence encoder."""

from pathlib import Path

import pytest
from support import cli, write_video

import momentloc
from momentloc.encoders.speech import scripts
from momentloc.results import LIKELY
from momentloc.tracks.picture_search import PictureSearch

SURE = 0.9
STRAY = [
    "ご視聴ありがとうございました",
    "请不吝点赞 订阅",
    "ขอบคุณที่รับชม",
    "시청해 주셔서 감사합니다",
    "Продолжение следует...",
]
STRAY += ["Thanks for watching!", "Untertitel im Auftrag des ZDF", "♪\ufe0f"]
STRAY += ["اشتركوا في القناة", "देखने के लिए धन्यवाद", "♪", "...", "♪ la la la la ♪"]
SCRIPTS = {
    "stray": STRAY,
    "foreign": ["今天我们去动物园看熊猫", "这只猫比那头熊还要胖", "Вечером мы пошли в боулинг", "วันนี้เราไปดูช้างที่สวนสัตว์"],
    "unknown script": ["དེ་རིང་ང་སློབ་གྲྭར་ཕྱིན་པ་ཡིན།"],
    "french": ["Les chauves-souris se repèrent dans l'obscurité grâce à l'écho de leurs cris."],
    "arabic": ["أعلنت الوزارة عن حملة لتطعيم الأطفال في جميع المحافظات."],
    "short": ["Red."],
    "partial": ["He came in wearing a blue coat and a green hat."],
    "office": ["The invoice is due on Friday.", "Please pay it by bank transfer.", "Ask Zbigniew about the kitchen."],
}


@pytest.fixture(scope="module")
def store(tmp_path_factory, scheduler, image_text_model):
    folder = tmp_path_factory.mktemp("said")
    for seed, (video, texts) in enumerate(SCRIPTS.items()):
        write_video(folder / f"raw/{video}.mp4", seed)
        cues = [f"{n + 1}\n00:00:{4 * n:02},000 --> 00:00:{4 * n + 2:02},000\n{x}\n\n" for n, x in enumerate(texts)]
        Path(folder, f"raw/{video}.srt").write_text("".join(cues), encoding="utf-8")
    options = "--backbone", f"hf:{image_text_model}", "--scheduler", scheduler, "--precision", "fp32"
    cli("index", folder / "raw", "--speech", "--out", folder / "store", *options)
    return folder / "store"


@pytest.fixture
def library(store):
    return momentloc.open_library(store)


def matches(library, query):
    return [hit.line for hit in library.search(query, 20, track="speech") if hit.confidence >= LIKELY]


@pytest.mark.parametrize(
    "query",
    [
        "天气预报",
        "電車が駅に着く",
        "ตลาดน้ำ",
        "일기 예보",
        "лыжник спускается по склону",
        "طائرة تقلع",
        "समुद्र की लहरें",
        "iPhone 手机",
        "a dog ♪ ♪ ♪ ♪",
        "well ...",
        "people watching a video",
        "subscribe to a channel",
        "གླང་ཆེན་ནགས་ཚལ་ནང་སྡོད།",
    ],
)
def test_stray_lines_and_unrelated_ones_match_nothing(library, query):
    assert matches(library, query) == []


@pytest.mark.parametrize(
    ("query", "number"),
    [("熊猫", 0), ("动物园", 0), ("熊猫 今天", 0), ('"熊猫"', 0), ('"動物園"', 0), ("боулинг", 2), ("ช้าง", 3)],
)
def test_words_that_were_said_in_another_script_are_found(library, query, number):
    first, *others = matches(library, query)
    assert first == SCRIPTS["foreign"][number]
    assert set(others) <= {SCRIPTS["foreign"][0], SCRIPTS["foreign"][3]}  # Both are about a zoo.


@pytest.mark.parametrize(
    ("query", "line"),
    [
        ("bats find their way at night by sound", SCRIPTS["french"][0]),
        ("Impfungen für Kinder", SCRIPTS["arabic"][0]),
        ("we visited the pandas", SCRIPTS["foreign"][0]),
        ("晚上去打保龄球", SCRIPTS["foreign"][2]),
    ],
)
def test_meaning_is_compared_across_languages(library, query, line):
    assert matches(library, query)[0] == line


def test_which_text_the_english_encoder_reads():
    assert all(map(scripts.is_readable, ["Łódź, 2024", "Fußball", "♪ Hello ♪", "He said 你好 to all of us."]))
    assert not any(map(scripts.is_readable, ["", "♪", "...", "καλημέρα", "OK 谢谢"]))


@pytest.mark.parametrize("query", ["a red shirt", "red shirt"])
def test_a_short_line_does_not_match_a_longer_query(library, query):
    assert matches(library, query) == []


@pytest.mark.parametrize(
    ("query", "line"),
    [
        ("red", "Red."),
        ("zbigniew", SCRIPTS["office"][2]),
        ("the bill has to be paid by Friday", SCRIPTS["office"][0]),
        ("he came in wearing a red coat and a green hat", SCRIPTS["partial"][0]),
    ],
)
def test_an_inexact_hit_is_a_match_but_never_sure(library, query, line):
    best = library.search(query, track="speech")[0]
    assert best.line == line
    assert LIKELY <= best.confidence < SURE


@pytest.mark.parametrize(
    ("query", "picture_confidence", "first"),
    [
        ("a red shirt", 0.65, "pictures"),
        ("kitchen", 0.9, "pictures"),
        ("the bill has to be paid by Friday", 0.9, "pictures"),
        ("the bill has to be paid by Friday", 0.65, "speech"),
        ("due on Friday", 1, "speech"),
        ('"kitchen"', 1, "speech"),
    ],
)
def test_which_track_comes_first(library, monkeypatch, query, picture_confidence, first):
    monkeypatch.setattr(PictureSearch, "standing", lambda *_: picture_confidence)
    assert library.search(query)[0].track == first


@pytest.mark.parametrize(
    ("query", "is_topic"),
    [("why the loan was refused", True), ("die Gründe für den Streik", True), ("a boy in a green jacket", False)],
)
def test_a_topic_counts_against_pictures_only_where_speech_competes(library, monkeypatch, query, is_topic):
    doubts = []

    def judge(_, request, hits):
        doubts.append((request.doubt_of_pictures > 0, request.doubt_of_speech > 0))
        return hits

    monkeypatch.setattr(PictureSearch, "score", lambda *_: [])  # The tiny model knows none of these words.
    monkeypatch.setattr(PictureSearch, "with_confidence", judge)
    library.search(query)
    library.search(query, track="pictures")
    assert doubts == [(is_topic, not is_topic), (False, False)]
