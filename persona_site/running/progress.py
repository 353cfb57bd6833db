"""A study's status: its counts, its spending, its failures and what holds it up.

Counts come from partial indexes and stored totals, so they stay quick.
"""

import math
from collections.abc import Iterator

from django.db.models import Count, Max, Q
from django.utils import timezone
from typing_extensions import TypedDict

from generation.backends.providers import provider_for
from generation.backends.setup import describe_setup
from generation.models import Call, Item, Study
from generation.pipeline.regrading import older_grader_notice
from generation.pipeline.settling import faulty_trials
from generation.pipeline.tallies import Tally, probe_tally, trial_tally
from generation.queue.batch_jobs import can_batch
from generation.queue.budget import spent_by, unpriced
from generation.queue.calls import models_with_work
from generation.queue.setups import setups_of
from judges.models import Judge, Verdict
from judges.scoring.panel import calling_judges
from judges.scoring.verdicts import faulty_verdicts
from persona_site.running import liveness

# Fewer calls than this give no steady pace to estimate from.
_MIN_CALLS_FOR_ESTIMATE = 5
# A model is said to be failing once this many of its calls are waiting for another try.
_MIN_FAILING_CALLS = 8


class Counts(TypedDict):
    """How much of one kind of work a study has, and how much is done or has failed."""

    total: int
    done: int
    failed: int


class CallCounts(TypedDict):
    """A study's calls to models, by their state."""

    done: int
    open: int
    failed: int


class FailureCause(TypedDict):
    """How many calls to one model failed with one error."""

    model: str
    error: str
    calls: int


class ModelUsage(TypedDict):
    """The calls and tokens that a study has used of one model."""

    model: str
    calls: int
    prompt_tokens: int
    completion_tokens: int


class Amounts(TypedDict):
    """Calls, tokens and US dollars. Each is null where it is unknown or has no limit."""

    calls: int | None
    tokens: int | None
    money: float | None


class Status(TypedDict):
    """Where a study stands."""

    name: str
    state: str
    pause_cause: str | None
    revision: int
    trials: Counts
    verdicts: Counts
    probes: Counts
    calls: CallCounts
    failures: list[FailureCause]
    usage: list[ModelUsage]
    spent: Amounts
    budget: Amounts
    notices: list[str]
    # What Foil chose for the models, and where any batches stand.
    remarks: list[str]


def verdict_tally(study: Study) -> Tally:
    """Count the verdicts of the judges that a study calls, including those still to be asked."""
    judges = list(calling_judges(study))
    # The default manager hides the verdicts of unfinished imports. A judge that is called has none,
    # and without that filter the counts need only the indexes.
    verdicts = Verdict._base_manager.filter(judge__in=judges)
    waiting = verdicts.filter(state=Verdict.State.WAITING).count()
    failed = verdicts.filter(state=Verdict.State.FAILED).count()
    asked = verdicts.count()
    to_come = 0
    if study.state != Study.State.FINISHED:
        to_come = sum(_verdicts_to_come(study, judge) for judge in judges)
    return Tally(total=asked + to_come, done=asked - waiting - failed, failed=failed)


def estimate_minutes_left(study: Study, remaining: int) -> int | None:
    """Estimate the minutes that the remaining calls will take, at the pace since the last start.

    Return None if there is no steady pace to go by.
    """
    if study.state != Study.State.RUNNING or study.batch or not study.started_at:
        return None
    calls_made = spent_by(study).calls - study.calls_at_start
    if calls_made < _MIN_CALLS_FOR_ESTIMATE or failing_model_notices(study):
        return None
    seconds_so_far = (timezone.now() - study.started_at).total_seconds()
    return math.ceil(remaining * seconds_so_far / calls_made / 60)


def failure_causes(study: Study, limit: int = 10) -> list[FailureCause]:
    """Count what has failed by its cause, commonest first.

    That is the failed calls, and the trials and verdicts that failed although no call did.
    """
    counted = [
        study.calls.filter(state=Call.State.FAILED).values_list("model", "error"),
        faulty_trials(study).values_list("call__model", "call__error"),
        faulty_verdicts(study).values_list("judge__name", "why_unscored"),
    ]
    causes = []
    for failed in counted:
        for model, error, count in failed.annotate(count=Count("id")).order_by("-count")[:limit]:
            causes.append(FailureCause(model=model, error=error, calls=count))
    return sorted(causes, key=lambda cause: -cause["calls"])[:limit]


