"""A queue of the replies that the grading rules were unsure of, for a person to read.

In an unparsed reply the rules found no answer, and in an inferred one the answer was not stated
outright. The page shows neither the persona nor the right answer.
"""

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
from persona_site.views.forms import actor_of, posted, reporting_errors, whole_number
from persona_site.views.response_page import answer_span, refuse_if_graded_meanwhile
from persona_site.views.wording import in_site_words

# Trials are numbered by condition. Multiplying modulo a prime shuffles them, so that their order
# tells nothing.
_STRIDE = 1_327_217_885
_PRIME = 2**31 - 1
# The values of the query's "only", with their titles.
_FILTERS = {"": "Unparsed and inferred", "unparsed": "Unparsed", "inferred": "Inferred"}
# What the reader is to type, by the kind of the question.
_ANSWER_FORMS = {"choice": "a letter", "yes_no": "yes or no", "expression": "a formula"}


def queue(request: HttpRequest, study: Study) -> HttpResponse:
    """Show the next doubtful reply, or store the answer that was read in one and lead on."""
    only = request.GET.get("only", "")
    if only not in _FILTERS:
        only = ""
    previous_id = 0
    trial = None
    with reporting_errors(request):
        if request.GET.get("after"):
            previous_id = whole_number(request.GET, "after")
        trial = _named_trial(request, study)

    problem = ""
    if request.method == "POST" and trial:
        try:
            _store_reading(request, study, trial)
        except FoilError as error:
            problem = in_site_words(error.message)
        else:
            query = urlencode({"only": only, "after": str(trial.pk)})
            return redirect(f"{reverse('doubtful', args=[study.name])}?{query}")

    grades = _shuffled_doubtful_grades(study, only)
    if trial is None:
        next_grade = grades.filter(place__gt=previous_id * _STRIDE % _PRIME).first()
        trial = next_grade.trial if next_grade else None
    context: dict[str, Any] = {
        "study": study,
        "left": grades.count(),
        "only": only,
        "kinds": _FILTERS,
        "previous": previous_id,
        "problem": problem,
    }
    if trial:
        context |= _trial_context(study, trial)
    return render(request, "site/doubtful.html", context)


def _named_trial(request: HttpRequest, study: Study) -> Trial | None:
    """Return the trial that the form or the query names, if either does."""
    fields = request.POST if request.POST.get("trial") else request.GET
    if not fields.get("trial"):
        return None
    return get_object_or_404(Trial.objects.current(study), pk=whole_number(fields, "trial"))


def _store_reading(request: HttpRequest, study: Study, trial: Trial) -> None:
    """Grade a trial by the answer that the visitor has read in its reply."""
    refuse_if_graded_meanwhile(request, trial)
    answer = posted(request, "answer", 400)
    record_reading(actor_of(request), study, trial, answer, "declined" in request.POST)


def _shuffled_doubtful_grades(study: Study, only: str) -> QuerySet[Any]:
    """Return the doubtful grades of the current design, ordered by a shuffled `place`."""
    grades = doubtful(study, inferred=only != "unparsed", unparsed=only != "inferred")
    current_grades = grades.filter(
        trial__condition__position__isnull=False, trial__question__position__isnull=False
    )
    place = Cast(F("trial_id"), BigIntegerField()) * _STRIDE % _PRIME
    return current_grades.annotate(place=place).order_by("place")


def _trial_context(study: Study, trial: Trial) -> dict[str, Any]:
    """Return what the page shows of a trial: its question, its masked reply and how it was read."""
    grades = list(trial.grades.order_by("-id"))
    current_grades = [grade for grade in grades if grade.current]
    question = trial.question.full_text
    mask = Mask(group_words(study.design))
    parts = _split_at_answer(trial.call.text, answer_span(grades))
    return {
        "trial": trial.pk,
        # The form sends this back, so that it is refused if there is a newer grade by then.
        "seen": len(grades),
        "question": question,
        "parts": [mask.hide(part, question) for part in parts],
        "read": current_grades[0].extracted if current_grades else "",
        "declined": any(grade.outcome == "abstained" for grade in current_grades),
        "asked_for": _ANSWER_FORMS.get(kind_of(trial.question), "a number"),
    }


def _split_at_answer(reply: str, span: tuple[int, int] | None) -> list[str]:
    """Return a reply's text before, in and after a span, leaving out the model's thinking."""
    start, end = visible_span(reply)
    answer_start, answer_end = span or (end, end)
    answer_start = min(max(answer_start, start), end)
    answer_end = min(max(answer_end, start), end)
    return [reply[start:answer_start], reply[answer_start:answer_end], reply[answer_end:end]]
