"""The items behind a rated figure, with the judge's and the people's scores side by side."""

from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from generation.models import Item, Study
from judges.scoring.frames import criterion_named, item_scores, study_scores
from persona_core.errors import FoilError
from persona_reports.naming import Names

_PAGE = 40
_ORDERS = {
    "disagreement": "Largest disagreement",
    "judge": "Highest judge's score",
    "people": "Highest rating",
}


def browse(request: HttpRequest, study: Study) -> HttpResponse:
    try:
        rubric, place = criterion_named(study, request.GET.get("rubric") or None)
        rated = study_scores(study, rubric, place=place)
    except FoilError:
        raise Http404 from None
    names, pairs = (
        Names(study.design),
        study.design.pairs if rated.rubric.spec.unit == "pair" else None,
    )
    factors = [
        name
        for name, own in study.design.factors.items()
        if len(own) > 1 and not (pairs and name == pairs.vary)
    ]
    chosen = {
        factor: request.GET[f"f.{factor}"] for factor in factors if request.GET.get(f"f.{factor}")
    }
    levels = {
        pk: {factor: own.get(factor) for factor in factors}
        for pk, own in study.conditions.values_list("id", "levels")
    }
    items = rated.items[
        rated.items["condition"].isin([pk for pk in levels if chosen.items() <= levels[pk].items()])
    ]
    items = items.join(rated.by_item()).assign(judge=float("nan"))
    if rated.judges:
        # A judge and a rater can disagree only about the same text.
        plain, as_seen = (
            item_scores(rated.judges[0], text).set_index("item")["score"]
            for text in ("", rated.variant)
        )
        plain, as_seen = (scores.reindex(items.index).astype(object) for scores in (plain, as_seen))
        items["judge"] = as_seen.where(items["people"].notna(), plain)
    items["difference"] = rated.scale.difference(items["judge"], items["people"])
    order = request.GET.get("sort") if request.GET.get("sort") in _ORDERS else None
    items = items.assign(disagreement=items["difference"].abs(), unrated=items["people"].isna())
    items = items.sort_values(order or "unrated", ascending=not order, kind="stable")
    page = Paginator(range(len(items)), _PAGE).get_page(request.GET.get("page"))
    shown = items.iloc[list(page)]
    shown = shown.assign(
        judge=shown["judge"].map(rated.scale.as_figure, na_action="ignore"),
        people=shown["people"].map(rated.scale.as_figure, na_action="ignore"),
        difference=shown["difference"].map(rated.scale.difference_as_figure, na_action="ignore"),
    )
    questions = dict(
        Item.objects.filter(id__in=shown.index.tolist()).values_list("id", "first__question__text")
    )
    rows = shown.astype(object).where(shown.notna(), None).reset_index().to_dict("records")
    context = {
        "study": study,
        "rated": rated,
        "filters": [
            (f, {level: names.label(f, level) for level in study.design.factors[f]}, chosen.get(f))
            for f in factors
        ],
        "orders": _ORDERS,
        "page": page,
        "rows": [
            row
            | {
                "question": questions[row["item"]],
                "persona": names.joined(levels[row["condition"]]),
            }
            for row in rows
        ],
    }
    return render(request, "site/items.html", context)
