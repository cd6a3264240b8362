"""Recordings and photos: reading them, keeping them in a library, and finding, showing and exporting them."""

import datetime
import io
import json
import shutil
import threading
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from kinds_of_file import HEIC, SUBTITLES, assert_upright, tone_of, write_archive, write_photo, write_recording
from PIL import Image
from playwright.sync_api import expect
from serving import client_of
from support import COLOURS, TINY_MODELS, cli, cli_json, skip_without_download, write_footage, write_video

import momentloc
from momentloc import Filter, Moment
from momentloc import server as viewer
from momentloc.encoders.speech import meaning
from momentloc.ingest import dispatch
from momentloc.labels.ledger import Draft, HitFacts
from momentloc.media import photos, recordings, transcoder
from momentloc.store.reader import Store
from momentloc.tracks import picture_index, picture_index_parts

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def archive(tmp_path_factory, scheduler, image_text_model):
    folder = write_archive(tmp_path_factory.mktemp("kinds") / "raw")
    with skip_without_download():
        meaning.pinned()
    options = {"backbone": f"hf:{image_text_model}", "scheduler": scheduler, "precision": "fp32"}
    return momentloc.index(folder, out=folder.with_name("store"), speech=True, photos=True, **options)


@pytest.fixture
def library(archive):
    return momentloc.open_library(shutil.copytree(archive, "copy"))


def files_by_id():
    return {video: entry.name.file for video, entry in Store(Path("store")).videos.items()}


# Reading


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".heic"])
def test_a_photo_is_read_upright_and_with_its_date(suffix):
    path = HEIC if suffix == ".heic" else write_photo(f"a{suffix}", taken="2019:07:04 12:00:00", offset="+02:00")
    assert_upright(photos.read(path))
    assert photos.taken(path) == datetime.datetime(2019, 7, 4, 10, tzinfo=datetime.UTC).timestamp()


def test_a_date_that_the_camera_did_not_know_is_none():
    assert photos.taken(write_photo("a.jpg", taken="0000:00:00 00:00:00")) is None
    local_noon = datetime.datetime(2019, 7, 4, 12).timestamp()
    assert photos.taken(write_photo("b.jpg", taken="2019:07:04 12:00:00", offset="   :  ")) == local_noon


@pytest.mark.parametrize(
    ("name", "mode", "stored", "seen"),
    [
        ("a.png", "I;16", 0x4000, (64, 64, 64)),
        ("a.png", "RGBA", (0, 0, 0, 0), (255, 255, 255)),
        ("a.png", "LA", (0, 255), (0, 0, 0)),
        ("a.jpg", "CMYK", (255, 0, 0, 0), (0, 255, 255)),
    ],
)
def test_any_kind_of_pixel_becomes_rgb(name, mode, stored, seen):
    Image.new(mode, (8, 8), stored).save(name)
    np.testing.assert_allclose(photos.read(Path(name)).getpixel((4, 4)), seen, atol=2)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wav", "pcm_s16le"),
        ("a.mp3", "libmp3lame"),
        ("a.m4a", "aac"),
        ("a.mp4", "aac"),
        ("a.ogg", "libopus"),
        ("a.flac", "flac"),
    ],
)
def test_a_recording_is_measured_and_cut(name, codec):
    path = write_recording(name, codec, has_cover=name == "a.mp3")
    assert recordings.kind_of(path) == "recording"
    assert recordings.Recording.of(path).duration_seconds == pytest.approx(10, abs=0.1)
    moments = [Moment("a", 2, 4, 0, name), Moment("a", 8, 30, 0, name)]
    clips = momentloc.cut(moments, "clips")
    assert [clip.name for clip in clips] == ["a_2.00-4.00.m4a", "a_8.00-30.00.m4a"]
    assert list(map(tone_of, clips)) == [pytest.approx((2, 800), rel=0.05), pytest.approx((2, 2000), rel=0.05)]


# Indexing


def test_each_kind_is_listed_with_its_date(archive, library):
    kinds = {kind: library.videos(Filter(kind=kind)) for kind in ("video", "recording", "photo")}
    assert kinds == {"video": ["IMG_1"], "recording": ["call", "memo"], "photo": ["IMG_1.HEIC", "lawn", "night", "sky"]}
    assert library.videos(Filter(until=datetime.date(1960, 1, 1))) == ["lawn"]
    assert library.videos(Filter(since=datetime.date(2019, 7, 3), until=datetime.date(2019, 7, 5))) == ["IMG_1.HEIC"]
    assert library.videos(Filter(min_seconds=1)) == ["IMG_1", "call", "memo"]
    with pytest.raises(momentloc.MomentlocError, match="video, recording, photo"):
        library.videos(Filter(kind="sound"))
    described = cli("inspect", archive).stdout
    assert "videos   1 (" in described and "2 recordings (0.3 min)" in described and "photos   4" in described


