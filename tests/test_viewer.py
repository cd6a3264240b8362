"""The page in a real browser, on a real server and real video files."""

import csv
import os
import shutil
import zipfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from browsing import SHOWN, Server, address_of, firefox, numbers_in, write_numbered
from PIL import Image
from playwright.sync_api import expect
from support import COLOURS, TINY_MODELS, cli, cli_json, wait_for

import momentloc

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
expect.set_options(timeout=30_000)

MARKUP = "red <script>broken = 1</script><img src=x onerror='broken = 1'>"
ODD_NAME = "<img src=x onerror=broken=1>"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("numbered")
    for seed in range(6):
        write_numbered(folder / "kitchen-camera" / f"day{seed}.mp4", seed)
    write_numbered(folder / "hevc.mkv", 6, "libx265")
    write_numbered(folder / f"{ODD_NAME}.avi", 7, "mpeg4")
    (folder / "hevc.srt").write_text(
        "1\n00:00:01,000 --> 00:00:03,000\nGood morning.\n\n"
        "2\n00:00:09,000 --> 00:00:10,000\nThe <b>invoice</b> is due.\n"
    )
    return folder


@pytest.fixture
def server(originals, index, tmp_path):
    index(shutil.copytree(originals, tmp_path / "footage"), "--out", tmp_path / "store")
    server = Server(tmp_path / "store")
    yield server
    server.kill()


@pytest.fixture
def page(browser, server):
    context, problems, asked = browser.new_context(viewport={"width": 1366, "height": 657}), [], []
    context.on("weberror", lambda error: problems.append(error.error))
    context.on("request", lambda request: asked.append(request.url))
    page = context.new_page()
    page.goto(server.url)
    expect(page.locator("#about")).to_have_text("standard search · 8 videos")
    yield page
    assert page.evaluate("window.broken") is None
    context.close()
    assert not problems
    assert all(url.startswith((server.url, "data:", "blob:")) for url in asked)


def find(page, sentence):
    page.fill("#sentence", sentence)
    with page.expect_response(lambda response: "/api/v1/search" in response.url) as answer:
        page.press("#sentence", "Enter")
    expect(page.locator("#ask")).to_have_attribute("aria-busy", "false")
    return answer.value.json().get("moments")


def watch(page, server, video, start, end, more=""):
    page.goto(f"{server.url}?video={video}&start={start}&end={end}{more}")
    rests_on(page, round(10 * start))
    page.locator("#sentence").blur()


def rests_on(page, frame):
    wait_for(lambda: page.evaluate(f"player.paused && !player.seeking && {SHOWN} === {frame}"), 30)


def downloaded(page, button):
    with page.expect_download() as download:
        page.click(button)
    download.value.save_as(path := Path(download.value.suggested_filename))
    return path


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def saved(server, kind="accepted"):
    return [(x.video, x.sentence, *x.moments[0]) for x in momentloc.open_library(server.store).labels.all(kind)]


def press(page, key, says):
    with page.expect_response(lambda response: response.request.method == "POST"):
        page.keyboard.press(key)
    expect(page.locator("#toast")).to_contain_text(says)


