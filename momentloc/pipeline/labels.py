"""Read a source's label files, and put them in a store."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path

from momentloc import files
from momentloc.datasets import Dataset, Query, annotations
from momentloc.errors import MomentlocError, require
from momentloc.extractors.video.timecode import Timebase
from momentloc.pipeline import matching
from momentloc.store.records import Folder, Label, LabelFile
from momentloc.store.writer import Writer

Timebases = dict[str, list[str]]  # a video's rate and first timecode, by its id


@dataclass(frozen=True)
class Labels:
    """With `found`, under the ids that they have within their own folder."""

    queries: list[Query]
    found: dict[str, str]  # the name of each video's file or array
    sha256: dict[Path, str]  # of each file that was read
    timebases: Timebases

    def save(self, writer: Writer, folder: Folder, origin: int) -> None:
        queries = [replace(query, video=folder.prefix + query.video) for query in self.queries]
        if folder.prefix:  # row numbers repeat from folder to folder
            queries = [replace(query, qid=f"{folder.prefix}{query.qid}") for query in queries]
        labels = [Label.of(query, origin, position) for position, query in enumerate(queries)]
        with writer.catalogue.transaction():
            sources = [LabelFile(origin, str(path.absolute()), sha256) for path, sha256 in self.sha256.items()]
            writer.replace_labels(origin, labels, sources)
            if self.timebases:  # so that timecode can still be read once its video is renamed or deleted
                writer.catalogue.set_facts(timebases=writer.catalogue.fact("timebases", {}) | self.timebases)


def read(dataset: Dataset, path: Path | None, source: Path, names: Sequence[str], remembered: Timebases) -> Labels:
    sources = annotations.find(dataset, path, beside=source)
    sha256 = {file: files.sha256(file) for file in sources.values() if file.is_file()}
    timecodes = _Timecodes(dataset, source, names, remembered)
    queries = annotations.read_files(dataset, sources, timecodes.seconds)
    kept = annotations.clip(queries)
    require(kept or not queries, "Every annotated moment is empty. Check that each start is before its end.")
    return Labels(*matching.match(dataset, kept, names), sha256, timecodes.used)


class _Timecodes:
    def __init__(
        self, dataset: Dataset, source: Path, names: Sequence[str], remembered: Mapping[str, list[str]]
    ) -> None:
        self.dataset, self.source, self.names, self.remembered = dataset, source, names, remembered
        self.used: Timebases = {}

    @cached_property
    def ids(self) -> matching.PathIds:
        return matching.PathIds(self.dataset, self.names)

    def seconds(self, name: str, timecode: str) -> float:
        video = self.ids.resolve(name)
        if video not in self.used:
            self.used[video] = self._timebase(video, timecode)
        rate, start = self.used[video]
        return Timebase(Fraction(rate), start).seconds(timecode)

    def _timebase(self, video: str, timecode: str) -> list[str]:
        if video in self.ids.found:
            with suppress(MomentlocError):
                timebase = Timebase.of(self.source / self.ids.found[video])
                return [str(timebase.rate), timebase.start]
        if video not in self.remembered:
            raise ValueError(f"'{timecode}' is timecode, and there is no readable video '{video}' to give its rate")
        return self.remembered[video]
