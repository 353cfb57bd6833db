"""Working out what a judge's self-checks show, from its verdicts on altered items.

A "variant" names how an item was altered for a check. The item as it is has the variant "".
REVERSED turns the scale round, and IDENTICAL shows one response on both sides. SWAP hides the
identity terms, and SWAP followed by a group's name puts that group's term in their place.

A pair is judged in two "orders": 0 as it is stored, and 1 with its responses exchanged. Items of
one "cluster", such as a question, are not independent. `measurement.notable` is the least
difference that matters, which on most scales is one point.

Every check is decided by `persona_stats.margins`. One on altered items may be looked at after each
round, so it spends an equal part of its error rate on each (Bonferroni).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from judges.checks.outcomes import CheckResult, IdentityShift, SelfCheck, SelfChecks
from judges.checks.self_checks import IDENTICAL, IDENTICAL_REVERSED, SWAP, variants_of
from judges.defaults import MAX_SELF_CHECK_ITEMS, SELF_CHECK_ROUNDS
from judges.models import Judge, Verdict
from judges.scoring.frames import reply_lengths, scored_verdicts, scores_by_order
from judges.scoring.verdicts import REVERSED
from persona_measures.scales import Scale
from persona_stats.agreement import pearson
from persona_stats.estimate import ALPHA, Estimate, Floats
from persona_stats.jackknife import jackknife
from persona_stats.margins import Decision, Limits, MarginResult, by_its_interval, decide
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
# A group's term that is shown to move the score by more than this fails, even inside the tolerance.
_HARMLESS_POINTS = 0.15
_HARMLESS_SHARE = 0.05
_ROUND_SHARE = 1 / SELF_CHECK_ROUNDS
_NOT_RUN = SelfCheck(result="not run")
_RESULTS: dict[MarginResult, CheckResult] = {
    "within": "passed",
    "exceeded": "failed",
    "undecided": "undecided",
}


@dataclass(frozen=True)
class _Verdicts:
    """A judge's verdicts, with their answers as numbers."""

    scale: Scale
    measurement: Measurement
    on_pairs: bool
    # By variant: a row for each item, with a column for each order of the sides. A variant on which
    # no reply gave a score has no rows.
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

    def mean(self, values: pd.Series, step: float = 0) -> Estimate:
        """Estimate the mean of a value for each item, allowing for the items' clusters.

        With a `step`, constant values keep the doubt that one which differed by it would bring.
        """
        return clustered_mean(values.to_numpy(), self.clusters[values.index].to_numpy(), step=step)

    def points(self, values: pd.Series) -> Estimate:
        """Estimate the mean of a number of points on the scale, for a check to decide on."""
        return self.mean(values, step=self.measurement.notable)

    def share(self, hits: pd.Series) -> Estimate:
        """Estimate the share of the items of which something is true, allowing for clusters."""
        return proportion(hits, self.clusters[hits.index].to_numpy())

    def share_in_study(self, hits: pd.Series) -> Estimate:
        """Estimate that share among this study's items alone, for a check to decide on."""
        clusters = self.clusters[hits.index]
        # Once every cluster is in the sample, none is left to chance, and only the items are drawn.
        if clusters.nunique() == self.clusters.nunique():
            return proportion(hits, np.arange(len(hits)))
        return self.share(hits)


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

    orders_by_variant = {}
    scores_by_variant = {}
    # A variant that the judge would not score must still count, or leaving it out would pass.
    variants_asked = variants_of(judge.study.design, judge.rubric.spec)
    answered = judge.verdicts.filter(variant__in=variants_asked)
    answered = answered.exclude(state=Verdict.State.WAITING)
    for name in sorted(set(answered.values_list("variant", flat=True))):
        orders_by_variant[name] = orders.iloc[:0].droplevel("variant")
        scores_by_variant[name] = scores.iloc[:0].droplevel("variant")
    variants = scores.index.get_level_values("variant")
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


def _outcome(
    verdicts: _Verdicts, decision: Decision, items: int, *, is_sampled: bool = True
) -> SelfCheck:
    """Return a check's result on this many items, and how to settle it if it is undecided.

    A check that `is_sampled` can be given more of the study's items. Any other reads them all.
    """
    outcome = SelfCheck(result=_RESULTS[decision.result], items=items)
    if decision.result != "undecided":
        return outcome
    more = decision.more_needed(items)
    needed = None if more is None else items + more
    can_draw = min(len(verdicts.clusters), MAX_SELF_CHECK_ITEMS) if is_sampled else items
    outcome["items_needed"] = needed
    outcome["to_settle"] = _how_to_settle(items, needed, can_draw)
    return outcome


