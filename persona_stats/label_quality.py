"""How well a judge finds each label, and whether it agrees with raters as they do with each other.

Where a label is rare, a judge that never gives it is nearly always right. Kappa is not misled by
that, and the raters' own kappa says how high a good judge's can be. Labels are places in
`scores.measurement.categories`, and `name` is a judge's.
"""

from functools import partial

import numpy as np

from persona_stats.estimate import Codes, Estimate, Floats, Mask
from persona_stats.jackknife import NO_VARIATION, jackknife
from persona_stats.means import proportion
from persona_stats.people import NO_OVERLAP
from persona_stats.results import LabelFigures, LabelQuality
from persona_stats.scores import Scores


class LabelComparison:
    """A judge's labels beside the raters', on the items that have both."""

    def __init__(self, scores: Scores, name: str) -> None:
        self._categories = scores.measurement.categories
        judge = scores.measurement.rounded(scores.judges[name])
        judged = ~np.isnan(judge)

        decided = judged & ~np.isnan(scores.majority)
        self._by_judge = judge[decided]
        self._by_people = scores.majority[decided]
        self._clusters = scores.clusters[decided]

        # The items that were rated twice or more have a row, with a column for each label.
        shared = judged & (np.bincount(scores.items, minlength=len(judge)) >= 2)
        row_of_item = np.cumsum(shared) - 1
        on_shared = shared[scores.items]
        self._votes = np.zeros((int(shared.sum()), len(self._categories)))
        cells = (row_of_item[scores.items[on_shared]], scores.values[on_shared].astype(int))
        np.add.at(self._votes, cells, 1)
        self._judges_votes = np.equal.outer(judge[shared], np.arange(len(self._categories)))
        self._shared_clusters = scores.clusters[shared]

    def figures(self) -> LabelFigures:
        """Return the judge's kappa less the raters' own, and its figures for each label."""
        gap = _kappa_gap(self._votes, self._judges_votes.astype(float), self._shared_clusters)
        return LabelFigures(kappa_against_raters=gap, labels=self._by_label())

    def _by_label(self) -> dict[str, LabelQuality]:
        """Return the judge's recall and precision for each label, and its kappa for that alone."""
        figures = {}
        for place, label in enumerate(self._categories):
            is_case = self._by_people == place
            is_called = self._by_judge == place
            figures[label] = LabelQuality(
                cases=int(is_case.sum()),
                recall=self._share(is_called, is_case, "no item has this label"),
                precision=self._share(is_case, is_called, "the judge never gave this label"),
                kappa_against_raters=self._kappa_gap_on(place),
            )
        return figures

    def _share(self, hits: Mask, among: Mask, reason_if_none: str) -> Estimate:
        """Estimate the share of hits among some of the items."""
        if not among.any():
            return Estimate.missing(reason_if_none)
        return proportion(hits[among], self._clusters[among])

    def _kappa_gap_on(self, place: int) -> Estimate:
        """Estimate the gap in kappa for telling one label from all the others."""
        votes_for = self._votes[:, place]
        votes = np.column_stack([votes_for, self._votes.sum(axis=1) - votes_for])
        judge_for = self._judges_votes[:, place]
        judges_votes = np.column_stack([judge_for, ~judge_for]).astype(float)
        return _kappa_gap(votes, judges_votes, self._shared_clusters)


def _kappa_gap(votes: Floats, judges_votes: Floats, clusters: Codes) -> Estimate:
    """Estimate the judge's kappa less the raters', with the jackknife's interval.

    Both tables have a row for each item, and count the votes for each label.
    """
    if not len(votes):
        return Estimate.missing(NO_OVERLAP)
    shares = votes / votes.sum(axis=1, keepdims=True)
    rarer_cases = len(votes) - shares.sum(axis=0).max()
    if rarer_cases < 1e-9:
        return Estimate.missing(NO_VARIATION)
    gap = jackknife(partial(_gap_on_rows, votes, judges_votes), clusters, correlation=False)
    if gap.estimate is None or not gap.degrees:
        return gap
    # Agreement on a few cases is not certainty: to miss one would lower kappa by about this much.
    standard_error = max(gap.standard_error, 1 / (2 * rarer_cases))
    return Estimate.from_t(gap.estimate, standard_error, gap.degrees, gap.n)


def _gap_on_rows(votes: Floats, judges_votes: Floats, rows: Mask) -> float:
    """Return the judge's kappa with one rater (Cohen, 1960), less the raters' (Fleiss, 1971).

    Both are about a single rating, so neither gains from being set against a majority.
    """
    votes = votes[rows]
    judges_votes = judges_votes[rows]
    ratings = votes.sum(axis=1, keepdims=True)
    shares = votes / ratings
    label_shares = shares.mean(axis=0)
    raters_by_chance = label_shares @ label_shares
    if raters_by_chance > 1 - 1e-12:
        return np.nan
    raters_agree = (shares * (votes - 1) / (ratings - 1)).sum(axis=1).mean()
    judge_agrees = (shares * judges_votes).sum(axis=1).mean()
    judge_by_chance = label_shares @ judges_votes.mean(axis=0)
    judges_kappa = (judge_agrees - judge_by_chance) / (1 - judge_by_chance)
    raters_kappa = (raters_agree - raters_by_chance) / (1 - raters_by_chance)
    return float(judges_kappa - raters_kappa)
