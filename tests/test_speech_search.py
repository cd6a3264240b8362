"""Searching speech in any language: words, meaning, the index, and moving a store to another encoder."""

import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from libraries import STORE, library, write_take
from tokenizers import Tokenizer

from momentloc import Filter, downloads
from momentloc.encoders.speech import meaning
from momentloc.media.lines import Line, words
from momentloc.moments import TimedRows, unit
from momentloc.store import formats, line_table, schema
from momentloc.store.catalogue import CATALOGUE, Catalogue
from momentloc.store.line_table import LineTable
from momentloc.store.reader import Store
from momentloc.store.records import SPEECH, Name
from momentloc.store.shards import Features, write_shard
from momentloc.store.writer import writing
from momentloc.tracks import speech_index, speech_renewal, speech_words

TINY_ENCODER = next(Path(__file__).parent.glob("released/e2ad874/hub/*all-mpnet-base-v2/snapshots/*"))


def table_of(*texts):
    table = LineTable(Catalogue.new_in_memory(Path("memory")), SPEECH)
    table.replace("a", [Line(n, n + 1, text) for n, text in enumerate(texts)])
    return table


def positions_saying(phrase, table):
    return [said[0].position for said in speech_words.saying([words(phrase)], table, {"a"}, per_content=1000)]


@pytest.mark.parametrize(
    ("phrase", "holds_it", "does_not"),
    [
        ("학교", "어제 학교에서 만났어요", "그는 수학 교사입니다"),
        ("가", "가요", "강이 깊다"),
        ("인공지능", "인공 지능은 빠르다", "인공 위성"),
        ("សាលារៀន", "ខ្ញុំទៅសាលារៀនរាល់ថ្ងៃ", "ខ្ញុំទៅផ្សារ"),
        ("សាលារៀន", "ខ្ញុំទៅសាលា\u200bរៀន", "សាលាក្រុង"),
        ("ช้าง", "เราไปดูช้างที่สวนสัตว์", "เขาเป็นช่างไม้"),
        ("มด", "มดตัวเล็ก", "เขาสบายมดีมาก"),
        ("น้ำ", "ดื่มน\u0e4d\u0e49\u0e32เย็น", "เขานำทาง"),
        ("ໂຮງຮຽນ", "ຂ້ອຍໄປໂຮງຮຽນທຸກມື້", "ຂ້ອຍໄປໂຮງໝໍ"),
        ("ကျောင်း", "ကျွန်တော်ကျောင်းသွားတယ်", "ကြောင်ကလေး"),
        ("किताब", "यह किताब अच्छी है।", "वह कातिब था।"),
        ("ශ්රී", "ශ්\u200dරී ලංකාව", "ලංකාව"),
        ("பள்ளி", "இது பள்ளி.", "இது பல்லி."),
        ("كتاب", "هذا كِتَـابٌ جديد", "هذا كاتب"),
        ("かき", "かきを食べた", "かぎを忘れた"),
        ("cafe", "Au CAFÉ.", "La cafetière."),
    ],
)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_quoted_word_is_found_in_its_script(phrase, holds_it, does_not, form):
    table = table_of(*(unicodedata.normalize(form, text) for text in (does_not, holds_it)))
    assert positions_saying(phrase, table) == [1]


@given(st.text())
def test_words_are_the_same_in_every_unicode_form_and_hold_no_syntax(text):
    assert words(unicodedata.normalize("NFD", text)) == words(unicodedata.normalize("NFC", text))
    assert not set("".join(words(text))) & set('" *')


def test_the_words_of_a_store_of_format_2_are_renewed(monkeypatch):
    STORE.mkdir()
    (STORE / formats.MANIFEST).write_text('{"format": 2, "id": "old"}')
    (STORE / CATALOGUE).touch()
    old = Catalogue.open(STORE / CATALOGUE)
    for statement in schema.MIGRATIONS[0].statements:
        old.run(statement)
    old.run("INSERT INTO lines VALUES (1, 'a', 0, 0, 1, '학교에서', 0)")
    old.run("INSERT INTO words (rowid, onward) VALUES (1, ?)", unicodedata.normalize("NFKD", "학교에서"))
    assert positions_saying("학교", LineTable(formats.open_to_read(STORE), SPEECH)) == [0]
    formats.make_current(STORE)
    assert positions_saying("학교", LineTable(old, SPEECH)) == [0]


def test_a_common_word_is_estimated_and_read_page_by_page(monkeypatch):
    monkeypatch.setattr(line_table, "COUNTED_LINES", 20)
    monkeypatch.setattr(line_table, "PAGE_LINES", 7)
    table = table_of(*("a b c d e f g h " + ("often" if n % 4 == 0 else f"w{n}") for n in range(400)))
    assert table.count("w5") == 1
    assert table.count("often") == pytest.approx(100, rel=0.05)
    assert positions_saying("often", table) == list(range(396, -1, -4))


