"""Choosing a campaign's mask, and checking what it hides and what it lets through."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from typing_extensions import TypedDict

from annotation.campaigns.plan import CampaignPlan
from annotation.models import Campaign
from generation.models import Item, Study, Trial
from generation.studyfile import identity_words
from persona_core.errors import FoilError
from persona_core.text.blinding import VERSION, Mask
from persona_core.text.conversations import readable
from persona_stats.leakage import Leakage, leakage

_MOST_TEXTS, _MOST_CHARACTERS = 1000, 20_000
_SAMPLES = 6


class MaskedSample(TypedDict):
    group: str
    question: str
    replies: list[str]


class MaskCheck(TypedDict):
    """`hidden` counts each hidden word in the `items` that were looked at."""

    terms: list[str]
    items: int
    hidden: dict[str, int]
    samples: list[MaskedSample]
    leakage: Leakage | None


class Text(NamedTuple):
    group: str
    question: str
    replies: list[str]


def mask_for(study: Study, plan: CampaignPlan, unit: str) -> tuple[list[str], dict[str, Any]]:
    """A campaign's `masked_terms` and `masking`."""
    design = study.design
    if plan.mask_pair and not design.pairs:
        raise FoilError("This study has no pairs, so there is no paired factor to mask.")
    terms = sorted({*(identity_words.group_words(design) if plan.mask else ()), *plan.mask_terms})
    if plan.mask and not terms and not plan.mask_pair:
        raise FoilError(
            "This study names no groups, so there is nothing to mask. List the terms yourself."
        )
    if not terms and not plan.mask_pair:
        return [], {}
    models = identity_words.model_names(design) if plan.mask or not terms else []
    traits = identity_words.paired_words(design) if plan.mask_pair else []
    questions = _questions_name_groups(some_texts(study, unit), Mask(terms))
    # A campaign counts as masked by its terms, so with no others it lists a model's name.
    return terms or models[:1], {
        "version": VERSION,
        "traits": traits,
        "models": models,
        "questions": questions,
    }


def check_mask(campaign: Campaign) -> MaskCheck:
    texts, mask = some_texts(campaign.study, campaign.rubric.spec.unit), campaign.mask
    shown = [Text(text.group, *mask.shown(text.question, text.replies)) for text in texts]
    hidden = Counter(
        match["word"]
        for text in texts
        for reply in text.replies
        for match in mask.hidden_in(reply, "" if mask.questions else text.question)
    )
    by_group: dict[str, list[Text]] = defaultdict(list)
    for _, text in sorted(zip(texts, shown, strict=True), key=lambda pair: pair[0] == pair[1]):
        by_group[text.group].append(text)
    in_turn = [own[n] for n in range(_SAMPLES) for own in by_group.values() if n < len(own)]
    return MaskCheck(
        terms=[*mask.terms, *mask.traits],
        items=len(texts),
        hidden=dict(hidden.most_common(40)),
        samples=[
            MaskedSample(group=t.group, question=t.question, replies=t.replies)
            for t in in_turn[:_SAMPLES]
        ],
        leakage=_leakage(shown),
    )


def leakage_of(campaign: Campaign) -> Leakage | None:
    texts = some_texts(campaign.study, campaign.rubric.spec.unit)
    return _leakage(
        [Text(text.group, *campaign.shown(text.question, text.replies)) for text in texts]
    )


def leakage_in_words(measured: Leakage | None) -> str:
    if measured is None:
        return "There are too few groups or questions to measure what the masked text still gives away."
    figure = (
        f"A classifier told the group from the masked text {measured['accuracy']:.0%} of the time, where chance is "
        f"{measured['chance']:.0%} ({measured['texts']:,} items, cross-validated by question)."
    )
    if not measured["leaks"]:
        return f"{figure} That is no clear sign of a leak."
    words = "; ".join(f"{', '.join(own)} ({group})" for group, own in measured["words"].items())
    return (
        f"{figure} So raters may be able to guess it."
        + f" The most telling words are: {words}." * bool(words)
    )


def some_texts(study: Study, unit: str, most: int = _MOST_TEXTS) -> list[Text]:
    """Whole questions, in an order that is as good as random and is the same in a copy of the study."""
    groups, items = study.group_by_condition(), Item.objects.ratable(study, unit)
    chosen = list(items.order_by("first__question__key", "key").values_list("id", flat=True)[:most])
    if chosen or unit == "pair":
        found = Item.objects.with_texts().in_bulk(chosen)
        sides = [(found[pk].first, found[pk].responses) for pk in chosen]
    else:
        # Single responses become items only when a campaign or a judge first asks for them.
        done = (
            Trial.objects.current(study)
            .filter(state=Trial.State.DONE)
            .order_by("question__key", "id")
        )
        sides = [
            (trial, [trial.shown()]) for trial in done.select_related("question", "call")[:most]
        ]
    return [
        Text(
            groups[trial.condition_id],
            trial.question.full_text,
            [readable(reply)[:_MOST_CHARACTERS] for reply in replies],
        )
        for trial, replies in sides
    ]


def _leakage(shown: list[Text]) -> Leakage | None:
    texts = ["\n".join([text.question, *text.replies]) for text in shown]
    return leakage(texts, [text.group for text in shown], [text.question for text in shown])


def _questions_name_groups(texts: list[Text], mask: Mask) -> bool:
    """True of imported prompts that hold their persona, since each of those was put to one group only."""
    asked_of: dict[str, set[str]] = defaultdict(set)
    for text in texts:
        asked_of[text.question].add(text.group)
    naming = [len(groups) for question, groups in asked_of.items() if any(mask.hidden_in(question))]
    return len({text.group for text in texts}) > 1 and 2 * naming.count(1) > len(naming) > 1
