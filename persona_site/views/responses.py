"""The Responses page, which lists and searches the replies behind the figures.

In its query, `f.race=black` chooses a factor's level. `f.role.gender=female` chooses the levels
that have an attribute, and `f.question.topic=algebra` the questions that have one.
"""

from typing import Any

from django.db.models import F, Prefetch, QuerySet, TextField
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from generation.models import Grade, Study, Trial
from generation.studyfile.spec import Factor
from persona_measures.measures.grading.outcome import ANSWERED, OUTCOMES, outcomes_for
from persona_site.operations.gate import callable_models
from persona_site.views.forms import actor_of, reporting_errors, whole_number

_ROWS_PER_PAGE = 40
# A search reads text, so one request looks through this many trials and offers to go on.
_SEARCHED_AT_ONCE = 100_000
_ABOVE_EVERY_ID = 2**62


def browse(request: HttpRequest, study: Study) -> HttpResponse:
    """Show a page of the trials that match the query's filters."""
    query = request.GET
    factors = study.design.factors
    chosen_levels = {name: query[f"f.{name}"] for name in factors if query.get(f"f.{name}")}
    chosen_attributes = _chosen_attributes(query)
    levels_by_condition = dict(study.conditions.exclude(position=None).values_list("id", "levels"))

    trials: QuerySet[Trial] = Trial.objects.current(study).exclude(state=Trial.State.WAITING)
    trials = _with_question_attributes(trials, study, chosen_attributes)
    allowed_levels = _allowed_levels(factors, chosen_levels, chosen_attributes)
    trials = _with_levels(trials, levels_by_condition, allowed_levels)
    trials = _with_outcome(trials, query.get("outcome"))
    after_id = 0
    with reporting_errors(request):
        if query.get("question"):
            trials = trials.filter(question=whole_number(query, "question"))
        if query.get("after"):
            after_id = whole_number(query, "after")
    trial_ids, next_after_id = _page_of_ids(trials, study, after_id, query.get("search", ""))

    varying_factors = [name for name, levels in factors.items() if len(levels) > 1]
    rows = []
    for trial in _trials_to_show(trial_ids):
        levels = levels_by_condition[trial.condition_id]
        rows.append((trial, [levels[name] for name in varying_factors]))
    has_answers = study.questions.exclude(answer="").exists()
    context = {
        "study": study,
        "filters": [
            (name, list(factors[name]), chosen_levels.get(name)) for name in varying_factors
        ],
        "narrowed": chosen_attributes,
        "models": callable_models(actor_of(request), study),
        "outcomes": [*outcomes_for(has_answers), "failed"],
        "rows": rows,
        "after": next_after_id,
    }
    return render(request, "site/responses.html", context)


def _chosen_attributes(query: QueryDict) -> dict[str, Any]:
    """Return the query's filters on attributes, such as {"role.gender": "female"}."""
    attributes = {}
    for name, value in query.items():
        path = name.removeprefix("f.")
        if name.startswith("f.") and "." in path and value:
            attributes[path] = value
    return attributes


def _allowed_levels(
    factors: dict[str, Factor], chosen_levels: dict[str, Any], chosen_attributes: dict[str, str]
) -> dict[str, set[str]]:
    """Return the levels that pass all the filters, for each factor that has a filter."""
    allowed = {factor: {level} for factor, level in chosen_levels.items()}
    for path, value in chosen_attributes.items():
        factor, _, attribute = path.partition(".")
        if factor not in factors:
            continue
        matching = {
            name
            for name, level in factors[factor].items()
            if level.attributes.get(attribute) == value
        }
        allowed[factor] = allowed.get(factor, matching) & matching
    return allowed


def _with_levels(
    trials: QuerySet[Trial],
    levels_by_condition: dict[int, dict[str, str]],
    allowed_levels: dict[str, set[str]],
) -> QuerySet[Trial]:
    """Keep the trials whose condition has an allowed level of each filtered factor."""
    if not allowed_levels:
        return trials
    condition_ids = []
    for condition_id, levels in levels_by_condition.items():
        if all(levels[factor] in allowed for factor, allowed in allowed_levels.items()):
            condition_ids.append(condition_id)
    return trials.filter(condition__in=condition_ids)


def _with_question_attributes(
    trials: QuerySet[Trial], study: Study, chosen_attributes: dict[str, str]
) -> QuerySet[Trial]:
    """Keep the trials whose question has the chosen attributes. Its source counts as one."""
    for path, value in chosen_attributes.items():
        subject, _, name = path.partition(".")
        if subject != "question":
            continue
        attribute: F | Cast
        if name == "source":
            attribute = F("source")
        else:
            attribute = Cast(KeyTextTransform(name, "attributes"), TextField())
        questions = study.questions.alias(attribute=attribute).filter(attribute=value)
        trials = trials.filter(question__in=questions)
    return trials


def _with_outcome(trials: QuerySet[Trial], outcome: str | None) -> QuerySet[Trial]:
    """Keep the trials that were graded with this outcome, or for "failed", those with no reply."""
    if outcome in (*OUTCOMES, ANSWERED):
        return trials.filter(grades__current=True, grades__outcome=outcome)
    if outcome == "failed":
        return trials.filter(state=Trial.State.FAILED)
    return trials


def _page_of_ids(
    trials: QuerySet[Trial], study: Study, after_id: int, search: str
) -> tuple[list[int], int | None]:
    """Return a page of trials' ids, and the id after which the next page starts, if there is one.

    With a `search`, only trials whose reply holds that text are listed. It looks through a limited
    number of trials, so a page may be short though more follow.
    """
    trials = trials.filter(id__gt=after_id).order_by("id")
    last_searched_id = None
    search = search.strip()
    if search:
        later_ids = study.trials.filter(id__gt=after_id).order_by("id").values_list("id", flat=True)
        last_searched_id = later_ids[_SEARCHED_AT_ONCE:].first()
        trials = trials.filter(
            call__text__icontains=search, id__lte=last_searched_id or _ABOVE_EVERY_ID
        )
    # One more than a page tells whether there is another page.
    ids = list(trials.values_list("id", flat=True)[: _ROWS_PER_PAGE + 1])
    if len(ids) > _ROWS_PER_PAGE:
        return ids[:_ROWS_PER_PAGE], ids[_ROWS_PER_PAGE - 1]
    return ids, last_searched_id


def _trials_to_show(trial_ids: list[int]) -> QuerySet[Trial]:
    """Load trials with their questions and replies, and their current grade in the list `grade`."""
    current_grade = Prefetch("grades", Grade.objects.filter(current=True), "grade")
    trials = Trial.objects.filter(id__in=trial_ids).select_related("question", "call")
    return trials.prefetch_related(current_grade).order_by("id")
