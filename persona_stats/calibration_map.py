"""A rising map from a judge's score to the people's, by isotonic regression.

Arrays have one entry for each item, and `clusters` numbers the items' questions.
"""

import numpy as np

from persona_stats.estimate import Codes, Floats
from persona_stats.jackknife import folds_of
from persona_stats.means import clipped, clustered_mean
from persona_stats.measurement import Measurement
from persona_stats.results import CalibrationMap, ReliabilityBin

_FEWEST_QUESTIONS = 20
_FOLDS = 5
_RELIABILITY_BINS = 8


def calibration_map(
    judge: Floats, human: Floats, clusters: Codes, measurement: Measurement
) -> CalibrationMap | None:
    """Fit the map to items that have both scores. Return None if they lie on too few questions.

    Its mean absolute error is cross-validated, so it is measured on questions it was not fitted to.
    """
    if len(np.unique(clusters)) < _FEWEST_QUESTIONS:
        return None
    mapped = _cross_validated(judge, human, clusters)
    bins = _bins_of(judge)
    reliability: list[ReliabilityBin] = []
    for number in np.unique(bins):
        rows = bins == number
        people = clustered_mean(human[rows], clusters[rows], step=measurement.unit)
        reliability.append(
            ReliabilityBin(
                judge=float(judge[rows].mean()),
                mapped=float(mapped[rows].mean()),
                people=clipped(people, measurement.lowest, measurement.highest),
            )
        )
    return {
        "curve": np.column_stack(_isotonic(judge, human)).tolist(),
        "error_before": clustered_mean(np.abs(judge - human), clusters, step=0),
        "error_after": clustered_mean(np.abs(mapped - human), clusters, step=0),
        "reliability": reliability,
    }


def _cross_validated(judge: Floats, human: Floats, clusters: Codes) -> Floats:
    """Map each of the judge's scores by a curve that was fitted to the other folds."""
    mapped = np.empty(len(judge))
    folds = folds_of(clusters, _FOLDS)
    for fold in range(_FOLDS):
        held_out = folds == fold
        curve = _isotonic(judge[~held_out], human[~held_out])
        mapped[held_out] = np.interp(judge[held_out], *curve)
    return mapped


def _bins_of(judge: Floats) -> Codes:
    """Return each score's bin: one for each distinct score if those are few, or else quantiles."""
    edges = np.unique(judge)
    if len(edges) > _RELIABILITY_BINS + 2:
        edges = np.quantile(judge, np.linspace(0, 1, _RELIABILITY_BINS + 1)[1:-1])
    return np.searchsorted(edges, judge)


def _isotonic(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return the x and the y of the corners of the rising curve that lies nearest to the points."""
    # SciPy's loads a second sooner than scikit-learn's.
    from scipy.optimize import isotonic_regression

    distinct_x, codes, counts = np.unique(x, return_inverse=True, return_counts=True)
    fit = isotonic_regression(np.bincount(codes, y) / counts, weights=counts)
    corners = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    return distinct_x[corners], fit.x[corners]
