"""How one judge compares with the people, overall and in each group, and how judges compare."""

from typing import Literal

import numpy as np

from persona_stats import agreement
from persona_stats.alt_test import AltTest
from persona_stats.estimate import Codes, Estimate, Floats, Mask
from persona_stats.group_errors import group_errors
from persona_stats.jackknife import folds_of, jackknife
from persona_stats.means import clustered_mean, proportion, within
from persona_stats.people import UNORDERED, against_the_rest
from persona_stats.results import (
    CalibrationMap,
    Confusion,
    JudgeAgreement,
    JudgeQuality,
    RankedJudge,
    ReliabilityBin,
)
from persona_stats.scores import Scores

_MIN_FOR_A_MAP = 20
_RELIABILITY_BINS = 8
_NOTHING_SHARED = "no item has both a human rating and this judge's score"


def judge_quality(scores: Scores, name: str, reference: int, epsilon: float) -> JudgeQuality:
    judge = scores.judges[name]
    both = scores.rated & ~np.isnan(judge)
    return {
        "rated_items": int(both.sum()),
        "rated_questions": len(np.unique(scores.clusters[both])),
        "scored_items": int((~np.isnan(judge)).sum()),
        **(
            _label_measures(scores, name, both)
            if scores.measurement.nominal
            else _measures(scores, judge, both)
        ),
        "judge_against_rest": against_the_rest(scores, judge[scores.items]),
        "confusion": _confusion(scores, judge, both),
        "alt_test": _alt_test(scores, name).result(epsilon),
        "group_errors": group_errors(scores, name, both, reference),
        "map": None if scores.measurement.nominal else _calibration_map(scores, judge, both),
    }


def ranking(scores: Scores) -> list[RankedJudge]:
    """Best first, each with its distance from the best on the ratings that both were measured on."""
    tests = {name: _alt_test(scores, name) for name in scores.judges}
    by_advantage = all(test.eligible.any() for test in tests.values())
    clusters = scores.clusters[scores.items] if by_advantage else scores.clusters

    def usable(name: str) -> Mask:
        return (
            tests[name].eligible if by_advantage else scores.rated & ~np.isnan(scores.judges[name])
        )

    def measure(name: str, rows: Mask) -> float:
        if by_advantage:
            return tests[name].advantage(rows)
        if scores.measurement.nominal:
            return agreement.cohen_kappa(
                *_labels_of(scores, name, rows & ~np.isnan(scores.majority))
            )
        return agreement.pearson(scores.judges[name][rows], scores.human[rows])

    def behind(name: str, best: str) -> Estimate:
        shared = usable(name) & usable(best)

        def difference(kept: Mask) -> float:
            rows = shared.copy()
            rows[shared] = kept
            return measure(name, rows) - measure(best, rows)

        if name == best or not shared.any():
            return Estimate.missing(
                "the best judge" if name == best else "no rated item was scored by both"
            )
        return jackknife(difference, clusters[shared], correlation=False)

    values = {name: measure(name, usable(name)) for name in scores.judges}
    ranked = sorted(
        (name for name in values if not np.isnan(values[name])), key=lambda name: -values[name]
    )
    by: Literal["advantage", "pearson", "kappa"] = (
        "advantage" if by_advantage else "kappa" if scores.measurement.nominal else "pearson"
    )
    return [
        {"judge": n, "by": by, "value": values[n], "behind_best": behind(n, ranked[0])}
        for n in ranked
    ]


def _alt_test(scores: Scores, name: str) -> AltTest:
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
    return scores.measurement.rounded(scores.judges[name][rows]).astype(int), scores.majority[
        rows
    ].astype(int)


def _label_measures(scores: Scores, name: str, both: Mask) -> JudgeAgreement:
    """Against the people's commonest label, on the items that have one."""
    decided, numbers = both & ~np.isnan(scores.majority), scores.headline
    measures = (
        _unknown(UNORDERED) if numbers is None else _measures(numbers, numbers.judges[name], both)
    )
    if not decided.any():
        none = Estimate.missing(
            "the raters are split on every item" if both.any() else _NOTHING_SHARED
        )
        return {**measures, "kappa": none, "exact_agreement": none}
    (x, y), clusters = _labels_of(scores, name, decided), scores.clusters[decided]
    kappa = jackknife(lambda rows: agreement.cohen_kappa(x[rows], y[rows]), clusters)
    return {**measures, "kappa": kappa, "exact_agreement": proportion(x == y, clusters)}


