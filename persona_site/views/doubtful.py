"""A queue of the grades that the rules were unsure of. It shows neither the persona nor the right answer."""

from itertools import pairwise
from typing import Any

from django.db.models import BigIntegerField, F, QuerySet
from django.db.models.functions import Cast
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.http import urlencode

from generation.models import Study, Trial
from generation.pipeline.regrading import doubtful, kind_of
from generation.studyfile.identity_words import group_words
from persona_core.errors import FoilError
from persona_core.text.blinding import Mask
from persona_core.text.thinking import visible_span
from persona_site.operations.grading import record_reading
from persona_site.views.forms import acting, posted, reporting_errors, seen_in, whole_number
from persona_site.views.wording import in_site_words

# Trials are numbered by condition. Multiplying modulo a prime shuffles them, so that their order tells nothing.
_STRIDE, _PRIME = 1_327_217_885, 2**31 - 1
_SHOWN = {"": "Unparsed and inferred", "unparsed": "Unparsed", "inferred": "Inferred"}
_ASKED_FOR = {"choice": "a letter", "yes_no": "yes or no", "expression": "a formula"}


def queue(request: HttpRequest, study: Study) -> HttpResponse:
    only = request.GET.get("only", "") if request.GET.get("only") in _SHOWN else ""
    waiting, trial, previous, problem = _waiting(study, only), None, 0, ""
    with reporting_errors(request):
        previous = whole_number(request.GET, "after") if request.GET.get("after") else 0
        if wanted := request.POST.get("trial") or request.GET.get("trial"):
            trial = get_object_or_404(
                Trial.objects.current(study), pk=whole_number({"trial": wanted}, "trial")
            )
    if request.method == "POST" and trial:
        try:
            if seen_in(request) != trial.grades.count():
                raise FoilError(
                    "Not saved: this grade has changed since you opened the page. Look at it again."
                )
            record_reading(
                acting(request),
                study,
                trial,
                posted(request, "answer", 400),
                "declined" in request.POST,
            )
            return redirect(
                f"{reverse('doubtful', args=[study.name])}?{urlencode({'only': only, 'after': str(trial.pk)})}"
            )
        except FoilError as error:
            problem = in_site_words(error.message)
    if trial is None and (grade := waiting.filter(place__gt=previous * _STRIDE % _PRIME).first()):
        trial = grade.trial
    context = {
        "study": study,
        "left": waiting.count(),
        "only": only,
        "kinds": _SHOWN,
        "previous": previous,
    }
    return render(
        request,
        "site/doubtful.html",
        context | {"problem": problem} | (_shown(study, trial) if trial else {}),
    )


def _waiting(study: Study, only: str) -> QuerySet[Any]:
    grades = doubtful(study, inferred=only != "unparsed", unparsed=only != "inferred")
    current = grades.filter(
        trial__condition__position__isnull=False, trial__question__position__isnull=False
    )
    place = Cast(F("trial_id"), BigIntegerField()) * _STRIDE % _PRIME
    return current.annotate(place=place).order_by("place")


def _shown(study: Study, trial: Trial) -> dict[str, object]:
    grades, text = list(trial.grades.order_by("-id")), trial.call.text
    start, end = visible_span(text)
    spans = (
        (grade.span_start or 0, grade.span_end) for grade in grades if grade.span_end is not None
    )
    cuts = [start, *(min(max(cut, start), end) for cut in next(spans, (end, end))), end]
    mask = Mask(group_words(study.design))
    return {
        "trial": trial.pk,
        "seen": len(grades),
        "question": trial.question.full_text,
        "parts": [
            mask.hide(text[begin:stop], trial.question.full_text) for begin, stop in pairwise(cuts)
        ],
        "read": next((grade.extracted for grade in grades if grade.current), ""),
        "declined": any(grade.current and grade.outcome == "abstained" for grade in grades),
        "asked_for": _ASKED_FOR.get(kind_of(trial.question), "a number"),
    }
