"""Regressions over grids that have a row for each persona and a column for each question."""

import warnings
from typing import Any

import numpy as np

from persona_stats.estimate import Codes, Estimate, Floats, Mask

_NOT_CONVERGED = "mixed effects: did not converge"


def crossed_slope(
    outcome: Floats, predictor: Floats | None, personas_behind: int | None = None
) -> Estimate:
    """Estimate a least-squares slope within questions, with errors clustered two ways.

    The clusters are personas and questions. With no predictor, estimate the outcome's mean.
    Where two sets of personas are compared, `personas_behind` is the number in the smaller one,
    which limits the degrees of freedom.
    """
    x, y, present = _centred_within_questions(outcome, predictor)
    informative = np.abs(x) > 1e-12
    persona_count = int(informative.any(axis=1).sum())
    question_count = int(informative.any(axis=0).sum())
    persona_clusters = personas_behind or persona_count
    clusters = min(persona_count, question_count, persona_clusters)
    if clusters < 3:
        return Estimate.missing("fewer than three personas or questions bear on this")

    slope = (x * y).sum() / (x**2).sum()
    influence = x * (y - slope * x) / (x**2).sum()
    by_persona = (influence.sum(axis=1) ** 2).sum() * persona_clusters / (persona_clusters - 1)
    by_question = (influence.sum(axis=0) ** 2).sum() * question_count / (question_count - 1)
    two_way = by_persona + by_question - (influence**2).sum()
    # The two-way sum can fall below either part, and even below zero.
    variance = max(two_way, by_persona, by_question, 1 / present.sum() ** 2)
    return Estimate.from_t(slope, np.sqrt(variance), clusters - 1, int(present.any(axis=0).sum()))


def slope_by_question(outcome: Floats, predictor: Floats) -> Floats:
    """Return each question's part in `crossed_slope`, scaled so that their mean is the slope.

    A question on which the predictor does not vary gets NaN.
    """
    x, y, _ = _centred_within_questions(outcome, predictor)
    weights = (x**2).sum(axis=0)
    informative = weights > 1e-12
    mean_weight = weights[informative].mean() if informative.any() else 1
    return np.where(informative, (x * y).sum(axis=0) / mean_weight, np.nan)


def _centred_within_questions(
    outcome: Floats, predictor: Floats | None
) -> tuple[Floats, Floats, Mask]:
    """Return the predictor and the outcome less each question's mean, and where both are present.

    Elsewhere they are 0. A missing predictor is 1 throughout, and then nothing is centred.
    """
    if predictor is None:
        present = ~np.isnan(outcome)
        return np.where(present, np.ones_like(outcome), 0), np.where(present, outcome, 0), present
    x = np.broadcast_to(predictor, outcome.shape).astype(float)
    present = ~np.isnan(outcome) & ~np.isnan(x)

    def centred(grid: Floats) -> Floats:
        grid = np.where(present, grid, 0)
        return np.where(present, grid - grid.sum(axis=0) / np.maximum(present.sum(axis=0), 1), 0)

    return centred(x), centred(outcome), present


def mixed_coefficients(
    outcome: Floats, design: Floats, models: Codes
) -> tuple[list[float | None], str]:
    """Fit a linear model with a random intercept for each language model.

    Return a coefficient for each column of `design`, and a few words on how they were fitted.
    """
    from statsmodels.regression.linear_model import OLS
    from statsmodels.regression.mixed_linear_model import MixedLM

    with_intercept = np.column_stack([np.ones(len(outcome)), design])
    unknown: list[float | None] = [None] * design.shape[1]
    if np.linalg.matrix_rank(with_intercept) < with_intercept.shape[1]:
        return unknown, "not identified"
    if len(np.unique(models)) < 2:
        return list(OLS(outcome, with_intercept).fit().params[1:]), "least squares (one model)"
    with warnings.catch_warnings(action="ignore"):
        try:
            fit: Any = MixedLM(outcome, with_intercept, models).fit()
        except (np.linalg.LinAlgError, ValueError):
            return unknown, _NOT_CONVERGED
    if not fit.converged:
        return unknown, _NOT_CONVERGED
    return list(fit.fe_params[1:]), "mixed effects"
