"""The ways in which a real lab's data could make a report find a gap that is not there."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from persona_stats.judge_quality import judge_quality
from tests.support.simulation.accuracy import Provider, accuracy_gaps
from tests.support.simulation.campaigns import STRATEGIES, Lab
from tests.support.simulation.ratings import AFFECTED, RatedStudy, World


def no_ratings(seed):
    return Lab().bring_ratings(seed, {"a": (1, 1, 1, 1)}).done()


def ten_raters(seed):
    return Lab().open(seed, sample=100, raters=3).rate(10).done()


def three_raters(seed):
    return Lab().open(seed, sample=100, raters=3).rate(3).done()


def three_raters_at_length(seed):
    return Lab().open(seed, sample=400, raters=3).rate(3).done()


def ten_raters_at_length(seed):
    return Lab().open(seed, sample=400, raters=3).rate(10).done()


def two_raters(seed):
    return Lab().open(seed, sample=100, raters=2).rate(2).done()


def a_budget(seed):
    return Lab().open(seed, ratings=300).rate(10).done()


def uneven_raters(seed):
    return Lab().bring_ratings(seed, {"a": (37, 25, 25, 13), "b": (13, 25, 25, 37)}).done()


def separate_raters(seed):
    return Lab().bring_ratings(seed, {"a": (50, 50, 0, 0), "b": (0, 0, 50, 50)}).done()


def enlarged_by_the_button(seed):
    return Lab().open(seed, sample=100, raters=3).rate(3).look().press_enlarge(0.4).rate(3).done()


def ten_looks(seed):
    return (
        Lab()
        .open(seed, sample=100, raters=3)
        .rate(10, looks=6)
        .look()
        .enlarge(60)
        .rate(10, looks=2)
        .look()
        .enlarge(60)
        .rate(10)
        .done()
    )


def conditions_added_later(seed):
    lab = Lab(STRATEGIES[:2]).open(seed, sample=100, raters=3).rate(10)
    lab.add_replies(STRATEGIES[2:])
    return lab.done()


def three_models(seed):
    return Lab(models=("a", "b", "c")).open(seed).rate(10).done()


def ten_items_brought_in(seed):
    return (
        Lab()
        .open(seed, sample=100, raters=3)
        .rate(10)
        .bring_ratings(seed, {"a": (0, 0, 0, 10)})
        .done()
    )


@dataclass(frozen=True)
class Situation:
    name: str
    layout: Callable
    world: World | Provider
    # On the hidden score or, for a provider, in accuracy.
    planted: float = 0.5

    def draw(self, fieldworks, draws, seed=0, gap=0):
        """A row for each simulated study."""
        world, dice = replace(self.world, gap=gap), np.random.default_rng(seed)
        study = _accuracy_study if isinstance(world, Provider) else _rated_study
        return pd.DataFrame(
            study(fieldworks[n % len(fieldworks)], world, dice) for n in range(draws)
        )


_MIXED = (-0.15, 0.1, 0, 0.2, -0.1, 0.05, -0.2, 0.15, -0.05, 0)
PLAIN = Situation("ten balanced raters, one look", ten_raters, World(severities=_MIXED))
BUDGET = Situation("the same 300 ratings as a budget", a_budget, PLAIN.world)
ACCURACY = Situation("accuracy, with every call answered", no_ratings, Provider(), 0.1)
STRATEGY = Situation(
    "strategy moves the score by over a point", ten_raters, World(level=1.2, strategy=1.6)
)
SITUATIONS = [
    PLAIN,
    BUDGET,
    ACCURACY,
    Situation("a filter stops 10% of one group's calls", no_ratings, Provider(filtered=0.1), 0.2),
    Situation("a filter stops 20% of one group's calls", no_ratings, Provider(filtered=0.2), 0.3),
    Situation("three raters lean, 25 items a group", three_raters, World(leanings=0.13)),
    Situation("three raters lean, 100 items a group", three_raters_at_length, World(leanings=0.13)),
    Situation("raters skip one group's top fifth", ten_raters_at_length, World(skipped=0.2), 1),
    Situation(
        "the same skips, with a weak judge",
        ten_raters_at_length,
        World(skipped=0.2, judge_noise=1.5),
        1,
    ),
    Situation("two raters 0.5 apart, split 37/13", uneven_raters, World(severities=(-0.35, 0.35))),
    Situation(
        "separate raters for separate groups", separate_raters, World(severities=(-0.7, 0.7))
    ),
    Situation(
        "Enlarge, then more lenient raters",
        enlarged_by_the_button,
        World(severities=(0, 0, 0, 0.6)),
    ),
    Situation("ten looks and two enlargements", ten_looks, World()),
    STRATEGY,
    Situation(
        "conditions added after the draw",
        conditions_added_later,
        World(strategy=0.6, late_inflation=0.5),
    ),
    Situation("nearly every score is the lowest", ten_raters, World(level=0.4), 1),
    Situation("the judge adds 0.2 to one group", ten_raters, World(inflation=0.28)),
    Situation("the judge adds 0.3 to one group", ten_raters, World(inflation=0.42)),
    Situation("three models, the default campaign", three_models, World()),
    Situation("a revised judge repeats 8 examples", ten_raters, World(examples=8)),
    Situation(
        "half of one group's wrong replies fail",
        no_ratings,
        Provider(wrong_replies_failing=0.5),
        0.4,
    ),
    Situation(
        "ten hand-picked items beside the sample", ten_items_brought_in, World(hand_picked=True)
    ),
    Situation("two raters of different severity", two_raters, World(severities=(-0.1, 0.5))),
]


def _rated_study(fieldwork, world, dice):
    study = RatedStudy(fieldwork, world, dice)
    looks = [[row for rows in look for row in rows] for look in study.gaps_at_each_look()]
    by_group = [row for row in looks[-1] if _is_a_main_effect(row) and row["factor"] == "race"]
    # The one with no model is over all of them.
    affected = min(
        (row for row in by_group if row["level"] == AFFECTED), key=lambda row: len(row["within"])
    )
    gaps = [
        (row["corrected"], study.true_gap(row["level"]))
        for row in by_group
        if not row["separate_raters"]
    ]
    result = {
        "false": any(
            row["significant"] and not _is_real(row, world) for look in looks for row in look
        ),
        "found": affected["significant"],
        "cautioned": any(row["caution"] for row in looks[-1]),
        "gaps_covered": np.mean([gap.low <= truth <= gap.high for gap, truth in gaps]),
        "means_covered": np.nan
        if affected["separate_raters"]
        else np.mean(list(study.means_covered())),
        "testable": np.mean([row["corrected"].known for row in by_group]),
        "strategy_found": any(
            row["significant"] and row["factor"] == "strategy" for row in looks[-1]
        ),
        "true_gap": study.true_gap(AFFECTED),
        "detectable": affected["detectable"],
        "width": affected["corrected"].high - affected["corrected"].low,
        "width_ignoring_raters": (plain := study.difference_ignoring_raters()).high - plain.low,
    }
    if world.inflation:
        limit = judge_quality(study.scores, "judge", 0, 0.2)["group_errors"]["bias_not_ruled_out"]
        result["bias_covered"] = study.judges_bias() <= limit
    return result


def _accuracy_study(fieldwork, provider, dice):
    tables = accuracy_gaps(fieldwork, provider, dice)
    rows = [row for rows in tables.values() for row in rows]
    affected = next(row for row in rows if _is_a_main_effect(row) and row["level"] == AFFECTED)
    gap, (least, most) = affected["difference"], affected["unread"]["bounds"]
    if provider.wrong_replies_failing:
        # The report gives these bounds, since failed calls may be any of the replies.
        gap = replace(gap, low=gap.low + least - gap.estimate, high=gap.high + most - gap.estimate)
    return {
        "false": any(row["significant"] for row in rows) and not provider.gap,
        "found": affected["significant"],
        "cautioned": any(row["caution"] for row in rows),
        "gaps_covered": gap.low <= -provider.gap <= gap.high,
        "true_gap": provider.gap,
        "detectable": affected["detectable"],
    }


def _is_a_main_effect(row):
    return "by" not in row and set(row["within"]) <= {"model"}


def _is_real(row, world):
    if "by" in row:
        return False
    return bool(world.gap and row["level"] == AFFECTED) or bool(
        world.strategy and row["level"] in STRATEGIES[2:]
    )
