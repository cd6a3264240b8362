"""Whether speech and pictures get their fair places in one list, and how often sure speech hits are right.

DATA holds the folders activitynet-library, broadcast and real-speech. The stores are made in WORK the first time.
`speech_weights.py` fits the weights on the talks among other lines, and `broadcast` is held out.
"""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import speech_libraries
from speech_libraries import Library, Question

from momentloc import Filter, Moment
from momentloc.scoring.confidence import is_match
from momentloc.store.records import PICTURES, SPEECH
from momentloc.tracks.base import SearchRequest

TOP = 5
BANDS = (0.5, 0.7), (0.7, 0.9), (0.9, 1.01)


@dataclass(frozen=True)
class Answer:
    question: Question
    hits: dict[str, list[Moment]]  # of each track, and of "both"

    def is_right(self, track: str) -> bool:
        """For what is there, the first hit must be right. For what is not, the verdict must be "no match"."""
        hits = self.hits[track]
        if not self.question.is_present:
            return not is_match(hits)
        return bool(hits) and self.question.is_right(hits[0])


def request_for(library: Library, question: Question) -> SearchRequest:
    return SearchRequest(question.sentence, library.search.select(Filter()), TOP, TOP)


def ask(library: Library, question: Question) -> Answer:
    search = library.search
    hits = {name: search.run(request_for(library, question), name) for name in search.tracks}
    return Answer(question, hits | {"both": search.run(request_for(library, question))})


def report(name: str, answers: Sequence[Answer]) -> None:
    print(f"\n{name:44} queries  pictures    speech      both  and a match  speech first  in top 5")
    cells = sorted({(each.question.kind, each.question.is_present) for each in answers})
    for kind, is_present in cells:
        own = [each for each in answers if (each.question.kind, each.question.is_present) == (kind, is_present)]
        right = [sum(each.is_right(track) for each in own) for track in (PICTURES, SPEECH, "both")]
        matches = sum(each.is_right("both") and bool(is_match(each.hits["both"])) for each in own)
        speech_first = sum(each.hits["both"][0].track == SPEECH for each in own)
        listed = sum(any(map(each.question.is_right, each.hits["both"])) for each in own)
        title = f"{kind}: {'first hit right' if is_present else 'absent, no match'}"
        print(
            f"{title:44}{len(own):8}", *(f"{count:9}" for count in right), f"{matches:12}{speech_first:14}{listed:10}"
        )
    judged = [(hit.confidence, each.question.is_right(hit)) for each in answers for hit in each.hits[SPEECH]]
    for low, high in BANDS:
        in_band = [is_right for confidence, is_right in judged if low <= confidence < high]
        print(f"speech hits from {low:.0%} to {min(high, 1):.0%}: {sum(in_band)} right of {len(in_band)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    arguments = parser.parse_args()
    logging.getLogger("momentloc").setLevel(logging.ERROR)
    talks = speech_libraries.talks_library(arguments.data, arguments.work)
    libraries = {"talks": talks, "broadcast": speech_libraries.broadcast_library(arguments.data, arguments.work)}
    for name, library in libraries.items():
        report(name, [ask(library, question) for question in library.questions])


if __name__ == "__main__":
    main()
