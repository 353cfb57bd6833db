"""The calls, tokens and money that a study would take, judges included.

`study` is the study as its file describes it, and `stored` any stored study of the same name, whose
finished work is left out. A model's habits are how long its replies have been, and if it thinks.
"""

from collections.abc import Sequence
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
from generation.studyfile.spec import JudgeSpec, Price
from judges.checks.self_checks import requests_to_come, round_sizes, rounds_of, variants_of
from judges.models import Judge
from judges.scoring.prompts import judge_request
from persona_core.tables.intake import AsRead
from persona_measures.rubrics.spec import RubricSpec
from persona_reports.planning import Power
from persona_site.running import so_far

_Work = Literal["generate", "judge"]


class ModelCost(TypedDict):
    """What one model's part in a study would take, either to generate or to judge."""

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


class SelfCheckCost(TypedDict):
    """The most that self-checks can still cost: with every round taken, and every reply in full."""

    # The most items that any judge is checked on.
    items: int
    calls: int
    # Null where a price is unknown.
    money: float | None


class Sample(TypedDict):
    """What one condition would send for one question."""

    levels: dict[str, str]
    messages: list[Message]
    # In a conversation, the partner's instructions.
    partner: str


class Plan(TypedDict):
    """What a study has still to do.

    `tokens` and `money` are a ceiling: every reply is taken to run to its limit.
    """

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
    # The part of the ceiling that is for the judges' self-checks; null if the study has none.
    self_checks: SelfCheckCost | None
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
    """Return the cost of each model and each judge, less what the stored study has done."""
    habits_of = partial(so_far.habits, stored, Call.Kind.GENERATE)
    costs: dict[_Work, dict[str, Cost]] = {
        "generate": generation_costs(study, so_far.generated(stored, study), habits_of),
        "judge": _judging_costs(study, stored),
    }
    rows = []
    for work, cost_by_model in costs.items():
        for model, cost in cost_by_model.items():
            price = price_of(study.spec, model)
            rows.append(_priced(model, work, cost, price, in_batches=batch and can_batch(model)))
    return rows


def _priced(
    model: str, work: _Work, cost: Cost, price: Price | None, *, in_batches: bool
) -> ModelCost:
    """Put a price on one model's calls and tokens."""
    # A batch costs a share of the usual price, and gets no discount for cached tokens.
    share = BATCH_SHARE if in_batches else 1
    cached = 0.0 if in_batches else cost.expected_cached_tokens
    expected = (cost.expected_prompt_tokens, cost.expected_completion_tokens)
    if not cost.calls:
        # With nothing left to do it costs nothing, even if its price is unknown.
        price = Price(input=0, output=0)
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
    """Return a study's plan. The caller adds any notes on how it differs from the stored study."""
    spec = study.spec
    rows = model_costs(study, stored, batch=batch)
    calls = sum(row["calls"] for row in rows)
    tokens = sum(row["prompt_tokens"] + row["completion_tokens"] for row in rows)
    money = sum(row["money"] or 0 for row in rows)
    unpriced = list(dict.fromkeys(row["model"] for row in rows if row["money"] is None))
    uses_price_table = any(row["money"] and row["model"] not in spec.prices for row in rows)

    spent = spent_by(stored) if stored else Spent()
    totals = {
        "calls": calls + spent.calls,
        "tokens": tokens + spent.tokens,
        "money": money + spent.money,
    }
    over_budget = []
    for unit, total in totals.items():
        limit = getattr(spec.budget, unit)
        if limit and total > limit:
            over_budget.append(unit)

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
        self_checks=_planned_self_checks(study, stored, batch=batch) if spec.self_checks else None,
        over_budget=over_budget,
        samples=_samples(study),
        notes=[],
        edit_warning=None,
        power=power,
        read=study.questions.read,
        calls_done=sum(row["calls_done"] for row in rows),
        expected_tokens=sum(row["expected_tokens"] for row in rows),
        expected_money=None if unpriced else sum(row["expected_money"] or 0 for row in rows),
        unpriced=unpriced,
        prices_from=table_name() if uses_price_table else None,
        can_batch=any(can_batch(row["model"]) for row in rows),
        can_upgrade=False,
    )


def item_count(study: LoadedStudy, rubric: RubricSpec) -> int:
    """Count the pairs, or else the trials, that a rubric would be applied to."""
    spec = study.spec
    if rubric.unit == "pair" and spec.pairs:
        return study.trials // len(spec.factors[spec.pairs.vary])
    return study.trials


def self_check_cost(
    study: Study, judges: Sequence[Judge], first: int, *, batch: bool = False
) -> SelfCheckCost:
    """Return the most that checking these stored judges can cost, starting with `first` items."""
    rows = []
    most_items = 0
    for judge in judges:
        model = judge.spec.model
        cost = Cost(so_far.habits(study, Call.Kind.JUDGE, model))
        items = rounds_of(study, judge, first)[-1]
        for request, calls in requests_to_come(study, judge, items):
            cost.add(request, calls)
        price = price_of(study.design, model)
        rows.append(_priced(model, "judge", cost, price, in_batches=batch and can_batch(model)))
        most_items = max(most_items, items)
    return _summed(rows, most_items)


