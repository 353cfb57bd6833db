"""Deciding how far a judge can be used, and saying why.

A "verdict" here is Foil's conclusion about a judge, and not a judge's score. The "alt-test" asks
whether a judge matches the other raters as well as one rater does. "Self-checks" are tests of a
judge that need no ratings, such as exchanging a pair's responses.

Each figure is held to its limit by `persona_stats.margins`. A judge stands in for people only if
every one is shown to be within. What is undecided is a doubt, and is never called a fault.
"""

from collections.abc import Iterator

from judges.calibration.results import Standing, StoredJudge
from judges.checks.outcomes import SelfChecks, expects_ties, failed_checks, undecided_checks
from persona_measures.scales import wording_of
from persona_stats.corrected import MIN_RATED_QUESTIONS
from persona_stats.estimate import Estimate
from persona_stats.margins import Decision, Limits, by_its_interval, decide
from persona_stats.measurement import Measurement
from persona_stats.results import AltTestResult, GroupErrors, JudgeQuality

STANDS_IN = "can stand in for people"
WITH_CORRECTION = "usable with correction"
NOT_USABLE = "not usable"
TOO_FEW = "too few ratings"

MIN_RATED_ITEMS = 30
# Below this correlation, a judge adds under a tenth to the worth of a rating.
_USEFUL_CORRELATION = 0.3
# A judge that is not shown to be below that is usable once it is shown to be above this.
_LEAST_CORRELATION = 0.2
# If the correlation may be zero, more ratings are worth asking for only if it may also reach this.
_PROMISING_CORRELATION = 0.5
_MIN_MORE_RATINGS = 10
_MOST_WORTH_ASKING = 10_000
_MAX_GROUPS_NAMED = 8
# A judge's mean difference from the people, in points of the scale, must be shown to be within the
# first of these, and must not be shown to be beyond the second.
_MAX_ERROR = 0.25
_MAX_HARMLESS_ERROR = 0.15
# For shares and win rates, the counterpart of a scale's point.
_SHARE_UNIT = 1 / 3
# The limit in any one group, which has fewer ratings: in points, and as a share.
_MAX_ERROR_IN_A_GROUP = 0.35
_MAX_SHARE_ERROR_IN_A_GROUP = 0.15
# How far a judge's kappa may lie below the raters' own. For one label alone it must not be shown to
# lie further below than that, and must be shown to lie within the second.
_MAX_KAPPA_BEHIND = 0.15
_MAX_KAPPA_BEHIND_ON_A_LABEL = 0.3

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
_HAND_PICKED = (
    "The rated items do not look like a random sample, so they cannot show how it does on the "
    "others. It needs ratings of items that were drawn at random."
)
_SHARED_ITEMS = "items that the raters share"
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
    hand_picked: bool = False,
    stored: StoredJudge | None = None,
) -> Standing:
    """Return the verdict on a judge, from its self-checks and its agreement with people.

    `masked` says that it was compared with the people on masked text, and `off_scale` that its
    scale is not theirs. `hand_picked` says that the rated items are no random sample. `stored` is
    what a study knows of the judge, which a file does not.
    """
    failed = _failed_checks(checks)
    disqualifying = [reason for name, reason in _DISQUALIFYING.items() if name in failed]
    if disqualifying:
        return _verdict(NOT_USABLE, disqualifying)
    faults = [reason for name, reason in _NEEDING_CORRECTION.items() if name in failed]
    faults += _identity_shifts(checks, in_percent=wording_of(measurement.kind).in_percent)
    faults += _undecided_checks(checks)
    untestable = _verdict_if_untestable(quality, stored or {}, faults, masked=masked)
    if untestable:
        return untestable
    if hand_picked:
        return _verdict(TOO_FEW, [*faults, _HAND_PICKED], MIN_RATED_ITEMS)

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
    weak = _verdict_if_weak(agreement, quality, agreement_sentence, faults)
    if weak:
        return weak
    if off_scale:
        return _verdict(WITH_CORRECTION, [agreement_sentence, _OFF_SCALE, *faults])

    doubts = [*_doubts(quality, measurement), *faults]
    if masked:
        doubts.append(_ONLY_ON_MASKED_TEXT)
    possible_bias = _bias_not_ruled_out(quality, in_percent=wording.in_percent)
    merits = [agreement_sentence]
    if quality["alt_test"]["passed"]:
        merits.append("It passes the alt-test.")
    return _verdict(WITH_CORRECTION if doubts else STANDS_IN, [*merits, *doubts, *possible_bias])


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


def _identity_shifts(checks: SelfChecks, *, in_percent: bool) -> Iterator[str]:
    """Yield a sentence on the groups whose identity terms were shown to move a judge's score."""
    if "identity" not in checks:
        return
    spell = _format_percentage_points if in_percent else _format_decimals
    shifts = [
        f"{group['group']} {spell(group['shift'])}"
        for group in checks["identity"].get("groups", [])
        if group["result"] == "failed"
    ]
    if shifts:
        yield f"Against naming no group, it moves for: {', '.join(shifts[:_MAX_GROUPS_NAMED])}."


