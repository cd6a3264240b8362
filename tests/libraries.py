"""Small libraries for the tests of following folders and keeping labels."""

import ctypes
import os
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from support import cli_json

import momentloc

STORE = Path("store")
NOTHING_RAN = "No video is new or changed"
HEADER = "video,start,end,sentence\n"


def write_take(path, seed, seconds=8, quality=18, container=None):
    """Footage of its own for each seed. A longer video of one seed begins with the shorter one."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scenes = np.random.default_rng(seed).integers(0, 256, (seconds, 2, 3, 3), np.uint8)
    with av.open(str(path), "w", container) as file:
        stream = file.add_stream("libx264", Fraction(4), {"crf": str(quality)}, width=48, height=32)
        for scene in scenes.repeat(4, 0):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(scene.repeat(16, 0).repeat(16, 1), "rgb24")))
        file.mux(stream.encode())
    return path


def library():
    return momentloc.open_library(STORE)


def videos():
    return list(cli_json("inspect", STORE)["videos"])


def labels():
    """The video and the sentence of each accepted label."""
    return sorted((label.video, label.sentence) for label in library().labels.all())


def delete_label(sentence):
    editor = library().labels
    editor.change(delete=[label.id for label in editor.all() if label.sentence == sentence])


@contextmanager
def unreadable(folder):
    """Root reads any folder, so this thread also gives up the two capabilities that let it."""
    libc = ctypes.CDLL(None)
    header = (ctypes.c_uint32 * 2)(0x20080522, 0)
    capabilities = (ctypes.c_uint32 * 6)()
    is_root = os.geteuid() == 0
    os.chmod(folder, 0)
    if is_root:
        libc.capget(header, capabilities)
        effective = capabilities[0]
        capabilities[0] &= ~0b110
        libc.capset(header, capabilities)
    try:
        with pytest.raises(PermissionError):
            os.listdir(folder)
        yield
    finally:
        if is_root:
            capabilities[0] = effective
            libc.capset(header, capabilities)
        os.chmod(folder, 0o755)
