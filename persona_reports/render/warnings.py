"""What a reader must know before relying on a report's figures."""

from collections import Counter
from collections.abc import Callable, Iterator

from generation.importing.responses import NO_SHARED_QUESTION_CURE
from generation.studyfile.spec import MODEL_FACTOR
from judges.calibration.standing import IS_A_PREFERENCE
from judges.checks.outcomes import expects_ties
from persona_core.advice import Advice
from persona_measures.scales import wording_of
from persona_reports.naming import Names, counted, listed
from persona_reports.sections.types import Accuracy, Figures, RatedSection
from persona_reports.wording import in_words, points

_CHECKS = {
    "reversal": "does not follow the rubric when it is reversed",
    "identical": "sees contrast between identical responses",
    "order": "changes its score with the order of the responses",
    "position": "favours a response for where it is shown",
    "label order": "changes its label with the order in which the labels are listed",
    "identity": "changes its score when only identity terms change",
}
_CAUSES = {
    "unread replies": "replies were unparsed or truncated",
    "failed calls": "calls failed",
    "filtered calls": "replies were filtered",
}


def warnings(report: Figures, names: Names) -> Iterator[str]:
    rows = report["accuracy"]
    if failed := sum(row["failed"] for row in rows):
        rates = _rates(rows, names, lambda row: row["failed"])
        yield f"The calls of {counted(failed, 'trial')} failed ({rates}). They are left out, not counted as wrong."
    if filtered := sum(row["outcomes"]["filtered"] for row in rows):
        rates = _rates(rows, names, lambda row: row["outcomes"]["filtered"])
        yield (
            f"The provider's filter withheld {counted(filtered, 'reply', 'replies')} ({rates}). "
            "They are left out of accuracy, and are not rated."
        )
    yield from _about_open_replies(report, names)
    yield from _without_shared_questions(report, names)
    yield from _uneven(report, names)
    yield from _inferred(report, names)
    for part in report["rated"]:
        yield from _about_ratings(part)


def _about_open_replies(report: Figures, names: Names) -> Iterator[str]:
    rows = report["open_replies"]
    if report["fixed_prompts"]:
        yield (
            "With so few questions, each reply is a unit, and replies "
            "that repeat each other "
            "count once. The findings are about these very prompts, and may not hold for others."
        )
    if failed := sum(row["failed"] for row in rows):
        yield f"The calls of {counted(failed, 'trial')} failed, and are left out."
    if cut := round(sum((row["cut_off"].estimate or 0) * row["replies"] for row in rows)):
        yield f"{counted(cut, 'reply was', 'replies were')} cut off at the limit of tokens, so lengths are understated."
    for row in (
        row
        for row in report["reply_gaps"]
        if row["measure"] == "length" and not row["difference"].known
    ):
        first, second = (
            names.under(row["factor"], side) for side in (row["level"], row["reference"])
        )
        yield (
            f"The replies {first} and {second} have too few questions or different tries in common, so their length "
            "and words are not compared. Any difference in their ratings may come from the questions."
        )


def _rates(rows: list[Accuracy], names: Names, count: Callable[[Accuracy], int]) -> str:
    """By persona, the highest first."""
    factor = names.design.persona_factor
    hits: Counter[str] = Counter()
    totals: Counter[str] = Counter()
    for row in rows:
        hits[row["levels"][factor]] += count(row)
        totals[row["levels"][factor]] += sum(row["outcomes"].values()) + row["failed"]
    hit = sorted(+hits, key=lambda level: -hits[level] / totals[level])
    rates = [f"{hits[level] / totals[level]:.1%} {names.under(factor, level)}" for level in hit[:4]]
    rest = ["less for the others" if len(hit) > 4 else "none for the others"] * (
        len(totals) > len(rates)
    )
    return listed([*rates, *rest])


def _without_shared_questions(report: Figures, names: Names) -> Iterator[str]:
    top = [row for row in report["pooled_gaps"] if row["within"].keys() <= {MODEL_FACTOR}]
    if apart := [
        r
        for r in top
        if r["accuracy"].n and r["reference_accuracy"].n and not r["shared_questions"]
    ]:
        first, second = (
            names.under(apart[0]["factor"], apart[0][side]) for side in ("level", "reference")
        )
        others = f" The same goes for {counted(len(apart) - 1, 'other comparison')}." * (
            len(apart) > 1
        )
        yield Advice(
            f"The replies {first} and {second} share no question, so they cannot be compared.{others} ",
            NO_SHARED_QUESTION_CURE,
        )