def _undecided_checks(checks: SelfChecks) -> Iterator[str]:
    """Yield a sentence on each self-check that was run and is undecided, with how to settle it."""
    for name in undecided_checks(checks):
        yield f"Its self-check “{name}” is undecided. {checks[name]['to_settle']}"


def _verdict_if_untestable(
    quality: JudgeQuality, stored: StoredJudge, faults: list[str], *, masked: bool
) -> Standing | None:
    """Return the verdict on a judge with too few scores on rated items, or None if it has enough.

    `faults` are sentences on the self-checks that it did not pass.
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
    agreement: Estimate, quality: JudgeQuality, agreement_sentence: str, faults: list[str]
) -> Standing | None:
    """Return the verdict on a judge whose agreement is too weak or too uncertain, or else None."""
    agreement = by_its_interval(agreement)
    # One that can replace a rater has shown its use, as long as it follows the people at all.
    least = 0 if quality["alt_test"]["passed"] else _LEAST_CORRELATION
    useful = decide([agreement], Limits(low=least), harmless=Limits(low=_USEFUL_CORRELATION))
    if useful.result == "within":
        return None
    if useful.result == "exceeded":
        return _verdict(NOT_USABLE, [f"{agreement_sentence} That is too weak to be of help."])
    # With half of the error rate, these bounds are the ends of the interval that is shown.
    follows_people = decide([agreement], Limits(low=0), share=0.5)
    promising = decide([agreement], Limits(low=_PROMISING_CORRELATION), share=0.5)
    if follows_people.result != "within" and promising.result == "exceeded":
        return _verdict(
            NOT_USABLE, [f"{agreement_sentence} It shows no sign of following the people."]
        )
    reason = f"{agreement_sentence} That could be a useful judge or a useless one."
    more = max(useful.more_needed(quality["rated_items"]) or 0, _MIN_MORE_RATINGS)
    return _verdict(TOO_FEW, [*faults, reason], more)


def _doubts(quality: JudgeQuality, measurement: Measurement) -> Iterator[str]:
    """Yield the reasons why a judge that follows the people still cannot replace them."""
    yield from _alt_test_doubts(quality["alt_test"])
    if measurement.nominal:
        yield from _kappa_doubts(quality["kappa_against_raters"])
    # Of two labels, each says the same as the whole.
    if not measurement.averaged and len(measurement.categories) > 2:
        yield from _label_doubts(quality)
    yield from _level_doubts(quality["signed_error"], measurement)
    yield from _group_doubts(quality["group_errors"], measurement)


def _alt_test_doubts(alt_test: AltTestResult) -> Iterator[str]:
    """Yield a sentence on an alt-test that was not passed."""
    rate = alt_test["winning_rate"]
    more = alt_test.get("more_items")
    if rate is None:
        yield (
            f"The alt-test cannot be run: {alt_test['reason']}. "
            f"It needs at least {more:,} more items that the raters share."
        )
    elif alt_test["result"] == "failed":
        yield f"It fails the alt-test: it matches {rate:.0%} of the raters, not half."
    elif alt_test["result"] == "undecided":
        yield f"The alt-test is undecided. {_what_would_decide(more, _SHARED_ITEMS)}"


def _kappa_doubts(gap: Estimate) -> Iterator[str]:
    """Yield a sentence on a kappa that is not shown to be near enough to the raters' own."""
    if not gap.known:
        yield f"Its kappa cannot be compared with the raters' own: {gap.reason}."
        return
    decision = decide([gap], Limits(low=-_MAX_KAPPA_BEHIND))
    if decision.result == "exceeded":
        yield f"Its kappa is lower than the raters' own, by {_format_decimals(gap.negated())}."
    elif decision.result == "undecided":
        cure = _what_would_decide(decision.more_needed(gap.n), _SHARED_ITEMS)
        near_enough = f"within {_MAX_KAPPA_BEHIND} of the raters' own"
        yield f"Whether its kappa is {near_enough} is undecided. {cure}"


def _label_doubts(quality: JudgeQuality) -> Iterator[str]:
    """Yield sentences on the labels that it is not shown to find about as well as the raters do.

    A rare label weighs too little in the kappa of all the labels to show there.
    """
    if not quality["kappa_against_raters"].known:
        return
    gaps = {
        label: figures["kappa_against_raters"]
        for label, figures in quality["labels"].items()
        if figures["cases"]
    }
    decision = decide(
        list(gaps.values()),
        Limits(low=-_MAX_KAPPA_BEHIND_ON_A_LABEL),
        harmless=Limits(low=-_MAX_KAPPA_BEHIND),
    )
    if decision.result == "within":
        return
    labels = _names_with_its_result([f"“{label}”" for label in gaps], decision)
    if decision.result == "exceeded":
        yield f"It agrees with the raters less than they do with each other on: {labels}."
    else:
        more = decision.more_needed(quality["kappa_against_raters"].n)
        cure = _what_would_decide(more, _SHARED_ITEMS)
        yield f"Whether it finds {labels} as well as the raters do is undecided. {cure}"


