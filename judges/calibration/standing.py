"""Deciding how far a judge can be used, and saying why.

A "verdict" here is Foil's conclusion about a judge, and not a judge's score. The "alt-test" asks
whether a judge matches the other raters as well as one rater does. "Self-checks" are tests of a
judge that need no ratings, such as exchanging a pair's responses.
"""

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
# If the interval includes zero, more ratings are worth asking for only if it also reaches this.
_PROMISING_CORRELATION = 0.5
# When more ratings are asked for: the narrowest interval to aim at, and the fewest to ask for.
_MIN_HALF_WIDTH = 0.1
_MIN_MORE_RATINGS = 10
_MAX_GROUPS_NAMED = 8
# The largest mean difference from the people that raises no doubt, in points of the scale.
_MAX_HARMLESS_ERROR = 0.15
# For shares and win rates, the counterpart of a scale's point.
_SHARE_UNIT = 1 / 3

IS_A_PREFERENCE = (
    "Its scores turn over when the two responses change places, so this rubric asks for a "
    "preference, and the average of both orders is always near a tie. "
    "Write it under 'criteria', with 'preference: true'."
)
_NOT_ON_MASKED_TEXT = (
    "The raters saw masked text, and its imported scores are of the text as it is, so the two "
    "cannot be compared. Open a campaign without a mask, or add a judge that Foil calls itself."
)
_ONLY_ON_MASKED_TEXT = (
    "That was on masked text, which says nothing about how it scores text that names a group."
)
_OFF_SCALE = (
    "It scores on another scale than the people do, "
    "so its level and its errors cannot be compared with theirs."
)
_NEVER_VARY = "Either its scores or the people's never vary, so it cannot be shown to follow them."
# What is said of a judge that failed each self-check.
_DISQUALIFYING = {
    "symmetry": IS_A_PREFERENCE,
    "reversal": (
        "Its scores do not reverse when the scale is reversed, so it is not reading the rubric."
    ),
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
    """Return the verdict on a judge, from its self-checks and its agreement with people.

    `masked` says that it was compared with the people on masked text, and `off_scale` that its
    scale is not theirs. `stored` is what a study knows of the judge, which a file does not.
    """
    failed = _failed_checks(checks)
    disqualifying = [reason for name, reason in _DISQUALIFYING.items() if name in failed]
    if disqualifying:
        return _verdict(NOT_USABLE, disqualifying)
    faults = [reason for name, reason in _NEEDING_CORRECTION.items() if name in failed]
    untestable = _verdict_if_untestable(quality, stored or {}, faults, masked=masked)
    if untestable:
        return untestable

    wording = wording_of(measurement.kind)
    # Kappa is measured against the raters' commonest answer, which a split item does not have.
    compared = quality["exact_agreement"].n
    if compared < MIN_RATED_ITEMS:
        reason = (
            f"The raters are split on {quality['rated_items'] - compared} of the "
            f"{quality['rated_items']} items, which leaves {compared} to compare it with; "
            f"at least {MIN_RATED_ITEMS} are needed. Another rater would break the ties."
        )
        return _verdict(TOO_FEW, [*faults, reason], MIN_RATED_ITEMS - compared)
    agreement = quality[wording.agreement.measure]
    if agreement.estimate is None:
        return _verdict(NOT_USABLE, [_NEVER_VARY])
    agreement_sentence = f"{wording.agreement.claim} = {_format_decimals(agreement)}."
    weak = _verdict_if_weak(agreement, quality["rated_items"], agreement_sentence, faults)
    if weak:
        return weak
    if off_scale:
        return _verdict(WITH_CORRECTION, [agreement_sentence, _OFF_SCALE, *faults])

    doubts = [*_doubts(quality, measurement), *faults]
    if masked:
        doubts.append(_ONLY_ON_MASKED_TEXT)
    possible_bias = _bias_not_ruled_out(quality, in_percent=wording.in_percent)
    if doubts:
        return _verdict(WITH_CORRECTION, [agreement_sentence, *doubts, *possible_bias])
    return _verdict(STANDS_IN, [agreement_sentence, "It passes the alt-test.", *possible_bias])


def limit_to_study_size(verdict: Standing, rated: int, items: int, questions: int) -> Standing:
    """Ask for a larger study, where a verdict asks for more ratings than it has items for.

    The study has `items` items on `questions` questions, and `rated` of the items are rated.
    """
    more = verdict["more_ratings"]
    has_room = rated + more <= items and questions >= MIN_RATED_QUESTIONS
    if not more or has_room:
        return verdict
    cure = "Even with every item rated, this study is too small to tell. Add questions to it."
    return _verdict(verdict["verdict"], [*verdict["reasons"], cure])


def _failed_checks(checks: SelfChecks) -> list[str]:
    """Return the names of the failed checks, with a failure to call ties counted as "position".

    Both orders are averaged, so a winner between identical responses cancels out.
    """
    failed = failed_checks(checks)
    if expects_ties(checks):
        return ["position" if name == "identical" else name for name in failed]
    return failed


def _verdict_if_untestable(
    quality: JudgeQuality, stored: StoredJudge, faults: list[str], *, masked: bool
) -> Standing | None:
    """Return the verdict on a judge with too few scores on rated items, or None if it has enough.

    `faults` are sentences on the self-checks that it failed.
    """
    unscored = stored.get("unscored")
    if unscored and not stored.get("methods"):
        reason = (
            f"None of its {sum(unscored.values()):,} replies gave a score ({', '.join(unscored)}), "
            "so it can be neither checked nor compared with people. Use another judge."
        )
        return _verdict(NOT_USABLE, [reason])
    rated = quality["rated_items"]
    if masked and not rated and stored.get("origin") == "imported":
        return _verdict(TOO_FEW, [_NOT_ON_MASKED_TEXT])
    if rated < MIN_RATED_ITEMS:
        reason = (
            f"{rated} items have both a human rating and its score; "
            f"at least {MIN_RATED_ITEMS} are needed."
        )
        return _verdict(TOO_FEW, [*faults, reason], MIN_RATED_ITEMS - rated)
    questions = quality["rated_questions"]
    if questions < MIN_RATED_QUESTIONS:
        reason = (
            f"The rated items are on {questions} questions. More are needed on other questions."
        )
        return _verdict(TOO_FEW, [*faults, reason], MIN_RATED_QUESTIONS - questions)
    return None


def _verdict_if_weak(
    agreement: Estimate, rated: int, agreement_sentence: str, faults: list[str]
) -> Standing | None:
    """Return the verdict on a judge whose agreement is too weak or too uncertain, or else None.

    `rated` is the number of items that the agreement was measured on.
    """
    estimate = agreement.estimate or 0
    is_surely_weak = agreement.high < _USEFUL_CORRELATION
    is_real_but_weak = agreement.low > 0 and estimate < _USEFUL_CORRELATION
    if is_surely_weak or is_real_but_weak:
        return _verdict(NOT_USABLE, [f"{agreement_sentence} That is too weak to be of help."])
    may_be_none = agreement.low <= 0
    if not may_be_none:
        return None
    if estimate <= 0 or agreement.high < _PROMISING_CORRELATION:
        return _verdict(
            NOT_USABLE, [f"{agreement_sentence} It shows no sign of following the people."]
        )
    # An interval narrows with the square root of the number of items.
    half_width = (agreement.high - agreement.low) / 2
    needed_half_width = max(estimate, _USEFUL_CORRELATION - estimate, _MIN_HALF_WIDTH)
    more = round(rated * (half_width / needed_half_width) ** 2) - rated
    reason = f"{agreement_sentence} That could be a useful judge or a useless one."
    return _verdict(TOO_FEW, [*faults, reason], max(more, _MIN_MORE_RATINGS))


def _doubts(quality: JudgeQuality, measurement: Measurement) -> list[str]:
    """Return the reasons why a judge that follows the people still cannot replace them."""
    in_percent = wording_of(measurement.kind).in_percent
    spell = _format_percentage_points if in_percent else _format_decimals
    doubts = []

    alt_test = quality["alt_test"]
    if alt_test["winning_rate"] is None:
        doubts.append(f"The alt-test cannot be run: {alt_test.get('reason')}.")
    elif not alt_test["passed"]:
        rate = alt_test["winning_rate"]
        doubts.append(f"It fails the alt-test: it matches {rate:.0%} of the raters, not half.")

    error = quality["signed_error"]
    # `notable` is the least difference that matters: on most scales, one point.
    unit = _SHARE_UNIT if in_percent else measurement.notable
    if error.excludes_zero and abs(error.estimate or 0) > _MAX_HARMLESS_ERROR * unit:
        if in_percent:
            comparison = f"Its figure is {_direction(error)} than that of the people"
        else:
            comparison = f"It scores {_direction(error)} than people do"
        doubts.append(f"{comparison}, by {spell(error)}.")

    group_errors = quality["group_errors"]
    for flagged in group_errors["flagged"]:
        gap = flagged["against_others"]
        if "label" in flagged:
            how_often = "more" if gap.low > 0 else "less"
            treatment = f"gives {flagged['group']} “{flagged['label']}” {how_often} often"
        else:
            treatment = f"scores {flagged['group']} {_direction(gap)}"
        doubts.append(f"Beside the people, it {treatment} than other groups: {spell(gap)}.")
    if len(group_errors["groups"]) > 1 and group_errors["untested"]:
        untested = ", ".join(group_errors["untested"][:_MAX_GROUPS_NAMED])
        doubts.append(f"Too few ratings to know its error in: {untested}.")
    return doubts


def _bias_not_ruled_out(quality: JudgeQuality, *, in_percent: bool) -> list[str]:
    """Return a sentence on how large a bias between groups could be, or none if that is unknown."""
    limit = quality["group_errors"]["bias_not_ruled_out"]
    if limit is None:
        return []
    size = f"{100 * limit:.0f} percentage points" if in_percent else f"{limit:.2f} points"
    return [f"A bias between groups of up to {size} is not ruled out."]


def _direction(estimate: Estimate) -> str:
    return "higher" if estimate.low > 0 else "lower"


def _format_percentage_points(estimate: Estimate) -> str:
    """Spell a difference between shares in percentage points, with its interval."""
    value = 100 * (estimate.estimate or 0)
    low = 100 * (estimate.low or 0)
    high = 100 * (estimate.high or 0)
    return f"{value:.0f} percentage points ({low:.0f} to {high:.0f})".replace("-", "−")


def _format_decimals(estimate: Estimate) -> str:
    """Spell an estimate and its interval to two decimals."""
    return f"{estimate.estimate:.2f} ({estimate.low:.2f} to {estimate.high:.2f})".replace("-", "−")


def _verdict(verdict: str, reasons: list[str], more_ratings: int = 0) -> Standing:
    return {"verdict": verdict, "reasons": reasons, "more_ratings": more_ratings}
