"""Changing one's mind in the page: corrections, undo, the collection's order, and two tabs on one store.

MOMENTLOC_TEST_SEEDS=N runs N random sequences in place of one.
"""

import asyncio
import csv
import io
import os
import random
import shutil
import threading
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from browsing import address_of
from label_model import Model, Tab
from playwright.sync_api import expect
from serving import client_of
from support import cli, write_video

import momentloc
from momentloc import server as viewer
from momentloc.media.playback import Media

expect.set_options(timeout=30_000)

SEEDS = range(int(os.environ.get("MOMENTLOC_TEST_SEEDS", 1)))
BURSTS = 25  # Each is a few actions in one tab, with no wait for the server between them.
LABEL = {"video": "v0", "start": 1, "end": 2, "sentence": "red", "strict": True}


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory, scheduler, image_text_model):
    folder = tmp_path_factory.mktemp("changes")
    (folder / "footage").mkdir()
    for seed in range(2):
        write_video(folder / "footage" / f"v{seed}.mp4", seed, seconds=12)
    (folder / "footage/v1.srt").write_text("1\n00:00:09,000 --> 00:00:10,000\nThe invoice is due.\n")
    options = "--backbone", f"hf:{image_text_model}", "--scheduler", scheduler, "--precision", "fp32", "--speech"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOMENTLOC_CACHE", str(folder / "cache"))
        cli("index", folder / "footage", "--out", folder / "store", *options)
    return folder / "store"


@pytest.fixture
def library(empty_store):
    return momentloc.open_library(shutil.copytree(empty_store, Path("store").absolute()))


@pytest.fixture
def app(library):
    return viewer.create_app(library.locator, library)


@pytest.fixture
def visit(browser, app):
    server = viewer.listen(app, 0)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    context = browser.new_context(viewport={"width": 1366, "height": 800})
    problems = []
    context.on("weberror", lambda error: problems.append(error.error))

    def visit(query=""):
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{server.port}/?{query}")
        settle(page)
        return page

    yield visit
    context.close()
    server.shutdown()
    assert not problems


def settle(page):
    """Wait until the page has been drawn, and has nothing left to save or to list."""
    page.wait_for_selector("nav [aria-current=true]")
    page.wait_for_selector("#history[aria-busy=true], .rows[aria-busy=true]", state="detached")


def stored(library, *kinds):
    labels = [label for kind in kinds for label in library.labels.all(kind)]
    return [(label.kind, label.video, label.sentence, label.moments[0]) for label in labels]


def sentences(library):
    return [label.sentence for label in library.labels.all("collected")]


def delay_label_requests(app, rng):
    """Each request is held up both before and after it is answered."""
    answer = app.router.middleware_stack

    async def slowly(scope, receive, send):
        async def send_late(message):
            if message["type"] == "http.response.start":
                await asyncio.sleep(rng.choice([0, 0.02, 0.15]))
            await send(message)

        is_delayed = scope["path"].startswith(("/api/v1/labels", "/api/v1/collection"))
        if is_delayed:
            await asyncio.sleep(rng.uniform(0, 0.03))
        await answer(scope, receive, send_late if is_delayed else send)

    app.router.middleware_stack = slowly


