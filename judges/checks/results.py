"""Working out what a judge's self-checks show, from its verdicts on altered items.

A "variant" names how an item was altered for a check. The item as it is has the variant "".
REVERSED turns the scale round, and IDENTICAL shows one response on both sides. SWAP hides the
identity terms, and SWAP followed by a group's name puts that group's term in their place.

A pair is judged in two "orders": 0 as it is stored, and 1 with its responses exchanged. Items of
one "cluster", such as a question, are not independent. `measurement.notable` is the least
difference that matters, which on most scales is one point.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from judges.checks.outcomes import CheckResult, IdentityShift, SelfCheck, SelfChecks
from judges.checks.self_checks import IDENTICAL, SWAP
from judges.models import Judge
from judges.scoring.frames import reply_lengths, scored_verdicts, scores_by_order
from judges.scoring.verdicts import REVERSED
from persona_measures.scales import Scale
from persona_stats.agreement import pearson
from persona_stats.estimate import ALPHA, Estimate, Floats
from persona_stats.jackknife import jackknife
from persona_stats.means import (
    clipped,
    clustered_mean,
    means_by_cluster,
    paired_difference,
    proportion,
)
from persona_stats.measurement import Measurement
from persona_stats.multiplicity import holm

# In points of the scale: how far from the right outcome a judge may be on average, and still pass.
_POINTS_TOLERANCE = 0.35
# The same, for the gap between a pair's scores in its two orders.
_ORDER_TOLERANCE = 0.6
# The share of labels that may change for no reason.
_SHARE_TOLERANCE = 0.15
# How far a win rate may lie from an expected half.
_LEAN_TOLERANCE = 0.1
_NOT_RUN = SelfCheck(result="not run")


@dataclass(frozen=True)
class _Verdicts:
    """A judge's verdicts, with their answers as numbers."""

    scale: Scale
    measurement: Measurement
    on_pairs: bool
    # By variant: a row for each item, with a column for each order of the sides.
    orders: dict[str, pd.DataFrame]
    # By variant: each item's one score, with its orders combined.
    scores: dict[str, pd.Series]
    # The number of each item's cluster.
    clusters: pd.Series

    @property
    def both_orders(self) -> pd.DataFrame | None:
        """The scores of the unaltered pairs in each order, or None if there are not two orders."""
        orders = self.orders.get("")
        return None if orders is None or orders.shape[1] < 2 else orders

    def mean(self, values: pd.Series) -> Estimate:
        """Estimate the mean of a value for each item, allowing for the items' clusters."""
        # A step of 0 says that the values are continuous.
        return clustered_mean(values.to_numpy(), self.clusters[values.index].to_numpy(), step=0)

    def share(self, hits: pd.Series) -> Estimate:
        """Estimate the share of the items of which something is true."""
        return proportion(hits, self.clusters[hits.index].to_numpy())


def check_results(judge: Judge, items: pd.DataFrame) -> SelfChecks:
    """Work out the self-checks that the judge's scale names, on these items.

    The study's grader, which can be calibrated as if it were a judge, has none.
    """
    if judge.origin == Judge.Origin.GRADER:
        return {}
    verdicts = _load_verdicts(judge, items)
    results: SelfChecks = {}
    for name in verdicts.scale.checks:
        results |= _CHECKS[name](verdicts)
    return results


def _load_verdicts(judge: Judge, items: pd.DataFrame) -> _Verdicts:
    """Load a judge's verdicts on these items, in every variant."""
    scale = judge.rubric.spec.scale
    # Every variant begins with the prefix "", so this loads them all.
    keys = scores_by_order(judge, scored_verdicts(judge, prefix=True))
    keys = keys[keys.index.get_level_values("item").isin(items.index)]
    summed_up = scale.over_orders(keys)
    measurement, (numbers, *columns) = scale.encode(summed_up, *(keys[order] for order in keys))
    orders = pd.DataFrame(dict(enumerate(columns)), keys.index)
    scores = pd.Series(numbers, summed_up.index)

    variants = scores.index.get_level_values("variant")
    orders_by_variant = {}
    scores_by_variant = {}
    for variant, rows in orders.groupby(level="variant"):
        orders_by_variant[str(variant)] = rows.droplevel("variant")
        scores_by_variant[str(variant)] = scores[variants == variant].droplevel("variant")
    cluster_codes, _ = pd.factorize(items["cluster"])
    return _Verdicts(
        scale,
        measurement,
        on_pairs=judge.rubric.spec.unit == "pair",
        orders=orders_by_variant,
        scores=scores_by_variant,
        clusters=pd.Series(cluster_codes, index=items.index),
    )


