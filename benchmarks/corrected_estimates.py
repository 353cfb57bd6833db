"""Coverage and worth of the corrected estimate on real ratings, beside textbook PPI++.

Each draw resamples a set into six groups of 600 items, and keeps the people's ratings on 20 in each.
"""

import json
import sys

import numpy as np

from benchmarks.common import Targets, reference_data
from persona_stats.corrected import CorrectedMeans

GROUPS, ITEMS, RATED = 6, 600, 20


def load(name):
    people, judges = (
        json.loads((reference_data() / "alttest" / name / f"{who}_annotations.json").read_text())
        for who in ("human", "llm")
    )
    items = sorted({item for scores in people.values() for item in scores})
    human = np.array([np.mean([s[item] for s in people.values() if item in s]) for item in items])
    return human, np.array(
        [[scores.get(item, np.nan) for scores in judges.values()] for item in items], float
    )


def ppi_covers(y, f, u, truth):
    spread = np.var(np.concatenate([f, u]), ddof=1) * (1 + len(f) / len(u))
    weight = np.clip(np.cov(y, f, ddof=0)[0, 1] / spread, 0, 1)
    estimate = weight * u.mean() + (y - weight * f).mean()
    return abs(estimate - truth) <= 1.96 * np.sqrt(
        np.var(weight * u) / len(u) + np.var(y - weight * f) / len(y)
    )


def measure(human, judges, draws, noise_judges=0):
    random, truth = np.random.default_rng(2026), human.mean()
    groups, rated = np.repeat(np.arange(GROUPS), ITEMS), np.tile(np.arange(ITEMS) < RATED, GROUPS)
    filled = np.where(np.isnan(judges), np.nanmean(judges, axis=0), judges)
    best = max(filled.T, key=lambda scores: np.corrcoef(scores, human)[0, 1])
    covered, ppi, errors, plain_errors = [], [], [], []
    for _ in range(draws):
        drawn = random.integers(len(human), size=len(groups))
        features = (
            random.integers(1, 6, (len(drawn), noise_judges)).astype(float)
            if noise_judges
            else judges[drawn]
        )
        means = CorrectedMeans(
            np.where(rated, human[drawn], np.nan), features, groups, np.arange(len(drawn))
        )
        for group in range(GROUPS):
            estimates, seen, unseen = (
                means.mean(group),
                *(drawn[(groups == group) & part] for part in (rated, ~rated)),
            )
            covered.append(estimates.low <= truth <= estimates.high)
            ppi.append(ppi_covers(human[seen], best[seen], best[unseen], truth))
            errors.append((estimates.estimate - truth) ** 2)
            plain_errors.append((human[seen].mean() - truth) ** 2)
    return 100 * np.mean(covered), 100 * np.mean(ppi), np.mean(plain_errors) / np.mean(errors)


def main(draws=1500):
    targets = Targets()
    for name in ("cebab_stars", "10k_prompts"):
        human, judges = load(name)
        coverage, baseline, worth = measure(human, judges, draws)
        print(f"{name}: textbook PPI++ covers {baseline:.1f}%")
        targets.check(f"{name}, coverage in %", coverage, least=93, most=98)
        targets.check(
            f"{name}, worth of one rating", worth, least=4 if name == "cebab_stars" else 1
        )
        for count in (1, 6):
            coverage, _, worth = measure(human, judges, draws // 3, noise_judges=count)
            targets.check(
                f"{name}, {count} noise judges, coverage in %", coverage, least=93, most=98
            )
            targets.check(f"{name}, {count} noise judges, worth", worth, least=0.95)
    targets.finish()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
