"""Begin a store that has all of another's videos, labels, lines and saved searches, but none of its pictures."""

import uuid
from contextlib import closing
from pathlib import Path

from momentloc import files
from momentloc.errors import require
from momentloc.kinds import RECORDING
from momentloc.recipes import Pictures
from momentloc.store import formats
from momentloc.store.catalogue import CATALOGUE, Catalogue
from momentloc.store.leases import Lease
from momentloc.store.records import PICTURES, Checksum, Failure, Indexed, Rows, Sentence
from momentloc.store.shards import SHARDS

OWN_NAMES = (CATALOGUE, SHARDS, "lost+found")  # what a folder may hold after an attempt that was killed


def clone(source: Path, target: Path, pictures: Pictures, model_folder: Path | None) -> None:
    """The manifest is written last, so a kill leaves no store that is half made."""
    strangers = [entry for entry in target.glob("[!.]*") if entry.name not in OWN_NAMES]
    require(not strangers, f"{target} holds other files. Give --out a new or empty folder.")
    lease = Lease(source)
    with files.sole_writer(target), closing(formats.open_to_read(source)) as original:
        with closing(original.copy_in_memory()) as catalogue:
            _drop_pictures(catalogue)
            catalogue.set_facts(
                tracks=catalogue.facts().tracks | {PICTURES: pictures.to_json()},
                model_folder=str(model_folder) if model_folder else None,
                is_established=True,
                made_like=formats.read_manifest(source).id,
            )
            for shard in catalogue.select(Checksum):
                if (source / shard.name).is_file():  # the first `index` repairs any that is not
                    files.share(source / shard.name, target / shard.name)
            catalogue.run("VACUUM")
            catalogue.save_as(target / CATALOGUE)
        formats.write_manifest(target, uuid.uuid4().hex)
    del lease


def _drop_pictures(catalogue: Catalogue) -> None:
    """With them go the sentences' vectors, which are the old model's too. A recording has no picture rows to lose."""
    with catalogue.transaction():
        catalogue.delete(Rows, "WHERE track = ? AND mark != ?", PICTURES, RECORDING)
        catalogue.delete(Indexed, "WHERE track = ?", PICTURES)
        catalogue.delete(Checksum, "WHERE name NOT IN (SELECT shard FROM rows UNION SELECT shard FROM nearest)")
        catalogue.delete(Sentence)
        catalogue.delete(Failure)
        catalogue.set_facts(texts={}, text=None, embedded=None)
        # The old store delivers its own alerts.
        catalogue.run("UPDATE alerts SET awaits_line = 0, awaits_post = 0, first_row = ''")