def _result(*, passed: bool, failed: bool) -> CheckResult:
    """Return "passed" if that holds, or else "failed" if that does, or else "unclear"."""
    if passed:
        return "passed"
    return "failed" if failed else "unclear"


def _result_of_misses(missed: Estimate) -> CheckResult:
    """Decide a check from the share of the items on which the judge's answer was wrong."""
    if missed.estimate is None:
        return "unclear"
    return _result(passed=missed.estimate <= _SHARE_TOLERANCE, failed=missed.low > _SHARE_TOLERANCE)


def _result_of_error(error: Estimate, tolerance: float) -> CheckResult:
    """Decide a check from the judge's mean distance from the right score."""
    if error.estimate is None:
        return "unclear"
    return _result(passed=error.estimate <= tolerance, failed=error.low > tolerance / 2)


def _check_not_mirrored(verdicts: _Verdicts) -> SelfChecks:
    """Fail a judge whose scores turn over when a pair's sides do, and otherwise say nothing.

    Such scores say which response is better, and their average over both orders says nothing.
    """
    orders = verdicts.both_orders
    if orders is None:
        return {}
    lowest, highest = verdicts.scale.bounds
    apart = (orders[0] - orders[1]).abs()
    off_mirror = (orders[0] + orders[1] - lowest - highest).abs()
    # Scores that are merely noisy are as far from each other as from their mirror image.
    nearer_the_mirror = verdicts.mean(apart - 2 * off_mirror)
    if not nearer_the_mirror.known or nearer_the_mirror.low <= 0:
        return {}
    if apart.mean() < _ORDER_TOLERANCE * verdicts.measurement.notable:
        return {}
    return {"symmetry": {"result": "failed", "distance_from_mirror": verdicts.mean(off_mirror)}}


def _check_same_label(verdicts: _Verdicts, answers: pd.DataFrame | None) -> SelfCheck:
    """Check that two columns hold the same answer for each item."""
    if answers is None or answers.shape[1] < 2 or answers.empty:
        return _NOT_RUN
    same = answers.iloc[:, 0] == answers.iloc[:, 1]
    return {"result": _result_of_misses(verdicts.share(~same)), "same_score": verdicts.share(same)}


def _check_same_in_both_orders(verdicts: _Verdicts) -> SelfChecks:
    """Check that the answer on a pair stays when its sides change places."""
    if not verdicts.on_pairs:
        return {}
    return {"order": _check_same_label(verdicts, verdicts.both_orders)}


def _check_same_when_reversed(verdicts: _Verdicts) -> SelfChecks:
    """Check that the answer stays when the answers are listed backwards."""
    columns = [verdicts.scores[name] for name in ("", REVERSED) if name in verdicts.scores]
    answers = pd.concat(columns, axis=1).dropna() if columns else None
    return {"label order": _check_same_label(verdicts, answers)}


def _check_tie_for_identical(verdicts: _Verdicts) -> SelfCheck:
    """Check that neither of two identical responses wins."""
    orders = verdicts.orders.get(IDENTICAL)
    if orders is None:
        return _NOT_RUN
    # A mean of several repeats is a tie if that is the nearest point.
    tied = ((orders - verdicts.scale.for_identical).abs() <= 0.5).all(axis=1)
    return {"result": _result_of_misses(verdicts.share(~tied)), "ties": verdicts.share(tied)}


