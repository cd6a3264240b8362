"""Each command is one documented public function, and the code keeps to its own rules about names."""

import ast
import inspect
import threading
import urllib.request
from collections import Counter
from dataclasses import asdict

import pytest
from released import format_2
from released.format_2 import SENTENCE
from support import ROOT, cli_json

import momentloc
from momentloc.cli import main
from momentloc.labels.editor import Labels
from momentloc.media.playback import Media
from momentloc.service import background


@pytest.fixture
def adapted_library(monkeypatch):
    format_2.unpack(monkeypatch)
    return "library"


def test_every_command_has_a_function_of_its_name():
    assert all(name in momentloc.__all__ and callable(getattr(momentloc, name)) for name in main.commands)


def test_the_search_function_chooses_the_scorer_that_the_command_does(adapted_library):
    result = momentloc.search(SENTENCE, store=adapted_library)
    assert result["model"] == "adapted" and result == cli_json("search", SENTENCE, "--store", adapted_library)
    chosen = momentloc.open_library(adapted_library, default_scorer=True)
    assert [asdict(hit) for hit in chosen.search(SENTENCE)] == result["moments"]
    assert momentloc.open_library(adapted_library).locator.model == "zero-shot"


@pytest.mark.parametrize("mistake", [{"sentence": ["red", "blue"]}, {"sentence": "red", "pad_seconds": -5}])
def test_the_search_function_refuses_a_mistake_before_it_writes(adapted_library, mistake, tmp_path):
    with pytest.raises(momentloc.MomentlocError):
        momentloc.search(store=adapted_library, export="hits.csv", cut="clips", **mistake)
    assert not (tmp_path / "hits.csv").exists()


def test_serve_chooses_it_too_and_says_where_it_is(adapted_library, monkeypatch):
    threads = background.Background()
    monkeypatch.setattr(background, "Background", lambda: threads)
    addresses = []
    ready = threading.Event()

    def on_ready(address):
        addresses.append(address)
        ready.set()

    options = {"store": adapted_library, "port": 0, "on_ready": on_ready}
    server = threading.Thread(target=momentloc.serve, kwargs=options, daemon=True)
    server.start()
    try:
        assert ready.wait(60)
        with urllib.request.urlopen(addresses[0] + "api/state") as answer:
            assert b'"model":"adapted"' in answer.read()
    finally:
        threads.stop.set()
        server.join(60)
    assert not server.is_alive()


def public_callables():
    for name in momentloc.__all__:
        value = getattr(momentloc, name)
        if inspect.isfunction(value):
            yield name, value
    for kind in momentloc.Library, momentloc.Locator, momentloc.EncodedVideo, Labels, Media:
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            if not name.startswith("_"):
                yield f"{kind.__name__}.{name}", method


def test_every_public_parameter_is_documented():
    undocumented = [
        f"{name}({parameter})"
        for name, function in public_callables()
        for parameter in inspect.signature(function).parameters
        if parameter != "self" and f" {parameter}: " not in (function.__doc__ or "")
    ]
    assert undocumented == []


def test_no_two_classes_share_a_name():
    modules = [ast.parse(path.read_text()) for path in (ROOT / "momentloc").rglob("*.py")]
    names = Counter(node.name for module in modules for node in module.body if isinstance(node, ast.ClassDef))
    assert len(names) > 100 and [name for name, count in names.items() if count > 1] == []
