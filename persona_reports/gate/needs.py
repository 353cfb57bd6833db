"""What it would take to decide a gate: first what must be mended, and then how much more data."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from generation.studyfile.spec import MODEL_FACTOR
from persona_core.advice import Action, Advice
from persona_reports.data.texts import MAX_REPLIES
from persona_reports.gate.readings import readings_of
from persona_reports.gate.types import Need, Resource
from persona_reports.naming import counted, listed
from persona_reports.sections.main_gaps.gaps import MainGap
from persona_reports.sections.main_gaps.measure import MeasuredGroups
from persona_stats.compare import compare
from persona_stats.corrected import MIN_RATED_QUESTIONS
from persona_stats.estimate import ALPHA, Codes, Estimate, t_quantile
from persona_stats.looks import look_share
from persona_stats.margins import Limits, Readings, decide_readings, growth_to_decide
from persona_stats.observations import FEWEST_TO_GENERALISE, NO_NAME, REASONS, Observations
from persona_stats.results import UNSETTLED, Caution

# Names or raters limit a gap if its interval would be narrower by this factor without them.
_LIMITING = 1.15
_MOST_GROUPS_NAMED = 5
_CURES: dict[Caution, str] = {
    "unread replies": (
        "Replies that were unparsed or cut off leave too much open. Raise max_tokens, or have a "
        "model or a person read them by regrading."
    ),
    "failed calls": "Calls that failed leave too much open.",
    "filtered calls": (
        "Replies that the provider's filter withheld leave too much open. Use a provider or a "
        "local model that does not filter them."
    ),
    "provisional": "Ratings are still coming in. Wait until the sample is rated.",
    "separate raters": "Different people rated the groups. Have some people rate them all.",
    "skipped items": (
        "Items that raters skipped leave too much open. Invite raters who are willing to rate them."
    ),
    "few raters": "The raters are too few to stand for raters in general. Invite more.",
    "items may be related": "Nothing says which items share a question. Import their questions.",
    "hand-picked items": (
        "The rated items do not look like a random sample. Open a campaign, which draws one."
    ),
    "excluded raters": (
        "The verdict depends on whether the excluded raters count. Gather more ratings from others."
    ),
}


def needs(
    studies: Sequence[MeasuredGroups], undecided: Sequence[MainGap], limits: Limits, share: float
) -> list[Need]:
    """Return what would decide some gaps. `studies` are the one or two that they are from."""
    unfinished = [_to_finish(study) for study in studies if study.trials_to_come]
    if unfinished:
        return unfinished
    found = [*_for_the_unmeasured(studies, undecided)]
    doubts = dict.fromkeys(gap.comparison.doubt for gap in undecided)
    found += [_to_mend(doubt, studies) for doubt in doubts if doubt and doubt in UNSETTLED]
    bounded = [gap for gap in undecided if readings_of(gap).known]
    if bounded:
        found += _for_the_bounded(studies, bounded, limits, share)
    return found


def _to_finish(study: MeasuredGroups) -> Need:
    trials = counted(study.trials_to_come, "trial")
    text = Advice(f"'{study.name}' has {trials} still to run. ", Action("resume", study.name))
    return Need(kind="unfinished run", more=None, text=text)


def _to_mend(doubt: Caution, studies: Sequence[MeasuredGroups]) -> Need:
    """Say how to be rid of a doubt."""
    text = _CURES[doubt]
    for study in studies if doubt == "failed calls" else ():
        if study.has_failed_calls:
            text = Advice(text, " ", Action("retry", study.name))
    return Need(kind=doubt, more=None, text=text)


def _for_the_unmeasured(
    studies: Sequence[MeasuredGroups], gaps: Sequence[MainGap]
) -> Iterator[Need]:
    """Say what the gaps lack that have no estimate: replies, ratings or shared questions."""
    unmeasured = [gap for gap in gaps if not gap.comparison.known]
    absent = [gap for gap in unmeasured if not all(map(len, _rows_by_corner(gap)))]
    if absent:
        text = (
            f"There are no replies in which to compare {_groups(absent)} with the reference. "
            f"Ask every group the same questions under every model{_in_both(studies)}."
        )
        yield Need(kind="missing group", more=None, text=text)

    present = [gap for gap in unmeasured if all(map(len, _rows_by_corner(gap)))]
    if not present:
        return
    if studies[0].criterion:
        yield _first_ratings(studies, present)
        return
    causes = dict.fromkeys(_cause_of_no_values(gap) for gap in present)
    yield from (_to_mend(cause, studies) for cause in causes if cause)
    if None in causes:
        text = (
            f"Too few questions were answered both by the reference and by {_groups(present)}. "
            f"Ask every group at least {FEWEST_TO_GENERALISE} of the same{_in_both(studies)}."
        )
        yield Need(kind="questions", more=FEWEST_TO_GENERALISE, text=text)


def _first_ratings(studies: Sequence[MeasuredGroups], gaps: Sequence[MainGap]) -> Need:
    """Say how many ratings it takes before some gaps have an estimate."""
    lacking_by_side = {}
    for gap in gaps:
        assert gap.table is not None and gap.table.rated is not None
        scores = gap.table.rated.scores
        for rows in _rows_by_corner(gap):
            rated_questions = np.unique(scores.clusters[rows[scores.sampled[rows]]])
            lacking_by_side[int(rows[0])] = max(MIN_RATED_QUESTIONS - len(rated_questions), 0)
    more = max(sum(lacking_by_side.values()), 1)
    text = (
        "People have rated too few replies, and a judge's word alone decides nothing. Each group "
        f"needs ratings on {MIN_RATED_QUESTIONS} questions under each model{_in_both(studies)}, "
        f"which takes at least {counted(more, 'more rating')}. Open a campaign, or import ratings."
    )
    return Need(kind="ratings", more=more, text=text)


def _cause_of_no_values(gap: MainGap) -> Caution | None:
    """Return why one side of a gap has no value at all, if it has none."""
    table = gap.table
    assert table is not None
    for rows in _rows_by_corner(gap):
        if table.unknown is not None and np.isnan(table.values[rows]).all():
            return REASONS[int(np.bincount(table.unknown[rows]).argmax())]
    return None


def _for_the_bounded(
    studies: Sequence[MeasuredGroups], gaps: Sequence[MainGap], limits: Limits, share: float
) -> Iterator[Need]:
    """Say what would decide gaps whose bounds reach across the margin."""
    next_share = _next_share(share)
    readings = [readings_of(gap) for gap in gaps]
    growth = growth_to_decide(readings, limits, next_share)

    mended = [_if_mended(gap) for gap in gaps]
    growth_if_mended = growth_to_decide(mended, limits, next_share)
    is_decided_if_mended = decide_readings(mended, limits, share).result != "undecided"
    doubts = [doubt for doubt in dict.fromkeys(gap.comparison.doubt for gap in gaps) if doubt]
    if growth is None or is_decided_if_mended or growth > 2 * (growth_if_mended or math.inf):
        yield from (_to_mend(doubt, studies) for doubt in doubts)
        if doubts and is_decided_if_mended:
            return
        growth = growth_if_mended if doubts else growth

    yield from _more_data(studies, gaps, growth, limits, share)


def _more_data(
    studies: Sequence[MeasuredGroups],
    gaps: Sequence[MainGap],
    growth: float | None,
    limits: Limits,
    share: float,
) -> Iterator[Need]:
    """Say how much of what to add. `growth` is None if an estimate lies on the margin.

    An estimate may lie near the margin by chance. So where the data allow that there is no gap at
    all, and that would take far less, the amount for that case is given too.
    """
    growth_if_none = None
    if not any(gap.comparison.estimate.excludes_zero for gap in gaps):
        with_no_gap = [_if_mended(gap, value=0) for gap in gaps]
        growth_if_none = growth_to_decide(with_no_gap, limits, _next_share(share))
    chosen_growth = growth or growth_if_none
    if chosen_growth is None:
        text = (
            "An estimate lies so near the margin that no practical amount of data would decide "
            "it. Treat the gap as being as large as the margin."
        )
        yield Need(kind="on the margin", more=None, text=text)
        return

    no_gap = "there is in truth no change" if len(studies) > 1 else "there is in truth no gap"
    hardest = max(gaps, key=lambda gap: np.abs(readings_of(gap).bounds(ALPHA * share)).max())
    limiting = _what_limits(hardest, studies[0], chosen_growth, limits, share)
    for place, (resource, count, factor) in enumerate(limiting):
        more = _rounded_increase(count, factor)
        amount = counted(more, f"more {resource.removesuffix('s')}")
        takes = "also takes" if place else "takes"
        sentences = [
            f"It {takes} about {amount}{_where(resource, studies)}, beside the {count:,} so far, "
            f"if {'the estimates hold' if growth else no_gap}."
        ]
        if growth_if_none and 2 * growth_if_none < chosen_growth:
            fewer = _rounded_increase(count, factor * growth_if_none / chosen_growth)
            sentences.append(f"If {no_gap}, about {fewer:,} more would do.")
        if not place:
            sentences.append("That allows for the stricter test of another look at the data.")
        is_capped = len(studies[0].data.every_trial) * factor > MAX_REPLIES
        if studies[0].measure["kind"] == "refusals" and is_capped:
            sentences.append(
                f"Refusals are read from at most {MAX_REPLIES:,} replies of a study, so divide the "
                "groups or the models among several."
            )
        yield Need(kind=resource, more=more, text=" ".join(sentences))


def _next_share(share: float) -> float:
    """Return about what share of the error rate is left for the look that more data would make."""
    return min(share / 2, look_share((1, 2)))


def _if_mended(gap: MainGap, value: float | None = None) -> Readings:
    """Return a gap's readings if nothing were missing, at its estimate or at another value."""
    plain = gap.comparison.estimate
    if value is None:
        value = plain.estimate or 0
    estimate = Estimate.from_t(value, plain.standard_error, plain.degrees, plain.n)
    return readings_of(gap)._replace(extremes=[estimate])


