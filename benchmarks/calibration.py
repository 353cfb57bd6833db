"""`foil calibrate FILE` on simulated ratings: three people on a third of the items, and four judges on all."""

import numpy as np

from benchmarks.common import Targets
from benchmarks.harness import installation, measured


def write_ratings(path, rows):
    random, items = np.random.default_rng(0), rows // 5
    truth = random.normal(2, 0.6, items)
    with path.open("w") as file:
        file.write("item,rater,kind,score,group,cluster\n")
        for rater in range(7):
            scores = np.clip(truth + random.normal(0, 0.5, items), 1, 3).round(
                3 if rater == 6 else 0
            )
            for item in range(items // 3 if rater < 3 else items):
                who = (
                    f"scripted {rater + 3 * (item % 5)},human"
                    if rater < 3
                    else f"judge{rater},judge"
                )
                file.write(f"i{item},{who},{scores[item]:g},g{item % 6},q{item // 6}\n")
    return path


def main():
    targets = Targets()
    with installation() as foil:
        for rows, most in ((15_000, 5), (1_000_000, 30)):
            seconds, memory = measured(
                foil, "calibrate", write_ratings(foil.folder / "ratings.csv", rows), "--json"
            )
            targets.check(f"{rows:,} rows ({memory:.0f} MB), seconds", seconds, most=most)
    targets.finish()


if __name__ == "__main__":
    main()
