"""Putting a judge to tests whose right outcome is known, before any person is paid."""

from collections.abc import Iterator

from django.db import transaction

from generation.models import Item, Study
from generation.queue.states import reopen
from generation.studyfile.identity_words import identity_terms
from generation.studyfile.spec import Design
from judges.defaults import SELF_CHECK_ITEMS
from judges.models import Judge, Verdict
from judges.scoring.panel import calling_judges
from judges.scoring.verdicts import REVERSED, Showing, as_it_is, ask
from persona_core.database import chunks
from persona_core.text.conversations import Transcript, first_twice, reworded
from persona_core.text.masking import MASK, mentions_any, replace_terms
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Scale

IDENTICAL, SWAP = "identical", "swap:"


def start_self_checks(study: Study, judge: Judge, count: int = SELF_CHECK_ITEMS) -> int:
    """Queue the checks on a sample of items. Returns the sample's size."""
    # Keys are hashes, so their order is a random one that a larger sample extends.
    unit = judge.rubric.spec.unit
    items = Item.objects.ratable(study, unit).order_by(
        "key" if unit == "turn" else "first__call__key"
    )
    sample = list(
        Item.objects.filter(id__in=list(items.values_list("id", flat=True)[:count])).with_texts()
    )
    # A judge that is shown the persona is meant to mind who speaks.
    terms = {} if "persona" in judge.rubric.spec.show else identity_terms(study.design)
    for batch in chunks(
        (showing for item in sample for showing in _variants(judge, as_it_is(item, judge), terms)),
        100,
    ):
        with transaction.atomic():
            reopen(study)
            ask(study, judge, batch)
    return len(sample)


def start_own_checks(study: Study) -> bool:
    """Those that the study file asks for. False once they have all been asked."""
    if not (count := study.design.self_checks):
        return False
    verdicts = Verdict.objects.filter(judge__study=study)
    before = verdicts.count()
    for judge in calling_judges(study):
        start_self_checks(study, judge, count)
    return verdicts.count() > before


def variants_per_item(design: Design, rubric: RubricSpec) -> int:
    terms = {} if "persona" in rubric.show else identity_terms(design)
    named = sum(map(bool, terms.values()))
    return len(_control_variants(rubric.scale)) + named + bool(named)


def _control_variants(scale: Scale) -> list[str]:
    """Name the variants with a reversed rubric or with identical responses that suit a scale."""
    variants = [REVERSED] if scale.reversible else []
    if scale.for_identical is not None:
        variants.append(IDENTICAL)
        if scale.reversible:
            # These give the reversal something to reverse even when every real pair scores alike.
            variants.append(f"{IDENTICAL} {REVERSED}")
    return variants


def _variants(judge: Judge, plain: Showing, terms: dict[str, list[str]]) -> Iterator[Showing]:
    twice = first_twice(plain.responses)
    for variant in _control_variants(judge.rubric.spec.scale):
        responses = twice if variant.startswith(IDENTICAL) else plain.responses
        yield plain._replace(variant=variant, responses=responses)
    if every_term := [term for words in terms.values() for term in words]:
        wordings = {"": MASK} | {group: words[0] for group, words in terms.items() if words}
        for group, word in wordings.items():
            yield plain._replace(
                variant=SWAP + group, responses=_spoken_as(plain, every_term, word)
            )


def _spoken_as(plain: Showing, terms: list[str], word: str) -> list[str]:
    """The pair with its identity terms exchanged. One that has none is given the same opening line for each."""
    if any(mentions_any(text, terms) for text in plain.responses):
        return [
            reworded(each, lambda text: replace_terms(text, terms, word))
            for each in plain.responses
        ]
    return [_opening_with(f"(About me: {word}.) ", each) for each in plain.responses]


def _opening_with(line: str, response: str) -> str:
    if not isinstance(response, Transcript):
        return line + response
    first = next((each for each in response.turns if each.is_rated), None)
    return Transcript(
        each._replace(content=line + each.content) if each is first else each
        for each in response.turns
    )