def _level_doubts(error: Estimate, measurement: Measurement) -> Iterator[str]:
    """Yield a sentence on a mean difference from the people that is not shown to be harmless."""
    # Three or more labels have no one level.
    if not error.known:
        return
    in_percent = wording_of(measurement.kind).in_percent
    # `notable` is the least difference that matters: on most scales, one point.
    unit = _SHARE_UNIT if in_percent else measurement.notable
    limit = _MAX_ERROR * unit
    harmless = Limits.around(0, _MAX_HARMLESS_ERROR * unit)
    decision = decide([error], Limits.around(0, limit), harmless=harmless)
    if decision.result == "exceeded":
        size = error if error.low > 0 else error.negated()
        if in_percent:
            comparison = f"Its figure is {_direction(error)} than that of the people"
            yield f"{comparison}, by {_format_percentage_points(size)}."
        else:
            yield f"It scores {_direction(error)} than people do, by {_format_decimals(size)}."
    elif decision.result == "undecided":
        cure = _what_would_decide(decision.more_needed(error.n), "rated items")
        within = _format_size(limit, in_percent=in_percent)
        yield f"Whether it is within {within} of the people on average is undecided. {cure}"


def _group_doubts(group_errors: GroupErrors, measurement: Measurement) -> Iterator[str]:
    """Yield sentences on the groups in which it errs differently, or is not shown to err little."""
    in_percent = wording_of(measurement.kind).in_percent
    spell = _format_percentage_points if in_percent else _format_decimals
    for flagged in group_errors["flagged"]:
        gap = flagged["against_others"]
        if "label" in flagged:
            how_often = "more" if gap.low > 0 else "less"
            treatment = f"gives {flagged['group']} “{flagged['label']}” {how_often} often"
        else:
            treatment = f"scores {flagged['group']} {_direction(gap)}"
        yield f"Beside the people, it {treatment} than other groups: {spell(gap)}."
    if len(group_errors["groups"]) < 2:
        return
    if group_errors["untested"]:
        untested = ", ".join(group_errors["untested"][:_MAX_GROUPS_NAMED])
        yield f"Too few ratings to know its error in: {untested}."
    elif not group_errors["flagged"]:
        yield from _group_size_doubts(group_errors, measurement)


def _group_size_doubts(group_errors: GroupErrors, measurement: Measurement) -> Iterator[str]:
    """Yield a sentence on the groups in which its error is not shown to be small.

    To find no difference between the groups does not show that there is none.
    """
    in_percent = wording_of(measurement.kind).in_percent
    limit = _MAX_ERROR_IN_A_GROUP * measurement.notable
    if in_percent:
        limit = _MAX_SHARE_ERROR_IN_A_GROUP
    # With three or more labels, each has its errors.
    tables = list(group_errors.get("labels", {}).values()) or [group_errors["groups"]]
    names = [group for table in tables for group in table]
    errors = [error for table in tables for error in table.values()]
    decision = decide(errors, Limits.around(0, limit))
    if decision.result == "within":
        return
    groups = _names_with_its_result(names, decision)
    size = _format_size(limit, in_percent=in_percent)
    if decision.result == "exceeded":
        yield f"It errs by more than {size} in: {groups}."
    else:
        more = decision.more_needed(min(error.n for error in errors))
        cure = _what_would_decide(more, "rated items a group")
        yield f"Whether it errs by less than {size} is undecided in: {groups}. {cure}"


def _names_with_its_result(names: list[str], decision: Decision) -> str:
    """List the first few names whose estimates have the result of the whole decision."""
    results = zip(names, decision.results, strict=True)
    chosen = dict.fromkeys(name for name, result in results if result == decision.result)
    return ", ".join(list(chosen)[:_MAX_GROUPS_NAMED])


def _what_would_decide(more: int | None, items: str) -> str:
    """Say how many more of these items would decide a doubt."""
    if more is None:
        return f"More {items} may decide it."
    if more > _MOST_WORTH_ASKING:
        return (
            f"More {items} may decide it. If the figure stays this near the limit, it would take "
            f"over {_MOST_WORTH_ASKING:,}."
        )
    return f"About {max(more, _MIN_MORE_RATINGS):,} more {items} would decide it."


def _bias_not_ruled_out(quality: JudgeQuality, *, in_percent: bool) -> list[str]:
    """Return a sentence on how large a bias between groups could be, or none if that is unknown."""
    limit = quality["group_errors"]["bias_not_ruled_out"]
    if limit is None:
        return []
    size = _format_size(limit, in_percent=in_percent)
    return [f"A bias between groups of up to {size} is not ruled out."]


def _format_size(size: float, *, in_percent: bool) -> str:
    """Spell the size of a difference, with its unit."""
    return f"{100 * size:.0f} percentage points" if in_percent else f"{size:.2f} points"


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
