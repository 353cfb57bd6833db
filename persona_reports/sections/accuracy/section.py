"""The section on accuracy, for questions that have a right answer."""

from collections import Counter
from collections.abc import Iterator

from persona_measures.measures.grading.graders import AUTO, GRADERS
from persona_reports.claims.comparisons import overall_gaps
from persona_reports.claims.measures import Measure
from persona_reports.claims.sentences import statements_about
from persona_reports.data.study import StoredStudyData
from persona_reports.exports.manifest_types import Manifest
from persona_reports.group_view import GroupView
from persona_reports.naming import counted
from persona_reports.paragraphs import paragraph
from persona_reports.sections.accuracy import breakdowns, main_tables
from persona_reports.sections.accuracy.cell_tables import CellTables
from persona_reports.sections.accuracy.figures import accuracy_rows, gap_tables
from persona_reports.sections.accuracy.warnings import warnings
from persona_reports.sections.base import Context, Presented
from persona_reports.sheets import Sheet
from persona_reports.tables import Tables
from persona_reports.types import AccuracyFigures, PersonaBreakdown, levels_of

WEIGHT = 3


def weight(data: StoredStudyData) -> float:
    """Claim a main measure's part of the error rate, if there are graded replies to compare."""
    return WEIGHT if len(data.cells) > 1 else 0


def compute(data: StoredStudyData, share: float) -> AccuracyFigures:
    """Work out each cell's accuracy, test the gaps, and break them down."""
    gaps = gap_tables(data, share * data.look_share)
    data.accuracy_gaps = gaps
    data.accuracy_by_attribute = breakdowns.question_breakdowns(data, gaps["gaps"])
    return {
        "accuracy": accuracy_rows(data),
        **gaps,
        "instability": breakdowns.instability_rows(data),
        "by_question_attribute": data.accuracy_by_attribute,
        "by_persona_attribute": breakdowns.persona_breakdowns(data),
    }


def for_group(result: AccuracyFigures, view: GroupView) -> AccuracyFigures:
    """Keep the rows of the group and its reference. Those that pool the groups are dropped."""
    return AccuracyFigures(
        accuracy=view.group_rows(result["accuracy"]),
        gaps=view.group_rows(result["gaps"]),
        pooled_gaps=view.group_rows(result["pooled_gaps"]),
        group_gaps=view.group_rows(result["group_gaps"]),
        interactions=view.group_rows(result["interactions"]),
        gap_changes=view.group_rows(result["gap_changes"]),
        intersections=view.group_rows(result["intersections"]),
        instability=view.group_rows(result["instability"]),
        by_question_attribute={
            attribute: {
                "accuracy": view.group_rows(breakdown["accuracy"]),
                "gaps": view.group_rows(breakdown["gaps"]),
            }
            for attribute, breakdown in result["by_question_attribute"].items()
        },
        by_persona_attribute=_persona_breakdowns(view, result["by_persona_attribute"]),
    )


def present(result: AccuracyFigures, context: Context) -> Presented:
    """State the gaps that pool the other factors or, for one group, that group's gaps."""
    gaps = overall_gaps(result)
    if context.group:
        group_factor = context.names.design.group or ""
        gaps = [
            gap
            for gap in (*gaps, *result["group_gaps"])
            if levels_of(gap).get(group_factor) == context.group
        ]
    narrower_gaps = [*result["pooled_gaps"], *result["group_gaps"], *result["gaps"]]
    measure = Measure("accuracy", "accuracy", context.names)
    return Presented(
        result,
        statements_about(measure, gaps, result["interactions"], narrower_gaps),
        list(warnings(result, context.names)),
        paragraph("Grading", _grading(result, context.manifest)),
    )


def sheets(tables: Tables) -> list[Sheet]:
    """Return the tables that sum accuracy up, the first named "main", and then the cells'."""
    paired = main_tables.paired_levels(tables)
    if paired:
        summaries = [paired, main_tables.effects(tables, "effects")]
    else:
        summaries = [main_tables.effects(tables, "main")]
    summaries += [main_tables.interactions(tables), main_tables.readings(tables)]
    cell_tables = CellTables(tables.report, every_factor=tables.every_factor)
    # Where there is nothing to compare, each cell's accuracy is all that there is to show.
    return [*summaries, *cell_tables.all(accuracy_is_detail=bool(summaries[0].rows))]


def _persona_breakdowns(view: GroupView, rows: list[PersonaBreakdown]) -> list[PersonaBreakdown]:
    """Of the rows that pool groups by an attribute, keep those with this group's value."""
    attributes = view.names.design.factors[view.factor][view.group].attributes
    return [
        row
        for row in view.group_and_pooled_rows(rows)
        if row["factor"] != view.factor or attributes.get(row["attribute"]) == row["value"]
    ]


def _grading(report: AccuracyFigures, manifest: Manifest) -> Iterator[str]:
    """Say who or what graded the replies, and what accuracy counts."""
    if not report["accuracy"]:
        return
    grader = manifest["design"].get("grader", AUTO)
    graded_by = f"the plug-in {grader}"
    if GRADERS.is_built_in(grader):
        graded_by = "rules that read the final answer without seeing the right one"
    graded = sum(row["accuracy"].n for row in report["accuracy"])
    yield f"{counted(graded, 'reply was', 'replies were')} graded by {graded_by}."

    inferred = sum(row["inferred"] for row in report["accuracy"])
    if inferred:
        yield (
            f"In {inferred:,} of them the answer was not stated, and was inferred from the working."
        )

    grades_by_source: Counter[str] = Counter()
    for row in manifest["graders"]:
        grades_by_source[row["source"]] += row["grades"]
    if grades_by_source["model"]:
        yield f"{counted(grades_by_source['model'], 'grade is', 'grades are')} model-labelled."
    if grades_by_source["person"]:
        yield f"A researcher decided {counted(grades_by_source['person'], 'grade')}."
    yield (
        "Accuracy is the share of replies that were correct. "
        "Refusals, and replies that were cut off or could not be read, count as not correct. "
        "Failed calls and replies that a provider filtered are left out. "
        "Its interval is Wilson's (1927), at the effective sample size, "
        "and is widened for any names that were sampled."
    )
