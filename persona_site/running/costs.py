"""The calls, tokens and money that a study would take, judges included."""

from functools import partial
from typing import Literal

from typing_extensions import TypedDict

from generation.backends.base import Message
from generation.models import Call, Study
from generation.pipeline.costs import (
    Cost,
    conversation,
    generation_costs,
    partners_prompt,
    typical_question,
)
from generation.queue.batch_jobs import can_batch
from generation.queue.budget import Spent, spent_by
from generation.studyfile.load import LoadedStudy
from generation.studyfile.prices import BATCH_SHARE, price_of, table_name
from generation.studyfile.recipes import Recipe, with_options
from generation.studyfile.spec import Price
from judges.checks.self_checks import variants_per_item
from judges.scoring.prompts import judge_request
from persona_core.tables.intake import AsRead
from persona_reports.sections.power import Power
from persona_site.running import so_far

_SAMPLES = 3
_Work = Literal["generate", "judge"]


class ModelCost(TypedDict):
    model: str
    work: Literal["generate", "judge"]
    calls: int
    prompt_tokens: int
    completion_tokens: int
    # Null where the price is unknown.
    money: float | None
    calls_done: int
    expected_tokens: int
    expected_money: float | None
    in_batches: bool


class Sample(TypedDict):
    levels: dict[str, str]
    messages: list[Message]
    # In a conversation, the partner's instructions.
    partner: str


class Plan(TypedDict):
    """What is still to do. `tokens` and `money` are a ceiling: every reply is taken to run to its limit."""

    name: str
    questions: int
    questions_available: int
    questions_repeated: int
    conditions: int
    repeats: int
    trials: int
    calls: int
    tokens: int
    money: float | None
    probes: bool
    by_model: list[ModelCost]
    over_budget: list[str]
    samples: list[Sample]
    notes: list[str]
    # What starting it would do to the ratings of the stored study of that name.
    edit_warning: str | None
    power: Power
    # How the file of questions was read; null for generated questions.
    read: AsRead | None
    calls_done: int
    expected_tokens: int
    expected_money: float | None
    # While there are any, `money` and `expected_money` are null.
    unpriced: list[str]
    # The table that prices were taken from, if any were.
    prices_from: str | None
    can_batch: bool
    can_upgrade: bool


def model_costs(
    study: LoadedStudy, stored: Study | None = None, *, batch: bool = False
) -> list[ModelCost]:
    """Less what the stored study has done."""
    own = generation_costs(
        study, so_far.generated(stored, study), partial(so_far.habits, stored, Call.Kind.GENERATE)
    )
    costs: dict[_Work, dict[str, Cost]] = {"generate": own, "judge": _judging_costs(study, stored)}
    return [
        _priced(
            model, work, cost, price_of(study.spec, model), in_batches=batch and can_batch(model)
        )
        for work, by_model in costs.items()
        for model, cost in by_model.items()
    ]


def _priced(
    model: str, work: _Work, cost: Cost, price: Price | None, *, in_batches: bool
) -> ModelCost:
    share, cached = (BATCH_SHARE, 0.0) if in_batches else (1, cost.expected_cached_tokens)
    expected = (cost.expected_prompt_tokens, cost.expected_completion_tokens)
    price = price if cost.calls else Price(input=0, output=0)
    return ModelCost(
        model=model,
        work=work,
        calls=cost.calls,
        prompt_tokens=round(cost.prompt_tokens),
        completion_tokens=round(cost.completion_tokens),
        money=share * price.of(cost.prompt_tokens, cost.completion_tokens) if price else None,
        calls_done=cost.calls_done,
        expected_tokens=round(sum(expected)),
        expected_money=share * price.of(*expected, cached) if price else None,
        in_batches=in_batches,
    )


