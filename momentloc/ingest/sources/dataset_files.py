"""The sources of `extract`: a dataset's videos, or its features. What goes missing from them keeps its rows."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from momentloc.datasets import Dataset, annotations, matching
from momentloc.datasets.matching import AmbiguousVideo, VideoMatcher
from momentloc.errors import require
from momentloc.ingest import label_sheets, other_kinds, video_files
from momentloc.ingest.exclusions import Exclusions
from momentloc.ingest.label_sheets import Sheet, SheetReader
from momentloc.ingest.sources import folder_places
from momentloc.ingest.sources.base import Listing, Recognition, Source
from momentloc.store.facts import DATASET_FEATURES, DATASET_VIDEOS
from momentloc.store.foreign import Foreign
from momentloc.store.inventory import Inventory
from momentloc.store.records import Folder, Name

ORIGIN = 0  # such a store has one set of label files, wherever its videos are


@dataclass
class DatasetFiles(Source):
    named_dataset: Dataset
    path: Path
    annotations: Path | None

    @property
    def dataset(self) -> Dataset:
        return self.named_dataset

    def scan(self, known: Inventory) -> Listing:
        folder = folder_places.folder_at(self.path, known)
        listing = Listing([folder])
        files = self._find(listing, known)
        if self.dataset.named_by_path:
            self._add(listing, matching.path_ids(files))
            reader = SheetReader(self.dataset, listing.names, known.folders | {folder.id: folder}, known)
            sheet = reader.read(folder, ORIGIN, self.annotations, may_be_blank=not self.annotations)
        else:
            sheet = self._benchmark_sheet(folder)
            self._add(listing, matching.benchmark_files(self.dataset, sheet.queries, files))
        self._require_a_match(sheet, listing, files, known)
        listing.sheets.append(sheet)
        listing.facts = {"whole_folder": known.facts.whole_folder or not sheet.queries}
        return listing

    @abstractmethod
    def _find(self, listing: Listing, known: Inventory) -> list[str]:
        """The names of the files or arrays."""

    @abstractmethod
    def _add(self, listing: Listing, found: Mapping[str, str]) -> None:
        """`found` has the file or array of each video, by its id."""

    def _benchmark_sheet(self, folder: Folder) -> Sheet:
        found = annotations.find(self.dataset, self.annotations, beside=self.path)
        label_files = label_sheets.describe(found.values(), ORIGIN)
        queries = label_sheets.usable(annotations.read_files(self.dataset, found))
        return Sheet(ORIGIN, folder, VideoMatcher(), queries, label_files, by_path=False)

    def _require_a_match(self, sheet: Sheet, listing: Listing, files: Sequence[str], known: Inventory) -> None:
        if not sheet.queries:
            return
        videos = {*listing.names, *(failure.video for failure in listing.unreadable)}
        if sheet.folder.id in known.folders:  # they may have been renamed since
            videos |= known.names.keys()
        known_ids = VideoMatcher((video, video) for video in videos)
        with suppress(AmbiguousVideo):
            require(
                any(known_ids.find(query.video) or sheet.matcher.find(query.video) for query in sheet.queries),
                f"Nothing in {self.path} matches the annotations: they name '{sheet.queries[0].video}', "
                f"and it has '{files[0]}'.\nCheck --dataset and --annotations.",
            )


@dataclass
class DatasetVideos(DatasetFiles):
    kind = DATASET_VIDEOS

    def __post_init__(self) -> None:
        # A benchmark's id means the same video under any file name.
        self.recognition = Recognition.RENAMES if self.dataset.named_by_path else Recognition.NONE
        self._stamps: dict[str, str] = {}  # of remote files, once they have been listed

    def _find(self, listing: Listing, known: Inventory) -> list[str]:
        video_files.require_folder(self.path)
        rules = Exclusions()
        found = video_files.find(self.path, rules)
        video_files.require_videos(self.path, found.videos, rules, found.others.values())
        other_kinds.log_left_out(found.others.values())
        listing.unreadable += found.failures(listing.folders[0])
        self._stamps = found.stamps
        return found.videos

    def _add(self, listing: Listing, found: Mapping[str, str]) -> None:
        for video, file in found.items():
            listing.add_file(video, listing.folders[0], file, self._stamps.get(file, ""))


@dataclass
class ImportedFeatures(DatasetFiles):
    arrays: Mapping[str, Foreign]  # by their names in the file or folder
    rows_per_second: float | None

    kind = DATASET_FEATURES

    def __post_init__(self) -> None:
        self.array_of: dict[str, Foreign] = {}  # by video id, once it has been scanned
        self.durations_seconds: dict[str, float] = {}  # as annotated

    def scan(self, known: Inventory) -> Listing:
        listing = super().scan(known)
        [sheet] = listing.sheets
        annotated = [(sheet.matcher.find(query.video) or query.video, query) for query in sheet.queries]
        self.durations_seconds = {video: query.duration_seconds for video, query in annotated if query.duration_seconds}
        wanted = {video for video, _ in annotated} or set(listing.names)
        listing.names = {video: self._timed(name) for video, name in listing.names.items() if video in wanted}
        return listing

    def _find(self, listing: Listing, known: Inventory) -> list[str]:
        require(self.arrays, f"{self.path} holds no features. Give an HDF5 file or a folder of .npz or .npy files.")
        return list(self.arrays)

    def _add(self, listing: Listing, found: Mapping[str, str]) -> None:
        for video, array_name in found.items():
            self.array_of[video] = self.arrays[array_name]
            listing.names[video] = Name(video, "", video, listing.folders[0].id, "", self.array_of[video].stamp)

    def _timed(self, name: Name) -> Name:
        """A corrected duration changes the time that each row stands for, so it is part of the stamp."""
        if self.rows_per_second:
            return name
        cure = "Give --rate ROWS_PER_SECOND."
        require(name.id in self.durations_seconds, f"The annotations give no duration for '{name.id}'. {cure}")
        return replace(name, stamp=f"{name.stamp}:{self.durations_seconds[name.id]}")