def test_hits_filters_and_pictures(page, server):
    library, cards = momentloc.open_library(server.store), page.locator("#hits .card")
    hits = find(page, "the light is red")
    assert [(x["video"], x["start"]) for x in hits] == [
        (x.video, x.start) for x in library.search("the light is red", 12)
    ]
    expect(cards.locator(".name > :first-child")).to_have_text([hit["video"].split("/")[-1] for hit in hits])
    expect(cards.first.locator("img")).to_have_class("load")
    middle = (hits[0]["start"] + hits[0]["end"]) / 2
    Path("still.jpg").write_bytes(page.request.get(cards.first.locator("img").evaluate("image => image.src")).body())
    assert numbers_in("still.jpg") == [pytest.approx(10 * middle, abs=1)]
    expect(page.locator("#filmstrip img.load")).to_have_count(8)
    assert page.locator("#curve path").get_attribute("d").count("L") == 18
    page.click("#more-hits")
    expect(cards).to_have_count(len(library.search("the light is red", 24)))
    assert cards.count() > 12

    page.click("#filters summary")
    page.fill("[name=per_video]", "1")
    page.fill("[name=folder]", "kitchen-camera")
    page.keyboard.press("Enter")
    expect(cards).to_have_count(6)
    assert page.evaluate("lists.scrollTop") == 0
    page.fill("[name=min_seconds]", "60")
    page.keyboard.press("Enter")
    expect(page.locator("#message")).to_contain_text("No match")
    page.click("#clear-filters")
    page.fill("[name=scope]", "DAY3")
    expect(page.locator("#videos option")).to_have_text(["kitchen-camera/day3"])

    watch(page, server, "kitchen-camera/day1", 7, 11)
    page.keyboard.press("s")
    expect(page.locator("#message")).to_contain_text("look like kitchen-camera/day1")
    best = library.search_image(momentloc.Moment("kitchen-camera/day1", 7, 11, 0))[0]
    expect(cards.first.locator(".name")).to_have_attribute("title", best.video)
    Image.new("RGB", (64, 64), "blue").save("blue.png")
    page.set_input_files("#picture", "blue.png")
    expect(page.locator("#message")).to_contain_text("your picture")
    page.reload()
    expect(cards.first.locator(".name")).to_have_attribute("title", library.search_image("blue.png")[0].video)


def test_trouble_is_said_plainly_and_retried(page, server, index):
    page.fill("#sentence", "red " * 600)
    page.keyboard.press("Enter")
    expect(page.locator("#message")).to_contain_text("2,399 characters")

    os.rename("footage/kitchen-camera/day2.mp4", "away.mp4")
    page.goto(f"{server.url}?video=kitchen-camera/day2&start=3&end=4")
    expect(page.locator("#screen-note")).to_contain_text("day2.mp4 is not there")
    os.rename("away.mp4", "footage/kitchen-camera/day2.mp4")
    page.click("#retry")
    rests_on(page, 39)

    write_numbered(Path("footage/new.mp4"), 8)
    index("footage", "--out", server.store)
    expect(page.locator("#about")).to_contain_text("9 videos")

    server.kill()
    page.fill("#sentence", "green")
    page.keyboard.press("Enter")
    expect(page.locator("#message")).to_contain_text("server does not answer")
    expect(page.locator("#monitor")).to_be_hidden()
    server.start()
    expect(page.locator("#hits .card")).to_have_count(12)


@pytest.mark.parametrize("video", ["kitchen-camera/day0", "hevc"])
def test_play_trim_and_download_the_very_frames(page, server, video):
    watch(page, server, video, 11, 12.5)
    if video == "hevc":
        assert len(list(Path("cache/playable").glob("*.mp4"))) <= 3  # of five pieces
    page.keyboard.press("p")
    rests_on(page, 124)
    for key in ",,o":
        page.keyboard.press(key)
    rests_on(page, 122)
    page.keyboard.press("ArrowLeft")
    for key in ".i":
        page.keyboard.press(key)
    expect(page.locator("#range")).to_have_text("0:11.30 \u2013 0:12.30")
    assert numbers_in(downloaded(page, "#download")) == list(range(113, 123))

    page.keyboard.press("l")
    page.evaluate("() => { window.laps = 0; player.addEventListener('seeked', () => laps++) }")
    page.keyboard.press("p")
    wait_for(lambda: page.evaluate("laps") >= 3, 30)
    assert not page.evaluate("player.paused")

    line, handle = page.locator("#timeline").bounding_box(), page.locator("#start-handle").bounding_box()
    page.mouse.move(x := handle["x"] + 5, y := handle["y"] + 20)
    page.mouse.down()
    page.mouse.move(x - line["width"] * 9 / 18, y, steps=3)
    page.mouse.up()
    rests_on(page, 23)
    page.focus("#end-handle")
    page.keyboard.press("ArrowRight")
    assert (address_of(page)["start"], address_of(page)["end"]) == ("2.3", "12.4")


