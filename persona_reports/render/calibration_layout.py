"""Which tables and charts a calibration shows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

from judges.calibration.results import Calibration, CriterionCalibration
from persona_measures.scales import wording_of
from persona_reports import charts
from persona_reports.sections.tables import ADJUSTED_P, ESTIMATE_TITLES, by_label, tested_labels
from persona_reports.sheets import Column, Sheet, column
from persona_reports.wording import styles_for
from persona_stats.estimate import Estimate
from persona_stats.rater_groups import FEWEST_RATERS
from persona_stats.results import GroupErrors

_GROUP, _LABEL = column("Group", "text", "group"), column("Label", "text", "label")


def calibration_sheets(result: Calibration) -> list[Sheet]:
    """Those of every criterion, after the table that sets them side by side."""
    return [*overview(result), *(sheet for _, sheets in by_criterion(result) for sheet in sheets)]


def by_criterion(result: Calibration) -> list[tuple[CriterionCalibration, list[Sheet]]]:
    """The first criterion's tables keep their plain names."""
    if "criteria" not in result:
        return [(result, criterion_sheets(result))]
    names = sorted(result["criteria"], key=lambda name: name != result["criterion"])
    return [
        (
            own,
            [
                replace(
                    s,
                    name=s.name + f"_{number}" * (number > 1),
                    title=f"{own.get('rubric', name)}: {s.title[:1].lower()}{s.title[1:]}",
                )
                for s in criterion_sheets(own)
            ],
        )
        for number, name in enumerate(names, 1)
        for own in [result["criteria"][name]]
    ]


def overview(result: Calibration) -> list[Sheet]:
    rows = [
        {
            "criterion": own.get("rubric", name),
            "kind": own["kind"],
            "alpha": own["humans"]["alpha"],
            "judge": judge,
            **quality,
        }
        for name, own in result.get("criteria", {}).items()
        for judge, quality in cast(dict[Any, Any], own["judges"] or {None: {}}).items()
    ]
    columns = [
        column("Criterion", "text", "criterion"),
        column("Kind", "text", "kind"),
        column("Raters' alpha", "score", "alpha"),
        column("Judge", "text", "judge"),
        Column(
            "Agreement",
            "score",
            lambda row: row.get(wording_of(row["kind"]).agreement.measure),
        ),
        column("Alt-test", "score", "alt_test", "winning_rate"),
        column("Verdict", "text", "verdict"),
    ]
    note = "Agreement is Pearson's r on a scale, and Cohen's kappa otherwise. A judge passes the alt-test at 0.50."
    return [Sheet("criteria", "Every criterion against every judge", columns, rows, note)] * bool(
        rows
    )


def errors_by_label(errors: GroupErrors) -> Mapping[Any, dict[str, Estimate]]:
    return errors.get("labels") or {None: errors["groups"]}


def criterion_sheets(result: CriterionCalibration) -> list[Sheet]:
    judges = [{"judge": name, **quality} for name, quality in result["judges"].items()]
    groups = [
        {"group": name, **means, **result["plan"]["groups"][name]}
        for name, means in result["groups"].items()
    ]
    sheets = [
        _agreement(judges, result),
        _ranking(result),
        _groups(by_label(result, groups), result),
        _differences(result),
        _errors(judges, result["kind"]),
        *_rater_groups(result),
    ]
    return [sheet for sheet in sheets if sheet.rows]


def _agreement(judges: list[dict[str, Any]], result: CriterionCalibration) -> Sheet:
    agreement = wording_of(result["kind"]).agreement
    columns = [column("Judge", "text", "judge"), column("Items", "count", "rated_items")]
    for title, style, path in agreement.table_columns:
        columns.append(column(title, style, *path.split(".")))
    note = agreement.table_note.format(paper_correlation=result["paper_correlation"])
    return Sheet("judges", agreement.table_title, columns, judges, note)


def _label_columns(result: CriterionCalibration) -> list[Column]:
    """Return the column that names a row's label, if the criterion has a row for each."""
    return [_LABEL] if tested_labels(result) else []


def _ranking(result: CriterionCalibration) -> Sheet:
    rows = result["ranking"]
    measure = wording_of(result["kind"]).agreement.name.capitalize()
    if rows and rows[0]["by"] == "advantage":
        measure = "Advantage probability"
    columns = [
        column("Judge", "text", "judge"),
        column(measure, "score", "value"),
        column("Against the best", "shift", "behind_best"),
    ]
    where = f" Measured on the {result['ranked_on']} only." if "ranked_on" in result else ""
    return Sheet(
        "ranking",
        "Judges, best first",
        columns,
        rows,
        f"An interval that spans zero leaves the order open.{where}",
    )


