"""How to open the stores and runs of e2ad874, and what is asked of them.

write_format_2.py recorded the answers to these very questions. Never change one: that release cannot answer again.
"""

import csv
import dataclasses
import datetime
import io
import json
import os
import shutil
import sqlite3
import time
import zipfile
from contextlib import closing
from pathlib import Path

import opentimelineio as otio
from huggingface_hub import constants as hub_settings
from PIL import Image
from released import internals
from serving import client_of
from support import cli, cli_json

import momentloc
from momentloc import Filter, Moment

RELEASE = Path(__file__).with_name("e2ad874")
WRITTEN_IN = "/tmp/momentloc-released"
ADAPTED = "library/runs/adapted"
RUNS = {"runs/span": "store", "runs/2d-tan": "imported"}
SENTENCE = "the light is red"
KINDS = ("accepted", "rejected", "collected")
FP32 = {"device": "cpu", "precision": "fp32"}
FP32_FLAGS = "--device", "cpu", "--precision", "fp32"
DAYS = {"home": "2024-03-10", "trips": "2024-06-10", "clips": "2024-03-10"}
# These keys must stay. Their values are wording, or differ from one release or call to the next.
FREE_KEYS = ("convention", "error", "format", "notes", "problem", "progress", "summary", "verdict", "version")
FREE = "<any>"


# Opening


def prepare(monkeypatch):
    """The two tiny models are in a cache of the hub's own layout, so that nothing is downloaded."""
    monkeypatch.setattr(hub_settings, "HF_HUB_CACHE", str(Path("hub").absolute()))
    monkeypatch.setattr(hub_settings, "HF_HUB_OFFLINE", True)
    internals.treat_small_libraries_as_large(monkeypatch)


def set_times():
    """Git keeps no times, and a store knows an unchanged file by its size and time."""
    for folder, day in DAYS.items():
        noon = datetime.datetime.fromisoformat(f"{day}T12:00Z").timestamp()
        for path in Path("footage", folder).rglob("*"):
            os.utime(path, (noon, noon))


def unpack(monkeypatch):
    """Copy the release into the current folder, as if it had been written there."""
    shutil.copytree(RELEASE, ".", dirs_exist_ok=True)
    for path in Path().glob("*/catalogue.sqlite"):
        with closing(sqlite3.connect(path)) as catalogue, catalogue:
            for table, column in ("folders", "path"), ("label_files", "path"), ("facts", "value"):
                catalogue.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (WRITTEN_IN, os.getcwd()))
    set_times()
    prepare(monkeypatch)


# Answers as JSON


def plain(value):
    """Without wording, and without the name of the current folder."""
    if dataclasses.is_dataclass(value):
        return plain(dataclasses.asdict(value))
    if isinstance(value, dict):
        return {key: plain_entry(key, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, str | Path):
        return str(value).replace(os.getcwd(), "<here>")
    return value


def plain_entry(key, value):
    if key in FREE_KEYS:
        return FREE
    if key == "failed":
        return dict.fromkeys(value, FREE)
    return plain(value)


def fresh(name):
    """A place for an output."""
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    return Path("out", name)


def read(path):
    """What another program would take from a file."""
    if path.suffix == ".csv":
        return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    if path.suffix == ".json":
        return json.loads(path.read_text())
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_text().splitlines()]
    if path.suffix in (".edl", ".xml", ".otio"):
        return read_timeline(path)
    if path.suffix == ".mp4":
        return [colour_of(frame) for frame in momentloc.read_frames(path, 1)]
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    return path.read_text().splitlines()


def read_timeline(path):
    options = {"rate": 25} if path.suffix == ".edl" else {}
    clips = otio.adapters.read_from_file(str(path), **options).find_clips()
    return [[clip.name, clip.source_range.start_time.to_seconds(), clip.duration().to_seconds()] for clip in clips]


def colour_of(frame):
    return ["red", "green", "blue"][frame.mean((0, 1)).argmax()]


# Questions that only read


