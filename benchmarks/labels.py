"""Coverage of corrected label shares and win rates, and false findings among labels.

The ratings are scripted, so that the truth is known. The baseline is the textbook interval on the
ratings alone.
"""

import argparse

import numpy as np

from benchmarks.common import Targets, foil_in_this_process


def check_coverage(targets, draws):
    """Check how often each kind of interval holds the truth."""
    from tests.support.simulation import labels

    for name, (scale, shares) in labels.KINDS.items():
        for rated in (20, 50):
            intervals = labels.coverage(scale, shares, rated, 4 * draws)
            for figure, rows in intervals.groupby("figure", sort=False):
                textbook = f"textbook {100 * rows['textbook'].mean():.0f}%"
                title = f"{name}, {figure}, {rated} ratings a group: coverage, % ({textbook})"
                targets.check(title, 100 * rows["covered"].mean(), least=93, most=99)


def check_findings(targets, draws):
    """Check the false findings between groups of raters, and in studies of only six prompts."""
    from tests.support.simulation import labels

    seeds = range(4 * draws)
    share = np.mean([labels.groups_of_raters_differ(np.random.default_rng(seed)) for seed in seeds])
    targets.check("groups of 60, 12 and 5 raters: false findings, %", 100 * share, most=7)

    share = np.mean([bool(labels.findings_with_six_prompts(seed)) for seed in range(draws)])
    targets.check("six prompts: reports with a false finding, %", 100 * share, most=7)

    seeds = range(draws, draws + draws // 5)
    share = np.mean([bool(labels.findings_with_six_prompts(seed, gap=0.7)) for seed in seeds])
    print(f"       a gap of 0.7 points in the hidden score is found {share:.0%} of the time")


def main():
    """Read the number of draws, and run both checks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    draws = parser.parse_args().draws
    targets = Targets()
    with foil_in_this_process():
        check_coverage(targets, draws)
        check_findings(targets, draws)
    targets.finish()


if __name__ == "__main__":
    main()
