"""Which tables and charts a calibration shows.

A calibration compares judges' scores with people's ratings, for each criterion of a rubric. A sheet
is a table with its note and charts. A score is estimated in three ways: by people alone, by the
judge alone, and "corrected", which is the judge's scores corrected by people's ratings. The
alt-test (alternative annotator test) asks whether a judge could stand in for a rater.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from judges.calibration.results import Calibration, CriterionCalibration
from persona_measures.scales import wording_of
from persona_reports import charts
from persona_reports.judge_errors import ErrorInGroup, errors_in_groups
from persona_reports.render.claim_columns import with_claim_columns
from persona_reports.sections.ratings.validation import LABEL_QUALITY_COLUMNS, LABEL_QUALITY_NOTE
from persona_reports.sheets import Column, Sheet, column, numbered
from persona_reports.tables import ADJUSTED_P, ESTIMATE_TITLES, by_label, tested_labels
from persona_reports.wording import Style, styles_for
from persona_stats.rater_groups import FEWEST_RATERS
from persona_stats.results import GroupErrors

_GROUP = column("Group", "text", "group")
_LABEL = column("Label", "text", "label")
_JUDGE = column("Judge", "text", "judge")
_MAX_CHART_ROWS = 200
_MAX_ERRORS_UNFOLDED = 24


def calibration_sheets(result: Calibration) -> list[Sheet]:
    """Return the tables of every criterion, after the one that sets them side by side."""
    sheets = overview(result)
    for _, criterion_sheets in by_criterion(result):
        sheets += criterion_sheets
    return sheets


def by_criterion(result: Calibration) -> list[tuple[CriterionCalibration, list[Sheet]]]:
    """Return each criterion's calibration with its tables, the chosen criterion first.

    Where there are several, the tables' titles name the criterion, and their names are numbered.
    """
    if "criteria" not in result:
        return [(result, _criterion_sheets(result))]
    criteria = []
    names = sorted(result["criteria"], key=lambda name: name != result["criterion"])
    for number, name in enumerate(names, 1):
        criterion = result["criteria"][name]
        sheets = []
        for sheet in _criterion_sheets(criterion):
            title = f"{criterion.get('rubric', name)}: {sheet.title[:1].lower()}{sheet.title[1:]}"
            sheets.append(replace(sheet, name=numbered(sheet.name, number), title=title))
        criteria.append((criterion, sheets))
    return criteria


def overview(result: Calibration) -> list[Sheet]:
    """Return the table of every criterion against every judge, or none for a single criterion."""
    rows: list[dict[str, Any]] = []
    for name, criterion in result.get("criteria", {}).items():
        shared_cells = {
            "criterion": criterion.get("rubric", name),
            "kind": criterion["kind"],
            "alpha": criterion["humans"]["alpha"],
        }
        # A criterion with no judge still has a row, for its raters' agreement.
        judge_rows = _judge_rows(criterion) or [{"judge": None}]
        rows += [shared_cells | judge_row for judge_row in judge_rows]
    if not rows:
        return []

    columns = [
        column("Criterion", "text", "criterion"),
        column("Kind", "text", "kind"),
        column("Raters' alpha", "score", "alpha"),
        _JUDGE,
        Column(
            "Agreement", "score", lambda row: row.get(wording_of(row["kind"]).agreement.measure)
        ),
        column("Alt-test", "score", "alt_test", "winning_rate"),
        column("Verdict", "text", "verdict"),
    ]
    note = (
        "Agreement is Pearson's r on a scale, and Cohen's kappa otherwise. "
        "A judge passes the alt-test at 0.50."
    )
    return [Sheet("criteria", "Every criterion against every judge", columns, rows, note)]


def _criterion_sheets(result: CriterionCalibration) -> list[Sheet]:
    """Return those of a criterion's tables that have rows."""
    sheets = [
        _agreement_sheet(result),
        _labels_sheet(result),
        _ranking_sheet(result),
        _groups_sheet(result),
        _differences_sheet(result),
        _errors_sheet(result),
    ]
    rater_groups = result.get("rater_groups")
    if rater_groups is not None:
        sheets += [
            _rater_means_sheet(result, rater_groups),
            _rater_gaps_sheet(result, rater_groups),
            _judges_against_raters_sheet(result, rater_groups),
        ]
    return [with_claim_columns(sheet) for sheet in sheets if sheet.rows]


