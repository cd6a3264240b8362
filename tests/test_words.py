import gzip
import hashlib
import zipfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file, save_file
from support import skip_without_download

from momentloc import MomentlocError
from momentloc.encoders.text import contextual, word_vectors
from momentloc.encoders.text import sources as words

GLOVE = "the 1 2\n. . . 9 9\nat name@domain.com 8 8\nat 3 4\nParis 5 6\nn't 7 8\n"
SENTENCE = "The zzz, at Paris."
EXPECTED = [[1, 2], [0, 0], [3, 4], [5, 6]]


def embed(source, sentence=SENTENCE):
    encoder = words.open_source(str(source), [sentence])[0]
    vectors, [rows] = encoder.embed([sentence])
    return vectors[rows].tolist()


@pytest.mark.parametrize(
    "text", [GLOVE, "6 2\n" + GLOVE.replace("\n", " \n"), "\ufeff" + GLOVE.replace("\n", "\r\n\r\n")]
)
def test_text_formats_and_tokens_that_hold_spaces(text):
    Path("v.txt").write_bytes(text.encode())
    Path("v.txt.gz").write_bytes(gzip.compress(text.encode()))
    assert embed("v.txt") == embed("v.txt.gz") == EXPECTED


def test_binary_word2vec():
    table = pytest.importorskip("gensim.models").KeyedVectors(2)
    table.add_vectors(["the", "at", "Paris"], np.array([[1, 2], [3, 4], [5, 6]]))
    table.save_word2vec_format("v.bin", binary=True)
    assert embed("v.bin") == EXPECTED


def test_rare_words_of_the_annotations_are_kept(monkeypatch):
    monkeypatch.setattr(word_vectors, "COMMON_WORDS", 1)
    Path("v.txt").write_text(GLOVE)
    assert embed("v.txt") == EXPECTED


def test_glove_is_downloaded_once_and_read_from_its_archive(web, monkeypatch):
    folder, url, asked = web
    with zipfile.ZipFile(folder / "glove.6B.zip", "w") as archive:
        archive.writestr("glove.6B.50d.txt", "the 0\n")
        archive.writestr("glove.6B.300d.txt", GLOVE)
    monkeypatch.setattr(words, "GLOVE_URL", url + "glove.6B.zip")
    monkeypatch.setattr(words, "GLOVE_SHA256", hashlib.sha256((folder / "glove.6B.zip").read_bytes()).hexdigest())
    assert embed("glove") == embed("glove") == EXPECTED
    assert len(asked) == 1
    monkeypatch.setattr(words, "GLOVE_URL", url + "gone.zip")
    with pytest.raises(MomentlocError, match="--words FILE"):
        embed("glove")


def test_a_short_row_is_named():
    Path("v.txt").write_text(GLOVE + "cut 1\n")
    with pytest.raises(MomentlocError, match="line 7 is not a word and 2 numbers"):
        embed("v.txt")


def test_real_glove_rows(data):
    assert embed(data / "glove" / "glove.6B.300d.charades.txt", "The")[0][:2] == pytest.approx([0.04656, 0.21318])
    assert np.shape(embed(data / "glove" / "glove.840B.300d.tacos.txt", "She took out kiwi")) == (4, 300)


def test_a_saved_text_encoder_gives_the_same_vectors_and_holds_no_path():
    with skip_without_download():
        encoder = words.open_source("hf:sentence-transformers/all-MiniLM-L6-v2", [])[0]
    vectors, rows = encoder.embed(["a dog runs", "a much longer sentence about a dog that runs"])
    encoder.save(Path("saved"))
    alone, [own] = words.open_saved(Path("saved"), contextual.TOKENIZER).embed(["a dog runs"])
    assert alone[own].shape == (3, 384)
    np.testing.assert_allclose(alone[own], vectors[rows[0]], atol=1e-5)
    assert encoder.tokens("A dog \N{SNOWMAN}") == [("A", True), ("dog", True), ("\N{SNOWMAN}", False)]
    assert not any("models--" in path.read_text() for path in Path("saved").glob("*.json"))
    weights = load_file("saved/model.safetensors")
    del weights["embeddings.word_embeddings.weight"]
    save_file(weights, "saved/model.safetensors")
    with pytest.raises(MomentlocError, match=r"no weights for embeddings\.word_embeddings"):
        words.open_source("hf:saved", [])
