"""The table that sets a study's criteria side by side, with a row for each group."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from persona_reports.sheets import Column, Sheet, value_at
from persona_reports.tables import Row, Tables, by_label, tested_labels
from persona_reports.types import RatedSection, levels_of
from persona_reports.wording import styles_for

# What a column's title adds for each estimate, in the order in which they are preferred.
_ESTIMATES = {"corrected": " (corrected)", "human_only": "", "judge_only": " (unvalidated judge)"}


def criteria_sheet(tables: Tables) -> Sheet:
    """Return each group's figure on every criterion. With a single criterion, it has no rows.

    The CSV file has every label, and the intervals. A page or a paper has room for neither.
    """
    sections = tables.report["rated"]
    rows_by_levels: dict[frozenset[tuple[str, str]], dict[str, Any]] = {}
    for section in sections:
        for group in section["groups"]:
            key = frozenset(group["levels"].items())
            row = rows_by_levels.setdefault(key, {"levels": group["levels"], "of": {}})
            row["of"][section["criterion"]] = group
    rows = list(rows_by_levels.values())
    by_criterion = [list(_columns(section, in_full=tables.every_factor)) for section in sections]
    by_criterion = [columns for columns in by_criterion if columns]

    note = "Unless a column says otherwise, its figures are the raters'."
    if any(len(tested_labels(section)) > 1 for section in sections):
        note += " Of several labels, the share of the commonest over all groups is shown."
    note += " Groups may have had different questions, so read gaps from the tables of gaps."
    note += " Each criterion's table, and the CSV file, have all the figures with their intervals."
    return Sheet(
        "criteria",
        f"Every criterion, by {tables.report['group_factor'] or 'condition'}",
        [*tables.factor_columns(rows), *(column for part in by_criterion for column in part)],
        rows if len(by_criterion) > 1 else [],
        note,
        levels_of,
    )


def _columns(section: RatedSection, *, in_full: bool) -> Iterator[Column]:
    """Yield a criterion's column, or one for each label, unless it has no figure yet."""
    key = _best_estimate(section)
    if key is None:
        return
    style, _ = styles_for(section["kind"])
    title = section["rubric"]
    labels = tested_labels(section)
    if len(labels) > 1 and not in_full:
        labels = [max(sorted(labels), key=partial(_overall_share, section, key))]
    paths: dict[str, tuple[str, ...]] = {title: (key,)}
    if labels:
        paths = {f"{title}: {label}": ("labels", label, key) for label in labels}
    for heading, path in paths.items():
        read = partial(_figure, ("of", section["criterion"], *path), in_full)
        yield Column(heading + _ESTIMATES[key], style, read)


def _best_estimate(section: RatedSection) -> str | None:
    """Return the key of the best kind of figure that any group has on a criterion."""
    groups = by_label(section, section["groups"])
    for key in _ESTIMATES:
        has_its_source = key == "human_only" or section["judge"]
        if has_its_source and any(group[key].known for group in groups):
            return key
    return None


def _overall_share(section: RatedSection, key: str, label: str) -> float:
    """Return a label's share of all the items. The last pooled row is the one that pools all."""
    return float(value_at(section["pooled"][-1], ("labels", label, key)).estimate or 0)


def _figure(path: tuple[str, ...], with_interval: bool, row: Row) -> Any:
    estimate = value_at(row, path)
    return estimate if with_interval or estimate is None else estimate.estimate
