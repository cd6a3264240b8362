"""Memory for large batches, which a loader thread uses again once the last tensor in it has been dropped.

Outside the main thread, the system allocator maps each large block afresh. Touching those new pages for the first
time takes five times as long as copying a batch into them.
"""

import math
import threading
import weakref

import numpy as np
import torch
from torch import Tensor

LEAST_REUSED_BYTES = 16 << 20


class _FreeBlocks(threading.local):
    """Each thread has its own, which go back to the system when it ends."""

    def __init__(self) -> None:
        self.blocks: list[np.ndarray] = []


_free = _FreeBlocks()


def new_empty(like: Tensor, *shape: int) -> Tensor:
    """Return what `like.new_empty` does."""
    size_bytes = math.prod(shape) * like.element_size()
    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread or not like.is_cpu or size_bytes < LEAST_REUSED_BYTES:
        return like.new_empty(shape)

    block = _free.blocks.pop() if _free.blocks else None
    if block is None or len(block) < size_bytes:
        block = np.empty(size_bytes, np.uint8)
    in_use = block[:size_bytes]  # torch holds this view for as long as any tensor uses its memory
    weakref.finalize(in_use, _free.blocks.append, block)
    return torch.from_numpy(in_use).view(like.dtype).view(shape)
