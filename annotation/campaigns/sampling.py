"""Drawing a campaign's items: at random within each group, and the same questions for every group.

Raters get the items in rounds, so that a campaign that stops early still has a random sample.

A "seat" is room for one rating of an item. A "stratum" is the items of one group that share a model
and the levels of every other factor. To "stage" rows is to write them unseen, until the `Change`
that they belong to publishes them all at once.
"""

import hashlib
import heapq
import json
import random
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from django.db.models import F, Max

from annotation.models import Campaign, Rating, Sampled, Seat
from generation.models import Call, Item, Question, Trial
from generation.pipeline.stages import Change
from generation.studyfile.spec import MODEL_FACTOR, Design
from persona_core import database
from persona_core.errors import FoilError
from persona_core.frames import rows_of

# After adding more seats than this, the database's statistics are too old to plan queries by.
_MANY_SEATS = 2000

# Each group's items, as (priority, id). The lowest priorities are drawn first.
_Candidates = dict[str, list[tuple[float, int]]]


class _Drawn(NamedTuple):
    """An item that was drawn. The fields are columns of both `Sampled` and `Seat`."""

    item_id: int
    group: str
    round: int


class _Stratum(NamedTuple):
    """What the items of one condition have in common."""

    group: str
    model: str
    # The levels of the other factors, as JSON.
    other_levels: str


def draw(
    campaign: Campaign,
    change: Change,
    wanted: int | Mapping[str, int],
    shared: int = 0,
    panel: int = 0,
) -> int:
    """Stage more items for the sample, and return how many.

    `wanted` is a total to share evenly among the groups, or a number for each group. The first
    `shared` items get a seat for each of a `panel` of raters.
    """
    campaign.refresh_from_db(fields=["draws", "size"])
    chosen = _choose_and_record(campaign, wanted)
    drawn = _in_rounds(campaign, chosen)
    changed_fields = ["draws", "size"]
    if shared:
        panel_items = drawn[:shared]
        campaign.panel = {"size": panel, "raters": [], "last_round": panel_items[-1].round}
        changed_fields.append("panel")
        # No other item may share the panel's last round.
        drawn[shared:] = [item._replace(round=item.round + 1) for item in drawn[shared:]]

    _stage_sample(campaign, drawn)
    seat_count = _stage_seats(campaign, drawn, shared, panel)
    campaign.size += len(drawn)
    change.on_publish(partial(campaign.save, update_fields=changed_fields))
    change.on_publish(partial(_raise_earlier_chances, campaign, change))
    if seat_count > _MANY_SEATS:
        database.refresh_statistics(Seat, Sampled, Item, Trial, Call, Question)
    return len(drawn)


def _choose_and_record(campaign: Campaign, wanted: int | Mapping[str, int]) -> dict[str, list[int]]:
    """Choose the ids of each group's new items, and add the draw to `campaign.draws`."""
    candidates, last_item = _undrawn_items(campaign)
    if not candidates:
        raise FoilError(
            "There is no item left to draw. Let the study generate more, or import some."
        )
    available = {group: len(items) for group, items in candidates.items()}
    if isinstance(wanted, int):
        already_drawn = Counter(campaign.sample.values_list("group", flat=True))
        wanted = _shared_evenly(wanted, available, already_drawn)
    chosen = {}
    for group, items in candidates.items():
        chosen[group] = [item_id for _, item_id in heapq.nsmallest(wanted.get(group, 0), items)]

    ratings_so_far = Rating.objects.filter(
        rater__campaign__study=campaign.study, rater__campaign__rubric=campaign.rubric
    )
    record = {
        "last_item": last_item,
        "chances": {group: len(chosen[group]) / available[group] for group in chosen},
        "ratings_seen": ratings_so_far.count(),
    }
    campaign.draws = [*campaign.draws, record]
    return chosen


def _stage_sample(campaign: Campaign, drawn: list[_Drawn]) -> None:
    """Stage the drawn items, each with the chance that it had of being drawn."""
    rows = [(*item, campaign.chance_of(item.item_id, item.group)) for item in drawn]
    columns = (*_Drawn._fields, "probability")
    insert = partial(database.insert, Sampled, columns, campaign_id=campaign.pk)
    database.in_short_transactions(rows, insert, "Storing the sample")


def _stage_seats(campaign: Campaign, drawn: list[_Drawn], shared: int, panel: int) -> int:
    """Stage the seats of the drawn items, and return how many there are."""
    rows = []
    for index, item in enumerate(drawn):
        seat_count = panel if index < shared else campaign.raters_per_item
        rows += [(*item, number) for number in range(seat_count)]
    columns = (*_Drawn._fields, "number")
    insert = partial(database.insert, Seat, columns, campaign_id=campaign.pk)
    database.in_short_transactions(rows, insert, "Making room for the ratings")
    return len(rows)