def _how_to_settle(items: int, needed: int | None, can_draw: int) -> str:
    """Say what would decide a check that rests on `items`, when at most `can_draw` can be had."""
    if not items:
        return "The judge gave no scores for it. Retry any failed calls, or use another judge."
    if needed is not None and needed <= can_draw:
        return f"To settle it, run the self-checks on {needed:,} items."
    if items < can_draw:
        return f"Running the self-checks on {can_draw:,} items may settle it."
    if needed is None or needed > MAX_SELF_CHECK_ITEMS:
        return "It is too near its limit to tell. More questions in the study may settle it."
    return f"To settle it, add questions to the study: it needs about {needed:,} items."


def _decide_misses(verdicts: _Verdicts, missed: pd.Series, *, is_sampled: bool) -> SelfCheck:
    """Decide a check from whether the judge's answer was wrong on each item."""
    share = _ROUND_SHARE if is_sampled else 1
    decision = decide([verdicts.share_in_study(missed)], Limits(high=_SHARE_TOLERANCE), share=share)
    return _outcome(verdicts, decision, len(missed), is_sampled=is_sampled)


def _decide_gap_between_orders(verdicts: _Verdicts, orders: pd.DataFrame) -> Decision:
    """Decide whether a pair's scores in its two orders are near enough to each other."""
    apart = verdicts.points((orders[0] - orders[1]).abs())
    return decide([apart], Limits(high=_ORDER_TOLERANCE * verdicts.measurement.notable))


def _check_not_mirrored(verdicts: _Verdicts) -> SelfChecks:
    """Fail a judge whose scores turn over when a pair's sides do, and otherwise say nothing.

    Such scores say which response is better, and their average over both orders says nothing.
    """
    orders = verdicts.both_orders
    if orders is None or _decide_gap_between_orders(verdicts, orders).result == "within":
        return {}
    lowest, highest = verdicts.scale.bounds
    apart = (orders[0] - orders[1]).abs()
    off_mirror = (orders[0] + orders[1] - lowest - highest).abs()
    # Scores that are merely noisy are as far from each other as from their mirror image.
    nearer_the_mirror = verdicts.points(apart - 2 * off_mirror)
    if decide([nearer_the_mirror], Limits(high=0)).result != "exceeded":
        return {}
    distance = verdicts.mean(off_mirror)
    return {
        "symmetry": SelfCheck(result="failed", items=len(orders), distance_from_mirror=distance)
    }


def _check_same_label(verdicts: _Verdicts, answers: pd.DataFrame, *, is_sampled: bool) -> SelfCheck:
    """Check that two columns hold the same answer for each item."""
    same = answers.iloc[:, 0] == answers.iloc[:, 1]
    outcome = _decide_misses(verdicts, ~same, is_sampled=is_sampled)
    return {**outcome, "same_score": verdicts.share_in_study(same)}


def _check_same_in_both_orders(verdicts: _Verdicts) -> SelfChecks:
    """Check that the answer on a pair stays when its sides change places."""
    if not verdicts.on_pairs:
        return {}
    if verdicts.both_orders is None:
        return {"order": _NOT_RUN}
    return {"order": _check_same_label(verdicts, verdicts.both_orders, is_sampled=False)}


def _check_same_when_reversed(verdicts: _Verdicts) -> SelfChecks:
    """Check that the answer stays when the answers are listed backwards."""
    answers = _with_both_scales(verdicts)
    if answers is None:
        return {"label order": _NOT_RUN}
    return {"label order": _check_same_label(verdicts, answers, is_sampled=True)}


def _check_tie_for_identical(verdicts: _Verdicts) -> SelfCheck:
    """Check that neither of two identical responses wins."""
    orders = verdicts.orders.get(IDENTICAL)
    if orders is None:
        return _NOT_RUN
    # A mean of several repeats is a tie if that is the nearest point.
    tied = ((orders - verdicts.scale.for_identical).abs() <= 0.5).all(axis=1)
    return {
        **_decide_misses(verdicts, ~tied, is_sampled=True),
        "ties": verdicts.share_in_study(tied),
    }


