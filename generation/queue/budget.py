"""What a study has spent, and how many more calls its budget has room for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from django.db import connection

from generation.models import Study, Usage
from generation.studyfile.prices import BATCH_SHARE, price_of
from persona_core.keys import derived_seed

# What a budget can limit. `Budget`, `Spent` and `BatchJob` each have attributes of these names.
_UNITS = ("calls", "tokens", "money")
# Until a model has answered, this many calls at a time find out what one costs.
_TRIAL_CALLS = 4
_ROUNDING_ERROR = 1e-9


@dataclass(frozen=True)
class Spent:
    """What some calls have cost."""

    calls: int = 0
    tokens: int = 0
    money: float = 0


def spent_by(study: Study) -> Spent:
    """Return what a study has spent. Money counts only the models that have a price."""
    by_model = _spent_by_model(study).values()
    return Spent(
        calls=sum(spent.calls for spent in by_model),
        tokens=sum(spent.tokens for spent in by_model),
        money=sum(spent.money for spent in by_model),
    )


def unpriced(study: Study) -> list[str]:
    """Return the models that have answered in a study, and whose price is unknown."""
    answered = study.usage.filter(calls__gt=0).order_by("model").values_list("model", flat=True)
    return [model for model in answered if price_of(study.design, model) is None]


def left_of_budget(study: Study) -> dict[str, float]:
    """Return, for each limit that is set, what is neither spent nor promised to a batch."""
    spent = spent_by(study)
    jobs = list(study.batch_jobs.all())
    left = {}
    for unit, limit in _limits(study).items():
        promised = sum(getattr(job, unit) for job in jobs)
        left[unit] = limit - getattr(spent, unit) - promised
    return left


def has_budget(study: Study) -> bool:
    """Tell whether a study limits its calls, tokens or money."""
    return bool(_limits(study))


def lock_budget(study: Study) -> None:
    """Keep others from promising the budget away until the transaction ends.

    Locking the study's row would not do, since planning and imports hold that for seconds.
    SQLite has one writer anyway.
    """
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [derived_seed("budget", study.pk)])


def price_problem(study: Study, model: str) -> str | None:
    """Return why a model cannot be called, if a budget in money could not count its cost."""
    if study.design.budget.money and price_of(study.design, model) is None:
        return f"This study has a budget in money, so add the price of {model} to its file first."
    return None


def budget_problem(study: Study, model: str) -> str | None:
    """Return why the budget allows no call to a model, if that is so."""
    spent = spent_by(study)
    for unit, limit in _limits(study).items():
        used = getattr(spent, unit)
        if used >= limit * (1 - _ROUNDING_ERROR):
            return (
                f"The budget of {limit:,.10g} in {unit} is spent ({used:,.10g}). "
                "Raise 'budget' in the study file and run it again."
            )
    return price_problem(study, model)


def room_for(study: Study, model: str, under_way: Mapping[str, int]) -> float:
    """Return how many more calls to a model fit in the budget.

    `under_way` counts each model's unanswered calls. They are taken to cost its average so far.
    """
    by_model = _spent_by_model(study)
    room = math.inf
    for unit, limit in _limits(study).items():
        cost = _cost_of_a_call(study, model, unit, by_model)
        if cost is None:
            room = min(room, _TRIAL_CALLS - under_way.get(model, 0))
        elif cost:
            used = sum(getattr(spent, unit) for spent in by_model.values())
            promised = sum(
                count * (_cost_of_a_call(study, called_model, unit, by_model) or 0)
                for called_model, count in under_way.items()
            )
            room = min(room, math.ceil((limit - used - promised) / cost - _ROUNDING_ERROR))
    return room


def _limits(study: Study) -> dict[str, float]:
    """Return the limits that a study's budget sets, by their unit."""
    limits = {unit: getattr(study.design.budget, unit) for unit in _UNITS}
    return {unit: limit for unit, limit in limits.items() if limit}


def _cost_of_a_call(
    study: Study, model: str, unit: str, by_model: Mapping[str, Spent]
) -> float | None:
    """Return a call's average cost in calls, tokens or money, or None while that is unknown."""
    if unit == "calls":
        return 1
    if unit == "money":
        price = price_of(study.design, model)
        is_free = price and not price.of(1, 1)
        if is_free:
            return 0
    spent = by_model.get(model, Spent())
    return getattr(spent, unit) / spent.calls if spent.calls else None


def _spent_by_model(study: Study) -> dict[str, Spent]:
    return {usage.model: _spent_on(study, usage) for usage in study.usage.all()}


def _spent_on(study: Study, usage: Usage) -> Spent:
    """Price one model's usage, with the discounts for cached tokens and for batches."""
    money = 0.0
    price = price_of(study.design, usage.model)
    if price:
        money = price.of(usage.prompt_tokens, usage.completion_tokens, usage.cached_tokens)
        in_batches = price.of(usage.batch_prompt_tokens, usage.batch_completion_tokens)
        money -= (1 - BATCH_SHARE) * in_batches
    return Spent(usage.calls, usage.prompt_tokens + usage.completion_tokens, money)
