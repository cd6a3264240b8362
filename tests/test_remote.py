"""Videos in a bucket, which the tests' own Dask worker reads by itself."""

import io
import os
import pickle
import sys
from fractions import Fraction
from pathlib import Path

import av
import fsspec
import numpy as np
import pytest
from bucket import SECRET, Bucket, s3_server
from libraries import HEADER, NOTHING_RAN, labels, library, videos, write_take
from PIL import Image
from serving import app_of, client_of
from support import cli, cli_json, features_of, refusal, skip_without_download, wait_for
from watching import lengths, watching

import momentloc
from momentloc import addresses
from momentloc.encoders.speech import meaning
from momentloc.media import transcoder


@pytest.fixture(scope="module")
def server(s3_port):
    with s3_server(s3_port) as started:
        yield started


@pytest.fixture
def bucket(server):
    server.refuses = lambda environ: False
    return Bucket(server)


def put_takes(bucket, *keys):
    for seed, key in enumerate(keys):
        bucket.put(key, write_take(f"made/{seed}.mp4", seed))


def test_an_address_behaves_as_a_path():
    address = addresses.parse("S3://bucket/day 1/") / "a#b.mp4"
    assert (str(address), address.name, address.stem) == ("s3://bucket/day 1/a#b.mp4", "a#b.mp4", "a#b")
    assert [str(parent) for parent in address.parents[:2]] == ["s3://bucket/day 1", "s3://bucket"]
    assert address.as_uri() == "s3://bucket/day%201/a%23b.mp4"
    assert pickle.loads(pickle.dumps(address.with_suffix(".srt"))) == addresses.parse("s3://bucket/day 1/a#b.srt")
    assert str(addresses.parse("hdfs:///data/a")) == "hdfs:///data/a"
    assert addresses.parse("file:///data/a") == Path("/data/a") and not addresses.is_remote(addresses.parse("a:/b"))


def test_extract_gives_the_rows_and_labels_that_it_gives_from_disk(bucket, extract, footage, footage_store):
    for path in footage.iterdir():
        bucket.put(f"raw/{path.name}", path)
    cli(*extract, "--dataset", "custom", "--videos", f"{bucket.url}/raw", "--out", "store")
    expected = features_of(footage_store)
    assert features_of(Path("store")).keys() == expected.keys()
    for video, rows in features_of(Path("store")).items():
        np.testing.assert_allclose(rows, expected[video], atol=1e-5)
    assert cli_json("inspect", "store")["queries"] == cli_json("inspect", footage_store)["queries"]
    assert not any(SECRET.encode() in path.read_bytes() for path in Path("store").rglob("*") if path.is_file())


def test_only_what_is_new_or_changed_is_read(bucket, reindex):
    put_takes(bucket, "v/a.mp4", "v/day 1/b [1]+é.mp4", "v/.hidden/c.mp4", "v/proxies/d.mp4", "v2/e.mp4")
    for key in "v/empty/", "v/notes.dat", "v/x//y.mp4", "v/bad.mp4":
        bucket.put(key, b"" if key.endswith("/") else b"no video")
    folder = f"{bucket.url}/v"
    reindex("--exclude", "proxies", folder=folder)
    assert videos() == ["a", "day 1/b [1]+é"] and list(cli_json("inspect", "store")["failed"]) == ["bad"]
    bucket.delete("v/bad.mp4")
    bucket.reads()
    assert NOTHING_RAN in reindex(folder=folder) and bucket.reads() == []

    bucket.put("v/a.mp4", write_take("longer.mp4", 9, seconds=11))
    bucket.delete("v/day 1/b [1]+é.mp4")
    bucket.put("v/annotations.csv", f"{HEADER}a.mp4,1,2,a red light".encode())
    reindex(folder=folder)
    assert lengths() == {"a": 11} and labels() == [("a", "a red light")]
    assert [read for read in bucket.reads() if read[0].endswith(".mp4")] == [("v/a.mp4", None)]
    assert momentloc.prune("store") == ["day 1/b [1]+é"]
    assert cli_json("search", "red", "--store", "store", "--folder", folder)["moments"][0]["path"] == f"{folder}/a.mp4"