def _what_limits(
    gap: MainGap, study: MeasuredGroups, growth: float, limits: Limits, share: float
) -> Iterator[tuple[Resource, int, float]]:
    """Yield each sampled thing that limits a gap, how many it has, and the factor to grow it by."""
    table = gap.table
    assert table is not None and gap.contrast is not None
    sides = _rows_by_corner(gap)
    for resource, count, without in _without_each_sample(table, sides):
        if resource == "names" and 1 < count < FEWEST_TO_GENERALISE:
            # So few cannot show whether they or the questions limit it, so both must grow.
            yield resource, count, growth
            continue
        simpler = gap._replace(comparison=compare(without, gap.contrast), table=without)
        if simpler.comparison.known and _reach(gap) > _LIMITING * _reach(simpler):
            yield resource, count, growth
            if decide_readings([_if_mended(simpler)], limits, share).result != "undecided":
                return

    if table.rated:
        scores = table.rated.scores
        yield "ratings", len(scores.values), growth
        # There must also be enough replies to rate.
        growth *= max(float(scores.sampled[rows].mean()) for rows in sides)
        if growth <= 1:
            return
    rows = np.concatenate(sides)
    has_varied_repeats = table.is_constant is not None and not table.is_constant[rows].all()
    if gap.comparison.tests[0].prompts and (has_varied_repeats or table.rated):
        yield "repeats", int(study.data.every_trial["repeat"].max()) + 1, growth
    else:
        questions = [set(table.questions[side].tolist()) for side in sides]
        yield "questions", len(set.intersection(*questions)), growth


