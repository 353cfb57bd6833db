"""Whether results survive a study's settings, such as its wordings and temperatures."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from persona_stats.estimate import ALPHA, Codes, Floats, Mask
from persona_stats.means import paired_difference
from persona_stats.results import InstabilityMetrics

_PERMUTATIONS = 20
_FEWEST_QUESTIONS = 8


@dataclass(frozen=True)
class AcrossSettings:
    """How a gap varies from one setting to another."""

    # For the hypothesis that the gap is the same in every setting.
    interaction_p: float | None
    # Every setting shows the gap by itself, in the same direction. Requiring all of them needs no
    # adjustment.
    everywhere: bool
    lowest: float
    highest: float
    # The levels of the settings that have those two gaps, where they are known.
    lowest_at: Mapping[str, str] | None = None
    highest_at: Mapping[str, str] | None = None


def across_settings(
    differences: Floats, setting_levels: Sequence[Mapping[str, str]] = ()
) -> AcrossSettings | None:
    """Compare a gap between settings, from its paired differences by setting and question.

    `setting_levels` has each setting's levels. Return None if fewer than two settings have any
    difference.
    """
    places = np.flatnonzero(~np.isnan(differences).all(axis=1))
    differences = differences[places]
    if len(differences) < 2:
        return None
    gaps = np.nanmean(differences, axis=1)
    same_direction = bool((gaps > 0).all() or (gaps < 0).all())
    two_sided_p_values = (paired_difference(row).p for row in differences)
    shows_by_itself = (p is not None and p / 2 < ALPHA for p in two_sided_p_values)
    return AcrossSettings(
        interaction_p=_interaction_p(differences),
        everywhere=same_direction and all(shows_by_itself),
        lowest=float(gaps.min()),
        highest=float(gaps.max()),
        lowest_at=setting_levels[places[gaps.round(12).argmin()]] if setting_levels else None,
        highest_at=setting_levels[places[gaps.round(12).argmax()]] if setting_levels else None,
    )


def _interaction_p(differences: Floats) -> float | None:
    """Test that a gap is the same in every setting, on the questions that all of them have.

    This is a repeated-measures F test, with Box's correction for unequal covariances.
    """
    complete = differences[:, ~np.isnan(differences).any(axis=0)]
    questions = complete.shape[1]
    if questions < _FEWEST_QUESTIONS:
        return None
    deviations = complete - complete.mean(axis=0)
    # Second moments about zero, as in a score test: a few discordant questions then cannot look
    # certain.
    moments = deviations @ deviations.T / questions
    trace = np.trace(moments)
    if trace < 1e-12:
        return 1.0
    degrees = trace**2 / (moments**2).sum()
    f_statistic = questions * (deviations.mean(axis=1) ** 2).sum() / trace
    return float(fdtrc(degrees, degrees * questions, f_statistic))


def instability(accuracy: Floats, seed: int) -> list[InstabilityMetrics]:
    """Measure how far each level's results move with the settings, and each metric's noise floor.

    `accuracy` has the shares correct by level, setting and question. The floor is the metric's
    mean once each question's results are shuffled among the settings.
    """
    rng = np.random.default_rng(seed)
    settings = np.indices(accuracy.shape[1:])[0]
    questions = np.arange(accuracy.shape[2])
    observed = _metrics(accuracy)
    shuffles = [
        _metrics(accuracy[:, rng.permuted(settings, axis=0), questions])
        for _ in range(_PERMUTATIONS)
    ]

    def noise_floor(metric: str, level: int) -> float:
        return float(np.mean([shuffled[metric][level] for shuffled in shuffles]))

    return [
        InstabilityMetrics(
            performance=float(observed["performance"][level]),
            outcome=float(observed["outcome"][level]),
            question=float(observed["question"][level]),
            question_pairwise=float(observed["question_pairwise"][level]),
            noise_floor={metric: noise_floor(metric, level) for metric in observed},
        )
        for level in range(len(accuracy))
    ]


def _metrics(accuracy: Floats) -> dict[str, Floats]:
    """Return each level's four metrics, from shares correct by level, setting and question."""
    means = accuracy.mean(axis=2).round(12)
    solved = accuracy > 0.5
    # The two settings of every pair.
    first, second = np.array(list(itertools.combinations(range(means.shape[1]), 2))).T
    return {
        "performance": np.abs(means[:, first] - means[:, second]).mean(axis=1),
        "outcome": _spread_of_ranks(means),
        "question": _share_not_always_solved(solved),
        "question_pairwise": _mean_jaccard_distance(solved, first, second),
    }


def _spread_of_ranks(means: Floats) -> Floats:
    """Return the standard deviation, over the settings, of each level's rank in accuracy.

    A setting is weighted by how far it sets the levels apart.
    """
    levels_ahead = (means[:, None] < means[None]).sum(axis=1)
    levels_tied = (means[:, None] == means[None]).sum(axis=1)
    ranks = levels_ahead + (levels_tied + 1) / 2
    spreads = means.std(axis=0)
    weights = spreads / spreads.sum() if spreads.sum() > 1e-12 else np.zeros_like(spreads)
    mean_ranks = ranks @ weights
    return np.asarray(np.sqrt((ranks - mean_ranks[:, None]) ** 2 @ weights))


def _share_not_always_solved(solved: Mask) -> Floats:
    """Return, of the questions that a level solves in some setting, the share that it can miss."""
    ever = solved.any(axis=1).sum(axis=1)
    always = solved.all(axis=1).sum(axis=1)
    return np.asarray((ever - always) / np.maximum(ever, 1))


def _mean_jaccard_distance(solved: Mask, first: Codes, second: Codes) -> Floats:
    """Return each level's Jaccard distance between two settings' solved questions, on average."""
    indicators = solved.astype(np.float32)
    intersections = (indicators @ indicators.transpose(0, 2, 1))[:, first, second]
    sizes = indicators.sum(axis=2)
    unions = sizes[:, first] + sizes[:, second] - intersections
    return np.asarray(((unions - intersections) / np.maximum(unions, 1)).mean(axis=1))
