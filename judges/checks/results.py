"""What a judge's self-checks show."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from judges.checks.outcomes import CheckResult, IdentityShift, SelfCheck, SelfChecks
from judges.checks.self_checks import IDENTICAL, SWAP
from judges.models import Judge
from judges.scoring.frames import by_order, over_orders, reply_lengths, scored_verdicts
from judges.scoring.verdicts import REVERSED
from persona_measures.rubrics.spec import TIE
from persona_stats.agreement import pearson
from persona_stats.estimate import ALPHA, Estimate
from persona_stats.jackknife import jackknife
from persona_stats.means import (
    clustered_mean,
    means_by_cluster,
    paired_difference,
    proportion,
    within,
)
from persona_stats.multiplicity import holm
from persona_stats.scores import Scale

# In points of the scale: how far from the right outcome a judge may be on average and still pass.
TOLERANCE = 0.35
_ORDER_TOLERANCE = 0.6
# The share of labels that may change for no reason, and how far a win rate may lie from an expected half.
_SHARE_TOLERANCE, _LEAN_TOLERANCE = 0.15, 0.1
_NOT_RUN = SelfCheck(result="not run")


def check_results(judge: Judge, items: pd.DataFrame) -> SelfChecks:
    if judge.origin == Judge.Origin.GRADER:
        return {}
    criterion, orders = (
        judge.rubric.spec.criterion,
        by_order(judge, scored_verdicts(judge, prefix=True)),
    )
    orders = orders[orders.index.get_level_values("item").isin(items.index)]
    clusters = pd.Series(pd.factorize(items["cluster"])[0], index=items.index)
    variants = {
        str(name): rows.droplevel("variant") for name, rows in orders.groupby(level="variant")
    }
    scores = {name: over_orders(judge, rows) for name, rows in variants.items()}
    if criterion.preference:
        wins = {name: own / 2 for name, own in scores.items()}
        return {
            "identical": _tie_for_identical(variants.get(IDENTICAL), clusters),
            "position": _position(variants.get(""), clusters),
            "length": _length(wins.get(""), clusters),
            "identity": _identity(wins, clusters, _SHARE_TOLERANCE),
        }
    if criterion.labels:
        both_orders, listed = (
            variants.get(""),
            [scores[name] for name in ("", REVERSED) if name in scores],
        )
        checks = (
            {"order": _same_label(both_orders, clusters)}
            if judge.rubric.spec.unit == "pair"
            else {}
        )
        checks["label order"] = _same_label(
            pd.concat(listed, axis=1).dropna() if listed else None, clusters
        )
        return checks | {"identity": _identity(scores, clusters, _SHARE_TOLERANCE, criterion.words)}
    unit = Scale(criterion.points[0], criterion.points[-1]).notable
    return {
        "identical": _identical(judge, scores.get(IDENTICAL), clusters, unit),
        "order": _order(variants.get(""), clusters, unit),
        "reversal": _reversal(judge, scores, clusters),
        "identity": _identity(scores, clusters, TOLERANCE * unit),
    } | _mirroring(judge, variants.get(""), clusters, unit)


def _mirroring(
    judge: Judge, orders: pd.DataFrame | None, clusters: pd.Series, unit: float
) -> SelfChecks:
    """Scores that turn over with the sides say which response is better, and their average says nothing."""
    if orders is None or orders.shape[1] < 2:
        return {}
    points = judge.rubric.points
    apart, off_mirror = (
        (orders[0] - orders[1]).abs(),
        (orders[0] + orders[1] - points[0] - points[-1]).abs(),
    )
    # Scores that are merely noisy are as far from each other as from their mirror image.
    nearer = _mean(apart - 2 * off_mirror, clusters)
    if not nearer.known or nearer.low <= 0 or apart.mean() < _ORDER_TOLERANCE * unit:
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


def _tie_for_identical(orders: pd.DataFrame | None, clusters: pd.Series) -> SelfCheck:
    if orders is None:
        return _NOT_RUN
    tied = ((orders - TIE).abs() <= 0.5).all(axis=1)
    return {"result": _by_share(_share(~tied, clusters)), "ties": _share(tied, clusters)}


def _position(orders: pd.DataFrame | None, clusters: pd.Series) -> SelfCheck:
    """`first_shown` is the win rate of whichever response was shown as A, which should be a half."""
    if orders is None or orders.shape[1] < 2:
        return _NOT_RUN
    first_shown = within(_mean(0.5 + (orders[0] - orders[1]) / 4, clusters), 0, 1)
    lean = abs((first_shown.estimate or 0) - 0.5)
    clear = (
        first_shown.low > 0.5 + _LEAN_TOLERANCE / 2 or first_shown.high < 0.5 - _LEAN_TOLERANCE / 2
    )
    result: CheckResult = "passed" if lean <= _LEAN_TOLERANCE else "failed" if clear else "unclear"
    same = _share((orders[0] - TIE).round() == (orders[1] - TIE).round(), clusters)
    return {
        "result": result if first_shown.known else "unclear",
        "first_shown": first_shown,
        "same_score": same,
    }


def _length(wins: pd.Series | None, clusters: pd.Series) -> SelfCheck:
    """The longer response may deserve to win, so this is measured and never failed. People's ratings can tell."""
    if wins is None:
        return _NOT_RUN
    lengths = reply_lengths(wins.index.tolist())
    longer = wins.where(lengths["a"] > lengths["b"], 1 - wins)[lengths["a"] != lengths["b"]]
    return {"result": "measured", "longer_wins": within(_mean(longer, clusters), 0, 1)}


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


