"""Finding one's way in the Find and Results tabs and the Why panel, on the released library of 17 small videos."""

import io

import known_rows
import pytest
from browsing import address_of
from PIL import Image
from playwright.sync_api import expect
from released import format_2
from serving import client_of
from test_viewer_find_all import app_of, visit  # noqa: F401

import momentloc
from momentloc.server import typed_names

# ruff: noqa: F811

RED = "the light is red"
IDS = ["2023/trips/cook", "2024/trips/cook", "2024/Beach day/IMG_1", "home/v1", "home/v10", "v1"]


@pytest.fixture
def library(monkeypatch):
    format_2.unpack(monkeypatch)
    return momentloc.open_library("library", default_scorer=False)


@pytest.fixture
def client(library):
    return client_of(app_of(library))


def keep_only(library, *labels):
    library.labels.change(delete=[label.id for label in library.labels.all()])
    for label in labels:
        library.labels.add(*label)


def tiff(colour):
    file = io.BytesIO()
    Image.new("RGB", (640, 320), colour).save(file, "TIFF")
    return file.getvalue()


# Names


@pytest.mark.parametrize("name", ["IMG_1", "img_1.MOV", "beach day/IMG_1", "IMG_1 2024/Beach day/"])
def test_a_video_is_found_by_what_its_card_shows(name):
    assert typed_names.one_video(name, IDS) == "2024/Beach day/IMG_1"


def test_a_whole_name_wins_and_a_shared_one_is_never_guessed():
    assert typed_names.one_video("v1", IDS) == "v1"
    assert typed_names.videos_called("10", IDS) == []
    assert typed_names.one_folder("beach day/", IDS) == "2024/Beach day"
    assert typed_names.one_folder("2024/", IDS) == "2024"
    with pytest.raises(momentloc.MomentlocError, match="Choose one: 2023/trips/cook, 2024/trips/cook"):
        typed_names.one_video("cook", IDS)
    with pytest.raises(momentloc.MomentlocError, match="Choose one: 2023/trips, 2024/trips"):
        typed_names.one_folder("trips", IDS)


def test_searches_and_the_list_of_videos_take_the_same_filters(client):
    answer = client.get("/api/search?sentence=red&scope=talk.mp4&folder=TRIPS/").json()
    assert {hit["video"] for hit in answer["moments"]} == {answer["scope"]} == {"trips/talk"}
    assert "not in the folder 'trips'" in client.get("/api/search?sentence=red&scope=v00&folder=trips").json()["error"]
    assert "Hits per video" in client.get("/api/search?sentence=red&per_video=0").json()["error"]

    def listed(query):
        return client.get(f"/api/videos?{query}").json()

    talk = {"videos": ["trips/talk"], "seconds": [30], "kinds": ["video"], "count": 1, "scope": "trips/talk"}
    assert listed("scope=talk") == talk
    assert listed("min_seconds=25")["videos"] == ["trips/talk"]
    assert listed("since=2024-05-01&until=2024-07-01")["videos"] == ["trips/cook", "trips/copy", "trips/talk"]
    assert (listed("scope=v1&top=2")["videos"], listed("scope=v1&top=2")["count"]) == (["v10", "v11"], 4)


# Messages


def test_words_that_were_not_reached_are_not_called_unknown(client):
    answer = client.get("/api/search?sentence=the light is red the light is blue the light&track=pictures").json()
    assert (answer["unknown"], answer["unread"]) == ([], ["blue", "the", "light"])


def test_a_file_that_is_no_picture_is_refused_without_a_path(client):
    error = client.post("/api/pictures", content=b"not a picture").json()["error"]
    assert error == "That file cannot be read as a picture. Give a JPEG or a PNG."
    assert "no longer kept" in client.get("/picture?image=00").json()["error"]


# Results


def test_an_answer_that_meets_either_label_of_its_sentence_is_right(library, client):
    [hit] = library.video("trips/talk").locate(RED, 1)
    elsewhere = (0, hit.start) if hit.start else (hit.end, 30)
    keep_only(library, ("trips/talk", *elsewhere, RED), ("trips/talk", hit.start, hit.end, RED))
    # The labels of a single video are all for training, so there is no test split.
    answer = client.get("/api/results").json()
    assert (answer["count"], answer["splits"], answer["seen_in_training"]) == (1, ["train"], 0)
    [row] = answer["results"]
    assert row["iou"] == pytest.approx(1)
    assert len(row["truth"]) == len(row["labels"]) == 2
    keep_only(library)
    assert client.get("/api/results").json()["results"] == []


def test_labels_that_were_learnt_from_are_not_called_a_test(library, visit):
    # One of these videos falls to the test split, and the adapted run has learnt from all three.
    keep_only(library, *[(video, 1, 3, RED) for video in ("v00", "v01", "v02")])
    page = visit(app_of(library), "tab=results")
    expect(page.locator("#results-title")).to_have_text("Test labels, worst first")
    page = visit(app_of(momentloc.open_library("library", format_2.ADAPTED)), "tab=results")
    expect(page.locator("#results-title")).to_have_text("Labels, worst first")
    expect(page.locator("#results-note")).to_contain_text("The model learnt from the videos of all of them")


