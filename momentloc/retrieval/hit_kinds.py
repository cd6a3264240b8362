"""Says of each hit what kind of file it lies in, so that no track has to."""

from collections.abc import Iterable
from dataclasses import replace

from momentloc.kinds import PHOTO
from momentloc.moments import Moment
from momentloc.store.reader import Store


def with_kinds(hits: Iterable[Moment], store: Store) -> list[Moment]:
    """A hit in a photo is always the whole photo, whatever length was asked for."""
    marked = []
    for hit in hits:
        entry = store.entry(hit.video)
        if entry.kind == PHOTO:
            hit = replace(hit, start=0.0, end=entry.rows.duration, throughout=False)
        marked.append(replace(hit, kind=entry.kind))
    return marked