def test_a_collection_survives_a_kill_and_exports(page, server):
    for video, start, text in ("kitchen-camera/day1", 2, "=first"), ("hevc", 9, "second"):
        watch(page, server, video, start, start + 1, f"&text={text}")
        press(page, "c", "Collected")
    server.kill()
    server.start()
    page.goto(f"{server.url}?tab=collection")
    expect(page.locator("#collection-rows li")).to_have_count(2)
    with zipfile.ZipFile(downloaded(page, "#export")) as archive:
        clips = [numbers_in(archive.extract(name)) for name in archive.namelist()]
    assert clips == [list(range(20, 30)), list(range(90, 100))]
    page.select_option("#format", "csv")
    rows = [(row["video"], float(row["start"]), row["sentence"]) for row in rows_of(downloaded(page, "#export"))]
    assert rows == [("kitchen-camera/day1", 2, "'=first"), ("hevc", 9, "second")]
    timelines = ["edl", "xml", "otio"] if find_spec("opentimelineio") else []
    for kind in "json", "srt", *timelines:
        page.select_option("#format", kind)
        assert "hevc" in downloaded(page, "#export").read_text()


def test_labels_are_saved_at_once_edited_undone_and_trained_on(page, server):
    first, second = find(page, MARKUP)[:2]
    page.keyboard.press("Escape")
    press(page, "a", "Label saved")
    expect(page.locator("#hits .badge").first).to_have_text("accepted")
    page.keyboard.press("j")
    press(page, "r", "not a match")
    other = page.context.new_page()
    watch(other, server, ODD_NAME.replace("=", "%3D"), 1, 2)
    other.fill("#label", "the light is blue")
    press(other, "Enter", "Label saved")
    server.kill()
    by_hand = (ODD_NAME, "the light is blue", 1, 2)
    assert saved(server) == [(first["video"], MARKUP, first["start"], first["end"]), by_hand]
    assert saved(server, "rejected") == [(second["video"], MARKUP, second["start"], second["end"])]

    server.start()
    page.bring_to_front()
    page.click("[data-tab=labels]")
    rows = page.locator("#labels-rows li")
    expect(rows).to_have_count(3)
    rows.first.locator(".open").click()
    page.fill("#label", "a green light")
    press(page, "Enter", "Corrected the label")
    assert saved(server)[1:] == [(ODD_NAME, "a green light", 1, 2)]
    page.keyboard.press("Escape")
    press(page, "u", "Undone")
    expect(rows.first).to_contain_text("the light is blue")
    rows.last.locator(".delete").click()
    expect(rows).to_have_count(2)
    assert saved(server) == [by_hand]

    lines = [f"kitchen-camera/day{n}.mp4;0:03;0:09;red light;{'train' if n else 'test'}" for n in range(6)]
    Path("more.csv").write_text("\r\n".join(["Video;Start;End;Sentence;Split", *lines]))
    page.set_input_files("#label-file", "more.csv")
    expect(page.locator("#toast")).to_contain_text("Imported 6 labels")
    exported = rows_of(downloaded(page, "#export-labels"))
    assert [(x["video"], x["sentence"], float(x["start"]), float(x["end"])) for x in exported] == saved(server)
    run = momentloc.train(server.store, model="span", out="mine", epochs=1, settings=TINY_MODELS["span"])
    assert momentloc.inspect_run(run)["training_queries"] == sum(row["split"] == "train" for row in exported) - 1

    server.kill()
    server.start("--run", run)
    expect(page.locator("#about")).to_have_text("span · mine · 8 videos")
    page.click("[data-tab=results]")
    expect(page.locator("#results-title")).to_contain_text("Test labels")
    page.locator("#results-rows button", has_text="day0").click()
    expect(page.locator("#versus")).to_contain_text("overlap with your label, 0:03.0 \u2013 0:09.0")
    page.click("[data-tab=find]")
    find(page, "red light")
    expect(page.locator("#lanes .truth")).to_be_in_viewport()


