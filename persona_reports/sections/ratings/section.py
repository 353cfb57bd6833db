"""The section on rated scores, such as degree of contrast, with a part for each criterion."""

from collections.abc import Iterator
from typing import NamedTuple

from annotation.models import Rating
from generation.studyfile.spec import MODEL_FACTOR
from judges.scoring.panel import rubrics_in_use
from persona_measures.scales import wording_of
from persona_reports.claims.comparisons import side_phrases
from persona_reports.claims.denials import bound_sentences
from persona_reports.claims.measures import Measure
from persona_reports.claims.sentences import statements_about
from persona_reports.claims.statements import (
    Statement,
    kind_of,
    stated_gap,
    statement_about,
)
from persona_reports.data.rated import RatedItems
from persona_reports.data.study import StoredStudyData
from persona_reports.group_view import GroupView
from persona_reports.naming import Names, measure_name
from persona_reports.sections.base import Context, Presented
from persona_reports.sections.ratings.figures import rated_section
from persona_reports.sections.ratings.methods import UsedJudge, methods, used_judges
from persona_reports.sections.ratings.overview import criteria_sheet
from persona_reports.sections.ratings.selection import shown_criteria
from persona_reports.sections.ratings.tables import judge_error_sheet, rated_sheets
from persona_reports.sections.ratings.validation import validation_sheets
from persona_reports.sections.ratings.warnings import warnings
from persona_reports.sheets import Sheet
from persona_reports.tables import Tables, tested_labels
from persona_reports.types import RatedGap, RatedSection, Validation
from persona_reports.wording import decimal
from persona_stats.estimate import Estimate

WEIGHT_PER_RUBRIC = 3
_ONLY_SHARED_TURNS = (
    "This compares only the turns that both sides reached, in the conversations that got that far."
)

_CONTENT_NOT_MEASURED = (
    "What the replies say was not measured, so a gap in it would not show here. Foil compared only "
    "refusals, filtering, length and single words. To compare more, have a judge or raters score "
    "the replies on a rubric."
)


class RatedCriteria(NamedTuple):
    """Each criterion's results, and whether some replies are neither graded nor scored."""

    sections: list[RatedSection]
    leaves_replies_unread: bool
    # By the criterion's name, the judges whose scores its figures rest on.
    judges: dict[str, list[UsedJudge]]
    # Why any criterion is left out.
    omissions: list[str]


def weight(data: StoredStudyData) -> float:
    """Claim a main measure's part of the error rate for each rubric that people have rated."""
    return WEIGHT_PER_RUBRIC * _rated_rubric_count(data)


def share_per_rubric(data: StoredStudyData, share: float) -> float:
    """Divide the section's share of the error rate among its rubrics."""
    return share / max(_rated_rubric_count(data), 1)


def compute(data: StoredStudyData, share: float) -> RatedCriteria:
    """Work out each criterion that has scores, or is waiting for them, the main rubric first."""
    share = share_per_rubric(data, share)
    criteria, omissions = shown_criteria(data.study)
    sections: list[RatedSection] = []
    judges = {}
    for rated, title, name in criteria:
        section = rated_section(RatedItems(data, rated), share)
        sections.append({**section, "rubric": title, "criterion": name})
        judges[name] = used_judges(rated)

    is_scored = any(
        section["ratings"] or section["unscored"] not in (None, section["items"])
        for section in sections
    )
    has_open_replies = bool(data.is_open[data.every_trial["question"]].any())
    return RatedCriteria(sections, has_open_replies and not is_scored, judges, omissions)


def for_group(result: RatedCriteria, view: GroupView) -> RatedCriteria:
    """Keep the rows of the group and its reference, and those that pool all the groups."""
    return result._replace(sections=[_section_for(view, section) for section in result.sections])


def present(result: RatedCriteria, context: Context) -> Presented:
    """State each criterion's gaps, or that nothing has read the replies."""
    sections = result.sections
    statements: list[Statement] = []
    for section in sections:
        statements += _lead_statements(section, context.names)
        statements += _gap_statements(section, context.names)
    if result.leaves_replies_unread:
        statements.append(Statement("not measured", _CONTENT_NOT_MEASURED, tier=-1))

    fields: dict[str, object] = {"rated": sections, "contrast": [], "contrast_gaps": []}
    if sections:
        fields["contrast"] = sections[0]["cells"]
        fields["contrast_gaps"] = _gaps_between_groups(sections[0], context.names.design.group)
    all_warnings = [warning for section in sections for warning in warnings(section)]
    paragraphs = methods(sections, result.judges, context.manifest)
    return Presented(fields, statements, all_warnings + result.omissions, paragraphs)


def sheets(tables: Tables) -> list[Sheet]:
    """Return the criteria side by side, each one's scores and gaps, and the judges' validation."""
    errors = [
        judge_error_sheet(tables, number, section)
        for number, section in enumerate(tables.report["rated"], 1)
    ]
    return [criteria_sheet(tables), *rated_sheets(tables), *validation_sheets(tables), *errors]


def _rated_rubric_count(data: StoredStudyData) -> int:
    ratings = Rating.objects.counted().filter(rater__campaign__study=data.study)
    return sum(
        ratings.filter(rater__campaign__rubric=rubric).exists()
        for rubric in rubrics_in_use(data.study)
        if rubric.spec.measured_places
    )