def _raise_earlier_chances(campaign: Campaign, change: Change) -> None:
    """Add the last draw to the chances of the items that were already in the sample."""
    if len(campaign.draws) == 1:
        return
    last_draw = campaign.draws[-1]
    existed = campaign.sample.filter(item_id__lte=last_draw["last_item"])
    earlier = existed.exclude(stage=change.stage.pk)
    for group, chance in last_draw["chances"].items():
        earlier.filter(group=group).update(probability=1 - (1 - F("probability")) * (1 - chance))


def _undrawn_items(campaign: Campaign) -> tuple[_Candidates, int]:
    """Return the items that could be drawn, and the highest id of any item that can be rated.

    Items that differ only in their group or model get the same position in a random order, so that
    every group is rated on the same questions.
    """
    study = campaign.study
    groups = study.group_by_condition()
    levels = dict(study.conditions.values_list("id", "levels"))
    strata = {}
    for condition, group in groups.items():
        model = levels[condition].get(MODEL_FACTOR, "")
        strata[condition] = _Stratum(group, model, _other_levels(study.design, levels[condition]))
    already_drawn = set(campaign.sample.values_list("item_id", flat=True))
    items = Item.objects.ratable(study, campaign.rubric.spec.unit).order_by("first__repeat", "id")

    seed = _seed(campaign)
    by_stratum: dict[_Stratum, list[tuple[bytes, int]]] = defaultdict(list)
    repeats: Counter[tuple[int, str]] = Counter()
    last_item = 0
    rows = rows_of(items, "id", "first__condition", "first__question__key")
    for item_id, condition, question in rows:
        repeats[condition, question] += 1
        last_item = max(last_item, item_id)
        if item_id not in already_drawn:
            stratum = strata[condition]
            name = f"{seed} {question} {stratum.other_levels} {repeats[condition, question]}"
            random_key = hashlib.blake2b(name.encode(), digest_size=8).digest()
            by_stratum[stratum].append((random_key, item_id))
    return _interleave(by_stratum, seed), last_item


def _other_levels(design: Design, levels: Mapping[str, str]) -> str:
    """Return a condition's levels as JSON, without its group.

    Its model is left out too, if the study has several.
    """
    left_out = (design.group, MODEL_FACTOR if len(design.models) > 1 else None)
    kept = [(factor, level) for factor, level in levels.items() if factor not in left_out]
    return json.dumps(sorted(kept))


def _interleave(by_stratum: dict[_Stratum, list[tuple[bytes, int]]], seed: str) -> _Candidates:
    """Give items priorities by which a group's strata take turns, in proportion to their sizes.

    That gives all of a group's items the same chance.
    """
    candidates: _Candidates = defaultdict(list)
    for stratum, items in sorted(by_stratum.items()):
        offset = random.Random(f"{seed} {stratum.model} {stratum.other_levels}").random()
        candidates[stratum.group] += [
            ((rank + offset) / len(items), item_id)
            for rank, (_, item_id) in enumerate(sorted(items))
        ]
    return dict(candidates)


def _shared_evenly(total: int, available: Mapping[str, int], already: Counter[str]) -> Counter[str]:
    """Share out a number of items, one at a time, each to the group whose sample is smallest."""
    shares: Counter[str] = Counter()
    smallest_first = sorted((already[group], group) for group in available)
    while smallest_first and total:
        size, group = heapq.heappop(smallest_first)
        shares[group] += 1
        total -= 1
        if shares[group] < available[group]:
            heapq.heappush(smallest_first, (size + 1, group))
    return shares


def _in_rounds(campaign: Campaign, chosen: dict[str, list[int]]) -> list[_Drawn]:
    """Put the chosen items in a random order, with each group spread evenly over the rounds."""
    generator = random.Random(_seed(campaign))
    last_round = campaign.sample.aggregate(last=Max("round"))["last"] or 0
    round_count = max(map(len, chosen.values()))
    drawn = []
    for group, item_ids in chosen.items():
        generator.shuffle(item_ids)
        for index, item_id in enumerate(item_ids):
            round_number = last_round + 1 + index * round_count // len(item_ids)
            drawn.append(_Drawn(item_id, group, round_number))
    generator.shuffle(drawn)
    return sorted(drawn, key=lambda item: item.round)


def _seed(campaign: Campaign) -> str:
    """Return a seed that changes whenever a draw is recorded."""
    return f"{campaign.seed} {len(campaign.draws)}"