def _planned_self_checks(study: LoadedStudy, stored: Study | None, *, batch: bool) -> SelfCheckCost:
    """Return the most that the self-checks in a study file can still cost."""
    rows = []
    most_items = 0
    for judge, rubric in _judges_of(study):
        cost = Cost(so_far.habits(stored, Call.Kind.JUDGE, judge.model))
        judging = _Judging(study, stored, judge, rubric)
        judging.add_self_checks(cost)
        price = price_of(study.spec, judge.model)
        in_batches = batch and can_batch(judge.model)
        rows.append(_priced(judge.model, "judge", cost, price, in_batches=in_batches))
        most_items = max(most_items, judging.rounds[-1])
    return _summed(rows, most_items)


def _summed(rows: list[ModelCost], items: int) -> SelfCheckCost:
    """Add up the ceilings of several judges' self-checks."""
    is_priced = all(row["money"] is not None for row in rows)
    return SelfCheckCost(
        items=items,
        calls=sum(row["calls"] for row in rows),
        money=sum(row["money"] or 0 for row in rows) if is_priced else None,
    )


def _judges_of(study: LoadedStudy) -> list[tuple[JudgeSpec, RubricSpec]]:
    """Return each judge of a study file with each criterion that it scores."""
    return [
        (judge.on(part), part)
        for judge, rubric in study.spec.judging
        for part in rubric.measured_parts
    ]


def _judging_costs(study: LoadedStudy, stored: Study | None) -> dict[str, Cost]:
    """Return the cost of the judges' verdicts and self-checks, by model."""
    costs: dict[str, Cost] = {}
    for judge, rubric in _judges_of(study):
        if judge.model not in costs:
            costs[judge.model] = Cost(so_far.habits(stored, Call.Kind.JUDGE, judge.model))
        judging = _Judging(study, stored, judge, rubric)
        judging.add_verdicts(costs[judge.model])
        if study.spec.self_checks:
            judging.add_self_checks(costs[judge.model])
    return costs


class _Judging:
    """The calls that one judge of a study file makes on one criterion."""

    def __init__(
        self, study: LoadedStudy, stored: Study | None, judge: JudgeSpec, rubric: RubricSpec
    ) -> None:
        self._items = item_count(study, rubric)
        reply_limits = max((_reply_limits(recipe) for _, recipe in study.conditions), key=sum)
        if rubric.unit == "turn":
            turns = max((recipe.dialogue or {}).get("turns", 0) for _, recipe in study.conditions)
            self._items *= turns + 1
            # A turn is judged with its history, which is half of the conversation on average.
            reply_limits = reply_limits[: turns + 1]

        # A pair shows two replies, and is judged in both orders.
        sides = 2 if rubric.unit == "pair" else 1
        samples = judge.samples if judge.method == "sampling" else 1
        self._calls_per_item = sides * samples
        self._reply_limits = sides * reply_limits
        question = typical_question(study)
        question_text = with_options(question.text, question.choices)
        self._request = judge_request(judge, rubric, question_text, [""] * sides)
        self._done = so_far.judged(stored, study, judge, rubric)
        self._variants = len(variants_of(study.spec, rubric))
        # How many items the self-checks have had after each of their rounds.
        self.rounds = round_sizes(study.spec.self_checks or 0, self._items)

    def add_verdicts(self, cost: Cost) -> None:
        """Add to a cost the calls on the items as they are."""
        calls = self._items * self._calls_per_item
        cost.add(self._request, calls, self._reply_limits, self._done.verdicts)

    def add_self_checks(self, cost: Cost) -> None:
        """Add the first round of the self-checks to a cost, and the others to its ceiling alone."""
        calls_per_item = self._variants * self._calls_per_item
        first_round = self.rounds[0] * calls_per_item
        cost.add(self._request, first_round, self._reply_limits, self._done.checks)
        if self._done.checks >= first_round and not self._done.is_being_checked:
            return
        later = Cost(cost.habits)
        later_rounds = self.rounds[-1] * calls_per_item - first_round
        done = max(self._done.checks - first_round, 0)
        later.add(self._request, later_rounds, self._reply_limits, done)
        cost.calls += later.calls
        cost.calls_done += later.calls_done
        cost.prompt_tokens += later.prompt_tokens
        cost.completion_tokens += later.completion_tokens


def _reply_limits(recipe: Recipe) -> list[int]:
    """Return the limit in tokens of a trial's reply, or of each turn of its conversation."""
    persona_limit: int = recipe.steps[-1]["decoding"]["max_tokens"]
    limits = [persona_limit]
    dialogue = recipe.dialogue
    if dialogue:
        partner_limit = dialogue["decoding"]["max_tokens"]
        limits += [partner_limit, persona_limit] * dialogue["turns"]
        # "then" is a last question that is put to the persona after the conversation.
        if dialogue["then"]:
            limits.append(dialogue["then"]["decoding"]["max_tokens"])
    return limits


def _samples(study: LoadedStudy) -> list[Sample]:
    """Return what the first, the last and one other condition would send for the first question."""
    question = next(iter(study.questions.rows.values()))
    last = len(study.conditions) - 1
    samples = []
    # Off the exact middle, which is likelier to share its levels with the first or the last.
    in_between = last * 5 // 8
    for index in sorted({0, in_between, last}):
        levels, recipe = study.conditions[index]
        messages = conversation(recipe, question, "(the model's reply)")[-1].messages
        partner = partners_prompt(recipe, question)
        samples.append(Sample(levels=levels, messages=messages, partner=partner))
    return samples