def searches(library):
    return {
        "model": library.locator.model,
        "run": library.locator.run,
        "search": library.search(SENTENCE),
        "indexed": library.search("a green light", 3, track="pictures"),
        "exact": library.search("a green light", 3, track="pictures", exact=True),
        "every video": library.search("blue", 50, per_video=1, track="pictures"),
        "folder": library.search(SENTENCE, where=Filter(folder="trips"), track="pictures"),
        "folder on disk": library.search(SENTENCE, where=Filter(folder="footage/home/kitchen")),
        "since": library.search(SENTENCE, where=Filter(since=datetime.date(2024, 5, 1)), track="pictures"),
        "until": library.search(SENTENCE, where=Filter(until=datetime.date(2024, 5, 1))),
        "long": library.search(SENTENCE, where=Filter(min_seconds=20), track="pictures"),
        "short": library.search(SENTENCE, where=Filter(max_seconds=8)),
        "the copy": library.search(SENTENCE, where=Filter(video="trips/copy")),
        "speech": library.search("when is the invoice due", 3, track="speech"),
        "quoted": library.search('"invoice is due"', 2),
        "like a moment": library.search_image(Moment("v00", 0, 4, 0), 3),
        "locate": library.video("kitchen/renamed").locate(SENTENCE, 3),
        "explain": library.video("v00").explain(SENTENCE),
        "explain with zoom": library.video("trips/talk").explain(SENTENCE, zoom=True),
        "suggest": library.suggest(4),
        "results": library.results(),
        "results of train": library.results("train"),
    }


def scores(**scorer):
    predictions = momentloc.predict("queries.csv", fresh("answers.jsonl"), store="library", **scorer, **FP32)
    return {"predict": read(predictions), "evaluate": momentloc.evaluate(store="library", **scorer, **FP32)}


def ask_zero_shot():
    library = momentloc.open_library("library", **FP32)
    return searches(library) | scores(zero_shot=True) | {"like a picture": library.search_image("picture.png", 3)}


def ask_adapted():
    library = momentloc.open_library("library", ADAPTED, **FP32)
    return searches(library) | scores() | {"inspect_run": momentloc.inspect_run(ADAPTED)}


def labels_of(library):
    return {kind: library.labels.all(kind) for kind in KINDS}


def ask_contents():
    library = momentloc.open_library("library", **FP32)
    media = library.media("v00")
    library.labels.export_file(table := fresh("labels.csv"))
    return {
        "inspect_store": momentloc.inspect_store("library", verify=True),
        "videos": list(library.durations.items()),
        "paths": [library.path_of(video) for video in library.durations],
        "tracks": library.tracks,
        "can_adapt": library.can_adapt,
        "transcripts": {video: library.transcript(video) for video in library.durations},
        "labels": labels_of(library),
        "exported labels": read(table),
        "media": [media.fps, media.has_sound, media.plays_in_browsers],
        "playable_file": library.playable_file("kitchen/renamed"),
    }


def ask_exports():
    library = momentloc.open_library("library", **FP32)
    moments = [
        Moment("kitchen/renamed", 1.0, 6.0, 0.5, library.path_of("kitchen/renamed")),
        Moment("trips/talk", 2.0, 4.0, 0.25, library.path_of("trips/talk"), 0.75, "speech", "The invoice is"),
    ]
    answers = {}
    for suffix in "csv", "json", "srt", "edl", "xml", "otio":
        [file] = momentloc.export(moments, fresh(f"hits.{suffix}"), sentence=SENTENCE)
        answers[suffix] = read(file)
    clips = momentloc.cut(moments, fresh("clips"), sentence=SENTENCE, pad_seconds=1)
    answers["cut"] = [[clip, read(clip)] for clip in clips]
    return answers


def ask_commands():
    place = "--store", "library", *FP32_FLAGS
    filters = "--folder", "trips", "--since", "2024-05-01", "--until", "2024-07-01", "--min-seconds", 10
    cli("transcript", "trips/talk", "--store", "library", "--export", transcript := fresh("talk.srt"))
    return {
        "transcript": read(transcript),
        "inspect store": cli_json("inspect", "library", "--verify"),
        "inspect run": cli_json("inspect", ADAPTED),
        "search": cli_json("search", SENTENCE, *place),
        "search zero-shot": cli_json("search", SENTENCE, "--zero-shot", "--exact", "--per-video", 1, *place),
        "search with filters": cli_json("search", SENTENCE, *filters, "--max-seconds", 20, *place),
        "search speech": cli_json("search", "stir the soup", "--in", "speech", "--top", 2, *place),
        "search image": cli_json("search", "--image", "picture.png", *place),
        "search and cut": cli_json("search", '"invoice"', "--top", 1, "--cut", fresh("clips"), *place),
        "locate": cli_json("locate", "footage/home/v00.mp4", SENTENCE, "--top", 2, *place),
        "evaluate": cli_json("evaluate", *place),
        "evaluate zero-shot": cli_json("evaluate", "--zero-shot", "--split", "train", "--iou", 0.4, *place),
    }


