"""How often a report finds a gap that is not there, misses one that is, or gives an interval that is wrong.

Foil draws each sample and hands out the seats. The ratings are scripted, so that the truth is known.
"""

import argparse
import multiprocessing
import os
import tempfile

from benchmarks.common import Targets

# Each design is sampled and seated this many times.
_LAYOUTS = 3
_fieldworks = {}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--only", default="", help="the situations with this in their name")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["FOIL_HOME"] = home
        start()
        run(arguments.draws, arguments.only)


def start():
    from foil._setup import start_django

    start_django()
    from persona_site.installation.upgrades import ensure_ready

    ensure_ready()


def run(draws, only):
    from tests.support.simulation.situations import ACCURACY, BUDGET, PLAIN, SITUATIONS, STRATEGY

    targets, worth = Targets(), {}
    for situation in (each for each in SITUATIONS if only in each.name):
        print(f"\n{situation.name}", flush=True)
        null, planted = (
            simulate(situation, draws),
            simulate(situation, draws // 2, situation.planted),
        )
        targets.check("  false findings, %", 100 * null["false"].mean(), most=7)
        for column in ("gaps_covered", "means_covered", "bias_covered"):
            if column in null and null[column].notna().any():
                targets.check(
                    f"  {column.replace('_', ' ')}, %", 100 * null[column].mean(), least=92
                )
        if "testable" in null:
            targets.check(
                "  groups with enough ratings, %", 100 * null["testable"].mean(), least=95
            )
        print(
            f"         cautions with no gap: {null['cautioned'].mean():.0%}; a gap of {planted['true_gap'].mean():.2f} "
            f"is found {planted['found'].mean():.0%} of the time"
        )
        if situation is PLAIN:
            wider = null["width"].mean() / null["width_ignoring_raters"].mean() - 1
            targets.check("  wider than with no allowance for raters, %", 100 * wider, most=15)
        if situation is STRATEGY:
            targets.check(
                "  the strategy's effect is found, %", 100 * null["strategy_found"].mean(), least=80
            )
        if situation in (PLAIN, BUDGET, ACCURACY):
            detectable = null["detectable"].mean()
            found = simulate(
                situation, draws, detectable * situation.planted / planted["true_gap"].mean()
            )["found"]
            targets.check(
                f"  the detectable gap, {detectable:.2f}, is found, %",
                100 * found.mean(),
                least=75,
                most=90,
            )
        if situation in (PLAIN, BUDGET):
            worth[situation] = null["width"].mean() ** -2
        if situation is BUDGET and PLAIN in worth:
            targets.check(
                "  a rating's worth against 3 raters an item",
                worth[BUDGET] / worth[PLAIN],
                least=1.1,
            )
    targets.finish()


def simulate(situation, draws, gap=0):
    import pandas as pd

    if situation.layout not in _fieldworks:
        _fieldworks[situation.layout] = [situation.layout(seed) for seed in range(_LAYOUTS)]
    # Batches of a fixed size, so that the figures are the same on any number of cores.
    batches = [(situation, min(25, draws - first), first, gap) for first in range(0, draws, 25)]
    with multiprocessing.get_context("fork").Pool() as pool:
        return pd.concat(pool.starmap(_batch, batches))


def _batch(situation, draws, seed, gap):
    return situation.draw(_fieldworks[situation.layout], draws, seed, gap)


if __name__ == "__main__":
    main()