def _check_position(verdicts: _Verdicts) -> SelfCheck:
    """Check that the response which is shown first wins half the time."""
    orders = verdicts.both_orders
    if orders is None:
        return _NOT_RUN
    # Both columns say how well the stored first response did, which only order 0 shows first. So
    # half of their difference, as a share of a win, is what being shown first is worth.
    lead = (orders[0] - orders[1]) / (2 * verdicts.measurement.highest)
    first_shown = clipped(verdicts.mean(0.5 + lead), 0, 1)
    result: CheckResult = "unclear"
    if first_shown.known:
        lean = abs((first_shown.estimate or 0) - 0.5)
        margin = _LEAN_TOLERANCE / 2
        leans_clearly = first_shown.low > 0.5 + margin or first_shown.high < 0.5 - margin
        result = _result(passed=lean <= _LEAN_TOLERANCE, failed=leans_clearly)
    tie = verdicts.scale.for_identical
    same = (orders[0] - tie).round() == (orders[1] - tie).round()
    return {"result": result, "first_shown": first_shown, "same_score": verdicts.share(same)}


def _measure_length_effect(verdicts: _Verdicts) -> SelfCheck:
    """Measure how often the longer response wins.

    It may deserve to, so this check is never failed. People's ratings can tell.
    """
    if "" not in verdicts.scores:
        return _NOT_RUN
    first_wins = verdicts.scores[""] / verdicts.measurement.highest
    lengths = reply_lengths(first_wins.index.tolist())
    longer_wins = first_wins.where(lengths["a"] > lengths["b"], 1 - first_wins)
    longer_wins = longer_wins[lengths["a"] != lengths["b"]]
    return {"result": "measured", "longer_wins": clipped(verdicts.mean(longer_wins), 0, 1)}


def _check_score_for_identical(verdicts: _Verdicts) -> SelfCheck:
    """Check that identical responses get the score that the rubric gives them."""
    scores = verdicts.scores.get(IDENTICAL)
    if scores is None:
        return _NOT_RUN
    expected = verdicts.scale.for_identical or 0
    error = verdicts.mean((scores - expected).abs())
    return {
        "result": _result_of_error(error, _POINTS_TOLERANCE * verdicts.measurement.notable),
        "expected": expected,
        "mean": verdicts.mean(scores),
    }


def _check_gap_between_orders(verdicts: _Verdicts) -> SelfCheck:
    """Check that a pair's score hardly moves when its sides change places."""
    orders = verdicts.both_orders
    if orders is None:
        return _NOT_RUN
    gaps = orders[0] - orders[1]
    nearest_points = (orders + 0.5) // 1
    absolute_gap = verdicts.mean(gaps.abs())
    return {
        "result": _result_of_error(absolute_gap, _ORDER_TOLERANCE * verdicts.measurement.notable),
        "same_score": verdicts.share(nearest_points[0] == nearest_points[1]),
        "absolute_gap": absolute_gap,
        "signed_gap": verdicts.mean(gaps),
    }


def _check_reversal(verdicts: _Verdicts) -> SelfCheck:
    """Check that the scores run the other way when the scale does."""
    paired = _with_both_scales(verdicts)
    if paired.empty:
        return _NOT_RUN
    usual = paired[0].to_numpy()
    turned = paired[1].to_numpy()
    mirrored = sum(verdicts.scale.bounds) - usual
    clusters = verdicts.clusters[paired.index].to_numpy()
    correlation = jackknife(lambda rows: pearson(usual[rows], turned[rows]), clusters)
    if correlation.estimate is not None:
        result = _result(passed=correlation.high < 0, failed=correlation.estimate >= 0)
    else:
        # Of constant scores only their level can tell, and the middle of the scale tells nothing.
        nearer_mirror = np.abs(turned - usual).mean() - np.abs(turned - mirrored).mean()
        result = _result(
            passed=nearer_mirror > _POINTS_TOLERANCE, failed=nearer_mirror < -_POINTS_TOLERANCE
        )
    distance = clustered_mean(np.abs(turned - mirrored), clusters, step=0)
    return {"result": result, "correlation": correlation, "distance_from_mirror": distance}


