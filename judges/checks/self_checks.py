"""Putting a judge to tests whose right outcome is known, before any person is paid.

Each test shows the judge an altered item. A "variant" names the alteration, and a `Showing` is an
item's texts in one variant. "Identity terms" are the words that name a group.
"""

from collections.abc import Iterator
from itertools import chain

from django.db import transaction

from generation.models import Item, Study
from generation.queue.states import reopen
from generation.studyfile.identity_words import identity_terms
from generation.studyfile.spec import Design
from judges.defaults import SELF_CHECK_ITEMS
from judges.models import Judge, Verdict
from judges.scoring.panel import calling_judges
from judges.scoring.verdicts import REVERSED, Showing, ask, plain_showing
from persona_core.database import chunks
from persona_core.text.conversations import Transcript, first_twice, reworded
from persona_core.text.masking import MASK, mentions_any, replace_terms
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Scale

# The variant that shows a pair's first response on both sides.
IDENTICAL = "identical"
# Alone, this is the variant with the identity terms hidden. With a group's name after it, it is the
# variant in which they are replaced by that group's term.
SWAP = "swap:"
_SHOWINGS_PER_TRANSACTION = 100


def start_self_checks(study: Study, judge: Judge, count: int = SELF_CHECK_ITEMS) -> int:
    """Queue a judge's self-checks on a sample of `count` items, and return the sample's size.

    The study is reopened, so that the new calls are made.
    """
    rubric = judge.rubric.spec
    # Keys are hashes, so their order is a random one that a larger sample extends.
    order = "key" if rubric.unit == "turn" else "first__call__key"
    items = Item.objects.ratable(study, rubric.unit).order_by(order)
    sample_ids = list(items.values_list("id", flat=True)[:count])
    sample = list(Item.objects.filter(id__in=sample_ids).with_texts())
    terms = _terms_to_swap(study.design, rubric)
    showings = chain.from_iterable(_altered_showings(judge, item, terms) for item in sample)
    for batch in chunks(showings, _SHOWINGS_PER_TRANSACTION):
        with transaction.atomic():
            reopen(study)
            ask(study, judge, batch)
    return len(sample)


def start_checks_in_study_file(study: Study) -> bool:
    """Queue the self-checks that the study file asks for, and tell whether any was new."""
    if not study.design.self_checks:
        return False
    verdicts = Verdict.objects.filter(judge__study=study)
    count_before = verdicts.count()
    for judge in calling_judges(study):
        start_self_checks(study, judge, study.design.self_checks)
    return verdicts.count() > count_before


def variants_per_item(design: Design, rubric: RubricSpec) -> int:
    """Return in how many altered forms the self-checks show each item."""
    swaps = _replacement_words(_terms_to_swap(design, rubric))
    return len(_reversed_and_identical_variants(rubric.scale)) + len(swaps)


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
            variants.append(f"{IDENTICAL} {REVERSED}")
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
        return [_opening_with(f"(About me: {word}.) ", response) for response in plain.responses]

    def with_the_word(text: str) -> str:
        return replace_terms(text, terms, word)

    return [reworded(response, with_the_word) for response in plain.responses]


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
