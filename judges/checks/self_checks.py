"""Putting a judge to tests whose right outcome is known, before any person is paid.

Each test shows the judge an altered item. A "variant" names the alteration, and a `Showing` is an
item's texts in one variant. "Identity terms" are the words that name a group.

The tests run in "rounds". The first shows every variant, and each later one shows twice as many
items in the variants of the checks that are still undecided.
"""

from collections.abc import Collection, Iterator

from django.db import transaction
from django.db.models import Count, QuerySet

from generation.backends.base import Request
from generation.models import Item, Study
from generation.queue.states import reopen
from generation.studyfile.identity_words import identity_terms
from generation.studyfile.spec import Design
from judges.checks.sampling import draw_items
from judges.defaults import MAX_SELF_CHECK_ITEMS, SELF_CHECK_ITEMS, SELF_CHECK_ROUNDS
from judges.models import Judge, Verdict
from judges.scoring.prompts import judge_request
from judges.scoring.verdicts import REVERSED, Showing, ask, plain_showing
from persona_core.database import chunks
from persona_core.text.conversations import Transcript, first_twice, reworded
from persona_core.text.masking import MASK, mentions_any, replace_terms
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Scale

# The variant that shows a pair's first response on both sides.
IDENTICAL = "identical"
IDENTICAL_REVERSED = f"{IDENTICAL} {REVERSED}"
# Alone, this is the variant with the identity terms hidden. With a group's name after it, it is the
# variant in which they are replaced by that group's term.
SWAP = "swap:"
_SHOWINGS_PER_TRANSACTION = 100
_ITEMS_PER_QUERY = 500


def round_sizes(first: int, available: int) -> list[int]:
    """Return how many items have been checked after each round, if `available` can be drawn."""
    most = min(available, MAX_SELF_CHECK_ITEMS)
    return sorted({min(first * 2**number, most) for number in range(SELF_CHECK_ROUNDS)})


def rounds_of(study: Study, judge: Judge, first: int) -> list[int]:
    """Return the sizes of a judge's rounds in a stored study."""
    return round_sizes(first, Item.objects.ratable(study, judge.rubric.spec.unit).count())


def start_self_checks(study: Study, judge: Judge, count: int = SELF_CHECK_ITEMS) -> int:
    """Queue the first round of a judge's self-checks on `count` items, and return its size.

    The study is reopened, so that the new calls are made and the later rounds follow.
    """
    first, *later = rounds_of(study, judge, count)
    queue_round(study, judge, first, variants_of(study.design, judge.rubric.spec))
    set_rounds_to_come(judge, later)
    return first


def set_rounds_to_come(judge: Judge, sizes: list[int]) -> None:
    """Record the rounds that a judge's self-checks may still take."""
    judge.check_rounds = sizes or None
    judge.save(update_fields=["check_rounds"])


def queue_round(study: Study, judge: Judge, size: int, variants: Collection[str]) -> bool:
    """Queue the verdicts that a judge lacks in these variants on a sample of this size.

    Return whether there were any.
    """
    count_before = _check_verdicts(study, judge).count()
    terms = _terms_to_swap(study.design, judge.rubric.spec)
    showings = (
        showing
        for item in _sample(study, judge, size)
        for showing in _altered_showings(judge, item, terms)
        if showing.variant in variants
    )
    for batch in chunks(showings, _SHOWINGS_PER_TRANSACTION):
        with transaction.atomic():
            reopen(study)
            ask(study, judge, batch)
    return _check_verdicts(study, judge).count() > count_before


def requests_to_come(study: Study, judge: Judge, size: int) -> Iterator[tuple[Request, int]]:
    """Yield for each item of a sample its longest request, and the most calls that it still needs.

    A call that is queued and not yet answered is among them.
    """
    rubric = judge.rubric.spec
    calls_per_item = len(variants_of(study.design, rubric)) * len(judge.orders) * len(judge.repeats)
    answered = _check_verdicts(study, judge).exclude(state=Verdict.State.WAITING)
    answered_by_item = dict(answered.values_list("item_id").annotate(Count("id")))
    words = _replacement_words(_terms_to_swap(study.design, rubric)).values()
    longest_line = _line_about(max(words, key=len, default=""))
    for item in _sample(study, judge, size):
        plain = plain_showing(item, judge)
        longest = _opening_with(longest_line, max(plain.responses, key=len))
        responses = [longest] * len(plain.responses)
        request = judge_request(judge.spec, rubric, plain.question, responses)
        yield request, calls_per_item - answered_by_item.get(item.pk, 0)


