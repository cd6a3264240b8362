"""Finding every match in the page, in a real browser. The server runs in this process, on rows with known answers."""

import threading
from contextlib import ExitStack

import known_rows
import pytest
from browsing import address_of
from playwright.sync_api import expect
from serving import client_of
from support import cli, wait_for

import momentloc
from momentloc import server as viewer
from momentloc.server.session import AdaptingStatus

expect.set_options(timeout=30_000)

RED_STARTS = range(20, 900, 30)  # 30 times in each of eight videos
VIDEOS = [f"v{number}" for number in range(8)]


def app_of(library):
    return viewer.create_app(library.locator, library)


@pytest.fixture
def app(image_text_model, monkeypatch):
    """Red recurs in eight videos, green fills a ninth, and blue is nowhere."""
    events = {video: [("red", start, 0.15) for start in RED_STARTS] for video in VIDEOS}
    events["lawn"] = [("green", start, 0.1) for start in range(0, 900, 6)]
    events["spare"] = []
    monkeypatch.setattr(known_rows, "EVENTS", events)
    labels = [f"{video},20,26,red,test" for video in VIDEOS] + ["lawn,0,900,green,test"]
    return app_of(momentloc.open_library(known_rows.extract_known_rows(image_text_model, monkeypatch, labels)))


@pytest.fixture
def visit(browser):
    """Serves an app and opens its page. The window is narrow, so that no hit opens by itself."""
    problems = []
    with ExitStack() as stack:

        def visit(app, query=""):
            server = viewer.listen(app, 0)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            stack.callback(server.shutdown)
            page = stack.enter_context(browser.new_context(viewport={"width": 390, "height": 800})).new_page()
            page.on("pageerror", lambda error: problems.append(error))
            page.goto(f"http://127.0.0.1:{server.port}/?{query}")
            expect(page.locator("#about")).to_contain_text("videos")
            return page

        yield visit
    assert not problems


def enter(page, label, value):
    page.get_by_label(label).fill(value)
    page.get_by_label(label).press("Enter")


def test_the_route_finds_all_and_top_still_limits_the_hits(app):
    def search(query):
        return client_of(app).get(f"/api/search?{query}").json()

    every = search("sentence=red&all=1")
    assert (len(every["moments"]), every["count"], every["video_count"]) == (240, 240, 8)
    assert search("sentence=red&all=1&top=3") == every | {"moments": every["moments"][:3]}
    assert search("sentence=red&all=0")["moments"] == every["moments"][:12]
    least = every["moments"][20]["confidence"]
    passing = [hit for hit in every["moments"] if hit["confidence"] >= least]
    assert search(f"sentence=red&min_confidence={least}")["moments"] == passing
    assert search("sentence=red&all=1&scope=v3")["count"] == 30

    like = "like=v0&like_start=20&like_end=26"
    for query in "sentence=red", "sentence=red&all=1&scope=v3", like:
        assert {hit["end"] - hit["start"] for hit in search(f"{query}&seconds=3")["moments"]} == {3}
    assert "no confidence" in search(f"{like}&all=1")["error"]
    for mistake in "min_confidence=0", "min_confidence=80", "min_confidence=nan", "seconds=0":
        assert "above 0" in search(f"sentence=red&{mistake}")["error"]
    assert "Cannot read all" in search("sentence=red&all=maybe")["error"]


def test_every_match_is_counted_and_the_options_are_kept_in_the_address(app, visit):
    page = visit(app, "sentence=red")
    cards = page.locator("#hits .card")
    expect(cards).to_have_count(12)
    expect(page.locator("#least-confidence")).to_be_hidden()
    page.select_option("[name=all]", label="every match")
    expect(page.locator("#hit-count")).to_have_text("240 moments in 8 videos, with a confidence of 50% or more.")
    expect(cards).to_have_count(240)
    expect(page.locator("#more-hits")).to_be_hidden()
    assert page.evaluate("lists.scrollWidth <= lists.clientWidth")

    enter(page, "Moment length", "2")
    enter(page, "Least confidence", "60")
    assert address_of(page) == {"sentence": "red", "all": "1", "seconds": "2", "min_percent": "60"}
    with page.expect_request("**/api/v1/search?*") as request:
        page.reload()
    assert "seconds=2&all=1&min_confidence=0.6" in request.value.url
    expect(page.locator("#hit-count")).to_contain_text("60% or more")
    expect(page.get_by_label("Moment length")).to_have_value("2")
    page.go_back()
    expect(page.locator("#hit-count")).to_contain_text("50% or more")
    expect(page.get_by_label("Least confidence")).to_have_value("")

    enter(page, "Least confidence", "150")
    assert "min_percent" not in address_of(page)


def test_only_the_stills_in_sight_are_fetched(app, visit):
    page = visit(app, "sentence=red&all=1")
    stills = page.locator("#hits img")
    expect(stills).to_have_count(240)
    wait_for(lambda: stills.first.get_attribute("src"))
    stills.last.scroll_into_view_if_needed()
    wait_for(lambda: stills.last.get_attribute("src"))
    assert page.locator("#hits img[src]").count() < 30


def test_the_page_says_when_nothing_passes(app, visit):
    page = visit(app, "sentence=blue&all=1&min_percent=80")
    expect(page.locator("#message")).to_contain_text("nothing has a confidence of 80% or more")
    expect(page.locator("#hits .card")).to_have_count(0)
    expect(page.locator("#hit-count")).to_be_empty()


def test_only_a_match_is_said_to_fit_most_of_its_video(app, visit):
    page = visit(app, "sentence=green")
    expect(page.locator("#hits .card").first).to_contain_text("fits most of the video")
    # Moments this long cover most of their videos, but nothing is blue.
    page = visit(app, "sentence=blue&seconds=800")
    expect(page.locator("#message")).to_contain_text("nothing is likely")
    assert client_of(app).get("/api/search?sentence=blue&seconds=800").json()["moments"][0]["throughout"]
    expect(page.locator("#hits")).not_to_contain_text("fits most")


def test_a_picture_has_no_threshold_and_a_sentence_gets_it_back(app, visit):
    page = visit(app, "like=v0&like_start=20&like_end=26&all=1")
    expect(page.locator("#hits .card")).to_have_count(12)
    expect(page.locator("#options label:visible")).to_have_text(["Moment length (s)"])
    page.fill("#sentence", "red")
    page.press("#sentence", "Enter")
    expect(page.locator("#hits .card")).to_have_count(240)
    expect(page.locator("#options label:visible")).to_have_count(3)


def test_a_store_with_no_confidence_has_no_threshold(learnable_store, visit):
    cli("train", "--store", learnable_store, "--model", "span", "--epochs", 0, "--set", "hidden=8", "--out", "run")
    page = visit(app_of(momentloc.open_library(learnable_store, "run")), "sentence=red&all=1&seconds=1000")
    expect(page.locator("#hits .card")).to_have_count(12)
    expect(page.locator("#options label:visible")).to_have_text(["Moment length (s)"])
    expect(page.locator("#hits .card").first).to_contain_text("fits most of the video")


def test_the_summary_of_adapting_keeps_its_lines_and_stays_text(app, visit):
    summary = 'Adapted to 9 labels.\nLabels: "<b>red</b>" (8).'
    app.state.session.adapting = AdaptingStatus(verdict={"summary": summary})
    page = visit(app, "tab=labels")
    expect(page.locator("#verdict")).to_be_visible()
    assert page.locator("#verdict").inner_text() == summary