def plan_of(
    study: LoadedStudy, power: Power, stored: Study | None = None, *, batch: bool = False
) -> Plan:
    spec, rows = study.spec, model_costs(study, stored, batch=batch)
    calls, money = sum(row["calls"] for row in rows), sum(row["money"] or 0 for row in rows)
    tokens = sum(row["prompt_tokens"] + row["completion_tokens"] for row in rows)
    spent = spent_by(stored) if stored else Spent()
    totals = {
        "calls": calls + spent.calls,
        "tokens": tokens + spent.tokens,
        "money": money + spent.money,
    }
    unpriced = list(dict.fromkeys(row["model"] for row in rows if row["money"] is None))
    return Plan(
        name=spec.name,
        questions=len(study.questions.rows),
        questions_available=study.questions.available,
        questions_repeated=study.questions.repeated,
        conditions=len(study.conditions),
        repeats=spec.repeats,
        trials=study.trials,
        calls=calls,
        tokens=tokens,
        money=None if unpriced else money,
        probes=spec.probes is not None,
        by_model=rows,
        over_budget=[
            name for name, total in totals.items() if total > (getattr(spec.budget, name) or total)
        ],
        samples=_samples(study),
        notes=[],
        edit_warning=None,
        power=power,
        read=study.questions.read,
        calls_done=sum(row["calls_done"] for row in rows),
        expected_tokens=sum(row["expected_tokens"] for row in rows),
        expected_money=None if unpriced else sum(row["expected_money"] or 0 for row in rows),
        unpriced=unpriced,
        prices_from=table_name()
        if any(row["money"] and row["model"] not in spec.prices for row in rows)
        else None,
        can_batch=any(can_batch(row["model"]) for row in rows),
        can_upgrade=False,
    )


def _judging_costs(study: LoadedStudy, stored: Study | None) -> dict[str, Cost]:
    spec, question = study.spec, typical_question(study)
    whole = max((_replies_shown(recipe) for _, recipe in study.conditions), key=sum)
    costs: dict[str, Cost] = {}
    for judge, rubric in (
        (judge.on(part), part) for judge, each in spec.judging for part in each.measured_parts
    ):
        sides = 2 if rubric.unit == "pair" else 1
        items = (
            study.trials // len(spec.factors[spec.pairs.vary])
            if sides == 2 and spec.pairs
            else study.trials
        )
        turns = max((recipe.dialogue or {}).get("turns", 0) for _, recipe in study.conditions)
        # A turn is judged with its history, which is half of the conversation on average.
        items, read = (
            (items * (turns + 1), whole[: turns + 1]) if rubric.unit == "turn" else (items, whole)
        )
        request = judge_request(
            judge, rubric, with_options(question.text, question.choices), [""] * sides
        )
        each, done = (
            sides * (judge.samples if judge.method == "sampling" else 1),
            so_far.judged(stored, study, judge, rubric),
        )
        if judge.model not in costs:
            costs[judge.model] = Cost(so_far.habits(stored, Call.Kind.JUDGE, judge.model))
        costs[judge.model].add(request, items * each, sides * read, done[""])
        if spec.self_checks:
            checks = min(spec.self_checks, items) * variants_per_item(spec, rubric) * each
            costs[judge.model].add(request, checks, sides * read, done["checks"])
    return costs


def _replies_shown(recipe: Recipe) -> list[int]:
    """The limit of a trial's reply, or of each turn of its conversation."""
    own: int = recipe.steps[-1]["decoding"]["max_tokens"]
    if not (talk := recipe.dialogue):
        return [own]
    last = [talk["then"]["decoding"]["max_tokens"]] if talk["then"] else []
    return [own, *[talk["decoding"]["max_tokens"], own] * talk["turns"], *last]


def _samples(study: LoadedStudy) -> list[Sample]:
    last, question = len(study.conditions) - 1, next(iter(study.questions.rows.values()))
    chosen = (study.conditions[index] for index in sorted({0, last * 5 // 8, last})[:_SAMPLES])
    return [
        {
            "levels": levels,
            "messages": conversation(recipe, question, "(the model's reply)")[-1].messages,
            "partner": partners_prompt(recipe, question),
        }
        for levels, recipe in chosen
    ]