def _judge_rows(result: CriterionCalibration) -> list[dict[str, Any]]:
    """Return a row for each judge, with its name and all its figures."""
    return [{"judge": name, **figures} for name, figures in result["judges"].items()]


def _label_columns(result: CriterionCalibration) -> list[Column]:
    """Return the column that names a row's label, if the criterion has a row for each."""
    return [_LABEL] if tested_labels(result) else []


def _estimate_columns(style: Style) -> list[Column]:
    """Return the columns of the corrected estimate, the people's and the judge's."""
    return [column(title, style, key) for key, title in ESTIMATE_TITLES.items()]


def _agreement_sheet(result: CriterionCalibration) -> Sheet:
    """Return each judge's agreement with the people, by the measures that suit the scale."""
    agreement = wording_of(result["kind"]).agreement
    columns = [_JUDGE, column("Items", "count", "rated_items")]
    for title, style, path in agreement.table_columns:
        columns.append(column(title, style, *path.split(".")))
    note = agreement.table_note.format(paper_correlation=result["paper_correlation"])
    return Sheet("judges", agreement.table_title, columns, _judge_rows(result), note)


def _labels_sheet(result: CriterionCalibration) -> Sheet:
    """Return each judge's recall and precision for each label."""
    rows = []
    for name, judge in result["judges"].items():
        if judge["rated_items"]:
            for label, figures in judge.get("labels", {}).items():
                rows.append({"judge": name, "label": label, **figures})
    columns = [
        _JUDGE,
        _LABEL,
        *LABEL_QUALITY_COLUMNS,
        column("Kappa − the raters'", "shift", "kappa_against_raters"),
    ]
    note = f"{LABEL_QUALITY_NOTE} The kappas are on the items that were rated at least twice."
    return Sheet("labels", "The judges on each label", columns, rows, note)


def _ranking_sheet(result: CriterionCalibration) -> Sheet:
    """Return the judges in order, each with how far it is behind the best."""
    rows = result["ranking"]
    measure = wording_of(result["kind"]).agreement.name.capitalize()
    if rows and rows[0]["by"] == "advantage":
        measure = "Advantage probability"
    columns = [
        _JUDGE,
        column(measure, "score", "value"),
        column("Against the best", "shift", "behind_best"),
    ]
    note = "An interval that spans zero leaves the order open."
    if "ranked_on" in result:
        note += f" Measured on the {result['ranked_on']} only."
    return Sheet("ranking", "Judges, best first", columns, rows, note)


def _groups_sheet(result: CriterionCalibration) -> Sheet:
    """Return each group's scores, with a chart of them."""
    groups = [
        {"group": name, **scores, **result["plan"]["groups"][name]}
        for name, scores in result["groups"].items()
    ]
    rows = by_label(result, groups)
    score_style, _ = styles_for(result["kind"])
    columns = [
        _GROUP,
        column("Items", "count", "items"),
        column("Rated", "count", "rated"),
        *_label_columns(result),
        *_estimate_columns(score_style),
    ]
    note = (
        "The corrected figure estimates what people would give all of a group's items. "
        "It needs ten rated questions."
    )
    title = wording_of(result["kind"]).groups_title
    drawings = _group_charts(result, rows[:_MAX_CHART_ROWS])
    return Sheet("groups", title, columns, rows, note, charts=drawings)


def _group_charts(
    result: CriterionCalibration, rows: list[dict[str, Any]]
) -> list[tuple[str, charts.Drawing]]:
    """Return a chart of the groups' scores with its caption, or none if no score is known."""
    if not any(row[key].known for row in rows for key in ESTIMATE_TITLES):
        return []
    wording = wording_of(result["kind"])
    series = {title: [row[key] for row in rows] for key, title in ESTIMATE_TITLES.items()}
    labels = [f"{row['group']}: {row['label']}" if "label" in row else row["group"] for row in rows]
    factor = 100 if wording.in_percent else 1
    draw = partial(charts.forest, labels, series, wording.axis, factor=factor)
    return [(wording.groups_title, draw)]


