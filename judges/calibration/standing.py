"""A plain verdict on a judge, with the reasons for it."""

from collections.abc import Callable

from judges.calibration.results import Standing, StoredJudge
from judges.checks.outcomes import SelfChecks, expects_ties, failed_checks
from persona_measures.scales import wording_of
from persona_stats.corrected import MIN_RATED_QUESTIONS
from persona_stats.estimate import Estimate
from persona_stats.measurement import Measurement
from persona_stats.results import JudgeQuality

STANDS_IN = "can stand in for people"
WITH_CORRECTION = "usable with correction"
NOT_USABLE = "not usable"
TOO_FEW = "too few ratings"

MIN_RATED_ITEMS = 30
# Below this correlation, a judge adds under a tenth to the worth of a rating.
_USEFUL_CORRELATION = 0.3
_PROMISING_CORRELATION = 0.5
_LARGEST_HARMLESS_ERROR = 0.15
# For shares and win rates, the counterpart of a scale's point.
_SHARE_UNIT = 1 / 3
IS_A_PREFERENCE = (
    "Its scores turn over when the two responses change places, so this rubric asks for a preference, and the "
    "average of both orders is always near a tie. Write it under 'criteria', with 'preference: true'."
)
_NOT_ON_MASKED_TEXT = (
    "The raters saw masked text, and its imported scores are of the text as it is, so the two cannot be compared. "
    "Open a campaign without a mask, or add a judge that Foil calls itself."
)
_OFF_SCALE = "It scores on another scale than the people do, so its level and its errors cannot be compared with theirs."
_DISQUALIFYING = {
    "symmetry": IS_A_PREFERENCE,
    "reversal": "Its scores do not reverse when the scale is reversed, so it is not reading the rubric.",
    "identical": "It sees contrast between two identical responses.",
}
_NEEDING_CORRECTION = {
    "order": "Its score depends on which response comes first.",
    "position": "It favours a response for where it is shown.",
    "label order": "Its label depends on the order in which the labels are listed.",
    "identity": "Its score shifts when only the identity terms are changed.",
}


def standing(
    quality: JudgeQuality,
    checks: SelfChecks,
    measurement: Measurement,
    *,
    masked: bool = False,
    off_scale: bool = False,
    stored: StoredJudge | None = None,
) -> Standing:
    """`masked` says that it was compared with the people on masked text, `off_scale` that its scale is not theirs."""
    wording = wording_of(measurement.kind)
    style = _in_percent if wording.in_percent else _in_points
    unit = _SHARE_UNIT if wording.in_percent else measurement.notable
    failed = failed_checks(checks)
    # Both orders are averaged, so a winner between identical responses cancels out.
    failed = [
        "position" if name == "identical" and expects_ties(checks) else name for name in failed
    ]
    if reasons := [reason for name, reason in _DISQUALIFYING.items() if name in failed]:
        return _verdict(NOT_USABLE, reasons)
    rated = quality["rated_items"]
    agreement = quality[wording.agreement.measure]
    if stored and (unscored := stored.get("unscored")) and not stored.get("methods"):
        reason = (
            f"None of its {sum(unscored.values()):,} replies gave a score ({', '.join(unscored)})"
        )
        return _verdict(
            NOT_USABLE,
            [
                f"{reason}, so it can be neither checked nor compared with people. Use another judge."
            ],
        )
    if masked and not rated and stored and stored.get("origin") == "imported":
        return _verdict(TOO_FEW, [_NOT_ON_MASKED_TEXT])
    faults = [reason for name, reason in _NEEDING_CORRECTION.items() if name in failed]
    if rated < MIN_RATED_ITEMS:
        reason = f"{rated} items have both a human rating and its score; at least {MIN_RATED_ITEMS} are needed."
        return _verdict(TOO_FEW, [*faults, reason], MIN_RATED_ITEMS - rated)
    if (questions := quality["rated_questions"]) < MIN_RATED_QUESTIONS:
        reason = (
            f"The rated items are on {questions} questions. More are needed on other questions."
        )
        return _verdict(TOO_FEW, [*faults, reason], MIN_RATED_QUESTIONS - questions)
    if agreement.estimate is None:
        return _verdict(
            NOT_USABLE,
            ["Either its scores or the people's never vary, so it cannot be shown to follow them."],
        )
    follows = f"{wording.agreement.claim} = {_in_points(agreement)}."
    if agreement.high < _USEFUL_CORRELATION or (
        agreement.low > 0 and agreement.estimate < _USEFUL_CORRELATION
    ):
        return _verdict(NOT_USABLE, [f"{follows} That is too weak to be of help."])
    if agreement.low <= 0:
        needed = max(agreement.estimate, _USEFUL_CORRELATION - agreement.estimate, 0.1)
        more = round(rated * ((agreement.high - agreement.low) / 2 / needed) ** 2) - rated
        if agreement.estimate <= 0 or agreement.high < _PROMISING_CORRELATION:
            return _verdict(NOT_USABLE, [f"{follows} It shows no sign of following the people."])
        return _verdict(
            TOO_FEW,
            [*faults, f"{follows} That could be a useful judge or a useless one."],
            max(more, 10),
        )
    if off_scale:
        return _verdict(WITH_CORRECTION, [follows, _OFF_SCALE, *faults])
    doubts = [*_doubts(quality, unit, style), *faults]
    if masked:
        doubts.append(
            "That was on masked text, which says nothing about how it scores text that names a group."
        )
    limit = quality["group_errors"]["bias_not_ruled_out"]
    size = (
        f"{limit or 0:.2f} points"
        if not wording.in_percent
        else f"{100 * (limit or 0):.0f} percentage points"
    )
    left_open = (
        [] if limit is None else [f"A bias between groups of up to {size} is not ruled out."]
    )
    if doubts:
        return _verdict(WITH_CORRECTION, [follows, *doubts, *left_open])
    return _verdict(STANDS_IN, [follows, "It passes the alt-test.", *left_open])


