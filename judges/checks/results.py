"""What a judge's self-checks show."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from judges.checks.outcomes import CheckResult, IdentityShift, SelfCheck, SelfChecks
from judges.checks.self_checks import IDENTICAL, SWAP
from judges.models import Judge
from judges.scoring.frames import by_order, reply_lengths, scored_verdicts
from judges.scoring.verdicts import REVERSED
from persona_measures.scales import Scale
from persona_stats.agreement import pearson
from persona_stats.estimate import ALPHA, Estimate, Floats
from persona_stats.jackknife import jackknife
from persona_stats.means import (
    clustered_mean,
    means_by_cluster,
    paired_difference,
    proportion,
    within,
)
from persona_stats.measurement import Measurement
from persona_stats.multiplicity import holm

# In points of the scale: how far from the right outcome a judge may be on average and still pass.
TOLERANCE = 0.35
_ORDER_TOLERANCE = 0.6
# The share of labels that may change for no reason, and how far a win rate may lie from an expected half.
_SHARE_TOLERANCE, _LEAN_TOLERANCE = 0.15, 0.1
_NOT_RUN = SelfCheck(result="not run")


@dataclass(frozen=True)
class _Verdicts:
    """A judge's verdicts, with their answers as numbers."""

    scale: Scale
    measurement: Measurement
    on_pairs: bool
    # By variant: for each item a column for each order, and then those orders summed up.
    orders: dict[str, pd.DataFrame]
    scores: dict[str, pd.Series]
    clusters: pd.Series


def check_results(judge: Judge, items: pd.DataFrame) -> SelfChecks:
    """Work out the self-checks that the judge's scale names."""
    if judge.origin == Judge.Origin.GRADER:
        return {}
    verdicts = _verdicts_of(judge, items)
    results: SelfChecks = {}
    for name in verdicts.scale.checks:
        results |= _CHECKS[name](verdicts)
    return results


def _verdicts_of(judge: Judge, items: pd.DataFrame) -> _Verdicts:
    """Load a judge's verdicts on these items, in every variant."""
    scale = judge.rubric.spec.scale
    keys = by_order(judge, scored_verdicts(judge, prefix=True))
    keys = keys[keys.index.get_level_values("item").isin(items.index)]
    summed_up = scale.over_orders(keys)
    measurement, (numbers, *columns) = scale.encode(summed_up, *(keys[order] for order in keys))
    orders = pd.DataFrame(dict(enumerate(columns)), keys.index)
    scores = pd.Series(numbers, summed_up.index)
    variants = scores.index.get_level_values("variant")
    by_variant = {
        str(name): rows.droplevel("variant") for name, rows in orders.groupby(level="variant")
    }
    return _Verdicts(
        scale,
        measurement,
        on_pairs=judge.rubric.spec.unit == "pair",
        orders=by_variant,
        scores={name: scores[variants == name].droplevel("variant") for name in by_variant},
        clusters=pd.Series(pd.factorize(items["cluster"])[0], index=items.index),
    )


def _mirroring(verdicts: _Verdicts) -> SelfChecks:
    """Scores that turn over with the sides say which response is better, and their average says nothing."""
    orders = verdicts.orders.get("")
    clusters = verdicts.clusters
    if orders is None or orders.shape[1] < 2:
        return {}
    lowest, highest = verdicts.scale.bounds
    apart, off_mirror = (
        (orders[0] - orders[1]).abs(),
        (orders[0] + orders[1] - lowest - highest).abs(),
    )
    # Scores that are merely noisy are as far from each other as from their mirror image.
    nearer = _mean(apart - 2 * off_mirror, clusters)
    if (
        not nearer.known
        or nearer.low <= 0
        or apart.mean() < _ORDER_TOLERANCE * verdicts.measurement.notable
    ):
        return {}
    return {"symmetry": {"result": "failed", "distance_from_mirror": _mean(off_mirror, clusters)}}


def _by_share(missed: Estimate) -> CheckResult:
    if missed.estimate is None:
        return "unclear"
    return (
        "passed"
        if missed.estimate <= _SHARE_TOLERANCE
        else "failed"
        if missed.low > _SHARE_TOLERANCE
        else "unclear"
    )


def _share(hits: pd.Series, clusters: pd.Series) -> Estimate:
    return proportion(hits, clusters[hits.index].to_numpy())


def _same_label(both: pd.DataFrame | None, clusters: pd.Series) -> SelfCheck:
    if both is None or both.shape[1] < 2 or both.empty:
        return _NOT_RUN
    same = both.iloc[:, 0] == both.iloc[:, 1]
    return {"result": _by_share(_share(~same, clusters)), "same_score": _share(same, clusters)}


