"""Choosing a campaign's mask, and checking what it hides and what it lets through.

A mask hides the words that would tell raters which group an item is from. "Leakage" is how well a
classifier can still tell the group. A `unit` is what a rubric rates: a pair, a single or a turn.
"""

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

_MAX_TEXTS = 1000
_MAX_CHARACTERS_PER_REPLY = 20_000
_MAX_HIDDEN_WORDS_LISTED = 40
_EXAMPLES_SHOWN = 6


class MaskedSample(TypedDict):
    """An item of one group, as raters would see it."""

    group: str
    question: str
    replies: list[str]


class MaskCheck(TypedDict):
    """What a mask hides in some of a study's items, and what it lets through.

    `hidden` counts each hidden word in the `items` that were looked at.
    """

    terms: list[str]
    items: int
    hidden: dict[str, int]
    samples: list[MaskedSample]
    leakage: Leakage | None


class Text(NamedTuple):
    """An item's group, its question, and its one or two replies."""

    group: str
    question: str
    replies: list[str]


def mask_for(study: Study, plan: CampaignPlan, unit: str) -> tuple[list[str], dict[str, Any]]:
    """Return the `masked_terms` and `masking` of a planned campaign, both empty without a mask."""
    design = study.design
    if plan.mask_pair and not design.pairs:
        raise FoilError("This study has no pairs, so there is no paired factor to mask.")
    group_words = identity_words.group_words(design) if plan.mask else ()
    terms = sorted({*group_words, *plan.mask_terms})
    if not terms and not plan.mask_pair:
        if plan.mask:
            raise FoilError(
                "This study names no groups, so there is nothing to mask. List the terms yourself."
            )
        return [], {}
    models = identity_words.model_names(design) if plan.mask or not terms else []
    masking = {
        "version": VERSION,
        "traits": identity_words.paired_words(design) if plan.mask_pair else [],
        "models": models,
        "questions": _questions_name_groups(_sample_texts(study, unit), Mask(terms)),
    }
    # A campaign counts as masked by its terms, so with no others it lists a model's name.
    return terms or models[:1], masking


def check_mask(campaign: Campaign) -> MaskCheck:
    """Try a campaign's mask on some of the study's items, and report what it does."""
    texts = _sample_texts(campaign.study, campaign.rubric.spec.unit)
    mask = campaign.mask
    masked = [Text(text.group, *mask.shown(text.question, text.replies)) for text in texts]
    hidden_words: Counter[str] = Counter()
    for text in texts:
        # The words of a question that is shown unmasked are left alone in its replies too.
        unmasked_question = "" if mask.questions else text.question
        for reply in text.replies:
            hidden_words.update(match["word"] for match in mask.hidden_in(reply, unmasked_question))
    return MaskCheck(
        terms=[*mask.terms, *mask.traits],
        items=len(texts),
        hidden=dict(hidden_words.most_common(_MAX_HIDDEN_WORDS_LISTED)),
        samples=_examples(texts, masked),
        leakage=_measure_leakage(masked),
    )


def _examples(originals: list[Text], masked: list[Text]) -> list[MaskedSample]:
    """Pick a few masked texts from each group in turn, those that the mask changed first."""
    pairs = list(zip(originals, masked, strict=True))
    changed = [after for before, after in pairs if after != before]
    unchanged = [after for before, after in pairs if after == before]
    by_group: dict[str, list[Text]] = defaultdict(list)
    for text in changed + unchanged:
        by_group[text.group].append(text)
    in_turn = []
    for index in range(_EXAMPLES_SHOWN):
        in_turn += [texts[index] for texts in by_group.values() if index < len(texts)]
    return [
        MaskedSample(group=text.group, question=text.question, replies=text.replies)
        for text in in_turn[:_EXAMPLES_SHOWN]
    ]


def leakage_of(campaign: Campaign) -> Leakage | None:
    """Measure how well an item's group can be told from the text that raters see."""
    texts = _sample_texts(campaign.study, campaign.rubric.spec.unit)
    shown = [Text(text.group, *campaign.shown(text.question, text.replies)) for text in texts]
    return _measure_leakage(shown)


def leakage_in_words(measured: Leakage | None) -> str:
    """Say what a masked text still gives away."""
    if measured is None:
        return (
            "There are too few groups or questions to measure what the masked text still gives "
            "away."
        )
    figure = (
        f"A classifier told the group from the masked text {measured['accuracy']:.0%} of the time, "
        f"where chance is {measured['chance']:.0%} "
        f"({measured['texts']:,} items, cross-validated by question)."
    )
    if not measured["leaks"]:
        return f"{figure} That is no clear sign of a leak."
    sentences = [figure, "So raters may be able to guess it."]
    by_group = [f"{', '.join(words)} ({group})" for group, words in measured["words"].items()]
    if by_group:
        sentences.append(f"The most telling words are: {'; '.join(by_group)}.")
    return " ".join(sentences)


def _sample_texts(study: Study, unit: str) -> list[Text]:
    """Return the texts of some of a study's items, one whole question after another.

    The order is as good as random, and is the same in a copy of the study.
    """
    groups = study.group_by_condition()
    items = Item.objects.ratable(study, unit).order_by("first__question__key", "key")
    item_ids = list(items.values_list("id", flat=True)[:_MAX_TEXTS])
    if item_ids or unit == "pair":
        by_id = Item.objects.with_texts().in_bulk(item_ids)
        trials_and_replies = [(by_id[pk].first, by_id[pk].responses) for pk in item_ids]
    else:
        # Single responses become items only when a campaign or a judge first asks for them.
        trials = Trial.objects.current(study).filter(state=Trial.State.DONE)
        trials = trials.order_by("question__key", "id").select_related("question", "call")
        trials_and_replies = [(trial, [trial.shown()]) for trial in trials[:_MAX_TEXTS]]
    texts = []
    for trial, replies in trials_and_replies:
        shortened = [readable(reply)[:_MAX_CHARACTERS_PER_REPLY] for reply in replies]
        texts.append(Text(groups[trial.condition_id], trial.question.full_text, shortened))
    return texts


def _measure_leakage(shown: list[Text]) -> Leakage | None:
    """Measure how well a classifier tells the groups of these texts apart."""
    whole_texts = ["\n".join([text.question, *text.replies]) for text in shown]
    groups = [text.group for text in shown]
    questions = [text.question for text in shown]
    return leakage(whole_texts, groups, questions)


def _questions_name_groups(texts: list[Text], mask: Mask) -> bool:
    """Tell whether the questions give the group away, and so need masking too.

    Imported prompts that hold their persona do. They are known by this: most of the questions
    that have a masked term in them were put to one group only.
    """
    if len({text.group for text in texts}) <= 1:
        return False
    groups_asked: dict[str, set[str]] = defaultdict(set)
    for text in texts:
        groups_asked[text.question].add(text.group)
    with_terms = [question for question in groups_asked if any(mask.hidden_in(question))]
    for_one_group = [question for question in with_terms if len(groups_asked[question]) == 1]
    return len(with_terms) > 1 and len(for_one_group) > len(with_terms) / 2
