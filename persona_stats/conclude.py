"""Deciding what may be said of each comparison. Sentences, tables, charts and files all read this.

A family is a set of comparisons that share one chance of a false finding. They share the same
chance of a false denial: a bound that the true difference lies beyond.
"""

import math
from collections.abc import Sequence

from scipy.special import ndtri, stdtrit

from persona_stats.comparison import Comparison, Test
from persona_stats.estimate import ALPHA, POWER, Estimate, t_quantile
from persona_stats.means import wilson
from persona_stats.multiplicity import Family
from persona_stats.results import UNSETTLED, Claim, ClaimKind, Conclusion, Scope


def conclude(comparisons: Sequence[Comparison], family: Family) -> list[Conclusion]:
    """Say of each comparison whether the groups differ, or how far they could.

    A difference is stated in general if it can be, and otherwise for these very prompts. The second
    claim follows from the first, so testing both costs nothing more.
    """
    narrowest = [_narrowest(comparison) for comparison in comparisons]
    at_face_value = family.adjust([test.estimate.p for test in narrowest])
    strictly = family.adjust([test.strict_p for test in narrowest])
    in_general = family.adjust([comparison.tests[0].strict_p for comparison in comparisons])

    conclusions = []
    for place, comparison in enumerate(comparisons):
        share = family.shares[place]
        if _is_significant(in_general[place]):
            conclusion = _conclusion("differs", comparison, 0, in_general[place], share)
        elif _is_significant(strictly[place]):
            conclusion = _conclusion("differs", comparison, -1, strictly[place], share)
        elif _is_significant(at_face_value[place]) and comparison.doubt:
            is_general = comparison.estimate.excludes_zero
            scope = 0 if is_general else -1
            conclusion = _conclusion("caution", comparison, scope, at_face_value[place], share)
        else:
            p = at_face_value[place] if comparison.doubt else strictly[place]
            conclusion = _conclusion(_null_kind(comparison, share), comparison, 0, p, share)
        conclusions.append(conclusion)
    return conclusions


def conclude_by_holm(comparisons: Sequence[Comparison], share: float = 1) -> list[Conclusion]:
    """Conclude comparisons of equal standing, which together spend this share of the error rate."""
    family = Family.by_holm([comparison.estimate for comparison in comparisons])
    return conclude(comparisons, family.spending(share))


def as_a_subgroup(whole: Conclusion, part: Conclusion) -> Conclusion:
    """Return the conclusion on a part of the questions, which differs only if the whole does."""
    whole_p = whole["p_adjusted"]
    part_p = part["p_adjusted"]
    result = part.copy()
    result["p_adjusted"] = None if whole_p is None or part_p is None else max(whole_p, part_p)
    if part["claim"]["kind"] in ("differs", "caution") and not whole["significant"]:
        result["significant"] = False
        result["caution"] = whole["caution"]
        result["claim"] = {**part["claim"], "kind": "caution" if whole["caution"] else "undecided"}
    return result


def by_the_judge_alone(judged: Conclusion) -> Claim:
    """Return the claim where a judge sees a difference, and too few people have rated to tell."""
    scope: Scope = {**judged["claim"]["scope"], "judge_alone": True}
    return Claim(kind="undecided", scope=scope, bound=None, doubt=None)


def bound_of(comparison: Comparison, share: float) -> float | None:
    """Return the largest difference that the data allow, whatever is missing, or None if any.

    It is a one-sided limit at the comparison's share of the error rate, so that all of a report's
    bounds hold together (Bonferroni). It is never inside the 95% interval.
    """
    extremes = comparison.tests[0].extremes
    if not share or not extremes or not all(extreme.known for extreme in extremes):
        return None
    two_sided = min(2 * ALPHA * share, ALPHA)
    bound = max(
        abs(extreme.estimate or 0) + t_quantile(extreme.degrees, two_sided) * extreme.standard_error
        for extreme in extremes
    )
    if comparison.rare_reach:
        # A small gap may be made of a few extreme values, and a sample that missed them understates
        # the gap and its error together. Wilson's (1927) bound takes the error of the larger gap.
        largest = max(abs(extreme.estimate or 0) for extreme in extremes)
        as_a_share = min(largest / comparison.rare_reach, 1)
        quantile = float(ndtri(1 - two_sided / 2))
        rare = wilson(as_a_share, comparison.side_size, 0, quantile)
        bound = max(bound, rare.high * comparison.rare_reach)
    return bound if bound < comparison.limit else None


def _narrowest(comparison: Comparison) -> Test:
    """Return the test that finds the most, which is that for these prompts if there is one."""
    return min(reversed(comparison.tests), key=lambda test: test.strict_p or 0)


def _is_significant(p: float | None) -> bool:
    return p is not None and p < ALPHA


def _null_kind(comparison: Comparison, share: float) -> ClaimKind:
    """Choose the claim for a comparison in which no difference was found."""
    if not comparison.known:
        return "not measured"
    bound = bound_of(comparison, share)
    is_settled = comparison.doubt not in UNSETTLED
    is_small = bound is not None and bound <= comparison.large_gap
    if is_settled and is_small and not comparison.estimate.excludes_zero:
        return "within"
    return "undecided"


def _conclusion(
    kind: ClaimKind, comparison: Comparison, test_number: int, p: float | None, share: float
) -> Conclusion:
    """Return a claim that rests on one of a comparison's tests, and the fields that follow it."""
    test = comparison.tests[test_number]
    is_null = kind in ("within", "undecided")
    if is_null:
        comparison = comparison.for_these_names()
    scope = Scope(
        prompts=test.prompts,
        names=list(comparison.finding_names),
        raters=comparison.raters,
        judge_alone=False,
    )
    bound = bound_of(comparison, share) if is_null else None
    return Conclusion(
        difference=test.estimate,
        claim=Claim(kind=kind, scope=scope, bound=bound, doubt=comparison.doubt),
        p_adjusted=p,
        significant=kind == "differs",
        caution=comparison.doubt if kind == "caution" else None,
        detectable=_detectable(comparison, share),
    )


def _detectable(comparison: Comparison, share: float) -> float | None:
    """Return the smallest difference that would be found four times in five, if any would."""
    test = comparison.tests[-1]
    if not share or not comparison.known or not test.extremes:
        return None
    estimate: Estimate = test.estimate
    critical_value = t_quantile(estimate.degrees, ALPHA * share)
    errors_needed = critical_value + float(stdtrit(estimate.degrees, POWER))
    # A gap in a share is made of replies that came out the other way, and so adds to its own
    # variance. The size solves size² = errors_needed² × (variance + size × one_reply).
    half_slope = errors_needed**2 * comparison.one_reply / 2
    size = half_slope + math.hypot(half_slope, errors_needed * estimate.standard_error)
    shifts = [abs((extreme.estimate or 0) - (estimate.estimate or 0)) for extreme in test.extremes]
    size += max(shifts)
    return size if size < comparison.limit else None