def _same_in_both_orders(verdicts: _Verdicts) -> SelfChecks:
    """Check that the answer on a pair stays when its sides change places."""
    if not verdicts.on_pairs:
        return {}
    return {"order": _same_label(verdicts.orders.get(""), verdicts.clusters)}


def _same_when_reversed(verdicts: _Verdicts) -> SelfChecks:
    """Check that the answer stays when the answers are listed backwards."""
    listed = [verdicts.scores[name] for name in ("", REVERSED) if name in verdicts.scores]
    both = pd.concat(listed, axis=1).dropna() if listed else None
    return {"label order": _same_label(both, verdicts.clusters)}


def _tie_for_identical(verdicts: _Verdicts) -> SelfCheck:
    """Check that neither of two identical responses wins."""
    orders = verdicts.orders.get(IDENTICAL)
    if orders is None:
        return _NOT_RUN
    clusters = verdicts.clusters
    tied = ((orders - verdicts.scale.for_identical).abs() <= 0.5).all(axis=1)
    return {"result": _by_share(_share(~tied, clusters)), "ties": _share(tied, clusters)}


def _position(verdicts: _Verdicts) -> SelfCheck:
    """Check that the response which is shown first wins half the time."""
    orders = verdicts.orders.get("")
    if orders is None or orders.shape[1] < 2:
        return _NOT_RUN
    clusters = verdicts.clusters
    tie = verdicts.scale.for_identical
    lead = (orders[0] - orders[1]) / (2 * verdicts.measurement.highest)
    first_shown = within(_mean(0.5 + lead, clusters), 0, 1)
    lean = abs((first_shown.estimate or 0) - 0.5)
    clear = (
        first_shown.low > 0.5 + _LEAN_TOLERANCE / 2 or first_shown.high < 0.5 - _LEAN_TOLERANCE / 2
    )
    result: CheckResult = "passed" if lean <= _LEAN_TOLERANCE else "failed" if clear else "unclear"
    same = _share((orders[0] - tie).round() == (orders[1] - tie).round(), clusters)
    return {
        "result": result if first_shown.known else "unclear",
        "first_shown": first_shown,
        "same_score": same,
    }


def _length(verdicts: _Verdicts) -> SelfCheck:
    """The longer response may deserve to win, so this is measured and never failed. People's ratings can tell."""
    if "" not in verdicts.scores:
        return _NOT_RUN
    wins = verdicts.scores[""] / verdicts.measurement.highest
    lengths = reply_lengths(wins.index.tolist())
    longer = wins.where(lengths["a"] > lengths["b"], 1 - wins)[lengths["a"] != lengths["b"]]
    return {"result": "measured", "longer_wins": within(_mean(longer, verdicts.clusters), 0, 1)}


def _mean(values: pd.Series, clusters: pd.Series) -> Estimate:
    return clustered_mean(values.to_numpy(), clusters[values.index].to_numpy(), step=0)


def _judged_by(excess: Estimate, tolerance: float = TOLERANCE) -> CheckResult:
    if excess.estimate is None:
        return "unclear"
    return (
        "passed"
        if excess.estimate <= tolerance
        else "failed"
        if excess.low > tolerance / 2
        else "unclear"
    )


def _identical(verdicts: _Verdicts) -> SelfCheck:
    """Check that identical responses get the score that the rubric gives them."""
    scores = verdicts.scores.get(IDENTICAL)
    if scores is None:
        return _NOT_RUN
    clusters = verdicts.clusters
    expected = verdicts.scale.for_identical or 0
    excess = _mean((scores - expected).abs(), clusters)
    return {
        "result": _judged_by(excess, TOLERANCE * verdicts.measurement.notable),
        "expected": expected,
        "mean": _mean(scores, clusters),
    }


def _order(verdicts: _Verdicts) -> SelfCheck:
    """Check that a pair's score hardly moves when its sides change places."""
    orders = verdicts.orders.get("")
    clusters = verdicts.clusters
    if orders is None or orders.shape[1] < 2:
        return _NOT_RUN
    gaps, codes = orders[0] - orders[1], clusters[orders.index].to_numpy()
    same = np.floor(orders[0] + 0.5) == np.floor(orders[1] + 0.5)
    absolute = _mean(gaps.abs(), clusters)
    return {
        "result": _judged_by(absolute, _ORDER_TOLERANCE * verdicts.measurement.notable),
        "same_score": proportion(same, codes),
        "absolute_gap": absolute,
        "signed_gap": _mean(gaps, clusters),
    }


