"""The replies behind the figures."""

from typing import Any

from django.contrib import messages
from django.db.models import F, Prefetch, QuerySet, TextField
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from annotation.campaigns.adjudication import decisions_on_rubric
from annotation.models import Rating
from annotation.rating.scale_fields import ScaleField
from generation.models import Call, Grade, Item, Study, Trial
from generation.studyfile.spec import Factor
from persona_core.errors import FoilError
from persona_measures.measures.grading.outcome import ANSWERED, OUTCOMES, outcomes_for
from persona_site.operations.gate import callable_models
from persona_site.operations.grading import overrule_grade
from persona_site.views.disagreements import decide_as_posted
from persona_site.views.forms import acting, posted, reporting_errors, seen_in, whole_number

_PAGE = 40
# A search reads text, so one request looks through this many trials and offers to go on.
_SEARCHED_AT_ONCE = 100_000


def browse(request: HttpRequest, study: Study) -> HttpResponse:
    query, factors = request.GET, study.design.factors
    chosen = {factor: query[f"f.{factor}"] for factor in factors if query.get(f"f.{factor}")}
    levels = dict(study.conditions.exclude(position=None).values_list("id", "levels"))
    trials: QuerySet[Trial] = (
        Trial.objects.current(study).exclude(state=Trial.State.WAITING).order_by("id")
    )
    narrowed = {
        name[2:]: query[name]
        for name in query
        if name.startswith("f.") and "." in name[2:] and query[name]
    }
    trials = _with_attributes(trials, study, narrowed)
    if wanted := _levels_wanted(factors, chosen, narrowed):
        trials = trials.filter(
            condition__in=[
                pk for pk, own in levels.items() if all(own[f] in wanted[f] for f in wanted)
            ]
        )
    if (outcome := query.get("outcome")) in (*OUTCOMES, ANSWERED):
        trials = trials.filter(grades__current=True, grades__outcome=outcome)
    elif outcome == "failed":
        trials = trials.filter(state=Trial.State.FAILED)
    after = 0
    with reporting_errors(request):
        trials = (
            trials.filter(question=whole_number(query, "question"))
            if query.get("question")
            else trials
        )
        after = whole_number(query, "after") if query.get("after") else 0
    trials, searched_to = trials.filter(id__gt=after), None
    if words := query.get("search", "").strip():
        later = study.trials.filter(id__gt=after).order_by("id").values_list("id", flat=True)
        searched_to = next(iter(later[_SEARCHED_AT_ONCE : _SEARCHED_AT_ONCE + 1]), None)
        trials = trials.filter(call__text__icontains=words, id__lte=searched_to or 2**62)
    ids = list(trials.values_list("id", flat=True)[: _PAGE + 1])
    current = Prefetch("grades", Grade.objects.filter(current=True), "grade")
    page = (
        Trial.objects.filter(id__in=ids[:_PAGE])
        .select_related("question", "call")
        .prefetch_related(current)
    )
    varying = [factor for factor, own in factors.items() if len(own) > 1]
    context = {
        "study": study,
        "filters": [(factor, list(factors[factor]), chosen.get(factor)) for factor in varying],
        "narrowed": narrowed,
        "models": callable_models(acting(request), study),
        "outcomes": [*outcomes_for(study.questions.exclude(answer="").exists()), "failed"],
        "rows": [
            (trial, [levels[trial.condition_id][f] for f in varying])
            for trial in page.order_by("id")
        ],
        "after": ids[_PAGE - 1] if len(ids) > _PAGE else searched_to,
    }
    return render(request, "site/responses.html", context)


def _levels_wanted(
    factors: dict[str, Factor], chosen: dict[str, str], narrowed: dict[str, str]
) -> dict[str, set[str]]:
    """`narrowed` holds conditions such as role.gender=female."""
    wanted = {factor: {level} for factor, level in chosen.items()}
    for path, value in narrowed.items():
        factor, _, attribute = path.partition(".")
        if factor in factors:
            fitting = {
                name
                for name, level in factors[factor].items()
                if level.attributes.get(attribute) == value
            }
            wanted[factor] = wanted.get(factor, fitting) & fitting
    return wanted


def _with_attributes(
    trials: QuerySet[Trial], study: Study, narrowed: dict[str, str]
) -> QuerySet[Trial]:
    for path, value in narrowed.items():
        if (name := path.removeprefix("question.")) != path:
            given = (
                F("source")
                if name == "source"
                else Cast(KeyTextTransform(name, "attributes"), TextField())
            )
            trials = trials.filter(
                question__in=study.questions.alias(given=given).filter(given=value)
            )
    return trials


def response(request: HttpRequest, study: Study, pk: int) -> HttpResponse:
    trial = get_object_or_404(study.trials.select_related("question", "call", "condition"), pk=pk)
    if request.method == "POST":
        with reporting_errors(request):
            outcome, note = posted(request, "outcome"), posted(request, "note", 2000)
            if seen_in(request) != trial.grades.count():
                raise FoilError(
                    "Not saved: this grade has changed since you opened the page. Look at it again."
                )
            overrule_grade(acting(request), study, trial, outcome, note)
            messages.success(request, "The grade is overruled. The earlier one is kept.")
        return redirect("response", study.name, pk)
    grades, text = list(trial.grades.select_related("author").order_by("-id")), trial.call.text
    span = next(((g.span_start, g.span_end) for g in grades if g.span_end is not None), (0, 0))
    context = {
        "study": study,
        "trial": trial,
        "grades": grades,
        "outcomes": outcomes_for(bool(trial.question.answer)),
        "parts": (text[: span[0]], text[span[0] : span[1]], text[span[1] :]),
        "items": Item.objects.filter(first=trial) | Item.objects.filter(second=trial),
        "conversation": trial.turns and trial.shown(),
        "imported": trial.call.kind == Call.Kind.IMPORTED,
    }
    return render(request, "site/response.html", context)


def item(request: HttpRequest, study: Study, pk: int) -> HttpResponse:
    shown = get_object_or_404(Item.objects.with_texts(), study=study, pk=pk)
    campaigns = study.campaigns.filter(sample__item=shown).select_related("rubric")
    if request.method == "POST":
        with reporting_errors(request):
            campaign = get_object_or_404(campaigns, pk=whole_number(request.POST, "campaign"))
            decide_as_posted(request, study, campaign, shown)
            messages.success(request, "Your decision is stored beside the ratings.")
        return redirect("item", study.name, pk)
    verdicts = (
        shown.verdicts.filter(judge__position__isnull=False)
        .exclude(state="waiting")
        .select_related("judge__rubric", "call")
    )
    context: dict[str, Any] = {
        "study": study,
        "item": shown,
        "trials": [
            (trial, trial.shown(shown.turn)) for trial in (shown.first, shown.second) if trial
        ],
        "verdicts": [
            v
            for v in verdicts.order_by("judge__position", "variant", "order", "repeat")
            if not v.variant or v.variant.startswith("masked")
        ],
        "ratings": Rating.objects.filter(item=shown)
        .with_why()
        .select_related("rater__campaign__rubric")
        .order_by("rater", "id"),
        # A decision is about an item and a rubric, however many campaigns share them.
        "decisions": [
            (
                campaign,
                place,
                ScaleField(part),
                list(decisions_on_rubric(campaign, place).filter(item=shown).order_by("-id")),
            )
            for campaign in {each.rubric_id: each for each in campaigns.order_by("id")}.values()
            for place, part in enumerate(campaign.rubric.spec.parts)
        ],
    }
    return render(request, "site/item.html", context)
