"""Charades-CD (Yuan et al., 2021): Charades-STA split again so that position bias fails."""

from dataclasses import replace
from functools import partial

from momentloc.datasets import charades, parsing
from momentloc.datasets.base import github

DATASET = replace(
    charades.DATASET,
    name="charades-cd",
    read=partial(parsing.queries_by_video, length_key="video_duration"),
    split_files={
        "train": ("charades_train.json",),
        "val": ("charades_val.json",),
        "test_iid": ("charades_test_iid.json",),
        "test_ood": ("charades_test_ood.json",),
    },
    convention=replace(charades.DATASET.convention, discounted=True),
    url=github("yytzsy/grounding_changing_distribution", "83b07d484104e2b5a33da9e17352aeabcc10fe5a", "Charades-CD"),
    checksums={
        "charades_train.json": "e8bd49b87d6e166ba349035136396fa4bb3fbc8f85f9612544215624c7042651",
        "charades_val.json": "05d451cbf0cc6441405d071440915974c52ea820a2627c8be4a6bbfff88cce3e",
        "charades_test_iid.json": "c75e4393425a21842abc6d5f75deb5ee64c54d38148bcd4adac7417099b82566",
        "charades_test_ood.json": "a73847ada163bfcbbad2f616311098e6139b63ca6f93f537ca41b01b81961166",
    },
)
