"""How one judge compares with the people, and how judges rank by that.

Throughout, `name` is a judge's, and `both` marks the items that have a rating and its score.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from persona_stats import agreement
from persona_stats.alt_test import AltTest
from persona_stats.calibration_map import calibration_map
from persona_stats.estimate import Codes, Estimate, Floats, Mask
from persona_stats.group_errors import group_errors
from persona_stats.jackknife import jackknife
from persona_stats.label_quality import LabelComparison
from persona_stats.means import clustered_mean, proportion
from persona_stats.people import UNORDERED, against_the_rest
from persona_stats.results import Confusion, JudgeAgreement, JudgeQuality, LabelFigures, RankedJudge
from persona_stats.scores import Scores

_NOTHING_SHARED = "no item has both a human rating and this judge's score"


def judge_quality(scores: Scores, name: str, reference: int, epsilon: float) -> JudgeQuality:
    """Measure a judge against the people: its agreement, its alt-test and its errors by group.

    The alt-test asks whether the judge could stand in for a rater, and `epsilon` is the lead that
    it allows the rater. `reference` is the group that the others' errors are set against.
    """
    judge = scores.judges[name]
    both = scores.rated & ~np.isnan(judge)
    if scores.measurement.nominal:
        coefficients = _agreement_on_labels(scores, name, both)
        on_labels = LabelComparison(scores, name).figures()
        score_map = None
    else:
        coefficients = _agreement_on_numbers(scores, judge, both)
        on_labels = LabelFigures()
        score_map = calibration_map(
            judge[both], scores.human[both], scores.clusters[both], scores.measurement
        )
    return {
        "rated_items": int(both.sum()),
        "rated_questions": len(np.unique(scores.clusters[both])),
        "scored_items": int((~np.isnan(judge)).sum()),
        **coefficients,
        **on_labels,
        "judge_against_rest": against_the_rest(scores, judge[scores.items]),
        "confusion": _confusion(scores, judge, both),
        "alt_test": _alt_test(scores, name).result(epsilon),
        "group_errors": group_errors(scores, name, both, reference),
        "map": score_map,
    }


def ranking(scores: Scores) -> list[RankedJudge]:
    """Rank the judges, best first, each with its distance from the best."""
    yardstick = _Yardstick(scores)
    values = {name: yardstick.value(name, yardstick.usable(name)) for name in scores.judges}
    ranked = [name for name, value in values.items() if not np.isnan(value)]
    ranked.sort(key=lambda name: -values[name])
    return [
        RankedJudge(
            judge=name,
            by=yardstick.statistic,
            value=values[name],
            behind_best=yardstick.behind(name, ranked[0]),
        )
        for name in ranked
    ]


class _Yardstick:
    """The statistic by which judges are ranked.

    It is the alt-test's advantage if every judge has one, and its rows are then ratings. Otherwise
    it is Cohen's kappa or Pearson's r, and its rows are items.
    """

    def __init__(self, scores: Scores) -> None:
        self._scores = scores
        self._alt_tests = {name: _alt_test(scores, name) for name in scores.judges}
        self.statistic: Literal["advantage", "pearson", "kappa"]
        if all(test.eligible.any() for test in self._alt_tests.values()):
            self.statistic = "advantage"
            self._clusters = scores.clusters[scores.items]
        else:
            self.statistic = "kappa" if scores.measurement.nominal else "pearson"
            self._clusters = scores.clusters

    def usable(self, name: str) -> Mask:
        """Return the rows on which a judge can be measured."""
        if self.statistic == "advantage":
            return self._alt_tests[name].eligible
        return self._scores.rated & ~np.isnan(self._scores.judges[name])

    def value(self, name: str, rows: Mask) -> float:
        """Return a judge's statistic on these rows."""
        scores = self._scores
        if self.statistic == "advantage":
            return self._alt_tests[name].advantage(rows)
        if self.statistic == "kappa":
            decided = rows & ~np.isnan(scores.majority)
            return agreement.cohen_kappa(*_labels_of(scores, name, decided))
        return agreement.pearson(scores.judges[name][rows], scores.human[rows])

    def behind(self, name: str, best: str) -> Estimate:
        """Estimate a judge's statistic less the best one's, by the jackknife on shared rows."""
        if name == best:
            return Estimate.missing("the best judge")
        shared = self.usable(name) & self.usable(best)
        if not shared.any():
            return Estimate.missing("no rated item was scored by both")

        def difference(kept: Mask) -> float:
            rows = shared.copy()
            rows[shared] = kept
            return self.value(name, rows) - self.value(best, rows)

        return jackknife(difference, self._clusters[shared], correlation=False)