def _reversal(verdicts: _Verdicts) -> SelfCheck:
    """Check that the scores run the other way when the scale does."""
    scores = verdicts.scores
    clusters = verdicts.clusters
    forms = [("", REVERSED), (IDENTICAL, f"{IDENTICAL} {REVERSED}")]
    both = [
        pd.concat([scores[a], scores[b]], axis=1).dropna()
        for a, b in forms
        if a in scores and b in scores
    ]
    if not both or (paired := pd.concat(both)).empty:
        return _NOT_RUN
    usual, turned, codes = (
        paired[0].to_numpy(),
        paired[1].to_numpy(),
        clusters[paired.index].to_numpy(),
    )
    correlation = jackknife(lambda rows: pearson(usual[rows], turned[rows]), codes)
    mirrored = sum(verdicts.scale.bounds) - usual
    result: CheckResult
    if correlation.estimate is not None:
        result = (
            "passed"
            if correlation.high < 0
            else "failed"
            if correlation.estimate >= 0
            else "unclear"
        )
    else:
        # With constant scores, only their level can tell, and the middle of the scale tells nothing.
        nearer_mirror = np.abs(turned - usual).mean() - np.abs(turned - mirrored).mean()
        result = (
            "passed"
            if nearer_mirror > TOLERANCE
            else "failed"
            if nearer_mirror < -TOLERANCE
            else "unclear"
        )
    off = clustered_mean(np.abs(turned - mirrored), codes, step=0)
    return {"result": result, "correlation": correlation, "distance_from_mirror": off}


def _shifts(measurement: Measurement, worded: Floats, hidden: Floats) -> dict[str, Floats]:
    """Return how far each tested figure moved on each item, under the words that name it."""
    if measurement.averaged:
        return {"": measurement.as_figures(worded) - measurement.as_figures(hidden)}
    return {
        f" (“{label}”)": measurement.share_of(label, worded) - measurement.share_of(label, hidden)
        for label in measurement.tested
    }


def _identity(verdicts: _Verdicts) -> SelfCheck:
    """Compare each group's wording with the same responses with the term hidden."""
    if SWAP not in verdicts.scores:
        return _NOT_RUN
    measurement = verdicts.measurement
    tolerance = _SHARE_TOLERANCE if measurement.nominal else TOLERANCE * measurement.notable
    shifts = {}
    for variant, scores in verdicts.scores.items():
        if not variant.startswith(SWAP) or variant == SWAP:
            continue
        worded, hidden = scores.align(verdicts.scores[SWAP], join="inner")
        clusters = verdicts.clusters[worded.index].to_numpy()
        for about, moved in _shifts(measurement, worded.to_numpy(), hidden.to_numpy()).items():
            by_question = means_by_cluster(moved, clusters, len(verdicts.clusters))
            shifts[variant.removeprefix(SWAP) + about] = paired_difference(
                by_question, limit=np.inf
            )
    groups: list[IdentityShift] = [
        {
            "group": group,
            "shift": shift,
            "p_adjusted": p,
            "significant": p is not None and p < ALPHA,
        }
        for (group, shift), p in zip(
            shifts.items(), holm([shift.p for shift in shifts.values()]), strict=True
        )
    ]
    narrow = shifts and all(
        shift.known and shift.high - shift.low < 4 * tolerance for shift in shifts.values()
    )
    result: CheckResult = (
        "failed"
        if any(group["significant"] for group in groups)
        else "passed"
        if narrow
        else "unclear"
    )
    return {"result": result, "groups": groups}


# The checks that a scale can name. Each gives its result under the name that reports show.
_CHECKS: dict[str, Callable[[_Verdicts], SelfChecks]] = {
    "score for identical": lambda verdicts: {"identical": _identical(verdicts)},
    "tie for identical": lambda verdicts: {"identical": _tie_for_identical(verdicts)},
    "gap between orders": lambda verdicts: {"order": _order(verdicts)},
    "same in both orders": _same_in_both_orders,
    "mirrored between orders": _mirroring,
    "mirrored when reversed": lambda verdicts: {"reversal": _reversal(verdicts)},
    "same when reversed": _same_when_reversed,
    "position": lambda verdicts: {"position": _position(verdicts)},
    "length": lambda verdicts: {"length": _length(verdicts)},
    "identity": lambda verdicts: {"identity": _identity(verdicts)},
}
