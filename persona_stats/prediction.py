"""Predicting human ratings from judges' scores, by cross-fitted ridge regression within groups.

Arrays have one row for each item, and a cluster is the items of one question.
"""

from typing import NamedTuple

import numpy as np

from persona_stats.estimate import Codes, Floats
from persona_stats.jackknife import folds_of

# The last penalty is so large that it ignores the judges.
_PENALTIES = np.array([*np.logspace(-3, 1.5, 19), 1e9])
_MIN_RESIDUAL_DEGREES = 5


class Predicted(NamedTuple):
    """For each item, a prediction that is centred on its group, and its rating's residual."""

    predictions: Floats
    # NaN where the item is unrated.
    residuals: Floats


def predict_ratings(human: Floats, features: Floats, groups: Codes, clusters: Codes) -> Predicted:
    """Predict each item's rating from its judges' scores, which are the columns of `features`.

    A residual comes from a fit that never saw the item's cluster, so overfitting cannot shrink it.
    """
    rated = ~np.isnan(human)
    residuals = human.copy()
    if not features.shape[1] or not rated.any():
        return Predicted(np.zeros(len(human)), residuals)
    x = centred_within_groups(_design_matrix(features), groups)
    slopes = _cross_fitted_slopes(x[rated], human[rated], groups[rated], clusters[rated])
    residuals[rated] -= (x[rated] * slopes).sum(axis=1)
    return Predicted(x @ slopes.mean(axis=0), residuals)


def centred_within_groups(columns: Floats, groups: Codes) -> Floats:
    """Subtract from each column its mean in each row's group."""
    sizes = np.maximum(np.bincount(groups), 1)
    centred = [column - (np.bincount(groups, column) / sizes)[groups] for column in columns.T]
    return np.column_stack(centred)


def _design_matrix(features: Floats) -> Floats:
    """Return the judges' standardised scores, their consensus, and its square and cube.

    The powers are there because few judges are linear. A missing score takes the consensus.
    """
    scored = ~np.isnan(features)
    counts = np.maximum(scored.sum(axis=0), 1)
    deviations = np.where(scored, features - np.nansum(features, axis=0) / counts, 0)
    spreads = np.sqrt((deviations**2).sum(axis=0) / counts)

    varies = spreads > 1e-9
    standardised = deviations[:, varies] / spreads[varies]
    scored = scored[:, varies]
    consensus = standardised.sum(axis=1) / np.maximum(scored.sum(axis=1), 1)
    filled = np.where(scored, standardised, consensus[:, None])
    # The powers are bounded, and scaled to about the size of the other columns.
    bounded = np.clip(consensus, -2, 2)
    return np.column_stack([filled, consensus, bounded**2 / 4, bounded**3 / 6])


def _cross_fitted_slopes(x: Floats, y: Floats, groups: Codes, clusters: Codes) -> Floats:
    """Return, for each row, slopes that were fitted without the fold that holds its cluster."""
    slopes = np.zeros_like(x)
    folds = folds_of(clusters, 40 if len(y) < 5000 else 5)
    for fold in np.unique(folds):
        train = folds != fold
        slopes[~train] = _ridge_slopes(x[train], y[train], groups[train])
    return slopes


def _ridge_slopes(x: Floats, y: Floats, groups: Codes) -> Floats:
    """Fit ridge slopes within groups, and average them over penalties by marginal likelihood."""
    degrees = len(y) - len(np.unique(groups))
    if degrees < _MIN_RESIDUAL_DEGREES:
        return np.zeros(x.shape[1])
    x = centred_within_groups(x, groups)
    y = centred_within_groups(y[:, None], groups)[:, 0]
    eigenvalues, eigenvectors = np.linalg.eigh(x.T @ x)
    eigenvalues = np.maximum(eigenvalues, 0)
    projected = eigenvectors.T @ (x.T @ y)

    # One row for each penalty, in the basis of the eigenvectors.
    penalties = _PENALTIES[:, None] * degrees
    slopes = projected / (eigenvalues + penalties)
    residual_squares = np.maximum(y @ y - slopes @ projected, 1e-12)
    log_determinants = np.log1p(eigenvalues / penalties).sum(axis=1)
    log_likelihoods = -0.5 * (degrees * np.log(residual_squares) + log_determinants)
    weights = np.exp(log_likelihoods - log_likelihoods.max())
    return np.asarray(eigenvectors @ (weights @ slopes / weights.sum()))