class User:
    """Does each action both in a page and in the model of its tab."""

    def __init__(self, page, tab, rng):
        self.page, self.tab, self.rng = page, tab, rng

    def do(self, action):
        """A step to the very same address adds nothing to the browser's history."""
        place, depth = self.page.evaluate("navigation.currentEntry.index"), len(self.tab.earlier)
        action(self)
        if self.page.evaluate("navigation.currentEntry.index") == place:
            del self.tab.earlier[depth:]

    def call(self, module, name, *arguments):
        script = "async ([module, name, values]) => (await import(`/static/${module}.js`))[name](...values)"
        self.page.evaluate(script, [module, name, arguments])

    def press(self, key):
        self.page.evaluate("document.activeElement.blur()")
        self.page.keyboard.press(key)

    def open_hit(self):
        video, start, sentence = self.rng.choice(["v0", "v0", "v1"]), self.rng.choice([1, 7]), "red"
        self.tab.open(video, (start, start + 3), sentence)
        self.call("address", "openMoment", video, [start, start + 3], {"text": sentence})

    def reword(self):
        self.tab.moment.sentence = self.rng.choice(["red", "green", "a blue light"])
        self.page.fill("#label", self.tab.moment.sentence)

    def trim(self):
        start, end = self.tab.moment.span
        direction = self.rng.choice([step for step in (-1, 1) if start < end + step <= 12])
        self.page.wait_for_selector(f"#end-handle[aria-valuenow='{end}']")
        self.page.press("#end-handle", "Shift+ArrowRight" if direction > 0 else "Shift+ArrowLeft")
        self.page.wait_for_url(lambda url: f"&end={end + direction}&" in f"{url}&", wait_until="commit")
        self.tab.trim((start, end + direction))

    def mark_another_part(self):
        start = self.rng.choice([0, 4, 8])
        self.tab.mark((start, start + 2))
        self.call("address", "openSpan", [start, start + 2])

    def accept(self):
        self.tab.save("accepted")
        self.press("a")

    def reject(self):
        self.tab.save("rejected")
        self.press("r")

    def collect(self):
        self.tab.save("collected")
        self.press("c")

    def enter(self):
        self.tab.save(self.tab.kind_for_enter())
        self.page.press("#label", "Enter")

    def undo(self):
        self.reverse(self.tab.undo, "Control+z")

    def redo(self):
        self.reverse(self.tab.redo, "Control+Shift+z")

    def reverse(self, in_model, key):
        was_trim = in_model()
        self.press(key)
        if was_trim:  # The next action is about what is then on show.
            settle(self.page)

    def back(self):
        if self.tab.earlier:
            self.tab.back()
            self.page.evaluate("new Promise((done) => { onpopstate = done; history.back(); }).then(() => {})")

    def reload(self):
        settle(self.page)
        self.tab.reload()
        self.page.reload()
        settle(self.page)

    def click_in_row(self, selector):
        """The row is chosen and clicked in one step, since a poll may redraw the list at any time."""
        settle(self.page)
        script = """([selector, share]) => {
          const rows = document.querySelectorAll(".rows li");
          const row = rows[Math.floor(share * rows.length)];
          row?.querySelector(selector).click();
          return Number(row?.firstChild.dataset.id ?? 0);
        }"""
        return self.page.evaluate(script, [selector, self.rng.random()])

    def open_row(self):
        if label_id := self.click_in_row(".open"):
            self.tab.open_label(label_id)

    def delete(self):
        if label_id := self.click_in_row(".delete"):
            self.tab.delete(label_id)


WEIGHTS = {
    User.open_hit: 3,
    User.open_row: 3,
    User.reword: 3,
    User.trim: 3,
    User.mark_another_part: 1,
    User.accept: 4,
    User.reject: 3,
    User.collect: 4,
    User.enter: 2,
    User.delete: 2,
    User.undo: 5,
    User.redo: 3,
    User.back: 2,
    User.reload: 0.5,
}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_store_matches_a_model_through_random_changes_in_two_slow_tabs(app, library, visit, seed):
    delay_label_requests(app, random.Random(seed))
    rng = random.Random(seed)
    model = Model()
    users = []
    for tab in "labels", "collection":
        page = visit(f"tab={tab}&video=v0&start=1&end=4&text=red")
        users.append(User(page, Tab(model, "v0", (1, 4), "red"), rng))

    done = []
    for _ in range(BURSTS):
        user = rng.choice(users)
        for action in rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=rng.randint(2, 6)):
            done.append((users.index(user), action.__name__))
            user.do(action)
        settle(user.page)

        verdicts = stored(library, "accepted", "rejected")
        assert sorted(verdicts) == sorted(model.listed("label")), done
        assert stored(library, "collected") == model.listed("collected"), done
        assert set(Counter(verdict[1:] for verdict in verdicts).values()) <= {1}, done
        address, moment = address_of(user.page), user.tab.moment
        assert (address["video"], (float(address["start"]), float(address["end"]))) == (moment.video, moment.span), done
        assert user.page.input_value("#label") == moment.sentence, done
    assert model.labels


