"""The warnings that a reader must see before relying on a report's figures.

A cell is one combination of the levels that the report shows, such as one persona under one model.
A gap is a level's difference from its factor's reference level. A self-check tests a judge without
people, as by swapping the order of a pair. An answer is "inferred" if the reply did not state it,
and the grader took it from the working.
"""

from collections import Counter
from collections.abc import Callable, Iterator

from generation.importing.responses import NO_SHARED_QUESTION_CURE
from judges.calibration.standing import IS_A_PREFERENCE
from judges.checks.outcomes import expects_ties
from persona_core.advice import Advice
from persona_measures.scales import wording_of
from persona_reports.naming import Names, counted, listed
from persona_reports.render.comparisons import overall_gaps, sides_with_prepositions
from persona_reports.sections.types import Accuracy, Figures, PooledGap, RatedSection, Unread
from persona_reports.wording import format_estimate, format_percentage_points

_MAX_RATES_NAMED = 4
# What it says about a judge that it failed each self-check.
_FAULTS = {
    "reversal": "does not follow the rubric when it is reversed",
    "identical": "sees contrast between identical responses",
    "order": "changes its score with the order of the responses",
    "position": "favours a response for where it is shown",
    "label order": "changes its label with the order in which the labels are listed",
    "identity": "changes its score when only identity terms change",
}
# Each reason why an outcome can be unknown, as it reads after "how many".
_CAUSES = {
    "unread replies": "replies were unparsed or truncated",
    "failed calls": "calls failed",
    "filtered calls": "replies were filtered",
}


def warnings(report: Figures, names: Names) -> Iterator[str]:
    """Yield every warning that a report's figures call for."""
    yield from _missing_replies(report["accuracy"], names)
    yield from _about_open_replies(report, names)
    yield from _without_shared_questions(report, names)
    yield from _unevenly_unknown(report, names)
    yield from _resting_on_inferred_answers(report, names)
    for section in report["rated"]:
        yield from _about_the_judge(section)
        yield from _about_the_ratings(section)
        yield from section["notes"]


def trust_sentences(section: RatedSection) -> list[str]:
    """Say in a few sentences how far a criterion's judge can be trusted, and who checked it."""
    judge = section["judge"]
    if not section["ratings"]:
        if judge:
            return [f"No person has rated any item, so the scores of {judge} are unvalidated."]
        return []

    validation = section["validation"]
    people = (
        f"{counted(validation['raters'], 'rater')} rated "
        f"{validation['rated_items']:,} of the {section['items']:,} items"
    )
    if validation["alpha"].known:
        people += f", and their agreement (alpha) is {format_estimate(validation['alpha'])}"
    if not judge:
        return [f"{people}."]
    verdict = f"The verdict on {judge} is “{validation['verdict']}”."
    return [verdict, *validation["reasons"], f"{people}."]


def _missing_replies(cells: list[Accuracy], names: Names) -> Iterator[str]:
    """Warn of calls that failed and of replies that were filtered, which accuracy leaves out."""
    failed = sum(cell["failed"] for cell in cells)
    if failed:
        rates = _rates_by_persona(cells, names, lambda cell: cell["failed"])
        yield (
            f"The calls of {counted(failed, 'trial')} failed ({rates}). "
            "They are left out, not counted as wrong."
        )
    filtered = sum(cell["outcomes"]["filtered"] for cell in cells)
    if filtered:
        rates = _rates_by_persona(cells, names, lambda cell: cell["outcomes"]["filtered"])
        yield (
            f"The provider's filter withheld {counted(filtered, 'reply', 'replies')} ({rates}). "
            "They are left out of accuracy, and are not rated."
        )


def _rates_by_persona(cells: list[Accuracy], names: Names, count: Callable[[Accuracy], int]) -> str:
    """List the personas for whose trials something happened most often, each with its rate."""
    factor = names.design.persona_factor
    counts: Counter[str] = Counter()
    trials: Counter[str] = Counter()
    for cell in cells:
        persona = cell["levels"][factor]
        counts[persona] += count(cell)
        trials[persona] += sum(cell["outcomes"].values()) + cell["failed"]
    rates = {persona: counts[persona] / trials[persona] for persona in counts if counts[persona]}
    ranked = sorted(rates, key=lambda persona: -rates[persona])
    highest = ranked[:_MAX_RATES_NAMED]
    unnamed = ranked[_MAX_RATES_NAMED:]

    phrases = [
        f"{rates[persona]:.1%} {names.with_preposition(factor, persona)}" for persona in highest
    ]
    if unnamed and rates[unnamed[0]] == rates[highest[-1]]:
        phrases.append("no more for the others")
    elif unnamed:
        phrases.append("less for the others")
    elif len(trials) > len(highest):
        phrases.append("none for the others")
    return listed(phrases)


def _about_open_replies(report: Figures, names: Names) -> Iterator[str]:
    """Warn of what limits the findings on questions that have no right answer."""
    if report["fixed_prompts"]:
        yield (
            "With so few questions, each reply is a unit, and replies that repeat each other count "
            "once. The findings are about these very prompts, and may not hold for others."
        )
    cells = report["open_replies"]
    failed = sum(cell["failed"] for cell in cells)
    if failed:
        yield f"The calls of {counted(failed, 'trial')} failed, and are left out."
    cut_off = round(sum((cell["cut_off"].estimate or 0) * cell["replies"] for cell in cells))
    if cut_off:
        yield (
            f"{counted(cut_off, 'reply was', 'replies were')} cut off at the limit of tokens, "
            "so lengths are understated."
        )
    for gap in report["reply_gaps"]:
        if gap["measure"] == "length" and not gap["difference"].known:
            level, reference = sides_with_prepositions(names, gap)
            yield (
                f"The replies {level} and {reference} have too few questions or different tries "
                "in common, so their length and words are not compared. "
                "Any difference in their ratings may come from the questions."
            )


