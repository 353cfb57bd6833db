"""The alternative annotator test (Calderon, Reichart and Dror, 2025).

It asks whether a judge could stand in for a rater. Numbers are scored by negative RMSE, and
labels by accuracy.

The published test passes a judge or does not. Foil calls the latter a failure only if the ratings
show it, and otherwise says how many more would decide.
"""

import math

import numpy as np
from scipy.special import stdtr

from persona_stats.agreement import agreeing_pairs, mean_of_the_rest
from persona_stats.estimate import ALPHA, Codes, Estimate, Floats, Mask
from persona_stats.margins import Limits, decide
from persona_stats.multiplicity import benjamini_yekutieli_rejections
from persona_stats.results import AltTestResult

MIN_ITEMS_PER_RATER = 30
_TIE = 1e-9


class AltTest:
    """Leaves out each rater in turn. That rater and the judge then compete to match the others.

    `items`, `raters`, `scores` and `clusters` have one entry for each rating. Items of one cluster,
    such as the turns of a conversation, are not independent. Without `clusters`, a rater's items
    are taken to be independent, as in the published test.
    """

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
        self._raters = raters
        self._clusters = np.arange(len(items)) if clusters is None else clusters

        usable = (np.bincount(items)[items] >= 2) & ~np.isnan(judge_by_item[items])
        usable_by_rater = np.bincount(raters, usable)
        self._most_usable = int(usable_by_rater.max(initial=0))
        # The ratings that enter the test.
        self.eligible: Mask = usable & (usable_by_rater[raters] >= MIN_ITEMS_PER_RATER)

        judge_lead = np.full(len(items), np.nan)
        if usable.any():
            lead_of = _lead_in_accuracy if nominal else _lead_in_distance
            judge_lead[usable] = lead_of(items[usable], scores[usable], judge_by_item)
        # A tie counts for both.
        self._judge_wins = judge_lead >= -_TIE
        self._rater_wins = judge_lead <= _TIE

    def advantage(self, rows: Mask) -> float:
        """Return how often the judge does at least as well on these ratings, averaged by rater."""
        rows = rows & self.eligible
        if not rows.any():
            return np.nan
        counts = np.bincount(self._raters[rows])
        wins = np.bincount(self._raters[rows], self._judge_wins[rows])
        return float((wins[counts > 0] / counts[counts > 0]).mean())

    def p_values(self, epsilon: float) -> list[float]:
        """Test, for each rater, that their lead over the judge is less than `epsilon`.

        Each is a one-sided t-test.
        """
        p_values = []
        for lead in self._leads():
            if lead.estimate is None:
                p_values.append(1.0)
            else:
                t = (lead.estimate - epsilon) / max(lead.standard_error, 1e-12)
                p_values.append(float(stdtr(lead.degrees, t)))
        return p_values

    def _leads(self) -> list[Estimate]:
        """Estimate how much more often each rater wins than the judge, allowing for clusters."""
        raters = np.unique(self._raters[self.eligible], return_inverse=True)[1]
        rater_leads = (self._rater_wins.astype(float) - self._judge_wins)[self.eligible]
        counts = np.bincount(raters)
        mean_leads = np.bincount(raters, rater_leads) / counts

        # A cell holds one rater's ratings in one cluster.
        width = int(self._clusters.max(initial=0)) + 1
        rater_and_cluster = raters * width + self._clusters[self.eligible]
        cells, cell_of_rating = np.unique(rater_and_cluster, return_inverse=True)
        rater_of_cell = cells // width
        cluster_counts = np.bincount(rater_of_cell)
        cell_residuals = np.bincount(cell_of_rating, rater_leads - mean_leads[raters])
        sums_of_squares = np.bincount(rater_of_cell, cell_residuals**2)

        degrees = np.maximum(cluster_counts - 1, 1)
        standard_errors = np.sqrt(sums_of_squares * cluster_counts / degrees) / counts
        leads = []
        for rater, mean_lead in enumerate(mean_leads):
            if cluster_counts[rater] > 1:
                lead = Estimate.from_t(
                    mean_lead, standard_errors[rater], degrees[rater], counts[rater]
                )
            else:
                lead = Estimate.missing("only one cluster")
            leads.append(lead)
        return leads

    def result(self, epsilon: float) -> AltTestResult:
        """Run the test. The judge passes if it wins against at least half of the raters.

        `epsilon` is the lead that a rater may have and still lose, since a judge costs less.
        """
        if not self.eligible.any():
            reason = (
                f"no rater has {MIN_ITEMS_PER_RATER} items that the judge and another person "
                "also rated"
            )
            return AltTestResult(
                winning_rate=None,
                advantage=None,
                passed=False,
                result="undecided",
                more_items=MIN_ITEMS_PER_RATER - self._most_usable,
                reason=reason,
            )
        p_values = self.p_values(epsilon)
        winning_rate = benjamini_yekutieli_rejections(p_values, ALPHA) / len(p_values)
        result = AltTestResult(
            winning_rate=winning_rate,
            advantage=self.advantage(self.eligible),
            passed=winning_rate >= 0.5,
            result="passed",
            raters=len(p_values),
            epsilon=epsilon,
        )
        if result["passed"]:
            return result
        leads = self._leads()
        if _most_raters_are_better(leads, epsilon):
            return {**result, "result": "failed"}
        return {**result, "result": "undecided", "more_items": _items_to_decide(leads, epsilon)}


