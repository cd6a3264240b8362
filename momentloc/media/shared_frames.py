"""Memory that a decoder's child fills with frames, and that its parent reads."""

import mmap
import os
import tempfile
from typing import BinaryIO

import numpy as np

BLOCKS = 4
BLOCK_BYTES = 2 << 20  # One message announces a whole block, so the parent does not wake for each frame.


def new_file(side: int) -> BinaryIO:
    """A file for the blocks. It has no name, so the system frees it however its two processes end."""
    file = _nameless_file()
    frame_bytes = side * side * 3
    frames_per_block = max(BLOCK_BYTES // frame_bytes, 1)
    file.truncate(BLOCKS * frames_per_block * frame_bytes)
    return file


def _nameless_file() -> BinaryIO:
    if not hasattr(os, "memfd_create"):  # macOS lacks it, and so do some builds of Python for Linux.
        return tempfile.TemporaryFile()
    return open(os.memfd_create("momentloc-frames"), "r+b")  # It takes no room in /dev/shm.


def map_blocks(descriptor: int, side: int) -> np.ndarray:
    """That file as `[BLOCKS, frames_per_block, side, side, 3]` bytes. The mapping lasts as long as the array."""
    memory = mmap.mmap(descriptor, 0)
    return np.frombuffer(memory, np.uint8).reshape(BLOCKS, -1, side, side, 3)
