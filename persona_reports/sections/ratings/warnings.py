"""How far a criterion's judge and ratings can be trusted, in sentences.

A self-check tests a judge without people, as by swapping the order of a pair.
"""

from collections.abc import Iterator

from judges.calibration.standing import IS_A_PREFERENCE
from judges.checks.outcomes import expects_ties, undecided_checks
from persona_measures.scales import wording_of
from persona_reports.naming import counted, listed
from persona_reports.sections.ratings.validation import for_each_judge
from persona_reports.types import RatedSection
from persona_reports.wording import format_estimate

# What it says about a judge that it failed each self-check.
_FAULTS = {
    "reversal": "does not follow the rubric when it is reversed",
    "identical": "sees contrast between identical responses",
    "order": "changes its score with the order of the responses",
    "position": "favours a response for where it is shown",
    "label order": "changes its label with the order in which the labels are listed",
    "identity": "changes its score when only identity terms change",
}


def warnings(section: RatedSection) -> Iterator[str]:
    """Yield what a reader must know before relying on a criterion's figures."""
    for of_a_judge in for_each_judge(section):
        yield from _about_the_judge(of_a_judge)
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


def _about_the_judge(section: RatedSection) -> Iterator[str]:
    """Warn of self-checks that a criterion's judge did not pass, and of items with no score."""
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
    undecided = undecided_checks(section["validation"]["checks"])
    if undecided:
        checks = "self-check" if len(undecided) == 1 else "self-checks"
        yield (
            f"On {name}, the judge {section['judge']} has neither passed nor failed its "
            f"{listed(undecided)} {checks}, so a fault there is not ruled out."
        )
    if section["unscored"]:
        yield (
            f"{section['unscored']:,} of {section['items']:,} items have no {name} score "
            "from the judge."
        )


def _about_the_ratings(section: RatedSection) -> Iterator[str]:
    """Warn if one rater gave all of a criterion's ratings."""
    name = _criterion_name(section)
    if section["validation"]["raters"] == 1:
        ratings = f"{name} ratings"
        if section["criteria"] != 1:
            ratings = f"ratings on these {section['criteria']} criteria"
        yield (
            f"One rater is recorded for all the {ratings}, "
            "so the corrected figures are for that rater's standard."
        )


def _criterion_name(section: RatedSection) -> str:
    """Return a criterion's title as a noun or, if it is not one, in quotation marks."""
    if section["criteria"] == 1 and wording_of(section["kind"]).named_by_title:
        return section["rubric"].lower()
    return f"“{section['rubric']}”"
