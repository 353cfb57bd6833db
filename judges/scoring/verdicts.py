"""Asking judges for verdicts, a window at a time, and reading their replies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db.models import QuerySet

from annotation.models import Campaign, Sampled
from generation.models import Call, Item, Study
from generation.models.trials import ItemQuerySet
from generation.pipeline.context import question_shown
from generation.pipeline.planning import BATCH, window_of
from generation.queue.calls import Wanted, enqueue, open_calls
from judges.models import Judge, Verdict
from judges.scoring.panel import calling_judges
from judges.scoring.prompts import judge_request
from judges.scoring.reading import read_choice, read_verdict
from persona_core import database

REVERSED = "reversed"


class Showing(NamedTuple):
    """An item in the form in which a judge is to see it."""

    item_id: int
    variant: str
    question: str
    responses: Sequence[str]


def as_it_is(item: Item, judge: Judge | None = None) -> Showing:
    question = question_shown(judge.study.design, judge.rubric.spec, item) if judge else item.first.question.full_text
    return Showing(item.pk, "", question, item.responses)


def ask(study: Study, judge: Judge, showings: Sequence[Showing]) -> None:
    """Queue each showing in both orders, unless the judge has had it."""
    earlier = judge.verdicts.filter(variant__in={s.variant for s in showings}, item__in={s.item_id for s in showings})
    had = set(earlier.values_list("item_id", "variant", "order", "repeat"))
    places, wanted = [], []
    for item_id, variant, question, responses in showings:
        for order, repeat in ((order, repeat) for order in judge.orders for repeat in judge.repeats):
            if (item_id, variant, order, repeat) not in had:
                shown, reverse = responses[:: -1 if order else 1], variant.endswith(REVERSED)
                request = judge_request(judge.spec, judge.rubric.spec, question, shown, repeat=repeat, reverse=reverse)
                places.append((item_id, variant, order, repeat))
                wanted.append(Wanted(judge.spec.model, judge.endpoint, request, repeat))
    rows = [(*place, call) for place, call in zip(places, enqueue(study, Call.Kind.JUDGE, wanted), strict=True)]
    database.insert(Verdict, ("item_id", "variant", "order", "repeat", "call_id"), rows, judge_id=judge.pk)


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
            ask(study, judge, [*(as_it_is(item, judge) for item in items), *_as_masked(samples, judge)])
            judge.last_item = items[-1].pk if items else judge.last_item
            judge.last_masked = samples[-1].pk if samples else judge.last_masked
            judge.save(update_fields=["last_item", "last_masked"])
            asked += len(items) + len(samples)
    return asked


def settle_verdicts(study: Study) -> int:
    settled = 0
    for judge in study.judges.exclude(definition=None).select_related("rubric"):
        waiting = judge.verdicts.filter(state=Verdict.State.WAITING).exclude(call__state=Call.State.OPEN)
        rows = [
            (*_outcome(judge, v.call, v.order), v.pk)
            for v in waiting.select_related("call").order_by("id")[:BATCH]
            if v.call
        ]
        database.update(Verdict, ("state", "method", "score", "stated", "why_unscored"), "id = %s", rows)
        settled += len(rows)
    return settled


def all_judged(study: Study) -> bool:
    if Verdict.objects.filter(judge__study=study, state=Verdict.State.WAITING).exists():
        return False
    return not any(has_more_to_score(study, judge) for judge in calling_judges(study))


def has_more_to_score(study: Study, judge: Judge) -> bool:
    waiting = judge.verdicts.filter(state=Verdict.State.WAITING)
    return waiting.exists() or _unasked(study, judge).exists() or _unasked_masked(judge).exists()


def is_readable(judge: Judge, call: Call) -> bool:
    return _outcome(judge, call, 0)[0] == "scored"


def _outcome(judge: Judge, call: Call, order: int) -> tuple[str, str, float | None, float | None, str]:
    if call.state == Call.State.FAILED:
        return "failed", "", None, None, "the call failed"
    if call.refused:
        return "unscored", judge.spec.method, None, None, "the judge refused"
    criterion, request = judge.rubric.spec.criterion, call.whole_request
    about: dict[str, Any] = {"finish_reason": call.finish_reason, "material": request["messages"][-1]["content"]}
    if criterion.words:
        read = read_choice(call.text, {choice.value: choice.point for choice in criterion.choices}, **about)
        read = (
            read._replace(score=criterion.turned(read.score), stated=criterion.turned(read.stated)) if order else read
        )
    elif request.get("prefill") and not request.get("options") and "\n" in call.text.strip():
        # A reply that was begun for the model has its score on the first line, whatever follows.
        read = read_verdict(call.text.strip().partition("\n")[0], criterion.points)
    else:
        read = read_verdict(call.text, criterion.points, probabilities=call.probabilities, **about)
    fell_back = judge.spec.method == "probabilities" and not read.from_probabilities
    state = "unscored" if read.score is None else "scored"
    return state, "text" if fell_back else judge.spec.method, read.score, read.stated, read.why_unscored


def _unasked(study: Study, judge: Judge) -> ItemQuerySet:
    return Item.objects.ratable(study, judge.rubric.spec.unit).filter(id__gt=judge.last_item).order_by("id")


def _unasked_masked(judge: Judge) -> QuerySet[Sampled]:
    campaigns = [c.pk for c in judge.study.campaigns.filter(rubric=judge.whole_rubric) if c.masked_terms]
    return Sampled.objects.filter(campaign__in=campaigns, id__gt=judge.last_masked).order_by("id")


def _as_masked(samples: list[Sampled], judge: Judge) -> list[Showing]:
    items = Item.objects.with_texts().in_bulk([sample.item_id for sample in samples])
    campaigns = Campaign.objects.in_bulk({sample.campaign_id for sample in samples})
    showings = []
    for sample in samples:
        campaign, plain = campaigns[sample.campaign_id], as_it_is(items[sample.item_id], judge)
        showings.append(
            Showing(sample.item_id, campaign.text_variant, *campaign.shown(plain.question, plain.responses))
        )
    return showings
