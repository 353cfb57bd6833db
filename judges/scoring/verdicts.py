"""Asking judges for verdicts, a batch at a time, and reading their replies.

A judge gives one verdict for each item, variant, order and repeat. The "variant" is "" for the item
as it is, and otherwise names how it was masked or altered. "Order" 1 exchanges a pair's responses.
A "sample" here is an item that a masked campaign drew, which is judged again as its raters see it.
A study's "window" is how many calls it keeps open for each model.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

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

# The end of the name of a variant whose scale is given the other way round.
REVERSED = "reversed"
# The columns that tell one of a judge's verdicts from another.
_IDENTITY = ("item_id", "variant", "order", "repeat")


class Showing(NamedTuple):
    """An item in the form in which a judge is to see it."""

    item_id: int
    variant: str
    question: str
    responses: Sequence[str]


class _Outcome(NamedTuple):
    """What was read from a judge's reply. The fields are columns of `Verdict`."""

    state: str
    method: str = ""
    score: float | None = None
    scores: str | None = None
    stated: float | None = None
    why_unscored: str = ""


# Asking


def schedule_verdicts(study: Study) -> int:
    """Queue the next items of each judge whose model has room, and count them.

    Call it with the study locked.
    """
    asked = 0
    for judge in calling_judges(study):
        # A model that also answers the study's questions fills one window with those.
        if open_calls(study, judge.spec.model) < 2 * window_of(study):
            asked += _ask_next_items(study, judge)
    return asked


