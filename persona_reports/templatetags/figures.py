"""Estimates, tables and charts in templates. Every template has these without loading them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, cast
from urllib.parse import urlencode

from django import template
from django.urls import reverse
from django.utils.html import format_html

from judges.checks.outcomes import SelfChecks, failed_checks, listed_checks
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Answer, wording_of
from persona_measures.scales.wording import Figure
from persona_reports import charts, wording
from persona_reports.naming import Names, counted
from persona_reports.sections.ratings.warnings import trust_sentences
from persona_reports.sheets import Column, Sheet, value_at
from persona_stats.estimate import Estimate

register = template.Library()
register.filter("p_value", wording.p_value)
register.filter("finding_tag", wording.finding_tag)
register.filter("counted", counted)
register.filter("trust", trust_sentences)
register.filter("wording", wording_of)

_MAX_ROWS_ON_A_PAGE = 400
_DARKEST_SHADE = 4
# The states, outcomes and verdicts that are coloured, by their class in the style sheet.
_TONES = {
    "good": (
        "finished",
        "correct",
        "passed",
        "can stand in for people",
        "holds across the settings",
    ),
    "warn": (
        "paused",
        "unclear",
        "unvalidated",
        "undecided",
        "not measured",
        "caution",
        "usable with correction",
        "depends on the wording",
        "abstained",
        "unparsed",
        "truncated",
        "filtered",
    ),
    "bad": ("cancelled", "failed", "incorrect", "not usable"),
}
_TONE_BY_WORD = {word: tone for tone, words in _TONES.items() for word in words}


@register.filter
def figure(value: Any, style: wording.Style = "score") -> str:
    """Print a number, or an estimate with its interval. Text is printed as it is.

    An unknown estimate is a dash, which gives the reason to a pointer and to a screen reader.
    """
    if isinstance(value, str):
        return value or wording.NO_VALUE
    if value is None:
        return wording.NO_VALUE
    if not isinstance(value, Estimate):
        return wording.styled(value, style)
    if value.estimate is None:
        return format_html(
            '<span class="none" title="{0}">–<span class="unseen">{0}</span></span>', value.reason
        )
    return format_html(
        '<span title="n = {}">{} <small>{}</small></span>',
        value.n,
        wording.styled(value.estimate, style),
        wording.interval(value, style),
    )


@register.filter
def count(value: float | None) -> str:
    """Print a whole number with commas between its thousands, or a dash if there is none."""
    return wording.NO_VALUE if value is None else f"{value:,.0f}"


@register.filter
def tag(word: str) -> str:
    """Show a state, an outcome or a verdict as a small label, coloured by how good it is."""
    return format_html('<span class="tag {}">{}</span>', _TONE_BY_WORD.get(word, ""), word)


@register.filter
def on(answers: Sequence[Answer], rubric: RubricSpec) -> str:
    """Write a rating's or a verdict's answers in the rubric's words, with fractions rounded."""
    return rubric.in_words(
        [round(answer, 2) if isinstance(answer, float) else answer for answer in answers]
    )


@register.filter
def in_order(levels: dict[str, str], study: Any) -> dict[str, str]:
    """Put levels in the order of the study's factors, since PostgreSQL reorders JSON's keys."""
    ordered = {factor: levels[factor] for factor in study.design.factors if factor in levels}
    return ordered | levels


@register.filter
def named(levels: dict[str, str], names: Names) -> str:
    """Label a combination of levels."""
    return names.joined(levels)


@register.simple_tag
def responses_address(study: Any, levels: dict[str, str], criterion: str | None = None) -> str:
    """Return the address of the responses at some levels or, with a criterion, of the items."""
    page = "responses"
    query = {f"f.{factor}": level for factor, level in levels.items()}
    if criterion:
        page = "items"
        query["rubric"] = criterion
    return f"{reverse(page, args=[study.name])}?{urlencode(query)}"