def test_a_folder_of_recordings_needs_no_worker_and_names_its_flag(reindex, monkeypatch):
    write_recording("raw/call.mp3", "libmp3lame")
    write_photo("raw/cover.jpg")
    assert "1 recording and 1 photo, which `index --speech --photos` would take" in reindex(status=1)
    assert not Path("store").exists()

    write_recording("raw/memo.mp4", "aac")
    Path("raw/broken.wav").write_text("not sound")
    monkeypatch.setattr(dispatch, "run", lambda *_: pytest.fail("a worker was asked for"))
    with skip_without_download():
        meaning.pinned()
    assert "Failed: broken: not a readable recording" in reindex("--speech")
    hits = cli_json("search", '"invoice"', "--store", "store", "--cut", "raw/clips")["moments"]
    assert {(hit["video"], hit["kind"], hit["start"]) for hit in hits} == {
        (v, "recording", 2) for v in ("call", "memo")
    }

    Path("raw/call.mp3").rename("raw/first call.mp3")
    Path("raw/call.srt").rename("raw/first call.srt")
    assert "Renamed or moved" in reindex()
    write_recording("raw/later.flac", "flac")
    reindex("--no-speech")
    assert files_by_id() == {"first call": "first call.mp3", "memo": "memo.mp4"}
    Path("raw/memo.mp4").unlink()
    assert momentloc.prune("store") == ["memo"]


def test_a_recording_that_no_search_can_find_is_reported(archive):
    store = shutil.copytree(archive, Path("store"))
    catalogue = Store(store)._catalogue
    call, memo = (Store(store).entry(video).name.content for video in ("call", "memo"))
    catalogue.run("DELETE FROM rows WHERE track = 'speech' AND content = ?", call)
    catalogue.run("UPDATE rows SET row_count = 0 WHERE track = 'speech' AND content = ?", memo)
    summary = cli_json("inspect", store)
    assert "not transcribed" in summary["failed"]["call"] and summary["without_speech"] == ["memo"]


def test_a_photo_that_is_renamed_stays_although_no_new_ones_are_taken(reindex):
    write_video(Path("raw/film.mp4"))
    write_photo("raw/lawn.jpg", "green")
    reindex("--photos")
    Path("raw/lawn.jpg").rename("raw/garden.jpg")
    write_photo("raw/new.png")
    assert "Left out: 1 photo" in reindex("--no-photos")
    assert files_by_id() == {"film": "film.mp4", "garden": "garden.jpg"}


def test_photos_are_followed_and_change_no_video(reindex, monkeypatch):
    write_footage(Path("raw"), 2)
    write_photo("raw/v00.jpg")
    write_photo("raw/lawn.jpg", "green")
    Path("raw/cut off.jpg").write_bytes(Path("raw/lawn.jpg").read_bytes()[:-60])
    Image.new("1", (20_000, 20_000)).save("raw/huge.png")
    assert "Left out: 4 photos, which `index --photos` would take" in reindex()
    labels = Store(Path("store")).labels

    assert "Extracting 4 photos;" in reindex("--photos")
    assert files_by_id() == {"lawn": "lawn.jpg", "v00": "v00.mp4", "v00.jpg": "v00.jpg", "v01": "v01.mp4"}
    assert Store(Path("store")).labels == labels and len(list(Path("store/shards").iterdir())) == 2
    failed = cli_json("inspect", "store")["failed"]
    assert "not a readable photo" in failed["cut off"] and "178 million pixels" in failed["huge"]

    # The store remembers the flag. A photo takes neither the name of a video that has gone nor that of another photo.
    momentloc.open_library("store").labels.add("lawn", 0, 5, "green")
    cli("search", "--image", "raw/lawn.jpg", "--store", "store", "--top", 1, "--cut", "raw/clips", "--pad", 1)
    Path("raw/v01.mp4").unlink()
    write_photo("raw/v01.png", "green")
    write_photo("raw/lawn.png")
    reindex()
    assert sorted(files_by_id()) == ["lawn", "lawn.png", "v00", "v00.jpg", "v01.png"]

    # A new video does take a photo's name, and the label stays with the photo.
    write_video(Path("raw/lawn.mp4"), seed=7)
    write_photo("raw/late.jpg", "blue")
    reindex("--no-photos")
    assert sorted(files_by_id()) == ["lawn", "lawn.jpg", "lawn.png", "v00", "v00.jpg", "v01.png"]
    assert [label.video for label in momentloc.open_library("store").labels.all()][-1] == "lawn.jpg"