def _differences_sheet(result: CriterionCalibration) -> Sheet:
    """Return each group's difference from the reference group."""
    _, difference_style = styles_for(result["kind"])
    columns = [_GROUP, *_label_columns(result), *_estimate_columns(difference_style), ADJUSTED_P]
    title = f"Differences from {result['reference']}"
    note = (
        "Differences are paired by question. The judge alone cannot make one significant. "
        f"Adjustment of p: {result['adjustment']}."
    )
    return Sheet("differences", title, columns, result["differences"], note)


def _errors_sheet(result: CriterionCalibration) -> Sheet:
    """Return each judge's error in each group, and whether it differs from that in the others."""
    rows = []
    for name, judge in result["judges"].items():
        errors = judge["group_errors"]
        if len(errors["groups"]) < 2 or not judge["rated_items"]:
            continue
        for in_group in errors_in_groups(errors):
            rows.append(
                {
                    "judge": name,
                    "group": in_group.group,
                    "error": in_group.error,
                    "label": in_group.label,
                    "test": _test_in_words(in_group, errors),
                    "p": errors["p"],
                }
            )

    _, difference_style = styles_for(result["kind"])
    columns = [_JUDGE, _GROUP]
    if any(row["label"] for row in rows):
        columns.append(_LABEL)
    columns += [
        column("Judge − people", difference_style, "error"),
        column("Test", "text", "test"),
        column("p, any difference", "p", "p"),
    ]
    title = "The judges' error in each group"
    note = "A judge that errs differently in one group makes a gap that is its own."
    note += " The p-value is for all of a judge's groups together."
    is_long = len(rows) > _MAX_ERRORS_UNFOLDED
    return Sheet("group_errors", title, columns, rows, note, folded=is_long)


def _test_in_words(in_group: ErrorInGroup, errors: GroupErrors) -> str:
    """Say what came of comparing a judge's error in one group with its error in the others."""
    if in_group.is_flagged:
        return "differs from the others"
    if in_group.group in errors["untested"]:
        return "too few ratings"
    return "does not stand out" if errors["flagged"] else "no difference found"


def _rater_means_sheet(result: CriterionCalibration, rater_groups: Mapping[str, Any]) -> Sheet:
    """Return the mean rating of each group of raters, label by label if there are labels."""
    rows = [{"group": name, **figures} for name, figures in rater_groups["groups"].items()]
    labels = tested_labels(result)
    if labels:
        rows = [
            {**row, "label": label, "mean": row["labels"][label]}
            for label in labels
            for row in rows
        ]
    score_style, _ = styles_for(result["kind"])
    columns = [
        column(rater_groups["by"], "text", "group"),
        column("Raters", "count", "raters"),
        column("Ratings", "count", "ratings"),
        *_label_columns(result),
        column("Mean", score_style, "mean"),
    ]
    title = f"Ratings by the raters' “{rater_groups['by']}”"
    note = f"Each rater counts once. Groups of fewer than {FEWEST_RATERS} raters are not shown."
    return Sheet("rater_groups", title, columns, rows, note)


def _rater_gaps_sheet(result: CriterionCalibration, rater_groups: Mapping[str, Any]) -> Sheet:
    """Return the differences between the groups of raters."""
    _, difference_style = styles_for(result["kind"])
    columns = [
        column(rater_groups["by"], "text", "group"),
        column("Against", "text", "reference"),
        *_label_columns(result),
        column("Difference", difference_style, "difference"),
        ADJUSTED_P,
    ]
    title = "Differences between the groups of raters"
    note = "These are on the items that both groups rated, with the rater as the unit."
    return Sheet("rater_group_gaps", title, columns, rater_groups["differences"], note)


def _judges_against_raters_sheet(
    result: CriterionCalibration, rater_groups: Mapping[str, Any]
) -> Sheet:
    """Return how well each judge follows each group of raters."""
    rows = [
        {"group": group, "judge": judge, **figures}
        for group, group_figures in rater_groups["groups"].items()
        for judge, figures in group_figures["judges"].items()
    ]
    score_style, difference_style = styles_for(result["kind"])
    columns = [
        column(rater_groups["by"], "text", "group"),
        _JUDGE,
        column(wording_of(result["kind"]).agreement.with_each_rater, score_style, "agreement"),
        column("Judge − raters", difference_style, "signed_error"),
    ]
    title = "The judges against each group of raters"
    note = "The judge is compared with each rater singly, so that a large group has no advantage."
    return Sheet("rater_group_judges", title, columns, rows, note)