def ask_own_model():
    """A library whose model is a folder. `adapt` kept zero-shot there, and its run holds a copy of the model."""
    library = momentloc.open_library("own-library", **FP32)
    return {
        "inspect_store": momentloc.inspect_store("own-library", verify=True),
        "inspect_run": momentloc.inspect_run("own-library/runs/adapted"),
        "search": cli_json("search", SENTENCE, "--store", "own-library", *FP32_FLAGS),
        "run": momentloc.open_library("own-library", "own-library/runs/adapted", **FP32).search(SENTENCE),
        "labels": labels_of(library),
    }


def trained(run):
    store = RUNS[run]
    library = momentloc.load_run(run, **FP32).open_store(store)
    place = "--run", run, "--store", store, *FP32_FLAGS
    return {
        "inspect_store": momentloc.inspect_store(store, verify=True),
        "inspect_run": momentloc.inspect_run(run),
        "labels": labels_of(library),
        "evaluate": cli_json("evaluate", *place),
        "search": cli_json("search", SENTENCE, *place),
        "explain": library.video(min(library.durations)).explain(SENTENCE),
        "results": library.results(),
    }


def ask_extracted():
    located = momentloc.load_run("runs/span", **FP32).locate("footage/clips/v04.mp4", SENTENCE, 3)
    return trained("runs/span") | {"locate": located}


def ask_imported():
    labels = "--dataset", "custom", "--annotations", "features/annotations.csv"
    predictions = fresh("answers.jsonl")
    momentloc.evaluate("runs/2d-tan", store="imported", write_predictions=predictions, **FP32)
    return trained("runs/2d-tan") | {
        "predictions": read(predictions),
        "evaluate predictions": cli_json("evaluate", "--predictions", predictions, *labels),
        "baselines": cli_json("baselines", *labels),
        "compare": cli_json("compare", "runs/2d-tan", "runs/2d-tan", "--store", "imported", *FP32_FLAGS),
        "table": cli_json("table", "runs/2d-tan", "--store", "imported", *FP32_FLAGS),
        "inspect folder": sorted(cli_json("inspect", "runs")["runs"], key=lambda run: run["path"]),
    }


def reply(response):
    answer = {"status": response.status_code}
    name = response.headers.get("Content-Disposition", "").partition("attachment; filename=")[2]
    media_type = response.headers["Content-Type"].partition(";")[0]
    if name:
        (file := fresh(name.strip('"'))).write_bytes(response.content)
        return answer | {"name": file.name, "file": read(file)}
    if media_type == "application/json":
        return answer | {"json": response.json()}
    if media_type == "image/jpeg":
        return answer | {"size": Image.open(io.BytesIO(response.content)).size}
    return answer | {"type": media_type}


ADDRESSES = [
    "/",
    "/static/index.html",
    "/api/state",
    "/api/library",
    "/api/videos",
    "/api/videos?match=trips",
    "/api/video?id=trips/talk",
    "/api/video?id=v05",
    "/api/search?sentence=the light is red&top=4",
    "/api/search?sentence=blue&track=pictures&per_video=1&folder=trips&since=2024-05-01&until=2024-07-01",
    "/api/search?sentence=blue&min_seconds=10&max_seconds=20&scope=v00&top=2",
    "/api/search?sentence=stir the soup&track=speech&top=2",
    "/api/search?like=v00&like_start=0&like_end=4&top=3",
    "/api/search?sentence=red&folder=nowhere",
    "/api/moments?sentence=the light is red",
    "/api/moments?sentence=the light is red&video=v00",
    "/api/why?sentence=the light is red&video=v00",
    "/api/why?video=v00",
    "/api/results",
    "/api/results?first=1&top=2",
    "/api/suggestions",
    "/api/labels",
    "/api/labels?kind=collected",
    "/api/labels?kind=accepted&video=kitchen/renamed&sentence=the light is red&top=1",
    "/video?id=v00",
    "/video?id=v05",
    "/piece?id=v00&number=1",
    "/still?id=v00&at=1",
    "/download/labels",
    "/download/transcript?video=trips/talk",
    "/download/clip?video=v00&start=1&end=6&sentence=red",
    "/download/collection?format=csv",
    "/download/collection?format=json",
    "/download/collection?format=srt",
    "/download/collection?format=edl",
    "/download/collection?format=xml",
    "/download/collection?format=otio",
    "/download/collection?format=clips",
    "/download/collection?format=gif",
]