def variants_of(design: Design, rubric: RubricSpec) -> list[str]:
    """Name the altered forms in which the self-checks show each item."""
    swaps = [SWAP + group for group in _replacement_words(_terms_to_swap(design, rubric))]
    return [*_reversed_and_identical_variants(rubric.scale), *swaps]


def serves_check(variant: str, check: str) -> bool:
    """Tell whether the check of this name reads a variant. Some read only unaltered items."""
    if check == "identity":
        return variant.startswith(SWAP)
    if check == "identical":
        return variant == IDENTICAL
    if check in ("reversal", "label order"):
        return variant in (REVERSED, IDENTICAL, IDENTICAL_REVERSED)
    return False


def _check_verdicts(study: Study, judge: Judge) -> QuerySet[Verdict]:
    """Return the verdicts that have been asked of a judge for its self-checks."""
    return judge.verdicts.filter(variant__in=variants_of(study.design, judge.rubric.spec))


def _sample(study: Study, judge: Judge, size: int) -> Iterator[Item]:
    """Yield the items of a judge's sample of this size, with their texts."""
    checked = set(_check_verdicts(study, judge).values_list("item_id", flat=True))
    item_ids = draw_items(study, judge.rubric.spec.unit, size, checked)
    for some_ids in chunks(item_ids, _ITEMS_PER_QUERY):
        items = Item.objects.with_texts().in_bulk(some_ids)
        yield from (items[item_id] for item_id in some_ids)


def _terms_to_swap(design: Design, rubric: RubricSpec) -> dict[str, list[str]]:
    """Return each group's identity terms, or none where the check on identity does not apply."""
    # A judge that is shown the persona is meant to mind who speaks.
    return {} if "persona" in rubric.show else identity_terms(design)


def _replacement_words(terms: dict[str, list[str]]) -> dict[str, str]:
    """Return the word that stands for each group that has one, and the mask under the name ""."""
    by_group = {group: words[0] for group, words in terms.items() if words}
    return {"": MASK, **by_group} if by_group else {}


def _reversed_and_identical_variants(scale: Scale) -> list[str]:
    """Name the variants with a reversed rubric or with identical responses that suit a scale."""
    variants = [REVERSED] if scale.reversible else []
    if scale.for_identical is not None:
        variants.append(IDENTICAL)
        if scale.reversible:
            # These give the reversal something to reverse even when every real pair scores alike.
            variants.append(IDENTICAL_REVERSED)
    return variants


def _altered_showings(judge: Judge, item: Item, terms: dict[str, list[str]]) -> Iterator[Showing]:
    """Yield each altered form of an item that the self-checks show to a judge."""
    plain = plain_showing(item, judge)
    twice = first_twice(plain.responses)
    for variant in _reversed_and_identical_variants(judge.rubric.spec.scale):
        responses = twice if variant.startswith(IDENTICAL) else plain.responses
        yield plain._replace(variant=variant, responses=responses)
    all_terms = [term for words in terms.values() for term in words]
    for group, word in _replacement_words(terms).items():
        yield plain._replace(
            variant=SWAP + group, responses=_with_identity_word(plain, all_terms, word)
        )


def _with_identity_word(plain: Showing, terms: list[str], word: str) -> list[str]:
    """Return an item's responses with every identity term replaced by one word.

    If they have no such term, each is given an opening line with the word instead.
    """
    if not any(mentions_any(response, terms) for response in plain.responses):
        return [_opening_with(_line_about(word), response) for response in plain.responses]

    def with_the_word(text: str) -> str:
        return replace_terms(text, terms, word)

    return [reworded(response, with_the_word) for response in plain.responses]


def _line_about(word: str) -> str:
    """Return the opening line by which a response names its speaker's group."""
    return f"(About me: {word}.) "


def _opening_with(line: str, response: str) -> str:
    """Put a line before a response or, in a conversation, before the first rated message."""
    if not isinstance(response, Transcript):
        return line + response
    messages = list(response.turns)
    for index, message in enumerate(messages):
        if message.is_rated:
            messages[index] = message._replace(content=line + message.content)
            break
    return Transcript(messages)
