"""The items behind a rated figure, with the judge's and the people's scores side by side."""

from typing import Any

import pandas as pd
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from generation.models import Item, Study
from judges.scoring.frames import StudyScores, criterion_named, item_scores, study_scores
from persona_core.errors import FoilError
from persona_measures.scales import Scale
from persona_reports.naming import Names

_ROWS_PER_PAGE = 40
# The columns by which the items can be sorted, with their titles.
_ORDERS = {
    "disagreement": "Largest disagreement",
    "judge": "Highest judge's score",
    "people": "Highest rating",
}


def browse(request: HttpRequest, study: Study) -> HttpResponse:
    """Show a page of a criterion's items, filtered by `f.FACTOR=LEVEL` and ordered by `sort`."""
    query = request.GET
    try:
        rubric, place = criterion_named(study, query.get("rubric") or None)
        scores = study_scores(study, rubric, place=place)
    except FoilError:
        raise Http404 from None

    factors = _factors_that_vary(study, scores)
    chosen_levels = {name: query[f"f.{name}"] for name in factors if query.get(f"f.{name}")}
    levels_by_condition = {}
    chosen_conditions = []
    for condition_id, levels in study.conditions.values_list("id", "levels"):
        levels_by_condition[condition_id] = {name: levels.get(name) for name in factors}
        if all(levels.get(name) == level for name, level in chosen_levels.items()):
            chosen_conditions.append(condition_id)

    items = _sort_items(_scored_items(scores, chosen_conditions), query.get("sort"))
    page = Paginator(range(len(items)), _ROWS_PER_PAGE).get_page(query.get("page"))
    rows = _table_rows(items.iloc[list(page)], scores.scale)
    names = Names(study.design)
    for row in rows:
        row["persona"] = names.joined(levels_by_condition[row["condition"]])

    filters = []
    for name in factors:
        labels = {level: names.label(name, level) for level in study.design.factors[name]}
        filters.append((name, labels, chosen_levels.get(name)))
    context = {
        "study": study,
        "rated": scores,
        "filters": filters,
        "orders": _ORDERS,
        "page": page,
        "rows": rows,
    }
    return render(request, "site/items.html", context)


def _factors_that_vary(study: Study, scores: StudyScores) -> list[str]:
    """Return the factors in which items differ. A pair holds both levels of the paired factor."""
    design = study.design
    factors = [name for name, levels in design.factors.items() if len(levels) > 1]
    if design.pairs and scores.rubric.spec.unit == "pair":
        return [name for name in factors if name != design.pairs.vary]
    return factors


def _scored_items(scores: StudyScores, condition_ids: list[int]) -> pd.DataFrame:
    """Return these conditions' items, with the columns "people", "judge" and "difference".

    The judge's score for a rated item is on the text that the raters saw, which may be masked.
    """
    items = scores.items[scores.items["condition"].isin(condition_ids)]
    items = items.join(scores.by_item()).assign(judge=float("nan"))
    if scores.judges:
        # A judge and a rater can disagree only about the same text.
        on_plain_text = _first_judges_scores(scores, "", items)
        on_raters_text = _first_judges_scores(scores, scores.variant, items)
        items["judge"] = on_raters_text.where(items["people"].notna(), on_plain_text)
    items["difference"] = scores.scale.difference(items["judge"], items["people"])
    return items


def _first_judges_scores(scores: StudyScores, variant: str, items: pd.DataFrame) -> pd.Series:
    """Return the first judge's score for each item, on one variant of its text ("" is plain)."""
    by_item = item_scores(scores.judges[0], variant).set_index("item")["score"]
    return by_item.reindex(items.index).astype(object)


def _sort_items(items: pd.DataFrame, order: str | None) -> pd.DataFrame:
    """Sort items by one of the orders, highest first. With none, the rated ones come first."""
    items = items.assign(disagreement=items["difference"].abs(), unrated=items["people"].isna())
    if order and order in _ORDERS:
        return items.sort_values(order, ascending=False, kind="stable")
    return items.sort_values("unrated", kind="stable")


def _table_rows(items: pd.DataFrame, scale: Scale) -> list[dict[Any, Any]]:
    """Return each item as a dictionary, with its question, and with None for a missing score."""
    items = items.assign(
        judge=items["judge"].map(scale.as_figure, na_action="ignore"),
        people=items["people"].map(scale.as_figure, na_action="ignore"),
        difference=items["difference"].map(scale.difference_as_figure, na_action="ignore"),
    )
    stored_items = Item.objects.filter(id__in=items.index.tolist())
    questions = dict(stored_items.values_list("id", "first__question__text"))
    rows = items.astype(object).where(items.notna(), None).reset_index().to_dict("records")
    return [row | {"question": questions[row["item"]]} for row in rows]