def viewer():
    return client_of(internals.viewer_app(momentloc.open_library("library", ADAPTED, **FP32)))


def ask_viewer():
    client = viewer()
    answers = {address: reply(client.get(address)) for address in ADDRESSES}
    answers["a range"] = reply(client.get("/video?id=v00", headers={"Range": "bytes=10-19"}))
    answers["a picture"] = reply(client.post("/api/pictures", content=Path("picture.png").read_bytes()))
    answers["like a picture"] = reply(client.get(f"/api/search?top=3&image={answers['a picture']['json']['image']}"))
    return answers


LIBRARY_QUESTIONS = {
    "contents": ask_contents,
    "zero-shot": ask_zero_shot,
    "adapted": ask_adapted,
    "exports": ask_exports,
    "commands": ask_commands,
    "viewer": ask_viewer,
}
QUESTIONS = LIBRARY_QUESTIONS | {"own model": ask_own_model, "extracted": ask_extracted, "imported": ask_imported}


# Questions that write


def edit_in_viewer():
    client = viewer()
    label = {"video": "v00", "start": 1, "end": 2.5, "sentence": "a blue light"}
    table = b"video,start,end,sentence\ntrips/cook,1,3,a green light"
    answers = {"add": reply(client.post("/api/labels", json=label))}
    [added] = answers["add"]["json"]["added"]
    answers["replace"] = reply(client.post("/api/labels", json=label | {"end": 3, "replacing": added}))
    answers["change"] = reply(client.post("/api/labels/change", json={"delete": [1], "restore": [added]}))
    answers["import"] = reply(client.post("/api/labels/import?name=more.csv", content=table))
    answers["no such video"] = reply(client.post("/api/labels", json=label | {"video": "v05"}))
    answers["labels"] = reply(client.get("/api/labels"))
    return answers


def without_scores(verdict):
    """A later release may learn better."""
    return verdict | dict.fromkeys(("before", "after", "interval"), FREE)


def adapt_again():
    client = viewer()
    answers = {"undo": reply(client.post("/api/adapt/undo"))}
    answers["state after undo"] = reply(client.get("/api/state"))
    answers["adapt"] = reply(client.post("/api/adapt"))
    deadline = time.monotonic() + 120
    while (state := client.get("/api/state").json())["adapting"]["running"]:
        assert time.monotonic() < deadline, "adapting never ended"
        time.sleep(0.05)
    answers["state after adapt"] = state
    answers["the viewer's verdict"] = without_scores(state["adapting"]["verdict"])
    answers["command"] = without_scores(cli_json("adapt", "--store", "library"))
    return answers


def resume(run):
    """A copy of the run trains for a third epoch."""
    shutil.copytree(run, copy := fresh("resumed"))
    cli("train", "--store", RUNS[run], "--out", copy, "--resume", "--epochs", 3, *FP32_FLAGS)
    return {
        "losses": [epoch["loss"] for epoch in momentloc.inspect_run(copy)["history"]],
        "queries": momentloc.evaluate(copy, store=RUNS[run], **FP32)["queries"],
    }


WRITES = {
    "edit in the viewer": edit_in_viewer,
    "adapt again": adapt_again,
    "prune": lambda: {"dropped": momentloc.prune("library")},
    "resume extracted": lambda: resume("runs/span"),
    "resume imported": lambda: resume("runs/2d-tan"),
}
