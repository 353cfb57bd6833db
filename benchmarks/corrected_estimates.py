"""Coverage, width and worth of the product's estimates on real ratings, beside textbook PPI++.

Each draw resamples a set into six groups of 600 items, and keeps the people's ratings on 20 in
each group. Each set is also skewed, so that most of its ratings lie at one end of the scale.
"""

import argparse
import json
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from benchmarks.common import Targets, reference_data
from persona_stats.group_means import group_estimates
from persona_stats.measurement import Measurement
from persona_stats.scores import Scores

GROUPS = 6
ITEMS = 600
RATED = 20
SCALE = Measurement("ordinal", 1, 5)
# In a resampled set, an item is so many times less likely for each point further from that end.
SKEW = 8


class RatedSet(NamedTuple):
    """A public set. Tables have a row for each item, and NaN where a rater or judge gave none."""

    people: np.ndarray
    judges: np.ndarray
    # Each item's chance of being drawn.
    chances: np.ndarray

    @property
    def human(self):
        """Each item's mean rating."""
        return np.nanmean(self.people, axis=1)

    def resampled_towards(self, end):
        """Return the set with the items near one end of the scale drawn far more often."""
        weights = float(SKEW) ** -np.abs(self.human - end)
        return self._replace(chances=weights / weights.sum())

    def recoded(self):
        """Return the set on a scale of faults, on which all three good scores are 1."""
        return self._replace(
            people=np.maximum(7 - 2 * self.people, 1), judges=np.maximum(7 - 2 * self.judges, 1)
        )


class Performance(NamedTuple):
    """How well one kind of estimate did over many draws."""

    # The percentage of intervals that held the truth.
    coverage: float
    width: float
    squared_error: float

    @classmethod
    def of(cls, estimates, truth):
        """Sum up estimates of a known value."""
        values, lows, highs = np.array([(e.estimate, e.low, e.high) for e in estimates]).T
        covered = (lows <= truth) & (truth <= highs)
        return cls(100 * covered.mean(), np.mean(highs - lows), np.mean((values - truth) ** 2))

    @property
    def width_over_need(self):
        """The intervals' width, over that of a normal interval that knew the errors' size."""
        return self.width / (2 * 1.96 * np.sqrt(self.squared_error))


def load(name):
    """Read one of the alt-test's sets."""
    folder = reference_data() / "alttest" / name
    people = json.loads((folder / "human_annotations.json").read_text()).values()
    judges = json.loads((folder / "llm_annotations.json").read_text()).values()
    items = sorted({item for ratings in people for item in ratings})

    def table(scorers):
        return np.array([[scores.get(item, np.nan) for scores in scorers] for item in items], float)

    return RatedSet(table(people), table(judges), np.full(len(items), 1 / len(items)))


def ppi_covers(ratings, rated_scores, unrated_scores, truth):
    """Tell whether the textbook PPI++ interval, from one judge's scores, holds the truth."""
    score_variance = np.var(np.concatenate([rated_scores, unrated_scores]), ddof=1)
    spread = score_variance * (1 + len(rated_scores) / len(unrated_scores))
    weight = np.clip(np.cov(ratings, rated_scores, ddof=0)[0, 1] / spread, 0, 1)
    residuals = ratings - weight * rated_scores
    estimate = weight * unrated_scores.mean() + residuals.mean()
    variance = np.var(weight * unrated_scores) / len(unrated_scores)
    variance += np.var(residuals) / len(residuals)
    return abs(estimate - truth) <= 1.96 * np.sqrt(variance)


def study_of(rated_set, drawn, judges):
    """Return the scores of a study of these items, with the ratings of each group's first few.

    The raters are not named. In the public sets they rated different items, so the mean that they
    would all give is not known.
    """
    rated = np.flatnonzero(np.tile(np.arange(ITEMS) < RATED, GROUPS))
    return Scores(
        groups=np.repeat(np.arange(GROUPS), ITEMS),
        clusters=np.arange(len(drawn)),
        weights=np.ones(len(drawn)),
        judges={f"judge {number}": scores for number, scores in enumerate(judges.T)},
        items=rated,
        raters=np.zeros(len(rated), int),
        values=np.nanmean(rated_set.people[drawn[rated]], axis=1),
        group_names=[f"group {number}" for number in range(GROUPS)],
        measurement=SCALE,
    )