def test_the_address_holds_the_state_in_a_narrow_window_too(page, server):
    page.set_viewport_size({"width": 640, "height": 700})
    hits, cards = find(page, "red"), page.locator("#hits .card")
    cards.nth(10).focus()
    page.keyboard.press("Enter")
    expect(page.locator("#player")).to_be_in_viewport(ratio=1)
    expect(cards.nth(10)).to_be_focused()
    assert cards.nth(10).evaluate("card => getComputedStyle(card).outlineStyle") == "solid"
    assert page.evaluate("document.documentElement.scrollWidth") == 640
    link, place = page.url, page.evaluate("lists.scrollTop")
    page.click("[data-tab=labels]")
    page.go_back()
    expect(cards.first).to_be_attached()
    assert page.evaluate("lists.scrollTop") == place > 0
    find(page, "blue")
    page.go_back()
    for again in lambda: None, page.reload, lambda: page.goto(link):
        again()
        expect(page.locator("#sentence")).to_have_value("red")
        expect(cards.nth(10)).to_have_attribute("aria-current", "true")
        rests_on(page, int(10 * hits[10]["start"]))


def test_a_click_on_a_line_plays_it(page, server, index):
    Path("footage", f"{ODD_NAME}.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nx &lt; y\n")
    index("footage", "--out", server.store, "--speech")
    hits = find(page, '"invoice"')
    assert (hits[0]["video"], hits[0]["track"]) == ("hevc", "speech")
    expect(page.locator("#hits .card").first).to_contain_text("The invoice is due.")
    page.locator("#lines button", has_text="Good morning").click()
    rests_on(page, 29)
    assert "00:00:09,000 --> 00:00:10,000\nThe invoice is due." in downloaded(page, "#export-transcript").read_text()
    assert "Good morning." in cli("transcript", "hevc.mkv", "--store", server.store).stdout


@pytest.mark.skipif(not shutil.which("firefox-esr"), reason="firefox-esr is not installed")
def test_playback_and_history_in_firefox(server, tmp_path):
    with firefox(tmp_path / "profile") as send:

        def run(script):
            answer = send("script.evaluate", expression=script, awaitPromise=False, userActivation=True)
            return answer.get("result", {}).get("value")

        def shows(frame):
            wait_for(lambda: run(f"player.paused && !player.seeking && {SHOWN}") == frame, 30)

        for video in "kitchen-camera/day0", "hevc":
            send("browsingContext.navigate", url=f"{server.url}?video={video}&start=11&end=12.5", wait="complete")
            shows(110)
            run("document.getElementById('play').click()")
            shows(124)
        run("sentence.value = 'red'; ask.requestSubmit()")
        wait_for(lambda: run("hits.querySelectorAll('.facts').length") == 12, 30)
        run("history.back()")
        shows(110)
        assert run("sentence.value + playing.textContent") == "hevc"


def test_adapting_its_verdict_and_the_way_back(page, server):
    library, colours = momentloc.open_library(server.store), list(COLOURS)
    for seed in range(6):
        for place, n in enumerate(np.random.default_rng(seed).permutation(3)):
            library.labels.add(f"kitchen-camera/day{seed}", 6 * place, 6 * place + 6, f"the light is {colours[n]}")
    page.goto(f"{server.url}?tab=labels")
    page.click("#suggest")
    expect(page.locator("#suggestions .card").first).to_contain_text("the light is")
    page.click("#adapt")
    expect(page.locator("#verdict")).to_contain_text("Learnt from 18 accepted labels in 6 videos")
    expect(page.locator("#about")).to_have_text("learnt from your labels · 8 videos")
    page.click("[data-tab=find]")
    best = find(page, "the light is red")[0]
    assert best["video"] == cli_json("search", "the light is red", "--store", server.store)["moments"][0]["video"]
    page.goto(f"{server.url}?tab=labels")
    page.click("#unadapt")
    expect(page.locator("#about")).to_have_text("standard search · 8 videos")
    assert cli_json("search", "red", "--store", server.store)["model"] == "zero-shot"