def test_the_page_says_how_a_moment_stands_and_what_saving_will_do(library, visit):
    page = visit("tab=labels&video=v0&start=1&end=4&text=a+red+lihgt")
    status = page.locator("#label-status")
    expect(status).to_contain_text("Not labelled")
    page.click("#reject")
    expect(status).to_contain_text("Saved as rejected")
    other = visit(page.url.split("?")[1])

    page.keyboard.press("e")
    page.keyboard.type("a red light")
    page.reload()
    expect(status).to_contain_text("Save replaces “a red lihgt”")
    expect(page.locator("#reject")).to_have_text("Save")
    page.press("#label", "Enter")
    expect(page.locator("#reject")).to_have_text("Rejected")
    assert stored(library, "accepted", "rejected") == [("rejected", "v0", "a red light", (1, 4))]

    other.fill("#label", "a green light")
    other.click("#accept")
    expect(other.locator("#toast")).to_contain_text("Not saved")
    other.click("#label-as-new")
    expect(other.locator("#labels-rows li")).to_have_count(2)
    other.select_option("#label-verdict", "accepted")
    expect(other.locator("#labels-rows li")).to_contain_text(["training set"])
    other.fill("#label-match", "RED")
    expect(other.locator("#labels-note")).to_have_text("The filters leave 0 of 2 labels.")

    page.press("#end-handle", "Shift+ArrowRight")
    expect(status).to_contain_text("Changes not saved")
    page.keyboard.press("u")
    expect(page.locator("#toast")).to_contain_text("Undone: trimming")
    assert address_of(page)["end"] == "4"
    page.keyboard.press("u")
    expect(page.locator("#toast")).to_contain_text("Undone: correcting “a red light”")
    page.keyboard.press("v")
    expect(page.locator("#sentence")).to_be_focused()
    assert address_of(page)["scope"] == "v0"


def test_the_collection_keeps_its_order_and_what_was_said(library, visit, monkeypatch):
    for start, sentence in enumerate(["one", "two", "three"]):
        library.labels.add("v0", start, start + 1, sentence, "collected")
    page = visit("tab=collection&video=v1")
    page.set_viewport_size({"width": 390, "height": 700})
    rows = page.locator("#collection-rows li")
    page.fill("#label", "four")
    page.locator("#lines button").click()
    page.click("#collect")
    expect(rows).to_have_count(4)

    page.click("#stage summary:has-text('Keys')")
    page.evaluate("stage.scrollTop = stage.scrollHeight")
    rows.first.locator(".open").click()
    expect(page.locator("#player")).to_be_in_viewport(ratio=0.99)
    page.fill("#label", "first")
    page.press("#label", "Enter")
    expect(rows.first).to_contain_text("first")
    page.click("#close")
    assert page.evaluate("document.activeElement !== document.body")

    rows.nth(1).locator(".delete").dblclick(delay=150)
    settle(page)
    rows.last.get_by_title("Move earlier").click()
    settle(page)
    assert sentences(library) == ["first", "four", "three"]
    page.click("#clear-collection")
    expect(rows).to_have_count(0)
    page.click("#undo")
    expect(rows).to_have_count(3)

    may_cut = threading.Event()
    cut = momentloc.cut
    monkeypatch.setattr(momentloc, "cut", lambda *values, **options: may_cut.wait(60) and cut(*values, **options))
    with page.expect_download() as download:
        page.click("#export")
        expect(page.locator("#export-note")).to_have_text("Cutting clip 1 of 3…")
        assert page.request.get(page.url.split("?")[0] + "download/numbered-clips").status == 409
        may_cut.set()
    names = zipfile.ZipFile(download.value.path()).namelist()
    assert names == ["01_v0_0.00-1.00_first.mp4", "02_v1_9.00-10.00_four.mp4", "03_v0_2.00-3.00_three.mp4"]
    table = page.request.get(page.url.split("?")[0] + "download/collection?format=csv").text()
    said = list(csv.DictReader(io.StringIO(table)))[1]
    assert (said["track"], said["line"]) == ("speech", "The invoice is due.")