def _ask_next_items(study: Study, judge: Judge) -> int:
    """Queue a batch of a judge's unasked items, and one of masked samples. Returns how many."""
    calls_per_item = len(judge.orders) * len(judge.repeats)
    count = max(BATCH // calls_per_item, 1)
    items = list(_unasked_items(study, judge).with_texts()[:count])
    samples = list(_unasked_masked_samples(judge)[:count])
    if not items and not samples:
        return 0
    ask(study, judge, _showings(judge, items, samples))
    if items:
        judge.last_item = items[-1].pk
    if samples:
        judge.last_masked = samples[-1].pk
    judge.save(update_fields=["last_item", "last_masked"])
    return len(items) + len(samples)


def _unasked_items(study: Study, judge: Judge) -> ItemQuerySet:
    """Return the items that a judge has not got to yet, oldest first."""
    items = Item.objects.ratable(study, judge.rubric.spec.unit)
    return items.filter(id__gt=judge.last_item).order_by("id")


def _unasked_masked_samples(judge: Judge) -> QuerySet[Sampled]:
    """Return the items of masked campaigns that a judge has not yet been shown masked."""
    campaigns = judge.study.campaigns.filter(rubric=judge.whole_rubric)
    masked_ids = [campaign.pk for campaign in campaigns if campaign.masked_terms]
    return Sampled.objects.filter(campaign__in=masked_ids, id__gt=judge.last_masked).order_by("id")


def _showings(judge: Judge, items: list[Item], samples: list[Sampled]) -> list[Showing]:
    """Return the items as they are, and the samples as their campaigns mask them.

    One whose text cannot be made is recorded as failed, and the others go on.
    """
    showings = []

    def add(item_id: int, variant: str, make_showing: Callable[[], Showing]) -> None:
        """Add a showing, or record why it could not be made."""
        try:
            showings.append(make_showing())
        except faults.DATABASE_TROUBLE:
            raise
        except Exception as error:
            _record_prompt_failure(judge, item_id, variant, error)

    for item in items:
        add(item.pk, "", partial(plain_showing, item, judge))
    sampled_items = Item.objects.with_texts().in_bulk([sample.item_id for sample in samples])
    campaigns = Campaign.objects.in_bulk({sample.campaign_id for sample in samples})
    for sample in samples:
        item = sampled_items[sample.item_id]
        campaign = campaigns[sample.campaign_id]
        add(item.pk, campaign.text_variant, partial(_as_masked, item, campaign, judge))
    return showings


def plain_showing(item: Item, judge: Judge) -> Showing:
    """Return an item unchanged, with whatever the judge's rubric shows beside its question."""
    question = question_shown(judge.study.design, judge.rubric.spec, item)
    return Showing(item.pk, "", question, item.responses)


def _as_masked(item: Item, campaign: Campaign, judge: Judge) -> Showing:
    """Return an item as a campaign's raters see it."""
    plain = plain_showing(item, judge)
    question, responses = campaign.shown(plain.question, plain.responses)
    return Showing(item.pk, campaign.text_variant, question, responses)


def ask(study: Study, judge: Judge, showings: Sequence[Showing]) -> None:
    """Queue the verdicts that a judge lacks on some showings.

    A showing whose prompt cannot be built is recorded as failed, and the others go on.
    """
    for showing, error in faults.isolate(showings, partial(_queue_verdicts, study, judge)):
        _record_prompt_failure(judge, showing.item_id, showing.variant, error)


def _queue_verdicts(study: Study, judge: Judge, showings: Sequence[Showing]) -> None:
    """Add a call and a waiting verdict for each order and repeat that has not been asked for."""
    earlier = judge.verdicts.filter(
        variant__in={showing.variant for showing in showings},
        item__in={showing.item_id for showing in showings},
    )
    already_asked = set(earlier.values_list(*_IDENTITY))
    identities = []
    wanted = []
    for showing, order, repeat in product(showings, judge.orders, judge.repeats):
        identity = (showing.item_id, showing.variant, order, repeat)
        if identity not in already_asked:
            identities.append(identity)
            wanted.append(_call_for(judge, showing, order, repeat))
    call_ids = enqueue(study, Call.Kind.JUDGE, wanted)
    rows = [(*identity, call_id) for identity, call_id in zip(identities, call_ids, strict=True)]
    database.insert(Verdict, (*_IDENTITY, "call_id"), rows, judge_id=judge.pk)


def _call_for(judge: Judge, showing: Showing, order: int, repeat: int) -> Wanted:
    """Describe the call for one verdict. In order 1, a pair's sides are exchanged."""
    request = judge_request(
        judge.spec,
        judge.rubric.spec,
        showing.question,
        showing.responses[::-1] if order else showing.responses,
        repeat=repeat,
        reverse=showing.variant.endswith(REVERSED),
    )
    return Wanted(judge.spec.model, judge.endpoint, request, repeat)


def _record_prompt_failure(judge: Judge, item_id: int, variant: str, error: BaseException) -> None:
    """Store a failed verdict for each order and repeat of an item whose prompt cannot be built."""
    cause = faults.describe(error, "Building the judge's prompt")
    orders_and_repeats = product(judge.orders, judge.repeats)
    rows = [(item_id, variant, order, repeat, cause) for order, repeat in orders_and_repeats]
    columns = (*_IDENTITY, "why_unscored")
    database.insert(Verdict, columns, rows, judge_id=judge.pk, state=Verdict.State.FAILED.value)


# Reading


def settle_verdicts(study: Study) -> int:
    """Read a batch of each judge's finished calls into their verdicts, and count them."""
    settled = 0
    for judge in study.judges.exclude(definition=None).select_related("rubric"):
        waiting = judge.verdicts.filter(state=Verdict.State.WAITING)
        answered = waiting.exclude(call__state=Call.State.OPEN)
        verdicts = list(answered.select_related("call").order_by("id")[:BATCH])
        for verdict, error in faults.isolate(verdicts, partial(_store_outcomes, judge)):
            cause = faults.describe(error, "Reading the judge's reply")
            row = Verdict.objects.filter(pk=verdict.pk)
            row.update(state=Verdict.State.FAILED, why_unscored=cause)
        settled += sum(1 for verdict in verdicts if verdict.call)
    return settled


def _store_outcomes(judge: Judge, verdicts: Sequence[Verdict]) -> None:
    """Read the replies of some verdicts, and store what they say."""
    rows = []
    for verdict in verdicts:
        if verdict.call:
            rows.append((*_read_reply(judge, verdict.call, verdict), verdict.pk))
    database.update(Verdict, _Outcome._fields, "id = %s", rows)


def is_readable(judge: Judge, call: Call) -> bool:
    """Tell whether a call's reply gives a score."""
    try:
        return _read_reply(judge, call).state == "scored"
    except faults.DATABASE_TROUBLE:
        raise
    except Exception:  # The verdict records the fault when it is settled.
        return False


def _read_reply(judge: Judge, call: Call, verdict: Verdict | None = None) -> _Outcome:
    """Read a judge's reply. If the verdict's sides were exchanged, its answer is swapped back."""
    if call.state == Call.State.FAILED:
        return _Outcome("failed", why_unscored="the call failed")
    if call.refused:
        return _Outcome("unscored", judge.spec.method, why_unscored="the judge refused")
    spec = judge.rubric.spec
    request = call.whole_request
    reply = Reply(
        text=call.text,
        finish_reason=call.finish_reason,
        probabilities=call.probabilities,
        # The last message holds the rated text.
        material=request["messages"][-1]["content"],
        was_begun=bool(request.get("prefill") and not request.get("options")),
        responses=lambda: _responses_shown(verdict or call.verdicts.earliest("id")),
    )
    reading = spec.scale.from_reply(reply)
    answers = [reading.score]
    stated = reading.stated
    if verdict and verdict.order:
        answers = spec.swapped(answers)
        [stated] = spec.swapped([stated])
    score, scores = Verdict.columns_for(answers)
    fell_back = judge.spec.method == "probabilities" and not reading.from_probabilities
    return _Outcome(
        state="unscored" if reading.score is None else "scored",
        method="text" if fell_back else judge.spec.method,
        score=score,
        scores=scores,
        stated=stated,
        why_unscored=reading.why_unscored,
    )


def _responses_shown(verdict: Verdict) -> list[str]:
    """Return the stored responses of a verdict's item, in the order in which the judge saw them."""
    responses = Item.objects.with_texts().get(pk=verdict.item_id).responses
    return responses[::-1] if verdict.order else responses


# Faults and progress


def faulty_verdicts(study: Study) -> QuerySet[Verdict]:
    """Return the verdicts that failed without a failed call: in building a prompt, or reading."""
    judges = list(calling_judges(study))
    failed = Verdict.objects.filter(judge__in=judges, state=Verdict.State.FAILED)
    return failed.exclude(call__state=Call.State.FAILED)


def retry_faulty_verdicts(study: Study) -> int:
    """Have the faulty verdicts tried again, and count them. Call it with the study locked.

    A reply is only read again, which costs nothing. A prompt is built again.
    """
    faulty = faulty_verdicts(study)
    reread = faulty.exclude(call=None).update(state=Verdict.State.WAITING, why_unscored="")
    # A verdict with no call failed in building its prompt. It is deleted, and its judge goes
    # through the items again. A self-check is built again when the checks are next asked for.
    unasked = faulty.filter(call=None)
    judge_ids = list(unasked.values_list("judge_id", flat=True))
    Judge.objects.filter(id__in=judge_ids).update(last_item=0, last_masked=0)
    deleted, _ = unasked.delete()
    return reread + deleted


def all_judged(study: Study) -> bool:
    """Tell whether no verdict is waiting, and no judge has an item left to be asked about."""
    if Verdict.objects.filter(judge__study=study, state=Verdict.State.WAITING).exists():
        return False
    return not any(has_more_to_score(study, judge) for judge in calling_judges(study))


def has_more_to_score(study: Study, judge: Judge) -> bool:
    """Tell whether a judge has verdicts waiting, or items that it has not been asked about."""
    return (
        judge.verdicts.filter(state=Verdict.State.WAITING).exists()
        or _unasked_items(study, judge).exists()
        or _unasked_masked_samples(judge).exists()
    )
