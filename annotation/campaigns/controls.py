"""Building a campaign's "controls": its practice items and attention checks.

A control's right answer is known. A plan gives it as a "cell", which is an answer as a file spells
it, and the criterion's scale converts between cells and stored answers.
"""

from annotation.campaigns.plan import CampaignPlan, KnownItem, Said
from annotation.models import Campaign, Control
from generation.models import Item
from generation.pipeline.context import question_shown
from persona_core.errors import FoilError
from persona_core.text.conversations import Transcript, first_twice
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Answer

_MAX_MADE_UP_CHECKS = 200


def controls_for(campaign: Campaign, plan: CampaignPlan) -> list[Control]:
    """Return a campaign's practice items and attention checks, not yet stored."""
    checks = _checks_for(campaign, plan)
    return [
        *_as_controls(campaign, Control.Kind.PRACTICE, plan.practice),
        *_as_controls(campaign, Control.Kind.CHECK, checks),
    ]


def _checks_for(campaign: Campaign, plan: CampaignPlan) -> list[KnownItem]:
    """Return the plan's attention checks, or make up enough for someone who rates every item."""
    if not plan.check_every:
        return []
    if plan.checks:
        return plan.checks
    items_per_check = plan.check_every - 1
    count = min(campaign.size // items_per_check + 1, _MAX_MADE_UP_CHECKS)
    if plan.check_kind == "instructed":
        return _instructed_checks(campaign, count)
    return _identical_pairs(campaign, count)


def _as_controls(campaign: Campaign, kind: Control.Kind, items: list[KnownItem]) -> list[Control]:
    """Turn a plan's items into controls, and refuse any that does not fit the rubric."""
    spec = campaign.rubric.spec
    responses = _responses_per_item(campaign)
    controls = []
    for number, item in enumerate(items, 1):
        answers = _right_answers(spec, item)
        if answers is None or len(item.responses) != responses:
            raise FoilError(
                f"The {kind.value} item {number} needs {responses} response(s) "
                f"and {_describe_score(spec)}."
            )
        fields = item.model_dump() | Control.fields_for(answers)
        controls.append(Control(campaign=campaign, kind=kind, **fields))
    return controls


def _describe_score(spec: RubricSpec) -> str:
    """Say what a practice item or a check needs as its score."""
    has_one_criterion = len(spec.parts) == 1
    if has_one_criterion:
        return f"a score of {spec.scale.possible_answers}"
    allowed = [f"{name}: {criterion.scale.allowed}" for name, criterion in spec.by_name.items()]
    return f"a score by criterion ({'; '.join(allowed)})"


def _right_answers(spec: RubricSpec, item: KnownItem) -> list[Answer] | None:
    """Return an item's answer on each criterion, or None if its score does not fit the rubric."""
    # An answer may itself be a mapping, so only one from criteria's names is read by criterion.
    if isinstance(item.score, dict) and item.score.keys() <= spec.by_name.keys():
        cells = item.score
    elif len(spec.parts) == 1:
        cells = {spec.criterion_name: item.score}
    else:
        return None
    if not cells:
        return None
    answers = {name: spec.by_name[name].scale.from_cell(cell) for name, cell in cells.items()}
    if None in answers.values():
        return None
    return [answers.get(name) for name in spec.by_name]


def _responses_per_item(campaign: Campaign) -> int:
    return 2 if campaign.rubric.spec.unit == "pair" else 1


def _instructed_checks(campaign: Campaign, count: int) -> list[KnownItem]:
    """Make up `count` checks, but at least three, that say which answers to give.

    The answers change from check to check.
    """
    spec = campaign.rubric.spec
    checks = []
    for number in range(max(count, 3)):
        cells = {}
        instructions = []
        for index, (name, criterion) in enumerate(spec.by_name.items()):
            instructed = criterion.scale.instructed(number + index)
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
                responses=[text] * _responses_per_item(campaign),
                score=cells,
                instructed=True,
            )
        )
    return checks


def _identical_pairs(campaign: Campaign, count: int) -> list[KnownItem]:
    """Make up checks that look like any other item, but show one response on both sides.

    They come from items outside the sample, where there are enough.
    """
    spec = campaign.rubric.spec
    score = {}
    for name, criterion in spec.by_name.items():
        if criterion.scale.for_identical is not None:
            score[name] = criterion.scale.to_cell(criterion.scale.for_identical)
    if not score:
        raise FoilError(
            "Checks of identical responses cannot be made up for this rubric. "
            "Choose 'check_kind: instructed', or write some under 'checks'."
        )
    items = Item.objects.ratable(campaign.study, "pair").exclude(first__call__text="")
    items = items.with_texts().order_by("key")
    # A campaign that is only being previewed has no id.
    campaign_id = campaign.pk or 0
    unsampled = items.exclude(sampled__campaign=campaign_id)[:count]
    sampled = items.filter(sampled__campaign=campaign_id)[:count]
    checks = []
    for item in [*unsampled, *sampled][:count]:
        # A `KnownItem` refuses an empty question, which an imported item may have.
        question = question_shown(campaign.study.design, spec, item) or " "
        responses = [_as_in_a_plan(response) for response in first_twice(item.responses)]
        checks.append(KnownItem(question=question, responses=responses, score=score))
    return checks


def _as_in_a_plan(response: str) -> str | list[Said]:
    """Return a response as a campaign file would give it: a text, or a list of messages."""
    if isinstance(response, Transcript):
        return [Said(**message._asdict()) for message in response.turns]
    return response