def test_accepting_waits_for_a_trim_whose_frames_are_slow(library, visit, monkeypatch):
    may_answer = threading.Event()
    frame_edges = Media.frame_edges
    monkeypatch.setattr(Media, "frame_edges", lambda *arguments: may_answer.wait(60) and frame_edges(*arguments))

    page = visit("video=v0&start=1&end=6&text=red")
    page.wait_for_function("() => player.currentTime >= 1 && !player.seeking")
    page.click("#mark-out")
    page.click("#accept")
    may_answer.set()
    expect(page.locator("#label-status")).to_contain_text("Saved as accepted")
    assert stored(library, "accepted") == [("accepted", "v0", "red", (1, 1.2))]


def test_a_clicked_line_is_a_new_moment_and_a_trimmed_one_exports_what_it_holds(app, library, visit):
    page = visit("video=v1&start=5&end=9.2&text=before")
    page.click("#collect")
    expect(page.locator("#collect")).to_have_text("Collected")
    page.locator("#lines button").click()
    page.click("#collect")
    expect(page.locator("#collected")).to_have_text("2")
    assert stored(library, "collected") == [("collected", "v1", "before", span) for span in [(5, 9.2), (9, 10)]]

    client = client_of(app)
    widened = {"video": "v1", "start": 2, "end": 11, "kind": "collected", "hit_track": "speech", "hit_line": "Hello."}
    client.post("/api/labels", json=widened)
    assert client.get("/download/collection?format=json").json()["moments"][-1]["line"] == "The invoice is due."


def test_a_click_survives_a_redraw_between_its_press_and_its_release(library, visit):
    library.labels.add("v0", 0, 1, "one", "collected")
    page = visit("tab=collection")
    page.locator("#collection-rows .delete").hover()
    page.mouse.down()
    with page.expect_response("**/api/v1/labels?top=50*"):
        page.evaluate("import('/static/address.js').then((address) => address.notifyListeners({ stale: true }))")
    page.wait_for_timeout(50)
    page.mouse.up()
    expect(page.locator("#collection-rows li")).to_have_count(0)


def test_the_store_refuses_a_change_to_a_label_that_has_been_changed(app, library):
    client = client_of(app)
    first = client.post("/api/labels", json=LABEL).json()["id"]
    second = client.post("/api/labels", json=LABEL | {"end": 2.0333333, "replacing": first}).json()["id"]
    assert client.post("/api/labels", json=LABEL | {"end": 4, "replacing": first}).status_code == 409
    for change in {"delete": [first]}, {"restore": [second]}, {"delete": [second, first]}:
        assert client.post("/api/labels/change", json=change | {"strict": True}).status_code == 409
    assert stored(library, "accepted") == [("accepted", "v0", "red", (1, 2.033333))]
    library.labels.add("v0", 1, 2.033333, "red", "rejected")
    assert not stored(library, "accepted")


def test_a_corrected_hit_keeps_its_facts_in_exports(app):
    client = client_of(app)
    facts = {"hit_track": "speech", "hit_line": "Hello.", "hit_score": "-0.25", "hit_confidence": 0.75}
    collected = LABEL | {"kind": "collected"}
    assert client.post("/api/labels", json=collected | {"hit_score": "nan"}).status_code == 400
    first = client.post("/api/labels", json=collected | facts).json()["id"]
    client.post("/api/labels", json=collected | {"end": 3, "replacing": first})
    [moment] = client.get("/download/collection?format=json").json()["moments"]
    assert [moment[key] for key in ("end", "track", "line", "score", "confidence")] == [
        3,
        "speech",
        "Hello.",
        -0.25,
        0.75,
    ]


def test_suggestions_show_which_are_done(library, visit):
    library.labels.add("v0", 0, 1, "red")
    page = visit("tab=labels")
    page.click("#suggest")
    page.locator("#suggestions .card").first.click()
    page.keyboard.press("r")
    expect(page.locator("#suggestions .done .badge")).to_have_text(["rejected"])
    expect(page.locator("#suggestions-note")).to_contain_text("1 of")