def _groups(groups: list[dict[str, Any]], result: CriterionCalibration) -> Sheet:
    kind = result["kind"]
    wording = wording_of(kind)
    columns = [_GROUP, column("Items", "count", "items"), column("Rated", "count", "rated")]
    columns += _label_columns(result)
    columns += [column(title, styles_for(kind)[0], key) for key, title in ESTIMATE_TITLES.items()]
    drawn = groups[:200]
    series = {title: [row[key] for row in drawn] for key, title in ESTIMATE_TITLES.items()}
    names = [f"{row['group']}: {row['label']}" if "label" in row else row["group"] for row in drawn]
    title = wording.groups_title
    draw = partial(
        charts.forest, names, series, wording.axis, factor=100 if wording.in_percent else 1
    )
    known = any(estimate.known for values in series.values() for estimate in values)
    note = "The corrected figure estimates what people would give all of a group's items. It needs ten rated questions."
    return Sheet("groups", title, columns, groups, note, charts=[(title, draw)] * known)


def _differences(result: CriterionCalibration) -> Sheet:
    columns = [
        _GROUP,
        *_label_columns(result),
        *(
            column(title, styles_for(result["kind"])[1], key)
            for key, title in ESTIMATE_TITLES.items()
        ),
        column("Adjusted p", "p", "p_adjusted"),
    ]
    note = "Paired by question, and adjusted by Holm's method. The judge alone is never tested."
    return Sheet(
        "differences",
        f"Differences from {result['reference']}",
        columns,
        result["differences"],
        note,
    )


def _errors(judges: list[dict[str, Any]], kind: str) -> Sheet:
    rows = []
    for judge in judges:
        errors = judge["group_errors"]
        flagged = {
            (row["group"], row.get("label") if "labels" in errors else None)
            for row in errors["flagged"]
        }
        tests = dict.fromkeys(errors["untested"], "too few ratings")
        rows += [
            {
                "judge": judge["judge"],
                "group": group,
                "error": error,
                "label": label,
                "test": "differs from the others"
                if (group, label) in flagged
                else tests.get(group, "no difference found"),
                "p": errors["p"],
            }
            for label, own in errors_by_label(errors).items()
            for group, error in own.items()
            if len(errors["groups"]) > 1 and judge["rated_items"]
        ]
    columns = [
        column("Judge", "text", "judge"),
        _GROUP,
        *[_LABEL] * any(row["label"] for row in rows),
        column("Judge − people", styles_for(kind)[1], "error"),
        column("Test", "text", "test"),
    ]
    columns.append(column("p, any difference", "p", "p"))
    note = "A judge that errs differently in one group makes a gap that is its own."
    return Sheet(
        "group_errors",
        "The judges' error in each group",
        columns,
        rows,
        note,
        folded=len(rows) > 24,
    )


def _rater_groups(result: CriterionCalibration) -> list[Sheet]:
    if (found := result.get("rater_groups")) is None:
        return []
    (figure, shift), who = styles_for(result["kind"]), column(found["by"], "text", "group")
    labelled = _label_columns(result)
    groups: list[dict[str, Any]] = [{"group": name, **own} for name, own in found["groups"].items()]
    means = groups
    if labelled:
        means = [
            {**row, "label": label, "mean": row["labels"][label]}
            for label in tested_labels(result)
            for row in groups
        ]
    judges = [
        {"group": row["group"], "judge": name, **own}
        for row in groups
        for name, own in row["judges"].items()
    ]
    counts = [column("Raters", "count", "raters"), column("Ratings", "count", "ratings")]
    agreement = column(wording_of(result["kind"]).agreement.with_each_rater, figure, "agreement")
    return [
        Sheet(
            "rater_groups",
            f"Ratings by the raters' “{found['by']}”",
            [who, *counts, *labelled, column("Mean", figure, "mean")],
            means,
            f"Each rater counts once. Groups of fewer than {FEWEST_RATERS} raters are not shown.",
        ),
        Sheet(
            "rater_group_gaps",
            "Differences between the groups of raters",
            [
                who,
                column("Against", "text", "reference"),
                *labelled,
                column("Difference", shift, "difference"),
                ADJUSTED_P,
            ],
            found["differences"],
            "These are on the items that both groups rated, with the rater as the unit.",
        ),
        Sheet(
            "rater_group_judges",
            "The judges against each group of raters",
            [
                who,
                column("Judge", "text", "judge"),
                agreement,
                column("Judge − raters", shift, "signed_error"),
            ],
            judges,
            "The judge is compared with each rater singly, so that a large group has no advantage.",
        ),
    ]
