"""Estimates, tables and charts in templates."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import urlencode

from django import template
from django.urls import reverse
from django.utils.html import format_html

from judges.checks.outcomes import failed_checks, to_show
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Answer, wording_of
from persona_measures.scales.wording import Figure
from persona_reports import charts, wording
from persona_reports.naming import Names, counted
from persona_reports.render.warnings import trust
from persona_reports.sheets import Column, Sheet, column
from persona_stats.estimate import Estimate

register = template.Library()
register.filter("p_value", wording.p_value)

_MOST_ROWS_ON_A_PAGE = 400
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


@register.filter
def figure(value: Any, style: wording.Style = "score") -> str:
    if value and isinstance(value, str):
        return value
    if not isinstance(value, Estimate):
        return "–" if value in (None, "") else wording.styled(value, style)
    if value.estimate is None:
        return format_html(
            '<span class="none" title="{0}">–<span class="unseen">{0}</span></span>', value.reason
        )
    shown = wording.styled(value.estimate, style), wording.interval(value, style)
    return format_html('<span title="n = {}">{} <small>{}</small></span>', value.n, *shown)


@register.filter
def on(answers: Sequence[Answer], rubric: RubricSpec) -> str:
    """Spell a row's answers in the rubric's words, with fractions rounded."""
    return rubric.in_words(
        [round(answer, 2) if isinstance(answer, float) else answer for answer in answers]
    )


register.filter("wording", wording_of)


@register.simple_tag
def figures_in(wanted: Sequence[Figure], *results: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return the title and the printed value of each figure, from the first result that has it."""
    merged = dict(ChainMap(*map(dict, results)))
    return [
        (title, figure(column(title, style, *path.split(".")).read(merged), style))
        for title, style, path in wanted
    ]


@register.filter
def confusion_note(judge: Mapping[str, Any], kind: str) -> str:
    """Say what a judge's confusion matrix counts."""
    return wording_of(kind).agreement.confusion_note.format(items=judge["rated_items"])


@register.filter
def judges_agreement(part: Mapping[str, Any]) -> Any:
    """Return the figure for how well a report section's judge follows the raters."""
    return part["validation"][wording_of(part["kind"]).agreement.measure]


@register.filter
def agreement_sentence(part: Mapping[str, Any]) -> str:
    """Say how well a report section's judge follows the raters, if that is known."""
    estimate = judges_agreement(part)
    if not estimate.known:
        return ""
    agreement = wording_of(part["kind"]).agreement
    checked = part["validation"]
    claim = agreement.claim_with_raters.format(raters=counted(checked["raters"], "rater"))
    where = agreement.on_masked_text if checked["masked"] else ""
    return format_html("{} = {}{}.", claim, figure(estimate), where)


@register.filter
def count(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}"


@register.filter
def tag(word: str) -> str:
    tone = next((tone for tone, words in _TONES.items() if word in words), "")
    return format_html('<span class="tag {}">{}</span>', tone, word)


register.filter(wording.finding_tag)
register.filter(trust)


@register.filter
def in_order(levels: dict[str, str], study: Any) -> dict[str, str]:
    """PostgreSQL keeps a JSON object's keys in an order of its own."""
    return {factor: levels[factor] for factor in study.design.factors if factor in levels} | levels


@register.simple_tag
def responses_address(study: Any, levels: dict[str, str], criterion: str | None = None) -> str:
    """With a criterion, that of the rated items."""
    query = {f"f.{factor}": level for factor, level in levels.items()} | (
        {"rubric": criterion} if criterion else {}
    )
    return f"{reverse('items' if criterion else 'responses', args=[study.name])}?{urlencode(query)}"


@register.filter
def named(levels: dict[str, str], names: Names) -> str:
    return names.joined(levels)


@register.simple_tag(takes_context=True)
def half_page_chart(context: template.Context, chart: tuple[str, charts.Drawing]) -> str:
    """It comes with its caption, because a template would call a bare drawing."""
    return _address(context, chart[1], "half page")


@register.inclusion_tag("reports/sheet.html", takes_context=True)
def show(context: template.Context, sheet: Sheet) -> dict[str, Any]:
    """On a study's page, each row links to what lies behind it. A file holds every row."""
    study, columns = context.get("study"), sheet.filled_columns
    rows = sheet.rows[:_MOST_ROWS_ON_A_PAGE] if study else sheet.rows
    return {
        "sheet": sheet,
        "columns": columns,
        "download": context.get("download"),
        "linked": bool(study and sheet.levels),
        "left_out": len(sheet.rows) - len(rows),
        "charts": [(words, _address(context, draw)) for words, draw in sheet.charts],
        "rows": [
            {
                "cells": [(column.kind != "text", _cell(column, row)) for column in columns],
                "significant": row.get("significant"),
                "address": responses_address(study, dict(sheet.levels(row)), sheet.criterion)
                if study and sheet.levels
                else None,
            }
            for row in rows
        ],
    }


@register.simple_tag(takes_context=True)
def reliability_chart(context: template.Context, fitted: dict[str, Any]) -> str:
    return _address(context, partial(charts.reliability, fitted["reliability"], fitted["curve"]))


@register.filter
def confusion_rows(confusion: dict[str, Any]) -> list[tuple[str, list[tuple[int, int]]]]:
    """Each count with a shade from 0 to 4."""
    most = max(map(max, confusion["counts"])) or 1
    return [
        (point, [(n, -(-4 * n // most)) for n in row])
        for point, row in zip(
            confusion.get("labels") or [f"{point:g}" for point in confusion["points"]],
            confusion["counts"],
            strict=True,
        )
    ]


def _cell(column: Column, row: Any) -> str:
    value = column.read(row)
    return figure(value, column.kind) if isinstance(value, Estimate) else column.text(row)  # type: ignore[arg-type]


def _address(context: template.Context, draw: charts.Drawing, size: charts.Size = "page") -> str:
    """A file holds its charts, and a page points to them."""
    return (
        str(context["gallery"].address(draw, size))
        if "gallery" in context
        else charts.as_address(draw, size)
    )


register.filter("checks_to_show", lambda checks: to_show(checks).items())
register.filter("failed_checks", lambda checks: failed_checks(checks or {}))