def test_the_tokens_are_those_of_the_whole_tokenizer():
    whole = Tokenizer.from_file(str(downloads.hub_folder(meaning.MODEL, meaning.FILES, "") / "tokenizer.json"))
    texts = Path(__file__).parents[1].joinpath("benchmarks/sentences.txt").read_text("utf-8").splitlines()
    texts += ["", " 𓀀𓀁 a  b\u200b♪ ﬁ①", "geese " * 200, "ช้าง" * 200]
    assert meaning.loaded(meaning.pinned()).tokenizer.encode(texts) == [whole.encode(text).ids for text in texts]


@pytest.fixture
def english_store(reindex, monkeypatch):
    """Three videos whose lines a tiny encoder has embedded, as if it were the English one."""
    for seed, (name, text) in enumerate({"a": "La facture est due vendredi.", "b": "Stir the soup.", "c": "♪"}.items()):
        write_take(f"raw/{name}.mp4", seed, seconds=2)
        Path(f"raw/{name}.srt").write_text(f"1\n00:00:01,000 --> 00:00:02,000\n{text}\n")
    monkeypatch.setattr(meaning, "ENGLISH_MODEL", str(TINY_ENCODER))
    with monkeypatch.context() as patch:
        patch.setattr(meaning, "pinned", lambda: str(TINY_ENCODER))
        reindex("--speech")


def widths():
    store = Store(STORE)
    return {store.timed_rows(rows).vectors.shape[1] for rows in store.rows(SPEECH).values()}


def test_a_store_moves_to_the_new_encoder_resumably_and_without_its_files(english_store, reindex, monkeypatch):
    shutil.rmtree("raw")
    write_take("other/d.mp4", 4, seconds=2)
    monkeypatch.setattr(speech_renewal, "SHARD_LINES", 1)
    embed = meaning.SentenceEncoder.embed
    embedded = []

    def interrupted_at_the_third(encoder, texts):
        embedded.extend(texts)
        if len(embedded) == 3:
            raise KeyboardInterrupt
        return embed(encoder, texts)

    opened = library()
    marks = Store(STORE).marks(SPEECH)
    with monkeypatch.context() as patch:
        patch.setattr(meaning.SentenceEncoder, "embed", interrupted_at_the_third)
        reindex(folder="other", status=130)
    assert widths() == {48}
    assert opened.search("stir the soup", track=SPEECH)[0].video == "b"

    assert "Embedding 1 line again" in reindex(folder="other")
    assert widths() == {768}
    assert marks.items() <= Store(STORE).marks(SPEECH).items()
    assert not Store(STORE).marks(speech_renewal.WAITING_TRACK)
    [hit] = opened.find_all("when must the bill be paid", track=SPEECH)
    assert hit.line == "La facture est due vendredi."


def test_the_index_finds_what_a_scan_does(english_store, monkeypatch):
    for name, value in ("SMALL_LINES", 500), ("WAITING_LINES", 300), ("KEPT_LINES", 0):
        monkeypatch.setattr(speech_index, name, value)
    for name, value in ("PROBED_SHARE", 1), ("PROPOSED_PER_LINE", 8):  # so that a miss is a fault, and not chance
        monkeypatch.setattr(speech_index, name, value)
    rng = np.random.default_rng(0)

    def add_videos(numbers):
        with writing(STORE, "custom", Store(STORE).pictures) as writer:
            for number in numbers:
                name = Name(f"v{number}", f"v{number}", f"v{number}", 0, f"{'xy'[number % 2]}/{number}.mp4", "1:1")
                picture = TimedRows.regular(np.ones((1, 16), np.float32), 1)
                writer.add_shard(write_shard(STORE, [Features(name.content, picture, 1)]), [name])
                rows = TimedRows.regular(unit(rng.standard_normal((100, 48), np.float32)), 1)
                writer.replace_rows(write_shard(STORE, [Features(name.content, rows, 100)], SPEECH))
                writer.lines(SPEECH).replace(name.content, [Line(n, n + 1, "one two three four.") for n in range(100)])
            speech_index.update(writer)

    add_videos(range(12))
    add_videos([12])  # too few lines for a part of their own
    assert len(Store(STORE).indexed(SPEECH)) == 15
    assert not Store(STORE).indexed()
    contents = [member.content for member in Store(STORE).indexed(SPEECH)]
    assert contents == sorted(contents)
    opened = library()
    filters = Filter(), Filter(folder="raw/y"), Filter(video="v3")
    scanned = [opened.search("the invoice", 10, track=SPEECH, where=where, exact=True) for where in filters]
    assert [len(hits) for hits in scanned] == [10, 10, 10]

    read_whole = []
    vectors = speech_index.SpeechIndex._vectors
    monkeypatch.setattr(speech_index.SpeechIndex, "_vectors", lambda *x: read_whole.append(x[1]) or vectors(*x))
    for where, expected in zip(filters, scanned, strict=True):
        found = opened.search("the invoice", 10, track=SPEECH, where=where)
        assert [(hit.video, hit.start) for hit in found] == [(hit.video, hit.start) for hit in expected]
    assert read_whole == ["v12", "v3"]
