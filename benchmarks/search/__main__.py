"""Score search with no labels, and `adapt`, on five kinds of footage, each figure beside a plain rule.

DATA holds the folders activitynet-library, falls, broadcast, charades-sample, charades-mini and annotations.
The stores are made in WORK the first time. docs/measurements.md gives the method and the results.
"""

import argparse
import logging
from pathlib import Path

import boundaries
import domains
import learning
import verdicts

PARTS = {"boundaries": boundaries.report, "verdicts": verdicts.report, "learning": learning.report}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--only", choices=PARTS, help="run one part")
    arguments = parser.parse_args()
    logging.getLogger("momentloc").setLevel(logging.ERROR)
    loaded = domains.load(arguments.data, arguments.work)
    for name, report in PARTS.items():
        if arguments.only in (None, name):
            report(loaded)


if __name__ == "__main__":
    main()