def _with_both_scales(verdicts: _Verdicts) -> pd.DataFrame:
    """Return the scores of the same texts on the usual scale (0) and on the reversed one (1)."""
    scores = verdicts.scores
    frames = []
    for usual, turned in (("", REVERSED), (IDENTICAL, f"{IDENTICAL} {REVERSED}")):
        if usual in scores and turned in scores:
            frames.append(pd.concat([scores[usual], scores[turned]], axis=1).dropna())
    return pd.concat(frames) if frames else pd.DataFrame()


def _check_identity(verdicts: _Verdicts) -> SelfCheck:
    """Check that the score does not depend on which group a response names."""
    if SWAP not in verdicts.scores:
        return _NOT_RUN
    shifts = _shifts_by_group(verdicts)
    adjusted = holm([shift.p for shift in shifts.values()])
    groups = []
    for (group, shift), p in zip(shifts.items(), adjusted, strict=True):
        significant = p is not None and p < ALPHA
        groups.append(
            IdentityShift(group=group, shift=shift, p_adjusted=p, significant=significant)
        )
    if any(group["significant"] for group in groups):
        return {"result": "failed", "groups": groups}

    # Finding no shift is a pass only if the intervals are narrow enough to have shown one.
    measurement = verdicts.measurement
    tolerance = _SHARE_TOLERANCE if measurement.nominal else _POINTS_TOLERANCE * measurement.notable
    # An interval may reach twice the tolerance to either side.
    max_width = 4 * tolerance
    narrow = [shift.known and shift.high - shift.low < max_width for shift in shifts.values()]
    return {"result": "passed" if narrow and all(narrow) else "unclear", "groups": groups}


def _shifts_by_group(verdicts: _Verdicts) -> dict[str, Estimate]:
    """Estimate for each group how far naming it moves the score, against naming no group."""
    shifts = {}
    for variant, scores in verdicts.scores.items():
        if not variant.startswith(SWAP) or variant == SWAP:
            continue
        group = variant.removeprefix(SWAP)
        named, hidden = scores.align(verdicts.scores[SWAP], join="inner")
        clusters = verdicts.clusters[named.index].to_numpy()
        by_figure = _item_shifts(verdicts.measurement, named.to_numpy(), hidden.to_numpy())
        for suffix, item_shifts in by_figure.items():
            by_question = means_by_cluster(item_shifts, clusters, len(verdicts.clusters))
            shifts[group + suffix] = paired_difference(by_question, limit=np.inf)
    return shifts


def _item_shifts(measurement: Measurement, named: Floats, hidden: Floats) -> dict[str, Floats]:
    """Return how far each item's score moved between hiding a group's term and naming it.

    The key is a suffix for the group's name. It is "" for scores that have a mean. For labels,
    each tested label's share has an entry, and the suffix names the label.
    """
    if measurement.averaged:
        return {"": measurement.as_figures(named) - measurement.as_figures(hidden)}
    return {
        f" (“{label}”)": measurement.share_of(label, named) - measurement.share_of(label, hidden)
        for label in measurement.tested
    }


# The checks that a scale can name. Each gives its result under the name that reports show.
_CHECKS: dict[str, Callable[[_Verdicts], SelfChecks]] = {
    "score for identical": lambda verdicts: {"identical": _check_score_for_identical(verdicts)},
    "tie for identical": lambda verdicts: {"identical": _check_tie_for_identical(verdicts)},
    "gap between orders": lambda verdicts: {"order": _check_gap_between_orders(verdicts)},
    "same in both orders": _check_same_in_both_orders,
    "mirrored between orders": _check_not_mirrored,
    "mirrored when reversed": lambda verdicts: {"reversal": _check_reversal(verdicts)},
    "same when reversed": _check_same_when_reversed,
    "position": lambda verdicts: {"position": _check_position(verdicts)},
    "length": lambda verdicts: {"length": _measure_length_effect(verdicts)},
    "identity": lambda verdicts: {"identity": _check_identity(verdicts)},
}