def _wins_needed(raters: int) -> int:
    """Return against how many of the raters a judge must win."""
    return math.ceil(raters / 2)


def _most_raters_are_better(leads: list[Estimate], epsilon: float) -> bool:
    """Tell whether so many raters are shown to lead by over `epsilon` that the judge cannot pass.

    This is a partial conjunction test (Benjamini and Heller, 2008). If the judge deserved to pass,
    a failure would need an error on one of the raters that it needs, so they share the error rate.
    """
    wins = _wins_needed(len(leads))
    results = [decide([lead], Limits(high=epsilon), share=1 / wins).result for lead in leads]
    return results.count("exceeded") > len(leads) - wins


def _items_to_decide(leads: list[Estimate], epsilon: float) -> int | None:
    """Return about how many more items each rater needs, if their leads stay as they are."""
    wins = _wins_needed(len(leads))
    losing = [lead for lead in leads if lead.estimate is not None and lead.estimate < epsilon]
    winning = [lead for lead in leads if lead.estimate is not None and lead.estimate > epsilon]
    if len(losing) >= wins:
        # The share of the error rate that Benjamini and Yekutieli give to the last win needed.
        harmonic_sum = sum(1 / rank for rank in range(1, len(leads) + 1))
        return _items_for_some(losing, wins, epsilon, share=wins / len(leads) / harmonic_sum)
    losses = len(leads) - wins + 1
    if len(winning) >= losses:
        return _items_for_some(winning, losses, epsilon, share=1 / wins)
    return None


def _items_for_some(leads: list[Estimate], count: int, epsilon: float, share: float) -> int:
    """Return how many more items would put `count` of these leads clear of `epsilon`."""
    needs = []
    for lead in leads:
        decision = decide([lead], Limits(high=epsilon), share=share)
        needs.append(decision.more_needed(lead.n) or 0)
    return max(sorted(needs)[count - 1], 1)


def _lead_in_distance(items: Codes, scores: Floats, judge_by_item: Floats) -> Floats:
    """Return, for each rating, how much nearer the judge is to the other ratings' mean.

    Whoever is nearer that mean has the smaller RMSE against those ratings.
    """
    rest = mean_of_the_rest(items, scores)
    return np.asarray(np.abs(scores - rest) - np.abs(judge_by_item[items] - rest))


def _lead_in_accuracy(items: Codes, labels: Floats, judge_by_item: Floats) -> Floats:
    """Return, for each rating, how much more of its item's other ratings the judge matches.

    It is the share of them that equal the judge's label, less the share that equal this rating.
    """
    matches_judge = (labels == judge_by_item[items]).astype(float)
    return mean_of_the_rest(items, matches_judge) - agreeing_pairs(items, labels.astype(int))
