"""`foil calibrate FILE` on simulated ratings.

A third of the items are each scored by one of five teams of three scripted raters. Four judges
score all the items.
"""

import numpy as np

from benchmarks.common import Targets
from benchmarks.harness import installation, measured

_RATERS = 3
_TEAMS = 5
_JUDGES = 4
_ROWS_PER_ITEM = _JUDGES + _RATERS // 3


def write_scores(path, rows):
    """Write a file of so many ratings and verdicts."""
    random = np.random.default_rng(0)
    items = rows // _ROWS_PER_ITEM
    truth = random.normal(2, 0.6, items)
    with path.open("w") as file:
        file.write("item,rater,kind,score,group,cluster\n")
        for scorer in range(_RATERS + _JUDGES):
            is_a_rater = scorer < _RATERS
            # The last judge gives expected scores.
            decimals = 3 if scorer == _RATERS + _JUDGES - 1 else 0
            scores = np.clip(truth + random.normal(0, 0.5, items), 1, 3).round(decimals)
            for item in range(items // 3 if is_a_rater else items):
                if is_a_rater:
                    name_and_kind = f"scripted {scorer + _RATERS * (item % _TEAMS)},human"
                else:
                    name_and_kind = f"judge{scorer},judge"
                file.write(f"i{item},{name_and_kind},{scores[item]:g},g{item % 6},q{item // 6}\n")
    return path


def main():
    """Time a small file and a large one."""
    targets = Targets()
    with installation() as foil:
        for rows, most_seconds in ((15_000, 5), (1_000_000, 30)):
            scores_file = write_scores(foil.folder / "ratings.csv", rows)
            cost = measured(foil, "calibrate", scores_file, "--json")
            name = f"{rows:,} rows ({cost.megabytes:.0f} MB), seconds"
            targets.check(name, cost.seconds, most=most_seconds)
    targets.finish()


if __name__ == "__main__":
    main()