def _alt_test(scores: Scores, name: str) -> AltTest:
    """Set up the alternative annotator test for a judge."""
    # Unrounded, a judge would lose every tie with a person.
    judge = scores.measurement.rounded(scores.judges[name])
    clusters = scores.clusters[scores.items] if scores.sampling.turns else None
    return AltTest(
        scores.items,
        scores.raters,
        scores.values,
        judge,
        nominal=scores.measurement.nominal,
        clusters=clusters,
    )


def _labels_of(scores: Scores, name: str, rows: Mask) -> tuple[Codes, Codes]:
    """Return the judge's label and the people's commonest label for these items."""
    by_judge = scores.measurement.rounded(scores.judges[name][rows])
    return by_judge.astype(int), scores.majority[rows].astype(int)


def _agreement_on_labels(scores: Scores, name: str, both: Mask) -> JudgeAgreement:
    """Measure a judge against the people's commonest label, on the items that have one.

    There are correlations only if the labels can also be read as numbers.
    """
    as_numbers = scores.headline
    if as_numbers is None:
        coefficients = _no_agreement(UNORDERED)
    else:
        coefficients = _agreement_on_numbers(as_numbers, as_numbers.judges[name], both)

    decided = both & ~np.isnan(scores.majority)
    if not decided.any():
        reason = "the raters are split on every item" if both.any() else _NOTHING_SHARED
        missing = Estimate.missing(reason)
        return {**coefficients, "kappa": missing, "exact_agreement": missing}
    by_judge, by_people = _labels_of(scores, name, decided)
    clusters = scores.clusters[decided]
    return {
        **coefficients,
        "kappa": _jackknifed(agreement.cohen_kappa, by_judge, by_people, clusters),
        "exact_agreement": proportion(by_judge == by_people, clusters),
    }


def _no_agreement(reason: str) -> JudgeAgreement:
    """Return every coefficient as missing, for this reason."""
    missing = Estimate.missing(reason)
    return JudgeAgreement(
        pearson=missing,
        spearman=missing,
        kendall=missing,
        kappa=missing,
        exact_agreement=missing,
        signed_error=missing,
    )


def _agreement_on_numbers(scores: Scores, judge: Floats, both: Mask) -> JudgeAgreement:
    """Measure a judge against each item's mean rating."""
    if not both.any():
        return _no_agreement(_NOTHING_SHARED)
    measurement = scores.measurement
    clusters = scores.clusters[both]
    by_judge = judge[both]
    by_people = scores.human[both]
    judge_order = agreement.order_codes(by_judge)
    people_order = agreement.order_codes(by_people)
    judge_points = measurement.rounded(by_judge)
    people_points = measurement.rounded(by_people)
    errors = by_judge - by_people
    return {
        "pearson": _jackknifed(agreement.pearson, by_judge, by_people, clusters),
        "spearman": _jackknifed(agreement.spearman, judge_order, people_order, clusters),
        "kendall": _jackknifed(agreement.kendall, judge_order, people_order, clusters),
        "kappa": _jackknifed(agreement.quadratic_kappa, judge_points, people_points, clusters),
        "exact_agreement": proportion(judge_points == people_points, clusters),
        "signed_error": clustered_mean(errors, clusters, scores.weights[both], measurement.unit),
    }


def _jackknifed(
    coefficient: Callable[[Any, Any], float], x: Floats | Codes, y: Floats | Codes, clusters: Codes
) -> Estimate:
    """Estimate a coefficient between two sets of scores, with the jackknife's interval."""
    return jackknife(lambda rows: coefficient(x[rows], y[rows]), clusters)


def _confusion(scores: Scores, judge: Floats, both: Mask) -> Confusion | None:
    """Tabulate the people's score against the judge's. None if the scale has too many points."""
    measurement = scores.measurement
    people = scores.majority if measurement.nominal else scores.human
    both = both & ~np.isnan(people)
    points = measurement.points
    if not both.any() or not points:
        return None

    def places_of(values: Floats) -> Codes:
        places = np.searchsorted(points, measurement.rounded(values[both]))
        return np.asarray(np.clip(places, 0, len(points) - 1))

    cells = places_of(people) * len(points) + places_of(judge)
    counts = np.bincount(cells, minlength=len(points) ** 2).reshape(len(points), -1)
    confusion = Confusion(points=points, counts=counts.tolist())
    if measurement.nominal:
        confusion["labels"] = list(measurement.categories)
    return confusion
