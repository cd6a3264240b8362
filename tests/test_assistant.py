"""`momentloc mcp`, through the SDK's own client."""

import asyncio
import base64
import io
import os
import sys
from pathlib import Path

import av
import numpy as np
from mcp import Client, StdioServerParameters
from PIL import Image
from support import COLOURS, PROGRAM, refusal, write_video

import momentloc
from momentloc.media.lines import Line
from momentloc.store.records import SPEECH, Rows
from momentloc.store.writer import maintaining


def test_the_sdks_client_calls_each_tool_and_nothing_is_changed(index):
    [(first_colour, *_), *_] = write_video(Path("raw/v00.mp4"))
    index("raw", "--out", "library")
    with maintaining(Path("library")) as writer:
        [content] = writer.embedded()
        writer.put_rows([Rows(content, SPEECH, "", 0, 0, 0, 6, "none")])
        writer.lines(SPEECH).replace(content, [Line(0, 1, "Hello."), Line(2, 4, "It is late."), Line(5, 6, "Bye.")])
    before = {path: path.read_bytes() for path in Path("library").rglob("*") if path.is_file()}
    calls = [
        ("search", {"query": "red", "top": 2, "track": "pictures"}),
        ("transcript", {"video": "v00", "start": 1, "end": 5}),
        ("frame", {"video": "v00", "seconds": 1}),
        ("clip", {"video": "v00", "start": 1, "end": 3}),
        ("clip", {"video": "v00", "start": 0, "end": 61}),
        ("frame", {"video": "../library/manifest.json", "seconds": 1}),
    ]

    async def converse():
        arguments = [*PROGRAM[1:], "mcp", "--store", "library", "--zero-shot"]
        async with Client(StdioServerParameters(command=PROGRAM[0], args=arguments, env=dict(os.environ))) as client:
            return (await client.list_tools()).tools, [await client.call_tool(*call) for call in calls]

    tools, (found, said, frame, clip, too_long, unknown) = asyncio.run(converse())
    library = momentloc.open_library("library")
    assert {tool.name: tool.annotations.read_only_hint for tool in tools} == dict.fromkeys(dict(calls), True)
    hits = [(hit["video"], hit["start"]) for hit in found.structured_content["moments"]]
    assert hits == [(hit.video, hit.start) for hit in library.search("red", 2, track="pictures")]
    assert [line["text"] for line in said.structured_content["lines"]] == ["It is late."]
    picture = np.array(Image.open(io.BytesIO(base64.b64decode(frame.content[0].data))))
    assert picture.mean((0, 1)).argmax() == list(COLOURS).index(first_colour)
    with av.open(io.BytesIO(base64.b64decode(clip.content[0].resource.blob))) as video:
        assert len(list(video.decode(video=0))) == 10
    assert too_long.is_error and "at most 60 seconds" in too_long.content[0].text
    assert unknown.is_error and "no video" in unknown.content[0].text
    assert {path: path.read_bytes() for path in Path("library").rglob("*") if path.is_file()} == before


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert "momentloc[mcp]" in refusal("mcp")