def measure(rated_set, draws, noise_judges=0):
    """Resample the items many times. With `noise_judges`, random scores replace the judges'."""
    random = np.random.default_rng(2026)
    means = defaultdict(list)
    gaps = defaultdict(list)
    for _ in range(draws):
        drawn = random.choice(len(rated_set.chances), GROUPS * ITEMS, p=rated_set.chances)
        judges = rated_set.judges[drawn]
        if noise_judges:
            judges = random.integers(1, 6, (len(drawn), noise_judges)).astype(float)
        scores = study_of(rated_set, drawn, judges)
        for group in range(GROUPS):
            estimates = group_estimates(scores, None, group)
            means["corrected means"].append(estimates["corrected"])
            means["people's means"].append(estimates["human_only"])
            other = (group + 1) % GROUPS
            gaps["corrected gaps"].append(scores.corrected.difference(group, other))
            gaps["people's gaps"].append(scores.people_only.difference(group, other))
    truth = rated_set.human @ rated_set.chances
    results = {name: Performance.of(estimates, truth) for name, estimates in means.items()}
    return results | {name: Performance.of(estimates, 0) for name, estimates in gaps.items()}


def textbook_coverage(rated_set, draws):
    """Return the percentage of PPI++ intervals, from the best single judge, that hold the truth."""
    random = np.random.default_rng(2026)
    human = rated_set.human
    judges = rated_set.judges
    filled = np.where(np.isnan(judges), np.nanmean(judges, axis=0), judges)
    best_judge = max(filled.T, key=lambda scores: np.corrcoef(scores, human)[0, 1])
    covered = []
    for _ in range(draws * GROUPS):
        rated, unrated = np.split(random.integers(len(human), size=ITEMS), [RATED])
        covered.append(
            ppi_covers(human[rated], best_judge[rated], best_judge[unrated], human.mean())
        )
    return 100 * np.mean(covered)


def check_intervals(targets, title, performance):
    """Check that intervals hold the truth as often as they should, and are no wider than needed."""
    targets.check(f"{title}, coverage in %", performance.coverage, least=93, most=98)
    targets.check(f"{title}, width over need", performance.width_over_need, most=1.3)


def worth(results):
    """Return how many ratings it would take, without a judge, to do as well as one does with it."""
    return results["people's means"].squared_error / results["corrected means"].squared_error


def check_real_judges(targets, title, rated_set, draws, least_worth):
    """Check each kind of estimate on one set, and what its judges gain."""
    results = measure(rated_set, draws)
    for kind, performance in results.items():
        check_intervals(targets, f"{title}, {kind}", performance)
    targets.check(f"{title}, worth of one rating", worth(results), least=least_worth)
    narrowing = results["corrected means"].width / results["people's means"].width
    targets.check(f"{title}, width with the judges over that with none", narrowing, most=1)


def main():
    """Measure on each data set: as it is, skewed, and with judges that are only noise."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("draws", type=int, nargs="?", default=1500)
    draws = parser.parse_args().draws
    targets = Targets()
    for name, least_worth in (("cebab_stars", 4), ("10k_prompts", 1)):
        rated_set = load(name)
        print(f"{name}: textbook PPI++ covers {textbook_coverage(rated_set, draws):.1f}%")
        check_real_judges(targets, name, rated_set, draws, least_worth)
        skewed_sets = {
            "mostly low": rated_set.resampled_towards(SCALE.lowest),
            "mostly high": rated_set.resampled_towards(SCALE.highest),
            "recoded": rated_set.recoded(),
        }
        for skew, skewed in skewed_sets.items():
            check_real_judges(targets, f"{name}, {skew}", skewed, draws // 3, least_worth=1)
        for count in (1, 6):
            noisy = measure(rated_set, draws // 3, noise_judges=count)
            title = f"{name}, {count} noise judges"
            check_intervals(targets, title, noisy["corrected means"])
            targets.check(f"{title}, worth", worth(noisy), least=0.95)
    targets.finish()


if __name__ == "__main__":
    main()