def failing_model_notices(study: Study) -> list[str]:
    """Name each model for which many calls, or all that are left, are waiting for another try."""
    if study.state != Study.State.RUNNING:
        return []
    by_model = study.calls.filter(state=Call.State.OPEN).values_list("model").order_by("model")
    counts = by_model.annotate(
        waiting=Count("id"), failing=Count("id", filter=~Q(error="")), cause=Max("error")
    )
    return [
        f"{model} is failing, so {failing:,} of its calls are waiting for another try. {cause}"
        for model, waiting, failing, cause in counts
        if failing >= min(waiting, _MIN_FAILING_CALLS)
    ]


def waits_for_a_local_model(study: Study) -> bool:
    """Tell whether any of a study's open calls is to a local model."""
    return any(provider_for(model).local for model in models_with_work(study))


def remarks(study: Study) -> Iterator[str]:
    """Say what Foil chose for a study's models, and where its batches stand."""
    for model, setup in setups_of(study).items():
        yield from describe_setup(model, setup)
    for job in study.batch_jobs.order_by("id"):
        yield f"A batch of {job.calls:,} calls to {job.model} is {job.status}."
    if not study.batch or study.state != Study.State.RUNNING:
        return
    yield (
        "A batch can take a day. "
        "You can stop Foil meanwhile, and collect it later by resuming the study."
    )
    for model in models_with_work(study):
        if not can_batch(model) and not provider_for(model).local:
            yield f"Foil knows of no batch endpoint for {model}, so it is called at the full price."


def status_of(study: Study) -> Status:
    """Return a study's state, its counts, what it has spent, and anything that holds it up."""
    assert study.revision is not None
    waiting = study.calls.filter(state=Call.State.OPEN).count()
    failed = study.calls.filter(state=Call.State.FAILED).count()
    spent = spent_by(study)
    budget = study.design.budget
    is_priced = bool(spent.money or study.design.prices) and not unpriced(study)
    usage = study.usage.order_by("model").values(
        "model", "calls", "prompt_tokens", "completion_tokens"
    )
    return {
        "name": study.name,
        "state": study.state,
        "pause_cause": study.pause_cause or None,
        "revision": study.revision.number,
        "trials": _counts(trial_tally(study)),
        "verdicts": _counts(verdict_tally(study)),
        "probes": _counts(probe_tally(study)),
        "calls": {"done": spent.calls, "open": waiting, "failed": failed},
        "failures": failure_causes(study),
        "usage": [ModelUsage(**row) for row in usage],
        "spent": {
            "calls": spent.calls,
            "tokens": spent.tokens,
            "money": spent.money if is_priced else None,
        },
        "budget": {"calls": budget.calls, "tokens": budget.tokens, "money": budget.money},
        "notices": [
            *study.notices.values_list("text", flat=True),
            *older_grader_notice(study),
            *map(liveness.unserved_notice, liveness.unserved_models(study)),
            *liveness.worker_notices(study),
            *liveness.waits(study),
            *failing_model_notices(study),
        ],
        "remarks": [
            *remarks(study),
            *(f"The price of {model} is unknown." for model in unpriced(study)),
        ],
    }


def _counts(tally: Tally) -> Counts:
    return Counts(total=tally.total, done=tally.done, failed=tally.failed)


def _verdicts_to_come(study: Study, judge: Judge) -> int:
    """Estimate how many verdicts a judge has yet to be asked for."""
    assert study.revision is not None
    unit = judge.rubric.spec.unit
    verdicts_per_item = len(judge.orders) * len(judge.repeats)
    # `last_item` is the id of the last item that the judge has been asked about.
    if study.is_imported:
        new_items = Item.objects.filter(study=study, id__gt=judge.last_item).of(unit)
        return new_items.count() * verdicts_per_item
    if unit == "turn":
        # A conversation may stop early, so only the turns so far are known.
        new_items = Item.objects.ratable(study, unit).filter(id__gt=judge.last_item)
        return new_items.count() * len(judge.repeats)

    item_count = sum(study.revision.trials_by_model.values())
    if unit == "pair":
        conditions = study.conditions.exclude(position=None)
        paired_share = conditions.exclude(partner=None).count() / conditions.count()
        item_count = round(item_count * paired_share)
    # Verdicts on a variant of the text, masked or altered for a self-check, are extra.
    asked = judge.verdicts.filter(variant="").count()
    return max(item_count * verdicts_per_item - asked, 0)