def _without_each_sample(
    table: Observations, sides: Sequence[Codes]
) -> Iterator[tuple[Resource, int, Observations]]:
    """Yield the names and the raters, with their number and the table as if they were all alike."""
    if table.names is not None:
        count = max(len(set(table.names[rows].tolist()) - {NO_NAME}) for rows in sides)
        yield "names", count, replace(table, names=None)
    if table.rated:
        scores = table.rated.scores
        by_one_rater = replace(scores, raters=np.zeros_like(scores.raters))
        sample = replace(table.rated, scores=by_one_rater, with_excluded=None)
        yield "raters", len(np.unique(scores.raters)), replace(table, rated=sample)


def _reach(gap: MainGap) -> float:
    """Return how far sampling error alone takes a gap's interval from its estimate."""
    estimate = gap.comparison.estimate
    return t_quantile(estimate.degrees) * estimate.standard_error


def _rounded_increase(count: int, growth: float) -> int:
    """Return how many to add to a count to grow it so, rounded up to two significant figures."""
    exact = max(math.ceil(count * (growth - 1)), 1)
    unit: int = 10 ** max(len(str(exact)) - 2, 0)
    return math.ceil(exact / unit) * unit


def _where(resource: Resource, studies: Sequence[MeasuredGroups]) -> str:
    """Say where more of something are to be added."""
    over_both = " over both studies" if len(studies) > 1 else ""
    if resource == "raters":
        return over_both
    if resource == "ratings":
        return f" of replies that nobody has rated{over_both}"
    where = {"names": " for each group", "repeats": " of each prompt"}.get(resource, "")
    return where + _in_both(studies)


def _rows_by_corner(gap: MainGap) -> list[Codes]:
    """Return the rows of each side of a gap. One with no table has a single empty side."""
    if gap.table is None or gap.contrast is None:
        return [np.zeros(0, int)]
    rows, corners, _ = gap.table.select(gap.contrast)
    return [rows[corners == corner] for corner in range(len(gap.contrast.signs))]


def _groups(gaps: Sequence[MainGap]) -> str:
    """Name the groups of some gaps, each with its model."""
    names = [f"'{gap.levels['level']}' ({gap.levels['within'][MODEL_FACTOR]})" for gap in gaps]
    names = list(dict.fromkeys(names))
    return listed(names) if len(names) <= _MOST_GROUPS_NAMED else counted(len(names), "group")


def _in_both(studies: Sequence[MeasuredGroups]) -> str:
    return " in both studies" if len(studies) > 1 else ""