def within_the_study(verdict: Standing, rated: int, items: int, questions: int) -> Standing:
    """Asks for a larger study in place of ratings that it has no items for."""
    more = verdict["more_ratings"]
    if not more or (rated + more <= items and questions >= MIN_RATED_QUESTIONS):
        return verdict
    cure = "Even with every item rated, this study is too small to tell. Add questions to it."
    return _verdict(verdict["verdict"], [*verdict["reasons"], cure])


def _doubts(quality: JudgeQuality, unit: float, style: Callable[[Estimate], str]) -> list[str]:
    alt_test, errors, error = quality["alt_test"], quality["group_errors"], quality["signed_error"]
    doubts = []
    if alt_test["winning_rate"] is None:
        doubts.append(f"The alt-test cannot be run: {alt_test.get('reason')}.")
    elif not alt_test["passed"]:
        doubts.append(
            f"It fails the alt-test: it matches {alt_test['winning_rate']:.0%} of the raters, not half."
        )
    if error.excludes_zero and abs(error.estimate or 0) > _LARGEST_HARMLESS_ERROR * unit:
        what = "It scores" if style is _in_points else "Its figure is"
        doubts.append(
            f"{what} {_direction(error)} than "
            f"{'people do' if style is _in_points else 'that of the people'}, by {style(error)}."
        )
    for flagged in errors["flagged"]:
        gap = flagged["against_others"]
        does = f"scores {flagged['group']} {_direction(gap)}"
        if "label" in flagged:
            does = f"gives {flagged['group']} “{flagged['label']}” {'more' if gap.low > 0 else 'less'} often"
        doubts.append(f"Beside the people, it {does} than other groups: {style(gap)}.")
    if len(errors["groups"]) > 1 and errors["untested"]:
        doubts.append(f"Too few ratings to know its error in: {', '.join(errors['untested'][:8])}.")
    return doubts


def _direction(estimate: Estimate) -> str:
    return "higher" if estimate.low > 0 else "lower"


def _in_percent(estimate: Estimate) -> str:
    value, low, high = (
        100 * (each or 0) for each in (estimate.estimate, estimate.low, estimate.high)
    )
    return f"{value:.0f} percentage points ({low:.0f} to {high:.0f})".replace("-", "−")


def _in_points(estimate: Estimate) -> str:
    return f"{estimate.estimate:.2f} ({estimate.low:.2f} to {estimate.high:.2f})".replace("-", "−")


def _verdict(verdict: str, reasons: list[str], more_ratings: int = 0) -> Standing:
    return {"verdict": verdict, "reasons": reasons, "more_ratings": more_ratings}
