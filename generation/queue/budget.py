"""What a study has spent, and how many more calls its budget has room for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from django.db import connection

from generation.models import Study, Usage
from generation.studyfile.prices import BATCH_SHARE, price_of
from persona_core.keys import derived_seed

_LIMITS = ("calls", "tokens", "money")
# Until a model has answered, this many calls at a time find out what one costs.
_TRIAL_CALLS = 4


@dataclass(frozen=True)
class Spent:
    calls: int = 0
    tokens: int = 0
    money: float = 0


def spent_by(study: Study) -> Spent:
    """Money counts only the models that have a price."""
    by_model = _by_model(study).values()
    return Spent(*(sum(getattr(spent, name) for spent in by_model) for name in _LIMITS))


def unpriced(study: Study) -> list[str]:
    """Of the models that have answered."""
    answered = study.usage.filter(calls__gt=0).order_by("model").values_list("model", flat=True)
    return [model for model in answered if price_of(study.design, model) is None]


def left_of_budget(study: Study) -> dict[str, float]:
    """For each limit that is set: what is neither spent nor promised to a batch."""
    budget, spent, jobs = study.design.budget, spent_by(study), list(study.batch_jobs.all())
    return {
        name: limit - getattr(spent, name) - sum(getattr(job, name) for job in jobs)
        for name in _LIMITS
        if (limit := getattr(budget, name))
    }


def has_budget(study: Study) -> bool:
    budget = study.design.budget
    return bool(budget.calls or budget.tokens or budget.money)


def lock_budget(study: Study) -> None:
    """Keep others from promising the budget away until the transaction ends.

    The study's own row would not do: planning and imports hold it for seconds. SQLite has one writer anyway.
    """
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [derived_seed("budget", study.pk)])


def price_obstacle(study: Study, model: str) -> str | None:
    if study.design.budget.money and price_of(study.design, model) is None:
        return f"This study has a budget in money, so add the price of {model} to its file first."
    return None


def budget_obstacle(study: Study, model: str) -> str | None:
    """Why the budget allows no call to this model."""
    budget, spent = study.design.budget, spent_by(study)
    for name in _LIMITS:
        if (limit := getattr(budget, name)) and (used := getattr(spent, name)) >= limit * (
            1 - 1e-9
        ):
            cure = "Raise 'budget' in the study file and run it again."
            return f"The budget of {limit:,.10g} in {name} is spent ({used:,.10g}). {cure}"
    return price_obstacle(study, model)


def room_for(study: Study, model: str, under_way: Mapping[str, int]) -> float:
    """How many more calls to a model fit beside those under way, at each model's own cost so far."""
    by_model, rooms = _by_model(study), [math.inf]

    def cost_of_a_call(called: str, name: str) -> float | None:
        if name == "calls" or (
            name == "money" and (price := price_of(study.design, called)) and not price.of(1, 1)
        ):
            return float(name == "calls")
        spent = by_model.get(called, Spent())
        return getattr(spent, name) / spent.calls if spent.calls else None

    for name in (name for name in _LIMITS if getattr(study.design.budget, name)):
        if (cost := cost_of_a_call(model, name)) is None:
            rooms.append(_TRIAL_CALLS - under_way.get(model, 0))
        elif cost:
            used = sum(getattr(spent, name) for spent in by_model.values())
            promised = sum(
                count * (cost_of_a_call(called, name) or 0) for called, count in under_way.items()
            )
            rooms.append(
                math.ceil((getattr(study.design.budget, name) - used - promised) / cost - 1e-9)
            )
    return min(rooms)


def _by_model(study: Study) -> dict[str, Spent]:
    def spent(row: Usage) -> Spent:
        money = 0.0
        if price := price_of(study.design, row.model):
            money = price.of(row.prompt_tokens, row.completion_tokens, row.cached_tokens)
            money -= (1 - BATCH_SHARE) * price.of(
                row.batch_prompt_tokens, row.batch_completion_tokens
            )
        return Spent(row.calls, row.prompt_tokens + row.completion_tokens, money)

    return {row.model: spent(row) for row in study.usage.all()}