# Searching


def test_a_photo_scores_as_a_video_that_stands_still(reindex):
    Path("raw").mkdir()
    Image.new("RGB", (48, 32), COLOURS["red"]).save("raw/photo.png")
    transcoder.write(Path("raw/still.mp4"), [np.full((32, 48, 3), COLOURS["red"], np.uint8)] * 5, 1)
    reindex("--photos")
    hits = {hit.kind: hit for hit in momentloc.open_library("store").search("red", 2)}
    assert hits["photo"].score == pytest.approx(hits["video"].score, abs=0.01)


def test_a_picture_finds_its_photo_whole(library):
    for video in "IMG_1.HEIC", "lawn", "night", "sky":
        [hit] = library.search_image(library.path_of(video), 1, seconds=2)
        assert (hit.video, hit.kind, hit.start, hit.end, hit.throughout) == (video, "photo", 0, 5, False)
    ranked = library.search("green", 4, where=Filter(kind="photo"))
    assert library.search("green", 1, where=Filter(kind="photo")) == ranked[:1] and len(ranked) == 4
    assert library.search("green", where=Filter(kind="recording"), track="pictures") == []
    with pytest.raises(momentloc.MomentlocError, match="no pictures"):
        library.search_image(Moment("call", 0, 2, 0))


def test_only_the_pictures_of_videos_are_learnt_and_scored(reindex, monkeypatch):
    monkeypatch.setattr(picture_index_parts, "SMALL_ROWS", 1)
    monkeypatch.setattr(picture_index_parts, "WAITING_ROWS", 1)
    monkeypatch.setattr(picture_index, "EXACT_ROWS", 1)
    write_footage(Path("raw"), 5)
    write_photo("raw/lawn.jpg", "green")
    write_recording("raw/call.wav", "pcm_s16le")
    with skip_without_download():
        meaning.pinned()
    reindex("--photos", "--speech")
    write_recording("raw/v00.webm", "libopus", subtitles=None)
    Path("raw/v00.webm.srt").write_text(SUBTITLES)
    assert len(Store(Path("store")).indexed()) == 5

    library = momentloc.open_library("store")
    library.labels.add("lawn", 0, 5, "green")
    library.labels.add("call", 2, 4, "a light")
    for kind, track in ("accepted", "speech"), ("accepted", "text"), ("rejected", "speech"):
        library.labels.ledger.save(Draft("v04", (1, 2), f"{kind} {track}", kind, HitFacts(track, "words")))
    library.labels.export_file("labels.csv")
    Path("labels.csv").write_text(Path("labels.csv").read_text() + "lawn.mp4,0,1,a video that is missing,train\n")
    reindex("--annotations", "labels.csv")
    assert len(Store(Path("store")).labels) == 20 and len(Store(Path("store")).queries) == 15
    assert cli_json("inspect", "store")["missing"] == ["lawn.mp4"]
    assert (library.kind_of("v00"), library.kind_of("v00.webm")) == ("video", "recording")

    scores = momentloc.evaluate(store="store", zero_shot=True, find_all=True)
    assert (scores["queries"], scores["find_all"]["videos"]) == (6, 2)
    adaptation = momentloc.adapt("store")
    assert (adaptation["labels"], adaptation["rejected"]) == (9, 0)
    run = momentloc.train("store", model="span", epochs=1, precision="fp32", settings=TINY_MODELS["span"])
    trained = momentloc.load_run(run).open_store("store")
    [by_zero_shot] = library.search("green", where=Filter(kind="photo"))
    [by_run] = [hit for hit in trained.search("green", 100, track="pictures") if hit.kind == "photo"]
    assert by_run.score == pytest.approx(by_zero_shot.score)
    for photo in library.video("lawn"), trained.video("lawn"):
        assert photo.explain("green", zoom=True)["words"] and photo.locate("green")[0].kind == "photo"


# Exporting


@pytest.fixture
def moments(library):
    spans = {"call": (2, 4), "IMG_1": (1, 2), "IMG_1.HEIC": (0, 5)}
    return [Moment(video, *span, 0, library.path_of(video)) for video, span in spans.items()]


def test_a_photo_is_cut_upright(moments, library):
    png = replace(moments[2], path=str(write_photo("a.png")))
    clips = momentloc.cut([moments[2], png], "clips")
    assert [clip.suffix for clip in clips] == [".jpg", ".png"]
    for clip in clips:
        with Image.open(clip) as picture:
            assert_upright(picture)
            assert not picture.getexif()