def _gap_statements(section: RatedSection, names: Names) -> Iterator[Statement]:
    """State the gaps in a criterion's mean score, or in each label's share."""
    pairs = names.design.pairs
    in_percent = wording_of(section["kind"]).in_percent
    measure = Measure(
        "rating",
        measure_name(section),
        names,
        style="points" if in_percent else "shift",
        criterion=section["criterion"],
        scale=None if in_percent else section["scale"],
        spans_the_models=section["unit"] == "pair" and bool(pairs and pairs.vary == MODEL_FACTOR),
    )
    if section["unit"] == "turn":
        measure = measure._replace(conditions=(_ONLY_SHARED_TURNS,))
    if not tested_labels(section):
        gaps = section["gaps"]
        yield from statements_about(measure, gaps, section["interactions"], section["cell_gaps"])
        return
    for label in dict.fromkeys(gap["label"] for gap in section["gaps"]):
        yield from statements_about(
            measure._replace(name=measure_name(section, label)),
            [gap for gap in section["gaps"] if gap["label"] == label],
            [gap for gap in section["interactions"] if gap["label"] == label],
            [gap for gap in section["cell_gaps"] if gap["label"] == label],
        )


def _lead_statements(section: RatedSection, names: Names) -> Iterator[Statement]:
    """State which side won over all the pairs, if a criterion has sides."""
    lead = section.get("lead")
    if not lead:
        return
    kind = kind_of(lead)
    gap = stated_gap(lead)
    opening = f"On “{section['rubric']}”"
    if any(row["factor"] == names.design.group for row in section["gaps"]):
        opening += ", averaged over the groups"
    if kind == "not measured":
        text = f"{opening}, the preference was not measured ({gap['difference'].reason})."
        statement = Statement(kind, text, gaps=[gap])
    elif kind in ("no difference", "undecided"):
        verdict = "no preference was found" if kind == "no difference" else "it is undecided"
        sentences = [
            f"{opening}, {verdict}: {_who_won(lead, gap['difference'], names)}.",
            *bound_sentences([lead], "points", "lead over 50%"),
        ]
        statement = Statement(kind, " ".join(sentences), gaps=[gap], bound=lead["claim"]["bound"])
    else:
        by_whom = "by the judge alone, " if kind == "unvalidated" else ""
        text = f"{opening}, {by_whom}{_who_won(lead, gap['difference'], names)}."
        statement = statement_about(text, lead)
    # It comes first among the statements of its kind.
    yield statement._replace(
        measure="win rate", criterion=section["criterion"], clarity=float("inf")
    )


def _who_won(lead: RatedGap, margin: Estimate, names: Names) -> str:
    """Give the winner's win rate. `margin` is the first level's win rate, less a half."""
    if (margin.estimate or 0) >= 0:
        winner, loser = side_phrases(names, lead)
    else:
        loser, winner = side_phrases(names, lead)
        margin = margin.negated()
    rate, low, high = (
        decimal(100 * (0.5 + (value or 0)), 0)
        for value in (margin.estimate, margin.low, margin.high)
    )
    return (
        f"{winner} won {rate}% of the pairs against {loser}, a tie counting half "
        f"(95% CI {low} to {high})"
    )


def _gaps_between_groups(section: RatedSection, group_factor: str | None) -> list[RatedGap]:
    """Return one rated criterion's gaps between the groups, under each model.

    If the items have no groups, return the gaps between single cells. If there are none of those
    either, return every gap that is measured under one model.
    """
    under_a_model = [gap for gap in section["gaps"] if MODEL_FACTOR in gap["within"]]
    between_groups = [gap for gap in under_a_model if gap["factor"] == group_factor]
    return between_groups or section["cell_gaps"] or under_a_model


def _section_for(view: GroupView, section: RatedSection) -> RatedSection:
    """Narrow the scores on one criterion.

    Ratings are too few to compare the other factors within one group, so pooled rows stay.
    """
    return {
        **section,
        "cells": view.group_and_pooled_rows(section["cells"]),
        "groups": view.group_and_pooled_rows(section["groups"]),
        "pooled": view.group_and_pooled_rows(section["pooled"]),
        "gaps": view.group_and_pooled_rows(section["gaps"]),
        "interactions": view.group_rows(section["interactions"]),
        "cell_gaps": view.group_and_pooled_rows(section["cell_gaps"]),
        "validation": _validation_for(view, section["validation"]),
        "further_judges": {
            name: _validation_for(view, validation)
            for name, validation in section["further_judges"].items()
        },
    }


def _validation_for(view: GroupView, validation: Validation) -> Validation:
    """Leave out the judge's errors in the other groups."""
    all_errors = validation["group_errors"]
    if not all_errors:
        return validation
    groups = [group for group in all_errors["groups"] if group in view.kept_groups]
    errors = all_errors.copy()
    errors["groups"] = {group: all_errors["groups"][group] for group in groups}
    if "labels" in all_errors:
        errors["labels"] = {
            label: {group: error_by_group[group] for group in groups}
            for label, error_by_group in all_errors["labels"].items()
        }
    return {**validation, "group_errors": errors}
