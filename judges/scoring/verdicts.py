"""Asking judges for verdicts, a window at a time, and reading their replies."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from django.db.models import QuerySet

from annotation.models import Campaign, Sampled
from generation.models import Call, Item, Study
from generation.models.trials import ItemQuerySet
from generation.pipeline.context import question_shown
from generation.pipeline.planning import BATCH, window_of
from generation.queue import faults
from generation.queue.calls import Wanted, enqueue, open_calls
from judges.models import Judge, Verdict
from judges.scoring.panel import calling_judges
from judges.scoring.prompts import judge_request
from persona_core import database
from persona_measures.scales import Reply

REVERSED = "reversed"
_READ = ("state", "method", "score", "scores", "stated", "why_unscored")


class Showing(NamedTuple):
    """An item in the form in which a judge is to see it."""

    item_id: int
    variant: str
    question: str
    responses: Sequence[str]


def as_it_is(item: Item, judge: Judge | None = None) -> Showing:
    question = (
        question_shown(judge.study.design, judge.rubric.spec, item)
        if judge
        else item.first.question.full_text
    )
    return Showing(item.pk, "", question, item.responses)


def ask(study: Study, judge: Judge, showings: Sequence[Showing]) -> None:
    """Queue each showing in both orders, unless the judge has had it. One whose prompt cannot be built fails alone."""
    for showing, error in faults.isolate(showings, partial(_ask, study, judge)):
        _fail_unasked(judge, showing.item_id, showing.variant, error)


def _ask(study: Study, judge: Judge, showings: Sequence[Showing]) -> None:
    earlier = judge.verdicts.filter(
        variant__in={s.variant for s in showings}, item__in={s.item_id for s in showings}
    )
    had = set(earlier.values_list("item_id", "variant", "order", "repeat"))
    places, wanted = [], []
    for item_id, variant, question, responses in showings:
        for order, repeat in (
            (order, repeat) for order in judge.orders for repeat in judge.repeats
        ):
            if (item_id, variant, order, repeat) not in had:
                shown, reverse = responses[:: -1 if order else 1], variant.endswith(REVERSED)
                request = judge_request(
                    judge.spec, judge.rubric.spec, question, shown, repeat=repeat, reverse=reverse
                )
                places.append((item_id, variant, order, repeat))
                wanted.append(Wanted(judge.spec.model, judge.endpoint, request, repeat))
    rows = [
        (*place, call)
        for place, call in zip(places, enqueue(study, Call.Kind.JUDGE, wanted), strict=True)
    ]
    database.insert(
        Verdict, ("item_id", "variant", "order", "repeat", "call_id"), rows, judge_id=judge.pk
    )


def _fail_unasked(judge: Judge, item_id: int, variant: str, error: BaseException) -> None:
    cause = faults.describe(error, "Building the judge's prompt")
    rows = [
        (item_id, variant, order, repeat, cause)
        for order in judge.orders
        for repeat in judge.repeats
    ]
    names = ("item_id", "variant", "order", "repeat", "why_unscored")
    database.insert(Verdict, names, rows, judge_id=judge.pk, state=Verdict.State.FAILED.value)


def schedule_verdicts(study: Study) -> int:
    """Queue each judge's next items, and count them. Call it with the study locked."""
    asked = 0
    for judge in calling_judges(study):
        # Twice the generator's window, or a model that also generates would never get round to judging.
        if open_calls(study, judge.spec.model) >= 2 * window_of(study):
            continue
        count = max(BATCH // (len(judge.orders) * len(judge.repeats)), 1)
        items, samples = (
            list(_unasked(study, judge).with_texts()[:count]),
            list(_unasked_masked(judge)[:count]),
        )
        if items or samples:
            ask(study, judge, _showings(judge, items, samples))
            judge.last_item = items[-1].pk if items else judge.last_item
            judge.last_masked = samples[-1].pk if samples else judge.last_masked
            judge.save(update_fields=["last_item", "last_masked"])
            asked += len(items) + len(samples)
    return asked


def settle_verdicts(study: Study) -> int:
    settled = 0
    for judge in study.judges.exclude(definition=None).select_related("rubric"):
        waiting = judge.verdicts.filter(state=Verdict.State.WAITING).exclude(
            call__state=Call.State.OPEN
        )
        verdicts = list(waiting.select_related("call").order_by("id")[:BATCH])
        for verdict, error in faults.isolate(verdicts, partial(_read, judge)):
            cause = faults.describe(error, "Reading the judge's reply")
            Verdict.objects.filter(pk=verdict.pk).update(
                state=Verdict.State.FAILED, why_unscored=cause
            )
        settled += sum(1 for verdict in verdicts if verdict.call)
    return settled


def _read(judge: Judge, verdicts: Sequence[Verdict]) -> None:
    rows = [
        (*_outcome(judge, verdict.call, verdict), verdict.pk)
        for verdict in verdicts
        if verdict.call
    ]
    database.update(Verdict, _READ, "id = %s", rows)


def faulty_verdicts(study: Study) -> QuerySet[Verdict]:
    """Return the verdicts that failed although no call did: the prompt could not be built, or the reply not read."""
    failed = Verdict.objects.filter(
        judge__in=list(calling_judges(study)), state=Verdict.State.FAILED
    )
    return failed.exclude(call__state=Call.State.FAILED)


def retry_faulty_verdicts(study: Study) -> int:
    """Read their replies again, which costs nothing, or build their prompts again. Call it with the study locked."""
    faulty = faulty_verdicts(study)
    count = faulty.exclude(call=None).update(state=Verdict.State.WAITING, why_unscored="")
    # Items are walked through again. A self-check is built again when the checks are next asked for.
    unasked = faulty.filter(call=None)
    Judge.objects.filter(id__in=list(unasked.values_list("judge_id", flat=True))).update(
        last_item=0, last_masked=0
    )
    return count + unasked.delete()[0]


def all_judged(study: Study) -> bool:
    if Verdict.objects.filter(judge__study=study, state=Verdict.State.WAITING).exists():
        return False
    return not any(has_more_to_score(study, judge) for judge in calling_judges(study))


def has_more_to_score(study: Study, judge: Judge) -> bool:
    waiting = judge.verdicts.filter(state=Verdict.State.WAITING)
    return waiting.exists() or _unasked(study, judge).exists() or _unasked_masked(judge).exists()


def is_readable(judge: Judge, call: Call) -> bool:
    try:
        state: str = _outcome(judge, call)[0]
        return state == "scored"
    except faults.DATABASE_TROUBLE:
        raise
    except Exception:  # The verdict records the fault when it is settled.
        return False


def _outcome(judge: Judge, call: Call, verdict: Verdict | None = None) -> tuple[Any, ...]:
    """Read a judge's reply into the values of a verdict's columns `_READ`."""
    if call.state == Call.State.FAILED:
        return "failed", "", None, None, None, "the call failed"
    if call.refused:
        return "unscored", judge.spec.method, None, None, None, "the judge refused"
    spec = judge.rubric.spec
    request = call.whole_request
    reading = spec.scale.from_reply(
        Reply(
            text=call.text,
            finish_reason=call.finish_reason,
            probabilities=call.probabilities,
            material=request["messages"][-1]["content"],
            was_begun=bool(request.get("prefill") and not request.get("options")),
            responses=lambda: _responses_shown(verdict or call.verdicts.earliest("id")),
        )
    )
    answers = [reading.score]
    stated = reading.stated
    if verdict and verdict.order:
        answers = spec.swapped(answers)
        [stated] = spec.swapped([stated])
    fell_back = judge.spec.method == "probabilities" and not reading.from_probabilities
    return (
        "unscored" if reading.score is None else "scored",
        "text" if fell_back else judge.spec.method,
        *Verdict.columns_for(answers),
        stated,
        reading.why_unscored,
    )


def _responses_shown(verdict: Verdict) -> list[str]:
    """Return the stored responses of a verdict's item, in the order in which the judge saw them."""
    responses = Item.objects.with_texts().get(pk=verdict.item_id).responses
    return responses[::-1] if verdict.order else responses


def _unasked(study: Study, judge: Judge) -> ItemQuerySet:
    return (
        Item.objects.ratable(study, judge.rubric.spec.unit)
        .filter(id__gt=judge.last_item)
        .order_by("id")
    )


def _unasked_masked(judge: Judge) -> QuerySet[Sampled]:
    campaigns = [
        c.pk for c in judge.study.campaigns.filter(rubric=judge.whole_rubric) if c.masked_terms
    ]
    return Sampled.objects.filter(campaign__in=campaigns, id__gt=judge.last_masked).order_by("id")


def _showings(judge: Judge, items: list[Item], samples: list[Sampled]) -> list[Showing]:
    """Return the items as they are, and the samples as their campaigns mask them. One that raises fails alone."""
    showings = []

    def add(item_id: int, variant: str, show: Callable[[], Showing]) -> None:
        try:
            showings.append(show())
        except faults.DATABASE_TROUBLE:
            raise
        except Exception as error:
            _fail_unasked(judge, item_id, variant, error)

    for item in items:
        add(item.pk, "", partial(as_it_is, item, judge))
    sampled = Item.objects.with_texts().in_bulk([sample.item_id for sample in samples])
    campaigns = Campaign.objects.in_bulk({sample.campaign_id for sample in samples})
    for sample in samples:
        campaign = campaigns[sample.campaign_id]
        add(
            sample.item_id,
            campaign.text_variant,
            partial(_as_masked, sampled[sample.item_id], campaign, judge),
        )
    return showings


def _as_masked(item: Item, campaign: Campaign, judge: Judge) -> Showing:
    plain = as_it_is(item, judge)
    return Showing(item.pk, campaign.text_variant, *campaign.shown(plain.question, plain.responses))