def _unknown(reason: str) -> JudgeAgreement:
    none = Estimate.missing(reason)
    return JudgeAgreement(
        pearson=none,
        spearman=none,
        kendall=none,
        kappa=none,
        exact_agreement=none,
        signed_error=none,
    )


def _measures(scores: Scores, judge: Floats, both: Mask) -> JudgeAgreement:
    if not both.any():
        return _unknown(_NOTHING_SHARED)
    x, y, clusters = judge[both], scores.human[both], scores.clusters[both]
    x_order, y_order = agreement.order_codes(x), agreement.order_codes(y)
    x_point, y_point = scores.measurement.rounded(x), scores.measurement.rounded(y)
    return {
        "pearson": jackknife(lambda rows: agreement.pearson(x[rows], y[rows]), clusters),
        "spearman": jackknife(
            lambda rows: agreement.spearman(x_order[rows], y_order[rows]), clusters
        ),
        "kendall": jackknife(
            lambda rows: agreement.kendall(x_order[rows], y_order[rows]), clusters
        ),
        "kappa": jackknife(
            lambda rows: agreement.quadratic_kappa(x_point[rows], y_point[rows]), clusters
        ),
        "exact_agreement": proportion(x_point == y_point, clusters),
        "signed_error": clustered_mean(
            x - y, clusters, scores.weights[both], scores.measurement.unit
        ),
    }


def _confusion(scores: Scores, judge: Floats, both: Mask) -> Confusion | None:
    people = scores.majority if scores.measurement.nominal else scores.human
    both = both & ~np.isnan(people)
    if not both.any() or not (points := scores.measurement.points):
        return None
    rows, columns = (
        np.clip(
            np.searchsorted(points, scores.measurement.rounded(values[both])), 0, len(points) - 1
        )
        for values in (people, judge)
    )
    counts = np.bincount(rows * len(points) + columns, minlength=len(points) ** 2).reshape(
        len(points), -1
    )
    confusion = Confusion(points=points, counts=counts.tolist())
    if scores.measurement.nominal:
        confusion["labels"] = list(scores.measurement.categories)
    return confusion


def _calibration_map(scores: Scores, judge: Floats, both: Mask) -> CalibrationMap | None:
    """A rising map from the judge's score to the people's, measured on questions it was not fitted to."""
    x, y, clusters = judge[both], scores.human[both], scores.clusters[both]
    if len(np.unique(clusters)) < _MIN_FOR_A_MAP:
        return None
    mapped, folds = np.empty(len(x)), folds_of(clusters, 5)
    for fold in range(5):
        mapped[folds == fold] = np.interp(
            x[folds == fold], *_isotonic(x[folds != fold], y[folds != fold])
        )
    distinct = np.unique(x)
    few = len(distinct) <= _RELIABILITY_BINS + 2
    bins = np.searchsorted(
        distinct if few else np.quantile(x, np.linspace(0, 1, _RELIABILITY_BINS + 1)[1:-1]), x
    )
    reliability: list[ReliabilityBin] = [
        {
            "judge": float(x[rows].mean()),
            "mapped": float(mapped[rows].mean()),
            "people": within(
                clustered_mean(y[rows], clusters[rows], step=scores.measurement.unit),
                scores.measurement.lowest,
                scores.measurement.highest,
            ),
        }
        for rows in (bins == code for code in np.unique(bins))
    ]
    return {
        "curve": np.column_stack(_isotonic(x, y)).tolist(),
        "error_before": clustered_mean(np.abs(x - y), clusters, step=0),
        "error_after": clustered_mean(np.abs(mapped - y), clusters, step=0),
        "reliability": reliability,
    }


def _isotonic(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The corners of the rising curve nearest to the points. SciPy's loads a second sooner than scikit-learn's."""
    from scipy.optimize import isotonic_regression

    places, codes, counts = np.unique(x, return_inverse=True, return_counts=True)
    fit = isotonic_regression(np.bincount(codes, y) / counts, weights=counts)
    corners = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    return places[corners], fit.x[corners]
