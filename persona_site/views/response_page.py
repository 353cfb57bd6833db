"""The page of one response: its request, its reply and its grades, which can be overruled."""

from collections.abc import Iterable

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from generation.models import Call, Grade, Item, Study, Trial
from persona_core.errors import FoilError
from persona_measures.measures.grading.outcome import outcomes_for
from persona_site.operations.grading import overrule_grade
from persona_site.views.forms import actor_of, posted, reporting_errors, seen_version


def page(request: HttpRequest, study: Study, pk: int) -> HttpResponse:
    """Show a trial with the answer marked in its reply, or overrule its grade."""
    trial = get_object_or_404(study.trials.select_related("question", "call", "condition"), pk=pk)
    if request.method == "POST":
        with reporting_errors(request):
            outcome = posted(request, "outcome")
            note = posted(request, "note", 2000)
            refuse_if_graded_meanwhile(request, trial)
            overrule_grade(actor_of(request), study, trial, outcome, note)
            messages.success(request, "The grade is overruled. The earlier one is kept.")
        return redirect("response", study.name, pk)

    grades = list(trial.grades.select_related("author").order_by("-id"))
    reply = trial.call.text
    start, end = answer_span(grades) or (0, 0)
    context = {
        "study": study,
        "trial": trial,
        "grades": grades,
        "outcomes": outcomes_for(bool(trial.question.answer)),
        "parts": (reply[:start], reply[start:end], reply[end:]),
        "items": Item.objects.filter(first=trial) | Item.objects.filter(second=trial),
        "conversation": trial.shown() if trial.turns else None,
        "imported": trial.call.kind == Call.Kind.IMPORTED,
    }
    return render(request, "site/response.html", context)


def refuse_if_graded_meanwhile(request: HttpRequest, trial: Trial) -> None:
    """Refuse a form if its trial has been given another grade since the form was shown.

    The form's version is the number of grades that the trial had then.
    """
    if seen_version(request) != trial.grades.count():
        raise FoilError(
            "Not saved: this grade has changed since you opened the page. Look at it again."
        )


def answer_span(grades: Iterable[Grade]) -> tuple[int, int] | None:
    """Return where the answer starts and ends in the reply, by the first grade that says so."""
    for grade in grades:
        if grade.span_end is not None:
            return grade.span_start or 0, grade.span_end
    return None
