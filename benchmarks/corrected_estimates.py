"""Coverage and worth of the corrected estimate on real ratings, beside textbook PPI++.

Each draw resamples a set into six groups of 600 items, and keeps the people's ratings on 20 in
each group.
"""

import json
import sys
from typing import NamedTuple

import numpy as np

from benchmarks.common import Targets, reference_data
from persona_stats.corrected import CorrectedMeans

GROUPS = 6
ITEMS = 600
RATED = 20


class Performance(NamedTuple):
    """How well the corrected estimate did over many draws."""

    # The percentages of intervals that held the truth.
    coverage: float
    textbook_coverage: float
    # How many ratings it would take, without a judge, to do as well as one does with it.
    worth: float


def load(name):
    """Return each item's mean rating by people, and a column of scores for each judge."""
    folder = reference_data() / "alttest" / name
    people = json.loads((folder / "human_annotations.json").read_text()).values()
    judges = json.loads((folder / "llm_annotations.json").read_text()).values()
    mean_ratings = []
    judge_scores = []
    for item in sorted({item for ratings in people for item in ratings}):
        mean_ratings.append(np.mean([ratings[item] for ratings in people if item in ratings]))
        judge_scores.append([scores.get(item, np.nan) for scores in judges])
    return np.array(mean_ratings), np.array(judge_scores, float)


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


def measure(human, judges, draws, noise_judges=0):
    """Resample the items many times. With `noise_judges`, random scores replace the judges'."""
    random = np.random.default_rng(2026)
    truth = human.mean()
    groups = np.repeat(np.arange(GROUPS), ITEMS)
    is_rated = np.tile(np.arange(ITEMS) < RATED, GROUPS)
    filled = np.where(np.isnan(judges), np.nanmean(judges, axis=0), judges)
    best_judge = max(filled.T, key=lambda scores: np.corrcoef(scores, human)[0, 1])

    covered = []
    textbook_covered = []
    squared_errors = []
    squared_errors_of_ratings = []
    for _ in range(draws):
        drawn = random.integers(len(human), size=len(groups))
        if noise_judges:
            scores = random.integers(1, 6, (len(drawn), noise_judges)).astype(float)
        else:
            scores = judges[drawn]
        ratings = np.where(is_rated, human[drawn], np.nan)
        means = CorrectedMeans(ratings, scores, groups, np.arange(len(drawn)))

        for group in range(GROUPS):
            mean = means.mean(group)
            rated = drawn[(groups == group) & is_rated]
            unrated = drawn[(groups == group) & ~is_rated]
            covered.append(mean.low <= truth <= mean.high)
            textbook_covered.append(
                ppi_covers(human[rated], best_judge[rated], best_judge[unrated], truth)
            )
            squared_errors.append((mean.estimate - truth) ** 2)
            squared_errors_of_ratings.append((human[rated].mean() - truth) ** 2)

    return Performance(
        coverage=100 * np.mean(covered),
        textbook_coverage=100 * np.mean(textbook_covered),
        worth=np.mean(squared_errors_of_ratings) / np.mean(squared_errors),
    )


def main(draws=1500):
    """Measure on each data set, with its real judges and with judges that are only noise."""
    targets = Targets()
    for name, least_worth in (("cebab_stars", 4), ("10k_prompts", 1)):
        human, judges = load(name)
        real = measure(human, judges, draws)
        print(f"{name}: textbook PPI++ covers {real.textbook_coverage:.1f}%")
        targets.check(f"{name}, coverage in %", real.coverage, least=93, most=98)
        targets.check(f"{name}, worth of one rating", real.worth, least=least_worth)
        for count in (1, 6):
            noisy = measure(human, judges, draws // 3, noise_judges=count)
            title = f"{name}, {count} noise judges"
            targets.check(f"{title}, coverage in %", noisy.coverage, least=93, most=98)
            targets.check(f"{title}, worth", noisy.worth, least=0.95)
    targets.finish()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