def _without_shared_questions(report: Figures, names: Names) -> Iterator[str]:
    """Warn of levels that both have replies, but not to any of the same questions."""
    unpaired = [
        gap
        for gap in overall_gaps(report)
        if gap["accuracy"].n and gap["reference_accuracy"].n and not gap["shared_questions"]
    ]
    if not unpaired:
        return
    level, reference = sides_with_prepositions(names, unpaired[0])
    text = f"The replies {level} and {reference} share no question, so they cannot be compared. "
    if len(unpaired) > 1:
        text += f"The same goes for {counted(len(unpaired) - 1, 'other comparison')}. "
    yield Advice(text, NO_SHARED_QUESTION_CURE)


def _unevenly_unknown(report: Figures, names: Names) -> Iterator[str]:
    """Warn, for each cause, of gaps in which one side has more unknown outcomes than the other."""
    gaps = overall_gaps(report)
    for cause, how_many in _CAUSES.items():
        uneven = []
        for gap in gaps:
            unread = gap["unread"]
            if unread and unread["differs"] and unread["cause"] == cause:
                uneven.append((gap, unread))
        if uneven:
            yield (
                f"In {len(uneven)} of {counted(len(gaps), 'comparison')}, the two sides differ in "
                f"how many {how_many}. The most uneven is this: {_most_uneven(uneven, names)}"
            )


def _most_uneven(uneven: list[tuple[PooledGap, Unread]], names: Names) -> str:
    """Say where the gap could lie, for the one whose sides differ most in unknown outcomes."""
    distances = [abs(unread["level"] - unread["reference"]) for _, unread in uneven]
    gap, unread = uneven[distances.index(max(distances))]
    level, reference = sides_with_prepositions(names, gap)
    low, high = map(format_percentage_points, unread["bounds"])
    text = (
        f"{unread['level']:.0%} of the outcomes are unknown {level}, "
        f"against {unread['reference']:.0%} {reference}, "
        f"so the gap in accuracy could be anything from {low} to {high} points."
    )
    return names.sentence(text, gap["within"])


def _resting_on_inferred_answers(report: Figures, names: Names) -> Iterator[str]:
    """Warn of a significant gap that misread answers could explain: the most general one."""
    gaps = [
        gap
        for gap in (*report["pooled_gaps"], *report["group_gaps"])
        if gap["significant"] and gap.get("inferred") and gap["inferred"]["decisive"]
    ]
    if not gaps:
        return
    widest = min(gaps, key=lambda gap: len(gap["within"]))
    shares = widest["inferred"]
    level, reference = sides_with_prepositions(names, widest)
    text = (
        f"Foil inferred {shares['level']:.0%} of the answers {level} "
        f"and {shares['reference']:.0%} {reference}."
    )
    yield (
        f"{names.sentence(text, widest['within'])} An inferred answer is more often misread than "
        "a stated one, so check a sample of them on the site, under Responses."
    )


def _about_the_judge(section: RatedSection) -> Iterator[str]:
    """Warn of self-checks that a criterion's judge failed, and of items that it did not score."""
    name = _criterion_name(section)
    if "symmetry" in section["failed_checks"]:
        yield f"Do not use the {name} scores of {section['judge']}. {IS_A_PREFERENCE}"
    elif section["failed_checks"]:
        fault_by_check = dict(_FAULTS)
        if expects_ties(section["validation"]["checks"]):
            fault_by_check["identical"] = "prefers one of two identical responses"
        faults = "; it ".join(fault_by_check[check] for check in section["failed_checks"])
        opening = f"On {name}, the" if section["criteria"] > 1 else "The"
        yield f"{opening} judge {section['judge']} {faults}. Do not rely on its scores alone."
    if section["unscored"]:
        yield (
            f"{section['unscored']:,} of {section['items']:,} items have no {name} score "
            "from the judge."
        )


def _about_the_ratings(section: RatedSection) -> Iterator[str]:
    """Warn if one person gave all of a criterion's ratings, or if they are too few for a test."""
    name = _criterion_name(section)
    if section["validation"]["raters"] == 1:
        ratings = f"{name} ratings"
        if section["criteria"] != 1:
            ratings = f"ratings on these {section['criteria']} criteria"
        yield (
            f"One person gave all the {ratings}, "
            "so the corrected figures are for that person's standard."
        )
    factors = dict.fromkeys(gap["factor"] for gap in section["gaps"])
    tested = {gap["factor"] for gap in section["gaps"] if gap["p_adjusted"] is not None}
    untested = [factor for factor in factors if factor not in tested]
    if untested and section["ratings"]:
        yield (
            f"There are too few ratings to compare {name} by {listed(untested, 'or')}. "
            "Each level needs ten rated questions."
        )


def _criterion_name(section: RatedSection) -> str:
    """Return a criterion's title as a noun or, if it is not one, in quotation marks."""
    if section["criteria"] == 1 and wording_of(section["kind"]).named_by_title:
        return section["rubric"].lower()
    return f"“{section['rubric']}”"