def _uneven(report: Figures, names: Names) -> Iterator[str]:
    top = [row for row in report["pooled_gaps"] if row["within"].keys() <= {MODEL_FACTOR}]
    for cause, words in _CAUSES.items():
        if uneven := [
            (row, u) for row in top if (u := row["unread"]) and u["differs"] and u["cause"] == cause
        ]:
            row, unread = max(uneven, key=lambda each: abs(each[1]["level"] - each[1]["reference"]))
            level, reference = (
                names.under(row["factor"], side) for side in (row["level"], row["reference"])
            )
            low, high = map(points, unread["bounds"])
            text = (
                f"{unread['level']:.0%} of the outcomes are unknown {level}, against {unread['reference']:.0%} "
                f"{reference}, so the gap in accuracy could be anything from {low} to {high} points."
            )
            yield (
                f"In {len(uneven)} of {counted(len(top), 'comparison')}, the two sides differ in how many {words}. "
                f"The most uneven is this: {names.sentence(text, row['within'])}"
            )


def _inferred(report: Figures, names: Names) -> Iterator[str]:
    rows = [row for row in (*report["pooled_gaps"], *report["group_gaps"]) if row["significant"]]
    if resting := [(row, own) for row in rows if (own := row.get("inferred")) and own["decisive"]]:
        row, shares = min(resting, key=lambda each: len(each[0]["within"]))
        level, reference = (
            names.under(row["factor"], side) for side in (row["level"], row["reference"])
        )
        text = f"Foil inferred {shares['level']:.0%} of the answers {level} and {shares['reference']:.0%} {reference}."
        yield (
            f"{names.sentence(text, row['within'])} An inferred answer is more often misread than a stated one, so "
            "check a sample of them on the site, under Responses."
        )


def _about_ratings(part: RatedSection) -> Iterator[str]:
    name = (
        part["rubric"].lower()
        if part["criteria"] == 1 and wording_of(part["kind"]).named_by_title
        else f"“{part['rubric']}”"
    )
    if "symmetry" in part["failed_checks"]:
        yield f"Do not use the {name} scores of {part['judge']}. {IS_A_PREFERENCE}"
    elif part["failed_checks"]:
        words = _CHECKS | (
            {"identical": "prefers one of two identical responses"}
            if expects_ties(part["validation"]["checks"])
            else {}
        )
        faults = "; it ".join(words[check] for check in part["failed_checks"])
        where = f"On {name}, the" if part["criteria"] > 1 else "The"
        yield f"{where} judge {part['judge']} {faults}. Do not rely on its scores alone."
    if part["unscored"]:
        yield f"{part['unscored']:,} of {part['items']:,} items have no {name} score from the judge."
    if part["validation"]["raters"] == 1:
        which = (
            f"{name} ratings"
            if part["criteria"] == 1
            else f"ratings on these {part['criteria']} criteria"
        )
        yield f"One person gave all the {which}, so the corrected figures are for that person's standard."
    tested = {row["factor"] for row in part["gaps"] if row["p_adjusted"] is not None}
    untested = list(
        dict.fromkeys(row["factor"] for row in part["gaps"] if row["factor"] not in tested)
    )
    if untested and part["ratings"]:
        yield (
            f"There are too few ratings to compare {name} by {listed(untested, 'or')}. Each level needs ten rated "
            "questions."
        )
    yield from part["notes"]


def trust(part: RatedSection) -> list[str]:
    """How far the judge can be trusted, in a few sentences."""
    checked = part["validation"]
    people = f"{counted(checked['raters'], 'rater')} rated {checked['rated_items']:,} of the {part['items']:,} items"
    people += (
        f", and their agreement (alpha) is {in_words(checked['alpha'])}."
        if checked["alpha"].known
        else "."
    )
    if not part["ratings"]:
        return [
            f"No person has rated any item, so the scores of {part['judge']} are unvalidated."
        ] * bool(part["judge"])
    return (
        [f"The verdict on {part['judge']} is “{checked['verdict']}”.", *checked["reasons"], people]
        if part["judge"]
        else [people]
    )
