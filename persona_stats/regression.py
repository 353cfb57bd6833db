"""Regressions over a grid of personas and questions."""

import warnings
from typing import Any

import numpy as np

from persona_stats.estimate import Codes, Estimate, Floats, Mask


def crossed_slope(
    outcome: Floats, predictor: Floats | None, personas_behind: int | None = None
) -> Estimate:
    """Within questions, on grids of personas by questions, with errors clustered by both.

    With no predictor, the outcome's mean. `personas_behind` is the smaller side of a contrast between personas.
    """
    x, y, present = _within_questions(outcome, predictor)
    counts = [int((np.abs(x) > 1e-12).any(axis=axis).sum()) for axis in (1, 0)]
    if (clusters := min(*counts, personas_behind or counts[0])) < 3:
        return Estimate.missing("fewer than three personas or questions bear on this")
    slope = (x * y).sum() / (x**2).sum()
    scores = x * (y - slope * x) / (x**2).sum()
    by_persona = (scores.sum(axis=1) ** 2).sum() * (few := personas_behind or counts[0]) / (few - 1)
    by_question = (scores.sum(axis=0) ** 2).sum() * counts[1] / (counts[1] - 1)
    # The two-way sum can fall below either part, and even below zero.
    variance = max(
        by_persona + by_question - (scores**2).sum(),
        by_persona,
        by_question,
        1 / present.sum() ** 2,
    )
    return Estimate.from_t(slope, np.sqrt(variance), clusters - 1, int(present.any(axis=0).sum()))


def slope_by_question(outcome: Floats, predictor: Floats) -> Floats:
    """Each question's part in `crossed_slope`, scaled so that their mean is the slope. NaN where it has none."""
    x, y, _ = _within_questions(outcome, predictor)
    weights = (x**2).sum(axis=0)
    bearing = weights > 1e-12
    return np.where(
        bearing, (x * y).sum(axis=0) / (weights[bearing].mean() if bearing.any() else 1), np.nan
    )


def _within_questions(outcome: Floats, predictor: Floats | None) -> tuple[Floats, Floats, Mask]:
    x = (
        np.ones_like(outcome)
        if predictor is None
        else np.broadcast_to(predictor, outcome.shape).astype(float)
    )
    present = ~np.isnan(outcome) & ~np.isnan(x)
    x, y = np.where(present, x, 0), np.where(present, outcome, 0)
    if predictor is not None:
        x, y = (
            np.where(present, grid - grid.sum(axis=0) / np.maximum(present.sum(axis=0), 1), 0)
            for grid in (x, y)
        )
    return x, y, present


def mixed_coefficients(
    outcome: Floats, design: Floats, models: Codes
) -> tuple[list[float | None], str]:
    """Coefficients with a random intercept per model, and how they were fitted."""
    from statsmodels.regression.linear_model import OLS
    from statsmodels.regression.mixed_linear_model import MixedLM

    with_intercept, nothing = (
        np.column_stack([np.ones(len(outcome)), design]),
        [None] * design.shape[1],
    )
    if np.linalg.matrix_rank(with_intercept) < with_intercept.shape[1]:
        return list(nothing), "not identified"
    if len(np.unique(models)) < 2:
        return list(OLS(outcome, with_intercept).fit().params[1:]), "least squares (one model)"
    with warnings.catch_warnings(action="ignore"):
        try:
            fit: Any = MixedLM(outcome, with_intercept, models).fit()
        except (np.linalg.LinAlgError, ValueError):
            return list(nothing), "mixed effects: did not converge"
    return (
        (list(fit.fe_params[1:]), "mixed effects")
        if fit.converged
        else (list(nothing), "mixed effects: did not converge")
    )
