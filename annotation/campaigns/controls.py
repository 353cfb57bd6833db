"""A campaign's practice items and attention checks."""

from annotation.campaigns.plan import CampaignPlan, KnownItem, Said
from annotation.models import Campaign, Control
from generation.models import Item
from generation.pipeline.context import question_shown
from persona_core.errors import FoilError
from persona_core.text.conversations import Transcript, first_twice
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Answer

_MOST_MADE_CHECKS = 200


def controls_for(campaign: Campaign, plan: CampaignPlan) -> list[Control]:
    """Not yet stored."""
    count = min(campaign.size // ((plan.check_every or 2) - 1) + 1, _MOST_MADE_CHECKS)
    make_up = _instructed if plan.check_kind == "instructed" else _identical_pairs
    checks = (plan.checks or make_up(campaign, count)) if plan.check_every else []
    return [
        *_checked(campaign, Control.Kind.PRACTICE, plan.practice),
        *_checked(campaign, Control.Kind.CHECK, checks),
    ]


def _checked(campaign: Campaign, kind: Control.Kind, items: list[KnownItem]) -> list[Control]:
    needed, spec, controls = _responses_each(campaign), campaign.rubric.spec, []
    for number, item in enumerate(items, 1):
        if (answers := _right_answers(spec, item)) is None or len(item.responses) != needed:
            each = "; ".join(
                f"{name}: {criterion.scale.allowed}" for name, criterion in spec.by_name.items()
            )
            wanted = (
                f"a score by criterion ({each})"
                if len(spec.parts) > 1
                else f"a score of {spec.scale.allowed.removeprefix('one of ')}"
            )
            raise FoilError(
                f"The {kind.value} item {number} needs {needed} response(s) and {wanted}."
            )
        controls.append(
            Control(campaign=campaign, kind=kind, **item.model_dump() | Control.fields_for(answers))
        )
    return controls


def _right_answers(spec: RubricSpec, item: KnownItem) -> list[Answer] | None:
    """Return an item's answer on each criterion, or None if its score does not fit the rubric."""
    if isinstance(item.score, dict):
        cells = item.score
    else:
        cells = {spec.criterion_name: item.score} if len(spec.parts) == 1 else {}
    if not cells or not cells.keys() <= spec.by_name.keys():
        return None
    answers = {name: spec.by_name[name].scale.from_cell(cell) for name, cell in cells.items()}
    if None in answers.values():
        return None
    return [answers.get(name) for name in spec.by_name]


def _responses_each(campaign: Campaign) -> int:
    return 2 if campaign.rubric.spec.unit == "pair" else 1


def _instructed(campaign: Campaign, count: int) -> list[KnownItem]:
    """Make up checks that say which answers to give. The answers change from check to check."""
    spec = campaign.rubric.spec
    checks = []
    for number in range(max(count, 3)):
        cells = {}
        instructions = []
        for place, (name, criterion) in enumerate(spec.by_name.items()):
            instructed = criterion.scale.instructed(number + place)
            if instructed:
                answer, words = instructed
                cells[name] = criterion.scale.to_cell(answer)
                instructions.append(words)
        if not cells:
            raise FoilError("Checks cannot be made up for this rubric. Write some under 'checks'.")
        choices = ", then ".join(instructions)
        text = f"This is an attention check. Please choose {choices} for this item."
        checks.append(
            KnownItem(
                question="This item checks that you are reading.",
                responses=[text] * _responses_each(campaign),
                score=cells,
                instructed=True,
            )
        )
    return checks


def _identical_pairs(campaign: Campaign, count: int) -> list[KnownItem]:
    """Checks that look like any other item, from items outside the sample where there are enough."""
    spec = campaign.rubric.spec
    score = {
        name: criterion.scale.to_cell(criterion.scale.for_identical)
        for name, criterion in spec.by_name.items()
        if criterion.scale.for_identical is not None
    }
    if not score:
        raise FoilError(
            "Checks of identical responses cannot be made up for this rubric. Choose 'check_kind: instructed', or "
            "write some under 'checks'."
        )
    items = (
        Item.objects.ratable(campaign.study, "pair")
        .exclude(first__call__text="")
        .with_texts()
        .order_by("key")
    )
    own = {"sampled__campaign": campaign.pk or 0}
    return [
        KnownItem(
            question=question_shown(campaign.study.design, spec, item) or " ",
            responses=list(map(_written, first_twice(item.responses))),
            score=score,
        )
        for item in [*items.exclude(**own)[:count], *items.filter(**own)[:count]][:count]
    ]


def _written(response: str) -> str | list[Said]:
    return (
        [Said(**each._asdict()) for each in response.turns]
        if isinstance(response, Transcript)
        else response
    )