@register.simple_tag
def figures_in(wanted: Sequence[Figure], *results: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return the title and the printed value of each figure, from the first result that has it.

    Each of `wanted` is a title, a style, and a dotted path of keys into a result.
    """
    merged: dict[str, Any] = {}
    for result in reversed(results):
        merged.update(result)
    return [
        (title, figure(value_at(merged, path.split(".")), style)) for title, style, path in wanted
    ]


@register.filter
def confusion_rows(confusion: dict[str, Any]) -> list[tuple[str, list[tuple[int, int]]]]:
    """Return each row of a confusion matrix: its label, and its counts with shades from 0 to 4."""
    labels = confusion.get("labels") or [f"{point:g}" for point in confusion["points"]]
    largest = max(map(max, confusion["counts"])) or 1
    rows = []
    for label, counts in zip(labels, confusion["counts"], strict=True):
        cells = [(number, math.ceil(_DARKEST_SHADE * number / largest)) for number in counts]
        rows.append((label, cells))
    return rows


@register.filter
def confusion_note(judge: Mapping[str, Any], kind: str) -> str:
    """Say what a judge's confusion matrix counts."""
    return wording_of(kind).agreement.confusion_note.format(items=judge["rated_items"])


@register.filter
def judges_agreement(section: Mapping[str, Any]) -> Any:
    """Return the figure for how well a report section's judge follows the raters."""
    return section["validation"][wording_of(section["kind"]).agreement.measure]


@register.filter
def agreement_sentence(section: Mapping[str, Any]) -> str:
    """Say how well a report section's judge follows the raters, if that is known."""
    estimate = judges_agreement(section)
    if not estimate.known:
        return ""
    agreement = wording_of(section["kind"]).agreement
    validation = section["validation"]
    claim = agreement.claim_with_raters.format(raters=counted(validation["raters"], "rater"))
    where = agreement.on_masked_text if validation["masked"] else ""
    return format_html("{} = {}{}.", claim, figure(estimate), where)


@register.filter
def checks_to_show(checks: SelfChecks) -> Iterable[tuple[str, Any]]:
    """Return the name and the result of each self-check that a reader is shown."""
    return listed_checks(checks).items()


@register.filter("failed_checks")
def names_of_failed_checks(checks: SelfChecks | None) -> list[str]:
    """Return the self-checks that a judge failed, of those that it has had."""
    return failed_checks(checks or {})


@register.inclusion_tag("reports/sheet.html", takes_context=True)
def show(context: template.Context, sheet: Sheet) -> dict[str, Any]:
    """Return the context in which a table is shown with its charts.

    On a study's page, each row links to its replies or items, and a very long table is cut short. A
    file holds every row.
    """
    study = context.get("study")
    columns = sheet.filled_columns
    rows = sheet.rows[:_MAX_ROWS_ON_A_PAGE] if study else sheet.rows
    return {
        "sheet": sheet,
        "columns": columns,
        "download": context.get("download"),
        "linked": bool(study and sheet.levels),
        "left_out": len(sheet.rows) - len(rows),
        "charts": [(caption, _chart_address(context, draw)) for caption, draw in sheet.charts],
        "rows": [_shown_row(study, sheet, columns, row) for row in rows],
    }


@register.simple_tag(takes_context=True)
def half_page_chart(context: template.Context, chart: tuple[str, charts.Drawing]) -> str:
    """Return the address of a chart that is drawn for half a page.

    The chart comes with its caption, because a template would call a bare drawing.
    """
    _, draw = chart
    return _chart_address(context, draw, "half page")


@register.simple_tag(takes_context=True)
def reliability_chart(context: template.Context, fitted: dict[str, Any]) -> str:
    """Return the address of the chart of people's ratings at each of a judge's scores."""
    draw = partial(charts.reliability, fitted["reliability"], fitted["curve"])
    return _chart_address(context, draw)


def _shown_row(study: Any, sheet: Sheet, columns: list[Column], row: Any) -> dict[str, Any]:
    """Return a row's cells as (is a number, text), whether it is significant, and its link."""
    address = None
    if study and sheet.levels:
        address = responses_address(study, dict(sheet.levels(row)), sheet.criterion)
    return {
        "cells": [(column.kind != "text", _cell(column, row)) for column in columns],
        "significant": row.get("significant"),
        "address": address,
    }


def _cell(column: Column, row: Any) -> str:
    """Print one cell of a table, with an estimate's interval in small type."""
    value = column.read(row)
    if isinstance(value, Estimate):
        return figure(value, cast(wording.Style, column.kind))
    return column.text(row)


def _chart_address(
    context: template.Context, draw: charts.Drawing, size: charts.Size = "page"
) -> str:
    """Return the URL of a chart.

    A page on the site has a "gallery" in its context, which is given the chart to draw and serve.
    In a file, the URL holds the chart itself.
    """
    if "gallery" in context:
        return str(context["gallery"].add(draw, size))
    return charts.as_data_url(draw, size)
