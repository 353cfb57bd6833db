"""Coverage of corrected label shares and win rates, and false findings with six prompts or with groups of raters.

The ratings are scripted, so that the truth is known. The baseline is the textbook interval on the ratings alone.
"""

import argparse
import os
import tempfile

import numpy as np

from benchmarks.common import Targets
from benchmarks.false_findings import start


def run(draws):
    from tests.support.simulation import labels

    targets = Targets()
    for name, (scale, shares) in labels.KINDS.items():
        for rated in (20, 50):
            found = labels.coverage(scale, shares, rated, 4 * draws)
            for figure, own in found.groupby("figure", sort=False):
                textbook = f"textbook {100 * own['textbook'].mean():.0f}%"
                title = f"{name}, {figure}, {rated} ratings a group: coverage, % ({textbook})"
                targets.check(title, 100 * own["covered"].mean(), least=93, most=99)
    found = [
        labels.groups_of_raters_differ(np.random.default_rng(seed)) for seed in range(4 * draws)
    ]
    targets.check("groups of 60, 12 and 5 raters: false findings, %", 100 * np.mean(found), most=7)
    found = [labels.findings_with_six_prompts(seed) for seed in range(draws)]
    targets.check(
        "six prompts: reports with a false finding, %",
        100 * np.mean(list(map(bool, found))),
        most=7,
    )
    found = [labels.findings_with_six_prompts(draws + seed, gap=0.7) for seed in range(draws // 5)]
    print(
        f"       a gap of 0.7 points in the hidden score is found {np.mean(list(map(bool, found))):.0%} of the time"
    )
    targets.finish()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    with tempfile.TemporaryDirectory() as home:
        os.environ["FOIL_HOME"] = home
        start()
        run(parser.parse_args().draws)
