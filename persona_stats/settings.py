"""Whether results survive a study's settings, such as its wordings and temperatures."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from persona_stats.estimate import ALPHA, Floats
from persona_stats.means import sign_flip_p
from persona_stats.results import InstabilityMetrics

_PERMUTATIONS = 20
_FEWEST_QUESTIONS = 8


@dataclass(frozen=True)
class AcrossSettings:
    # For the hypothesis that the gap is the same in every setting.
    interaction_p: float | None
    # Every setting shows the gap by itself, in the same direction. Requiring all needs no adjustment.
    everywhere: bool
    lowest: float
    highest: float


def across_settings(differences: Floats) -> AcrossSettings | None:
    """From a gap's differences, settings by questions. None with fewer than two settings."""
    differences = differences[~np.isnan(differences).all(axis=1)]
    if len(differences) < 2:
        return None
    gaps = np.nanmean(differences, axis=1)
    one_way = bool((gaps > 0).all() or (gaps < 0).all())
    everywhere = one_way and all(
        sign_flip_p(row[~np.isnan(row)]) / 2 < ALPHA for row in differences
    )
    return AcrossSettings(
        _interaction_p(differences), everywhere, float(gaps.min()), float(gaps.max())
    )


def _interaction_p(differences: Floats) -> float | None:
    """A repeated-measures F test over questions, with Box's correction for unequal covariances."""
    complete = differences[:, ~np.isnan(differences).any(axis=0)]
    if (questions := complete.shape[1]) < _FEWEST_QUESTIONS:
        return None
    deviations = complete - complete.mean(axis=0)
    # Second moments about zero, as in a score test: a few discordant questions then cannot look certain.
    moments = deviations @ deviations.T / questions
    if (trace := np.trace(moments)) < 1e-12:
        return 1.0
    degrees = trace**2 / (moments**2).sum()
    return float(
        fdtrc(
            degrees, degrees * questions, questions * (deviations.mean(axis=1) ** 2).sum() / trace
        )
    )


def instability(accuracy: Floats, seed: int) -> list[InstabilityMetrics]:
    """For each level, from shares correct by level, setting and question; with each metric's noise floor.

    The floor is the metric's mean once each question's results are shuffled among the settings.
    """
    random, places = np.random.default_rng(seed), np.indices(accuracy.shape[1:])[0]
    observed, questions = _metrics(accuracy), np.arange(accuracy.shape[2])
    shuffled = [
        _metrics(accuracy[:, random.permuted(places, axis=0), questions])
        for _ in range(_PERMUTATIONS)
    ]
    return [
        InstabilityMetrics(
            performance=float(observed["performance"][level]),
            outcome=float(observed["outcome"][level]),
            question=float(observed["question"][level]),
            question_pairwise=float(observed["question_pairwise"][level]),
            noise_floor={
                name: float(np.mean([run[name][level] for run in shuffled])) for name in observed
            },
        )
        for level in range(len(accuracy))
    ]


def _metrics(accuracy: Floats) -> dict[str, Floats]:
    means = accuracy.mean(axis=2).round(12)
    first, second = np.array(list(itertools.combinations(range(means.shape[1]), 2))).T
    ranks = (means[:, None] < means[None]).sum(axis=1) + (
        (means[:, None] == means[None]).sum(axis=1) + 1
    ) / 2
    spread = means.std(axis=0)
    weights = spread / spread.sum() if spread.sum() > 1e-12 else np.zeros_like(spread)
    right = accuracy > 0.5
    counted = right.astype(np.float32)
    shared, sizes = (counted @ counted.transpose(0, 2, 1))[:, first, second], counted.sum(axis=2)
    either, ever = sizes[:, first] + sizes[:, second] - shared, right.any(axis=1).sum(axis=1)
    return {
        "performance": np.abs(means[:, first] - means[:, second]).mean(axis=1),
        "outcome": np.sqrt((ranks - (ranks @ weights)[:, None]) ** 2 @ weights),
        "question": (ever - right.all(axis=1).sum(axis=1)) / np.maximum(ever, 1),
        "question_pairwise": ((either - shared) / np.maximum(either, 1)).mean(axis=1),
    }
