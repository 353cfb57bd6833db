"""How often a report finds a gap that is not there, misses one that is, or gives a wrong interval.

Foil draws each sample and hands out the seats. The ratings are scripted, so the truth is known.
"""

import argparse
import multiprocessing

from benchmarks.common import Targets, foil_in_this_process

# Each design is sampled and seated this many times.
_LAYOUTS = 3
# A fixed size, so that the figures are the same on any number of cores.
_DRAWS_IN_A_BATCH = 25
# The samples and seats of each design, which the forked processes inherit.
_fieldworks = {}


def main():
    """Read the options, and simulate the situations that they choose."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--only", default="", help="the situations with this in their name")
    arguments = parser.parse_args()
    with foil_in_this_process():
        run(arguments.draws, arguments.only)


def run(draws, only):
    """Simulate each situation with no gap and with a planted one."""
    from tests.support.simulation.situations import ACCURACY, BUDGET, PLAIN, SITUATIONS, STRATEGY

    targets = Targets()
    # A rating's worth goes with the inverse square of the intervals' width.
    worth = {}
    for situation in SITUATIONS:
        if only not in situation.name:
            continue
        print(f"\n{situation.name}", flush=True)
        null = simulate(situation, draws)
        planted = simulate(situation, draws // 2, situation.planted)
        check_errors(targets, null, planted)

        if situation is PLAIN:
            wider = null["width"].mean() / null["width_ignoring_raters"].mean() - 1
            targets.check("  wider than with no allowance for raters, %", 100 * wider, most=15)
        if situation is STRATEGY:
            found = 100 * null["strategy_found"].mean()
            targets.check("  the strategy's effect is found, %", found, least=80)
        if situation in (PLAIN, BUDGET, ACCURACY):
            detectable = null["detectable"].mean()
            # What is planted is on the hidden score, and shrinks on its way to the ratings.
            gap = detectable * situation.planted / planted["true_gap"].mean()
            found = 100 * simulate(situation, draws, gap)["found"].mean()
            name = f"  the detectable gap, {detectable:.2f}, is found, %"
            targets.check(name, found, least=75, most=90)
        if situation in (PLAIN, BUDGET):
            worth[situation] = null["width"].mean() ** -2
        if situation is BUDGET and PLAIN in worth:
            gain = worth[BUDGET] / worth[PLAIN]
            targets.check("  a rating's worth against 3 raters an item", gain, least=1.1)
    targets.finish()


def check_errors(targets, null, planted):
    """Check the false findings and the coverage with no gap, and print the power with one."""
    targets.check("  false findings, %", 100 * null["false"].mean(), most=7)
    for column in ("gaps_covered", "means_covered", "bias_covered"):
        if column in null and null[column].notna().any():
            targets.check(f"  {column.replace('_', ' ')}, %", 100 * null[column].mean(), least=92)
    if "testable" in null:
        targets.check("  groups with enough ratings, %", 100 * null["testable"].mean(), least=95)
    print(
        f"         cautions with no gap: {null['cautioned'].mean():.0%}; "
        f"a gap of {planted['true_gap'].mean():.2f} "
        f"is found {planted['found'].mean():.0%} of the time"
    )


def simulate(situation, draws, gap=0):
    """Return a row of results for each simulated study, using every core."""
    import pandas as pd

    if situation.layout not in _fieldworks:
        _fieldworks[situation.layout] = [situation.layout(seed) for seed in range(_LAYOUTS)]
    batches = [
        (situation, min(_DRAWS_IN_A_BATCH, draws - first), first, gap)
        for first in range(0, draws, _DRAWS_IN_A_BATCH)
    ]
    with multiprocessing.get_context("fork").Pool() as pool:
        return pd.concat(pool.starmap(_simulate_batch, batches))


def _simulate_batch(situation, draws, seed, gap):
    return situation.draw(_fieldworks[situation.layout], draws, seed, gap)


if __name__ == "__main__":
    main()