def test_a_listing_has_every_page_and_one_that_fails_deletes_nothing(bucket, reindex, server, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
    put_takes(bucket, *(f"{number}.mp4" for number in range(5)))
    reindex(folder=bucket.url)
    assert videos() == list("01234")
    server.refuses = lambda environ: "continuation-token" in environ["QUERY_STRING"]
    assert "Access Denied" in reindex(folder=bucket.url, status=1)
    assert "nothing in" in reindex(folder=f"{bucket.url}/typo", status=1)
    write_take("raw/local.mp4", 9)
    server.refuses = lambda environ: True
    reindex()
    assert videos() == [*"01234", "raw/local"] and momentloc.prune("store") == []


def test_an_object_that_may_not_be_read_fails_alone(bucket, reindex, server):
    put_takes(bucket, "a.mp4", "b.mp4")
    server.refuses = lambda environ: environ["PATH_INFO"].endswith("a.mp4")
    assert "Failed: a: it cannot be fetched" in reindex(folder=bucket.url) and videos() == ["b"]


def test_playback_stills_and_clips_fetch_ranges(bucket, reindex, monkeypatch):
    monkeypatch.setattr(addresses, "BLOCK_BYTES", 1 << 15)
    noise = np.random.default_rng(0).integers(0, 256, (3000, 32, 48, 3), np.uint8)
    transcoder.write(Path("long.mp4"), list(noise), Fraction(10))
    whole = Path("long.mp4").read_bytes()
    bucket.put("long.mp4", whole)
    reindex(folder=bucket.url)
    bucket.reads()

    client = client_of(app_of(library()))
    for wanted, expected in ("10-19", whole[10:20]), ("-5", whole[-5:]), (f"{len(whole) - 2}-", whole[-2:]):
        part = client.get("/api/v1/videos/file?video=long", headers={"Range": f"bytes={wanted}"})
        assert (part.status_code, part.content) == (206, expected)
    assert client.get("/api/v1/videos/file?video=long", headers={"Range": f"bytes={len(whole)}-"}).status_code == 416
    assert Image.open(io.BytesIO(client.get("/api/v1/videos/still?video=long&at=200").content)).size == (48, 32)
    assert client.get("/api/v1/videos/piece?video=long&number=50").status_code == 200
    with av.open(io.BytesIO(client.get("/api/v1/clips?video=long&start=200&end=202").content)) as clip:
        assert len(list(clip.decode(video=0))) == 20
    reads = bucket.reads()
    assert all(part for _, part in reads) and len(reads) * addresses.BLOCK_BYTES < len(whole) / 2
    assert client.get("/api/v1/videos/file?video=long").content == whole

    cli("search", "red", "--store", "store", "--top", 1, "--export", "hits.xml", "--cut", "clips")
    assert f"{bucket.url}/long.mp4" in Path("hits.xml").read_text() and len(os.listdir("clips")) == 1


def test_subtitles_and_photos_are_read_from_the_bucket(bucket, reindex):
    with skip_without_download():
        meaning.pinned()
    put_takes(bucket, "talk.mp4")
    bucket.put("Subs/talk.en.srt", b"1\n00:00:02,000 --> 00:00:04,000\nGood morning.\n")
    Image.new("RGB", (40, 30), "red").save("red.jpg")
    bucket.put("red.jpg", Path("red.jpg"))
    reindex("--speech", "--photos", folder=bucket.url)
    assert [line.line for line in library().transcript("talk")] == ["Good morning."]
    assert Image.open(library().playable_file("red")).size == (40, 30)
    bucket.reads()
    reindex(folder=bucket.url)
    assert bucket.reads() == []


def test_a_library_moves_into_a_bucket_and_is_watched_there(bucket, reindex, scheduler, monkeypatch):
    bucket.put("archive/a.mp4", write_take("raw/a.mp4", 1))
    reindex()
    library().labels.add("a", 1, 2, "red")
    cli("relocate", "store", "raw", f"{bucket.url}/archive")
    assert NOTHING_RAN in reindex(folder=f"{bucket.url}/archive") and labels() == [("a", "red")]
    with watching(monkeypatch, f"{bucket.url}/archive", "store", scheduler=scheduler, precision="fp32"):
        bucket.put("archive/b.mp4", write_take("b.mp4", 2))
        bucket.delete("archive/a.mp4")
        wait_for(lambda: lengths() == {"b": 8})
    assert cli("forget", "store", bucket.url).stdout == "Forgot 1 video: b\n"


def test_another_file_system_is_listed_whole_or_not_at_all(monkeypatch):
    memory = fsspec.filesystem("memory")
    memory.pipe({"/walked/a.mp4": b"12", "/walked/deep/er/b.mp4": b"123"})
    folder = addresses.parse("memory://walked")
    assert {name: file.size_bytes for name, file in folder.files().items()} == {"a.mp4": 2, "deep/er/b.mp4": 3}
    assert (folder / "deep/er/b.mp4").read_bytes() == b"123"
    listing = type(memory).ls
    monkeypatch.setattr(type(memory), "ls", lambda own, path, **rest: listing(own, path.replace("/er", "/no"), **rest))
    with pytest.raises(FileNotFoundError):
        folder.files()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["index", "sftp://me:hunter2@localhost/videos"], "no password"),
        (["index", "s3://key:hunter2/more@bucket/videos"], "no password"),
        (["index", "s3://bucket/videos?signature=hunter2"], "no password"),
        (["index", ".", "--out", "s3://bucket/store"], "must be on disk"),
    ],
)
def test_a_secret_or_a_remote_store_is_refused(arguments, cause):
    message = cli(*arguments, status=2).stderr
    assert cause in " ".join(message.split()) and "hunter2" not in message and os.listdir() == []


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec.core", None)
    assert "momentloc[remote]" in refusal("index", "s3://bucket/videos")