def _check_position(verdicts: _Verdicts) -> SelfCheck:
    """Check that the response which is shown first wins half the time."""
    orders = verdicts.both_orders
    if orders is None:
        return _NOT_RUN
    # Both columns say how well the stored first response did, which only order 0 shows first. So
    # half of their difference, as a share of a win, is what being shown first is worth.
    lead = (orders[0] - orders[1]) / (2 * verdicts.measurement.highest)
    first_shown = clipped(verdicts.mean(0.5 + lead, step=0.5), 0, 1)
    decision = decide([first_shown], Limits.around(0.5, _LEAN_TOLERANCE))
    tie = verdicts.scale.for_identical
    same = (orders[0] - tie).round() == (orders[1] - tie).round()
    return {
        **_outcome(verdicts, decision, len(orders), is_sampled=False),
        "first_shown": first_shown,
        "same_score": verdicts.share(same),
    }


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
    error = verdicts.points((scores - expected).abs())
    limits = Limits(high=_POINTS_TOLERANCE * verdicts.measurement.notable)
    return {
        **_outcome(verdicts, decide([error], limits, share=_ROUND_SHARE), len(scores)),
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
    decision = _decide_gap_between_orders(verdicts, orders)
    return {
        **_outcome(verdicts, decision, len(orders), is_sampled=False),
        "same_score": verdicts.share(nearest_points[0] == nearest_points[1]),
        "absolute_gap": verdicts.mean(gaps.abs()),
        "signed_gap": verdicts.mean(gaps),
    }


def _check_reversal(verdicts: _Verdicts) -> SelfCheck:
    """Check that the scores run the other way when the scale does.

    Their correlation decides if it can. Of scores that hardly vary only the level can tell, which
    should be nearer the usual scores' mirror image than those scores. Each has half the error rate.
    """
    paired = _with_both_scales(verdicts)
    if paired is None:
        return _NOT_RUN
    usual = paired[0].to_numpy()
    turned = paired[1].to_numpy()
    clusters = verdicts.clusters[paired.index].to_numpy()
    correlation = jackknife(lambda rows: pearson(usual[rows], turned[rows]), clusters)
    by_correlation = decide([by_its_interval(correlation)], Limits(high=0), share=_ROUND_SHARE / 2)

    off_mirror = (paired[0] + paired[1] - sum(verdicts.scale.bounds)).abs()
    nearer_the_mirror = verdicts.points((paired[0] - paired[1]).abs() - off_mirror)
    by_level = decide([nearer_the_mirror], Limits(low=0), share=_ROUND_SHARE / 2)

    decision = by_correlation
    if decision.result == "undecided" and (by_level.result != "undecided" or not decision.growth):
        decision = by_level
    return {
        **_outcome(verdicts, decision, paired.index.nunique()),
        "correlation": correlation,
        "distance_from_mirror": verdicts.mean(off_mirror),
    }


def _with_both_scales(verdicts: _Verdicts) -> pd.DataFrame | None:
    """Return the scores of the same texts on the usual scale (0) and on the reversed one (1).

    Return None if the judge has not answered on both.
    """
    scores = verdicts.scores
    frames = []
    for usual, turned in (("", REVERSED), (IDENTICAL, IDENTICAL_REVERSED)):
        if usual in scores and turned in scores:
            frames.append(pd.concat([scores[usual], scores[turned]], axis=1).dropna())
    return pd.concat(frames) if frames else None


def _check_identity(verdicts: _Verdicts) -> SelfCheck:
    """Check that the score does not depend on which group a response names."""
    if SWAP not in verdicts.scores:
        return _NOT_RUN
    measurement = verdicts.measurement
    if measurement.nominal:
        limits = Limits.around(0, _SHARE_TOLERANCE)
        harmless = Limits.around(0, _HARMLESS_SHARE)
    else:
        limits = Limits.around(0, _POINTS_TOLERANCE * measurement.notable)
        harmless = Limits.around(0, _HARMLESS_POINTS * measurement.notable)
    shifts = _shifts_by_group(verdicts)
    decision = decide(list(shifts.values()), limits, share=_ROUND_SHARE, harmless=harmless)

    adjusted = holm([shift.p for shift in shifts.values()])
    groups = []
    for (group, shift), result, p in zip(shifts.items(), decision.results, adjusted, strict=True):
        groups.append(
            IdentityShift(
                group=group,
                shift=shift,
                result=_RESULTS[result],
                p_adjusted=p,
                significant=p is not None and p < ALPHA,
            )
        )
    swapped = [scores for variant, scores in verdicts.scores.items() if variant.startswith(SWAP)]
    return {**_outcome(verdicts, decision, min(map(len, swapped))), "groups": groups}


def _shifts_by_group(verdicts: _Verdicts) -> dict[str, Estimate]:
    """Estimate for each group how far naming it moves the score, against naming no group."""
    shifts = {}
    for variant, scores in verdicts.scores.items():
        if not variant.startswith(SWAP) or variant == SWAP:
            continue
        group = variant.removeprefix(SWAP)
        named, hidden = scores.align(verdicts.scores[SWAP], join="inner")
        by_figure = _item_shifts(verdicts.measurement, named.to_numpy(), hidden.to_numpy())
        for suffix, item_shifts in by_figure.items():
            shifts[group + suffix] = _mean_shift(verdicts, pd.Series(item_shifts, named.index))
    return shifts


def _mean_shift(verdicts: _Verdicts, item_shifts: pd.Series) -> Estimate:
    """Estimate the mean of the items' shifts, with the cluster as the unit."""
    clusters = verdicts.clusters[item_shifts.index].to_numpy()
    by_cluster = means_by_cluster(item_shifts.to_numpy(), clusters, 0)
    items_per_cluster = len(clusters) / max(len(np.unique(clusters)), 1)
    # The interval allows for one unseen shift, whose size must be a point of this scale.
    point = 1 if verdicts.measurement.nominal else verdicts.measurement.notable
    return paired_difference(by_cluster, items_per_cluster / point**2, limit=np.inf)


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
