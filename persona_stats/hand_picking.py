"""Checking a sample of rated items that nothing says was drawn at random.

Every estimate from ratings takes the rated items to be like the rest. A judge has scored both, so
its scores can show that they are not.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, xlog1py

from persona_stats.estimate import Codes, Floats, Mask
from persona_stats.observations import combined
from persona_stats.prediction import centred_within_groups
from persona_stats.scores import Scores

# About the chance that a sample is doubted, though it was drawn at random.
_FALSE_ALARMS = 0.002
# Keeps rounding errors from passing for a difference.
_TINY = 1e-12
# With steps this small, a Poisson count is as good as normal.
_SMALLEST_STEP = 1e-3


def checked_for_hand_picking(scores: Scores, among: Mask) -> Scores:
    """Mark the scores as hand-picked if a judge scores the rated items unlike the others.

    `among` marks the items from which they were chosen.
    """
    is_unrated = among & ~scores.sampled
    if not is_unrated.any() or not scores.judges:
        return scores
    judge = min(scores.judges, key=lambda name: np.isnan(scores.judges[name][is_unrated]).sum())
    p_values = [_p_value(series, judge, among) for series in scores.tested.values()]
    if _by_bonferroni(np.array(p_values)) >= _FALSE_ALARMS:
        return scores
    return replace(scores, sampling=replace(scores.sampling, is_hand_picked=True))


def _p_value(scores: Scores, judge: str, among: Mask) -> float:
    """Test whether the rated items' scores stand out, in any one group or in all at once."""
    is_usable = among & ~np.isnan(scores.judges[judge])
    groups = combined(scores.groups[is_usable])
    questions = scores.clusters[is_usable]
    verdicts = _centred(groups, scores.judges[judge][is_usable])
    selection = _centred(groups, scores.sampled[is_usable].astype(float))

    by_group = _p_values_by_group(verdicts, selection, groups, questions)
    as_one_group = _p_values_by_group(verdicts, selection, np.zeros_like(groups), questions)
    return _by_bonferroni(np.array([_by_bonferroni(by_group), _by_bonferroni(as_one_group)]))


def _p_values_by_group(
    verdicts: Floats, selection: Floats, groups: Codes, questions: Codes
) -> Floats:
    """Test in each group whether being rated goes with the judge's score.

    `selection` is 1 for a rated item and 0 for any other, and both it and `verdicts` come centred.
    The variance is that under a random draw, which may have been of items or of whole questions.
    """
    cells = combined(groups, questions)
    cell_sizes = np.bincount(cells)[cells]
    group_sizes = np.bincount(groups)
    within_cells = _centred(cells, verdicts)
    cell_verdicts = verdicts - within_cells
    cell_selection = selection - _centred(cells, selection)

    selection_of_cells = np.bincount(groups, cell_selection**2) / group_sizes
    selection_of_items = np.bincount(groups, selection**2) / group_sizes
    squares = np.bincount(groups, cell_sizes * cell_verdicts**2)
    variance = selection_of_cells * squares
    variance += selection_of_items * np.bincount(groups, within_cells**2)
    excess = np.bincount(groups, verdicts * selection)

    # A few rare scores can make the excess, so it is read as a count of steps of their size.
    cubes = np.bincount(groups, cell_sizes**2 * cell_verdicts**3)
    steps = cubes / (squares + _TINY)
    steps = np.maximum(steps * np.sign(excess), _SMALLEST_STEP)
    return _poisson_p(np.abs(excess), variance + _TINY, steps)


def _poisson_p(excess: Floats, variance: Floats, step: Floats) -> Floats:
    """Return the two-sided p-value of an excess in a sum of equal steps, by its deviance."""
    expected = variance / step**2
    relative = excess / step / expected
    deviance = 2 * expected * (xlog1py(1 + relative, relative) - relative)
    return np.asarray(2 * ndtr(-np.sqrt(np.maximum(deviance, 0))))


def _by_bonferroni(p_values: Floats) -> float:
    """Return the p-value of the claim that any of some tests has found something."""
    return float(p_values.min(initial=1) * max(len(p_values), 1))


def _centred(codes: Codes, values: Floats) -> Floats:
    """Return each value less the mean of those that have its code."""
    return centred_within_groups(values[:, None], codes)[:, 0]
