"""The alternative annotator test (Calderon, Reichart and Dror, 2025), scored by negative RMSE or by accuracy."""

import numpy as np
from scipy.special import stdtr

from persona_stats.agreement import agreeing_pairs, mean_of_the_rest
from persona_stats.estimate import ALPHA, Codes, Floats, Mask
from persona_stats.multiplicity import benjamini_yekutieli_rejections
from persona_stats.results import AltTestResult

MIN_ITEMS_PER_RATER = 30


class AltTest:
    """Each rater is left out in turn; rater and judge then compete to match the remaining people."""

    def __init__(
        self,
        items: Codes,
        raters: Codes,
        scores: Floats,
        judge_by_item: Floats,
        *,
        nominal: bool = False,
        clusters: Codes | None = None,
    ) -> None:
        usable = (np.bincount(items)[items] >= 2) & ~np.isnan(judge_by_item[items])
        lead = np.full(len(items), np.nan)
        if usable.any():
            lead[usable] = (_more_matches if nominal else _nearer)(
                items[usable], scores[usable], judge_by_item
            )
        self.eligible: Mask = usable & (np.bincount(raters, usable)[raters] >= MIN_ITEMS_PER_RATER)
        self._raters, self._clusters = (
            raters,
            np.arange(len(items)) if clusters is None else clusters,
        )
        # A tie counts for both.
        self._judge_wins, self._rater_wins = lead >= -1e-9, lead <= 1e-9

    def advantage(self, rows: Mask) -> float:
        rows = rows & self.eligible
        counts, wins = (
            np.bincount(self._raters[rows]),
            np.bincount(self._raters[rows], self._judge_wins[rows]),
        )
        return float((wins[counts > 0] / counts[counts > 0]).mean()) if rows.any() else np.nan

    def p_values(self, epsilon: float) -> list[float]:
        raters = np.unique(self._raters[self.eligible], return_inverse=True)[1]
        behind = (self._rater_wins.astype(float) - self._judge_wins)[self.eligible]
        counts = np.bincount(raters)
        means = np.bincount(raters, behind) / counts
        width = int(self._clusters.max(initial=0)) + 1
        units, places = np.unique(
            raters * width + self._clusters[self.eligible], return_inverse=True
        )
        sizes, squares = (
            np.bincount(units // width),
            np.bincount(places, behind - means[raters]) ** 2,
        )
        errors = (
            np.sqrt(np.bincount(units // width, squares) * sizes / np.maximum(sizes - 1, 1))
            / counts
        )
        p_values = stdtr(np.maximum(sizes - 1, 1), (means - epsilon) / np.maximum(errors, 1e-12))
        return [float(p) for p in np.where(sizes > 1, p_values, 1)]

    def result(self, epsilon: float) -> AltTestResult:
        if not self.eligible.any():
            reason = f"no rater has {MIN_ITEMS_PER_RATER} items that the judge and another person also rated"
            return {"winning_rate": None, "advantage": None, "passed": False, "reason": reason}
        p_values = self.p_values(epsilon)
        rate = benjamini_yekutieli_rejections(p_values, ALPHA) / len(p_values)
        return AltTestResult(
            winning_rate=rate,
            advantage=self.advantage(self.eligible),
            passed=rate >= 0.5,
            raters=len(p_values),
            epsilon=epsilon,
        )


def _nearer(items: Codes, scores: Floats, judge_by_item: Floats) -> Floats:
    """Whoever is nearer the others' mean has the smaller RMSE against them."""
    rest = mean_of_the_rest(items, scores)
    return np.asarray(np.abs(scores - rest) - np.abs(judge_by_item[items] - rest))


def _more_matches(items: Codes, labels: Floats, judge_by_item: Floats) -> Floats:
    like_the_judge = (labels == judge_by_item[items]).astype(float)
    return mean_of_the_rest(items, like_the_judge) - agreeing_pairs(items, labels.astype(int))
