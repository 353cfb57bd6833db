"""What a study has spent, and how many more calls its budget has room for."""

import math
from dataclasses import dataclass

from generation.models import Study


@dataclass(frozen=True)
class Spent:
    calls: int
    tokens: int
    money: float


def spent_by(study: Study) -> Spent:
    usage, prices = list(study.usage.all()), study.design.prices
    return Spent(
        calls=sum(row.calls for row in usage),
        tokens=sum(row.prompt_tokens + row.completion_tokens for row in usage),
        money=sum(prices[r.model].of(r.prompt_tokens, r.completion_tokens) for r in usage if r.model in prices),
    )


def has_budget(study: Study) -> bool:
    budget = study.design.budget
    return bool(budget.calls or budget.tokens or budget.money)


def room_in_budget(study: Study) -> tuple[int, str]:
    """How many more calls fit at the cost so far, and the cause to give when none does."""
    spent, rooms = spent_by(study), []
    for name in ("calls", "tokens", "money"):
        limit, used = getattr(study.design.budget, name), getattr(spent, name)
        if limit is None:
            continue
        # Until a call has cost something, a few at a time find out what one costs.
        room = math.ceil((limit - used) * spent.calls / used - 1e-9) if used else limit if name == "calls" else 4
        cause = f"The budget of {limit:,.10g} in {name} is spent ({used:,.10g})."
        rooms.append((max(room, 0), f"{cause} Raise 'budget' in the study file and run it again."))
    return min(rooms)
