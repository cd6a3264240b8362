"""What a store knows of its sources, as plain records. A source compares this with what it finds."""

from dataclasses import dataclass, field
from pathlib import Path

from momentloc.store.catalogue import Catalogue
from momentloc.store.facts import Facts
from momentloc.store.records import Folder, LabelFile, Name


@dataclass(frozen=True)
class Inventory:
    """With no arguments, that of a store that does not exist yet."""

    facts: Facts = field(default_factory=Facts)
    folders: dict[int, Folder] = field(default_factory=dict)
    names: dict[str, Name] = field(default_factory=dict)  # absent ones too
    label_files: list[LabelFile] = field(default_factory=list)

    @classmethod
    def of(cls, catalogue: Catalogue) -> "Inventory":
        with catalogue.transaction(write=False):
            return cls(
                facts=catalogue.facts(),
                folders={folder.id: folder for folder in catalogue.select(Folder)},
                names={name.id: name for name in catalogue.select(Name, "ORDER BY id")},
                label_files=catalogue.select(LabelFile),
            )

    def names_in(self, folder: Folder) -> list[Name]:
        """Those that were there when it was last seen."""
        return [name for name in self.names.values() if name.folder == folder.id and name.present]

    def path_of(self, name: Name) -> Path:
        return self.folders[name.folder].place / name.file
