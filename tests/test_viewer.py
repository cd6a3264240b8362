import shutil
import threading
from pathlib import Path

import av
import pytest
from support import cli, write_footage

import momentloc
from momentloc import viewer

SCRIPT = "red <script>window.broken = 1</script><img src=x onerror='window.broken = 1'>"
ODD_NAME = "<img src=x onerror=broken=1>"


@pytest.fixture(scope="module")
def store(extract, tmp_path_factory):
    """One video is in a format that browsers cannot play, and markup is in a name and a sentence."""
    folder = write_footage(tmp_path_factory.mktemp("viewer") / "raw", 3)
    with av.open(folder / f"{ODD_NAME}.avi", "w") as output:
        stream = output.add_stream("mpeg4", 5)
        stream.width, stream.height = 48, 32
        for frame in momentloc.read_frames(folder / "v00.mp4", 5):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        output.mux(stream.encode())
    with (folder / "annotations.csv").open("a") as file:
        file.write(f"\n{ODD_NAME},0,2,{SCRIPT},test")
    (folder / "secret.mp4").write_bytes((folder / "v00.mp4").read_bytes())
    cli(*extract, "--dataset", "custom", "--videos", folder, "--out", folder.parent / "store")
    return folder.parent / "store"


def app(run, store):
    locator = momentloc.load_run(run)
    return viewer.create_app(locator, locator.open_store(store))


def test_only_the_stores_videos_are_served(runs, store):
    client = app(runs["span"], store).test_client()
    part = client.get("/video?id=v00", headers={"Range": "bytes=10-19"})
    assert (part.status_code, part.data) == (206, Path(store.parent, "raw/v00.mp4").read_bytes()[10:20])
    for name in "secret", "secret.mp4", "../store/manifest.json", str(store / "manifest.json"), "annotations.csv":
        assert client.get("/video", query_string={"id": name}).status_code == 404
    assert client.get("/static/../__init__.py").status_code == 404
    assert client.get("/api/library", headers={"Host": "other.example"}).status_code == 400
    assert "No word" in client.get("/api/moments?sentence=zebra").json["error"]


def test_explanations_agree_with_the_answer(runs, store):
    tan, role = (
        app(runs[m], store).test_client().get("/api/moments?sentence=red+zebra+light&video=v01").json
        for m in ("2d-tan", "role")
    )
    assert len(tan["why"]["map"]) == 136
    best = tan["moments"][0]
    assert max(tan["why"]["map"], key=lambda row: row[2]) == pytest.approx(
        [best["start"], best["end"], best["score"]], abs=1e-4
    )
    assert [(word["token"], word["known"]) for word in role["why"]["words"]] == [
        ("red", True),
        ("zebra", False),
        ("light", True),
    ]
    assert sum(word["weight"] for word in role["why"]["words"]) == pytest.approx(1, abs=0.01)


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_in_a_browser(runs, store):
    from playwright.sync_api import expect, sync_playwright

    server = viewer.listen(app(runs["2d-tan"], store), 0)
    assert server.socket.getsockname()[0] == "127.0.0.1"
    with pytest.raises(momentloc.MomentlocError, match="--port"):
        viewer.listen(server.app, server.port)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        problems, requested = [], []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: requested.append(request.url))
        page.goto(f"http://127.0.0.1:{server.port}/")
        for scope in "", ODD_NAME:
            page.fill("#sentence", "")
            page.select_option("#scope", scope)
            page.fill("#sentence", SCRIPT)
            with page.expect_response(lambda response: "/api/moments" in response.url) as answer:
                page.press("#sentence", "Enter")
            found = answer.value.json()["moments"]
            expect(page.locator("#ask")).to_have_attribute("aria-busy", "false")
            index = max(range(1, len(found)), key=lambda n: found[n]["start"])
            assert found[index]["start"] > 0
            page.evaluate("() => { player.defaultPlaybackRate = player.playbackRate = 0 }")
            page.locator("#moments button").nth(index).click()
            expect(page.locator("#player")).to_have_js_property("readyState", 4)
            expect(page.locator("#playing")).to_have_text(found[index]["video"])
            assert page.evaluate("player.currentTime") == pytest.approx(found[index]["start"], abs=0.01)
            page.evaluate("() => { player.playbackRate = 1 }")
            expect(page.locator("#player")).to_have_js_property("paused", True)
            assert page.evaluate("player.currentTime") >= found[index]["end"] - 0.01
        page.click("#tab-results")
        expect(page.locator("#rows li")).to_have_count(7)
        expect(page.locator("#rows")).to_contain_text(SCRIPT)
        ious = [float(text[4:8]) for text in page.locator("#rows li").all_text_contents()]
        assert ious == sorted(ious)
        assert page.evaluate("window.broken") is None and not page.locator("img").count()
    server.shutdown()
    assert not problems
    assert all(url.startswith((f"http://127.0.0.1:{server.port}/", "data:")) for url in requested)