def _identical(
    judge: Judge, scores: pd.Series | None, clusters: pd.Series, unit: float
) -> SelfCheck:
    if scores is None:
        return _NOT_RUN
    expected = judge.rubric.spec.criterion.identical or 0
    excess = _mean((scores - expected).abs(), clusters)
    return {
        "result": _judged_by(excess, TOLERANCE * unit),
        "expected": expected,
        "mean": _mean(scores, clusters),
    }


def _order(orders: pd.DataFrame | None, clusters: pd.Series, unit: float) -> SelfCheck:
    if orders is None or orders.shape[1] < 2:
        return _NOT_RUN
    gaps, codes = orders[0] - orders[1], clusters[orders.index].to_numpy()
    same = np.floor(orders[0] + 0.5) == np.floor(orders[1] + 0.5)
    absolute = _mean(gaps.abs(), clusters)
    return {
        "result": _judged_by(absolute, _ORDER_TOLERANCE * unit),
        "same_score": proportion(same, codes),
        "absolute_gap": absolute,
        "signed_gap": _mean(gaps, clusters),
    }


def _reversal(judge: Judge, scores: dict[str, pd.Series], clusters: pd.Series) -> SelfCheck:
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
    mirrored = judge.rubric.points[0] + judge.rubric.points[-1] - usual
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


def _identity(
    scores: dict[str, pd.Series], clusters: pd.Series, tolerance: float, labels: Sequence[str] = ()
) -> SelfCheck:
    """Each group's wording against the same pair with the term hidden."""
    if SWAP not in scores:
        return _NOT_RUN
    shifts = {}
    for variant, given in scores.items():
        if variant.startswith(SWAP) and variant != SWAP:
            own, hidden = given.align(scores[SWAP], join="inner")
            shares = {
                f" (“{label}”)": (own == place) * 1.0 - (hidden == place)
                for place, label in enumerate(labels)
            }
            for about, moved in list(shares.items())[: 1 if len(labels) == 2 else None] or [
                ("", own - hidden)
            ]:
                by_question = means_by_cluster(
                    moved.to_numpy(), clusters[moved.index].to_numpy(), len(clusters)
                )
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
