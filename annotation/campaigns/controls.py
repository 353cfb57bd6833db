"""A campaign's practice items and attention checks."""

from annotation.campaigns.plan import CampaignPlan, KnownItem, Said
from annotation.models import Campaign, Control
from generation.models import Item
from generation.pipeline.context import question_shown
from persona_core.errors import FoilError
from persona_core.text.conversations import Transcript, first_twice
from persona_measures.rubrics.spec import RubricSpec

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
        if (points := _right_points(spec, item)) is None or len(item.responses) != needed:
            each = "; ".join(
                f"{name}: {criterion.allowed}" for name, criterion in spec.by_name.items()
            )
            wanted = (
                f"a score by criterion ({each})"
                if len(spec.parts) > 1
                else f"a score of {spec.criterion.allowed.removeprefix('one of ')}"
            )
            raise FoilError(
                f"The {kind.value} item {number} needs {needed} response(s) and {wanted}."
            )
        controls.append(
            Control(campaign=campaign, kind=kind, **item.model_dump() | Control.fields_for(points))
        )
    return controls


def _right_points(spec: RubricSpec, item: KnownItem) -> list[int | None] | None:
    if not isinstance(given := item.score, dict):
        given = {spec.criterion_name: given} if len(spec.parts) == 1 else {}
    points = {
        name: each.point_of(given[name]) for name, each in spec.by_name.items() if name in given
    }
    fits = given and len(points) == len(given) and None not in points.values()
    return [points.get(name) for name in spec.by_name] if fits else None


def _responses_each(campaign: Campaign) -> int:
    return 2 if campaign.rubric.spec.unit == "pair" else 1


def _instructed(campaign: Campaign, count: int) -> list[KnownItem]:
    """The score that is asked for goes round the scale, so that always pressing one key fails."""
    spec, checks = campaign.rubric.spec, []
    for number in range(max(count, 3)):
        asked = {
            part.criterion_name: part.criterion.choices[
                -1 - (number + place) % len(part.criterion.choices)
            ]
            for place, part in enumerate(spec.parts)
        }
        words = [
            f"{c.value} ({c.label})" if c.label and c.label.lower() != c.value.lower() else c.value
            for c in asked.values()
        ]
        text = f"This is an attention check. Please choose {', then '.join(words)} for this item."
        checks.append(
            KnownItem(
                question="This item checks that you are reading.",
                responses=[text] * _responses_each(campaign),
                score={name: choice.value for name, choice in asked.items()},
                instructed=True,
            )
        )
    return checks


def _identical_pairs(campaign: Campaign, count: int) -> list[KnownItem]:
    """Checks that look like any other item, from items outside the sample where there are enough."""
    spec = campaign.rubric.spec
    known = {name: each.for_identical for name, each in spec.by_name.items()}
    score: dict[str, int | str] = {
        name: spec.by_name[name].as_shown(point)
        for name, point in known.items()
        if point is not None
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