def test_an_export_does_not_replace_a_recordings_subtitles(moments):
    with pytest.raises(momentloc.MomentlocError, match="subtitles of call"):
        momentloc.export(moments, Path(moments[0].path).with_suffix(".srt"))


def test_sound_and_stills_lie_on_a_timeline_at_the_videos_rate(moments):
    [edl] = momentloc.export(moments, "a.edl")
    assert [line.split()[1:] for line in edl.read_text().splitlines() if line[:3].isdigit()] == [
        ["CALL", "A", "C", "00:00:02:00", "00:00:04:00", "00:00:00:00", "00:00:02:00"],
        ["IMG1", "V", "C", "00:00:01:00", "00:00:02:00", "00:00:02:00", "00:00:03:00"],
        ["IMG1001", "V", "C", "00:00:00:00", "00:00:05:00", "00:00:03:00", "00:00:08:00"],
    ]

    media = ElementTree.parse(*momentloc.export(moments, "a.xml")).find("sequence/media")
    fields = "name", "start", "end", "stillframe"
    placed = {part.tag: [tuple(map(clip.findtext, fields)) for clip in part.iter("clipitem")] for part in media}
    assert placed["audio"] == [("call.mp3", "0", "48", None)]
    assert placed["video"] == [("IMG_1.MOV", "48", "72", None), ("IMG_1.HEIC", "72", "192", "TRUE")]

    root = ElementTree.parse(*momentloc.export(moments, "a.fcpxml"))
    assets = [(asset.get("hasVideo"), asset.get("hasAudio")) for asset in root.iter("asset")]
    assert assets == [(None, "1"), ("1", None), ("1", None)]
    spine = [(clip.tag, clip.get("offset"), clip.get("duration")) for clip in root.find(".//spine")]
    assert spine == [
        ("asset-clip", "0/24s", "48/24s"),
        ("asset-clip", "48/24s", "24/24s"),
        ("video", "72/24s", "120/24s"),
    ]
    assert root.find(".//format[@name='FFVideoFormatRateUndefined']").get("height") == "96"


def test_opentimelineio_reads_sound_and_stills(moments):
    otio = pytest.importorskip("opentimelineio")

    def tracks(chosen):
        [path] = momentloc.export(chosen, "a.otio")
        timeline = otio.adapters.read_from_file(str(path))
        return {track.kind: [(item.name, item.duration().to_seconds()) for item in track] for track in timeline.tracks}

    assert tracks(moments) == {
        "Video": [("", 2), ("IMG_1.MOV", 1), ("IMG_1.HEIC", 5)],
        "Audio": [("call.mp3", 2), ("", 1), ("", 5)],
    }
    assert tracks(moments[:1]) == {"Audio": [("call.mp3", 2)]}


# The viewer


def test_the_page_shows_plays_and_collects_each_kind(library, browser):
    app = viewer.create_app(library.locator, library)
    with Image.open(io.BytesIO(client_of(app).get("/video?id=IMG_1.HEIC").content)) as picture:
        assert_upright(picture)
    server = viewer.listen(app, 0)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    problems = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("response", lambda response: response.status < 400 or problems.append(response.url))
        page.goto(f"http://127.0.0.1:{server.port}/")
        page.locator(".card", has_text="IMG_1.HEIC").click()
        expect(page.locator("#photo")).to_have_js_property("naturalHeight", 96)
        expect(page.locator("#transport")).to_be_hidden()
        page.click("#collect")
        expect(page.locator("#collect")).to_have_text("Collected")

        for word, video in ("invoice", "call"), ("parcel", "memo"):
            page.goto(f'http://127.0.0.1:{server.port}/?sentence="{word}"&track=speech')
            page.locator(".card", has_text=video).click()
            expect(page.locator("#clock")).to_have_text("0:04.00")  # it has played the line to its end
            expect(page.locator(".card img.load")).to_have_count(1)
        page.click("#collect")
        expect(page.locator("#collect")).to_have_text("Collected")

        page.goto(f"http://127.0.0.1:{server.port}/?video=IMG_1&start=1&end=2&hit_track=text&hit_line=Q3 <b>")
        expect(page.locator("#shown-words")).to_have_text("On screen: Q3 <b>")
        page.click("#collect")
        expect(page.locator("#collect")).to_have_text("Collected")
    server.shutdown()
    assert problems == []
    exported = json.loads(client_of(app).get("/download/collection?format=json").content)["moments"]
    assert [(moment["kind"], moment["track"], moment["line"]) for moment in exported] == [
        ("photo", "pictures", None),
        ("recording", "speech", "The parcel is due on Friday."),
        ("video", "text", "Q3 <b>"),
    ]
