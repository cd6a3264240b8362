"""Fit the direction among the sentence encoder's vectors that tells a topic of talk from a sight, and save it.

The topics are the paraphrases and absent topics of talks.txt and sentences.txt. The sights are the bank's phrases and
the queries of search/queries.csv, but for those of web video, on which the result is reported. All are model-written.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
import talks
from speech_weights import remember_vectors

from momentloc.encoders import phrase_bank
from momentloc.encoders.speech import topics

HERE = Path(__file__).parent
SHRINKAGE = 10  # added to the covariance's diagonal, in its mean variances
FOLDS = 3
NEIGHBOURS = 6  # Queries that follow each other are often translations, so they share a fold.


def topic_queries() -> list[str]:
    sections = (HERE / "sentences.txt").read_text("utf-8").split("# ")[1:]
    said, absent = ([line.split(" | ") for line in section.splitlines()[1:]] for section in sections)
    found = [query for _, _, *paraphrases in said for query in paraphrases]
    found += [query for talk in talks.read().values() for _, query in talk if query]
    return found + [topic for _, topic in absent]


def sight_queries() -> tuple[list[str], list[str]]:
    """Those to fit on, and those of web video."""
    with (HERE / "search/queries.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    bank = [(phrase_bank.FOLDER / name).read_text().splitlines() for name in ("names.txt", "sentences.txt")]
    fitted = [*bank[0], *bank[1], *(row["sentence"] for row in rows if row["domain"] != "web")]
    return fitted, [row["sentence"] for row in rows if row["domain"] == "web"]


def fit(sights: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """`[H + 1]`: a linear discriminant that gives -1 to the mean sight and 1 to the mean topic."""
    difference = subjects.mean(0) - sights.mean(0)
    covariance = (np.cov(sights.T) + np.cov(subjects.T)) / 2
    covariance += SHRINKAGE * covariance.diagonal().mean() * np.eye(len(covariance))
    weights = np.linalg.solve(covariance, difference)
    weights *= 2 / (weights @ difference)
    return np.append(weights, -weights @ (sights.mean(0) + subjects.mean(0)) / 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vectors", type=Path, metavar="FILE.npz", help="keeps the queries' vectors between runs")
    arguments = parser.parse_args()
    lists = topic_queries(), *sight_queries()
    embed = remember_vectors(arguments.vectors, [query for queries in lists for query in queries])
    subjects, sights, web = map(embed, lists)

    folds = np.arange(len(subjects)) // NEIGHBOURS % FOLDS
    right_count = 0
    for fold in range(FOLDS):
        axis = fit(sights, subjects[folds != fold])
        right_count += np.sum(subjects[folds == fold] @ axis[:-1] + axis[-1] > 0)
    axis = fit(sights, subjects)
    print(f"Topics taken for topics, each fold left out: {right_count} of {len(subjects)}")
    print(f"Web queries taken for sights: {np.sum(web @ axis[:-1] + axis[-1] < 0)} of {len(web)}")
    np.save(topics.AXIS, axis.astype(np.float32))


if __name__ == "__main__":
    main()