def test_a_row_keeps_its_place_and_the_search_and_its_label_can_be_corrected(library, visit):
    sentences = [f"the light is {'red ' * count}".strip() for count in range(1, 13)]
    keep_only(library, *[("v00", 1, 3, sentence) for sentence in sentences])
    page = visit(app_of(library), "tab=results&sentence=blue")
    row = page.locator("#results-rows li").nth(7)
    row.locator(".open").click()
    expect(row.locator(".open")).to_have_attribute("aria-current", "true")
    assert page.evaluate("lists.scrollTop") > 0
    assert (address_of(page)["sentence"], address_of(page).get("scope")) == ("blue", None)

    row.locator(".truth-button").click()
    expect(page.locator("#range")).to_have_text("0:01.00 \u2013 0:03.00")
    sentence = address_of(page)["text"]
    page.press("#end-handle", "ArrowRight")
    page.click("#accept")
    expect(page.locator(".truth-button[aria-current=true]")).to_contain_text("0:01.0 \u2013 0:03.2")
    assert [label.moments for label in library.labels.all() if label.sentence == sentence] == [((1, 3.2),)]
    assert address_of(page)["truth"] == "1,3.2"


def test_results_that_arrive_late_are_dropped(library, visit):
    page = visit(app_of(library))
    held = []
    page.route("**/api/v1/results?*", lambda route: held.append((route, route.fetch())), times=1)
    page.click("[data-tab=results]")
    while not held:
        page.wait_for_timeout(20)
    keep_only(library, ("v00", 1, 3, RED))
    expect(page.locator("#results-rows li")).to_have_count(1)

    [(route, outdated)] = held
    assert outdated.json()["count"] > 1
    with page.expect_request_finished(lambda request: "/api/v1/results" in request.url):
        route.fulfill(response=outdated)
    page.wait_for_timeout(200)
    assert page.locator("#results-rows li").count() == 1


# Find


def test_the_start_page_has_more_and_costs_one_tab(library, visit):
    page = visit(app_of(library))
    cards = page.locator("#hits .card")
    expect(page.locator("#hit-count")).to_have_text("Showing 12 of 17 videos.")
    page.press("#filters summary", "Tab")
    expect(cards.first).to_be_focused()
    page.keyboard.press("ArrowDown")
    expect(cards.nth(1)).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("#more-hits")).to_be_focused()
    page.keyboard.press("Enter")
    expect(cards).to_have_count(17)
    expect(page.locator("#more-hits")).to_be_hidden()


def test_a_date_can_be_typed_and_typed_over(library, visit):
    page = visit(app_of(library))
    page.click("#filters summary")
    for keys, day in ("05012024", "2024-05-01"), ("06022024", "2024-06-02"):
        page.click("[name=since]", position={"x": 16, "y": 14})
        page.keyboard.type(keys)
        expect(page.locator("[name=since]")).to_have_value(day)
        assert address_of(page)["since"] == day
    expect(page.locator("#hits .card").filter(has_text="v00")).to_have_count(0)
    expect(page.locator("#hits .card").filter(has_text="talk")).to_have_count(1)


def test_the_one_video_and_the_picture_are_shown_and_can_be_cleared(library, visit):
    page = visit(app_of(library), "scope=talk")
    expect(page.locator("#scope-name")).to_have_text("trips/talk")
    page.set_input_files("#picture", {"name": "blue.tiff", "mimeType": "image/tiff", "buffer": tiff("blue")})
    expect(page.locator("#example")).to_have_js_property("naturalWidth", 240)
    page.fill("#sentence", "half typed")
    page.click("#clear-scope")
    page.click("#clear-example")
    expect(page.locator("#hit-count")).to_contain_text("17 videos")
    expect(page.locator(".chip:visible")).to_have_count(0)
    expect(page.locator("#sentence")).to_have_value("half typed")


# Why


def test_a_hit_in_speech_is_explained_by_its_line(library, visit):
    page = visit(app_of(library), "sentence=the invoice is due&scope=trips/talk")
    cards = page.locator("#hits .card")
    cards.filter(has_text="The invoice is").first.click()
    assert address_of(page)["hit_track"] == "speech"
    page.click("#why summary")
    expect(page.locator("#why-line")).to_contain_text("The invoice is due")
    expect(page.locator("#map")).to_be_hidden()
    cards.filter(has_not_text="speech").first.click()
    expect(page.locator("#map .best")).to_be_visible()
    expect(page.locator("#why-speech")).to_be_hidden()


def test_the_map_of_a_long_video_has_large_cells_that_open_their_moments(image_text_model, monkeypatch, visit):
    library = momentloc.open_library(known_rows.extract_known_rows(image_text_model, monkeypatch))
    page = visit(app_of(library), "sentence=red&video=second")
    page.click("#why summary")
    best = page.locator("#map .best")
    assert min(best.bounding_box()["width"], best.bounding_box()["height"]) >= 18
    assert page.locator("#map td[title]").count() > 9
    assert page.evaluate("stage.scrollWidth <= stage.clientWidth")
    best.click()
    [hit] = library.video("second").locate("red", 1)
    assert [float(address_of(page)[end]) for end in ("start", "end")] == pytest.approx([hit.start, hit.end], abs=1e-3)
