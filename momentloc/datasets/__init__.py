"""The datasets. Each has a module with its annotation reader and the settings of its paper."""

from momentloc import settings
from momentloc.datasets import activitynet, charades, charades_cd, custom, didemo, qvhighlights, tacos
from momentloc.datasets.base import Convention, Dataset, Query

__all__ = ["DATASETS", "Convention", "Dataset", "Query", "get"]

DATASETS = {
    "charades": charades.DATASET,
    "charades-cd": charades_cd.DATASET,
    "activitynet": activitynet.DATASET,
    "tacos": tacos.DATASET,
    "didemo": didemo.DATASET,
    "qvhighlights": qvhighlights.DATASET,
    "custom": custom.DATASET,
}


def get(name: str) -> Dataset:
    return settings.choose("dataset", name, DATASETS)
