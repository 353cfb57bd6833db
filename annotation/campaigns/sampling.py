"""Drawing a campaign's items: at random within each group, and the same questions for every group."""

import hashlib
import heapq
import json
import random
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import partial

from django.db.models import F, Max

from annotation.models import Campaign, Rating, Sampled, Seat
from generation.models import Call, Item, Question, Trial
from generation.pipeline.stages import Change
from generation.studyfile.spec import MODEL_FACTOR
from persona_core import database
from persona_core.errors import FoilError
from persona_core.frames import rows_of

_PLACE = ("item_id", "group", "round")


def draw(
    campaign: Campaign,
    change: Change,
    wanted: int | Mapping[str, int],
    shared: int = 0,
    panel: int = 0,
) -> int:
    """Stage more items for the sample: a total to share evenly, or a number per group. Returns how many.

    The first `shared` of them get a seat for each of a `panel` of raters.
    """
    campaign.refresh_from_db(fields=["draws", "size"])
    undrawn, last_item = _undrawn(campaign)
    if not undrawn:
        raise FoilError(
            "There is no item left to draw. Let the study generate more, or import some."
        )
    sizes = {group: len(items) for group, items in undrawn.items()}
    if isinstance(wanted, int):
        wanted = _shared_evenly(
            wanted, sizes, Counter(campaign.sample.values_list("group", flat=True))
        )
    chosen = {
        group: [pk for _, pk in heapq.nsmallest(wanted.get(group, 0), undrawn[group])]
        for group in undrawn
    }
    chances = {group: len(chosen[group]) / sizes[group] for group in chosen}
    seen = Rating.objects.filter(
        rater__campaign__study=campaign.study, rater__campaign__rubric=campaign.rubric
    ).count()
    campaign.draws = [
        *campaign.draws,
        {"last_item": last_item, "chances": chances, "ratings_seen": seen},
    ]
    rows = _in_rounds(campaign, chosen)
    if shared:
        campaign.panel = {"size": panel, "raters": [], "last_round": rows[:shared][-1][2]}
        rows[shared:] = [(item, group, turn + 1) for item, group, turn in rows[shared:]]
    sampled = [(*row, campaign.chance_of(row[0], row[1])) for row in rows]
    store = partial(database.insert, campaign_id=campaign.pk)
    database.in_short_transactions(
        sampled, partial(store, Sampled, (*_PLACE, "probability")), "Storing the sample"
    )
    seats = [
        (*row, number)
        for place, row in enumerate(rows)
        for number in range(panel if place < shared else campaign.raters_per_item)
    ]
    database.in_short_transactions(
        seats, partial(store, Seat, (*_PLACE, "number")), "Making room for the ratings"
    )
    campaign.size += len(rows)
    changed_fields = ["draws", "size", "panel"] if shared else ["draws", "size"]
    change.on_publish(partial(campaign.save, update_fields=changed_fields))
    change.on_publish(partial(_raise_earlier_chances, campaign, change))
    if len(seats) > 2000:
        database.refresh_statistics(Seat, Sampled, Item, Trial, Call, Question)
    return len(rows)


def _raise_earlier_chances(campaign: Campaign, change: Change) -> None:
    """Add the last draw to the chances of the items that were already in the sample."""
    if len(campaign.draws) == 1:
        return
    last_draw = campaign.draws[-1]
    earlier = campaign.sample.filter(item_id__lte=last_draw["last_item"]).exclude(
        stage=change.stage.pk
    )
    for group, chance in last_draw["chances"].items():
        earlier.filter(group=group).update(probability=1 - (1 - F("probability")) * (1 - chance))


def _undrawn(campaign: Campaign) -> tuple[dict[str, list[tuple[float, int]]], int]:
    """Each group's items with a random priority, which items that differ only in their group or model share."""
    study, groups = campaign.study, campaign.study.group_by_condition()
    levels, models = dict(study.conditions.values_list("id", "levels")), study.design.models
    strata = (study.design.group, MODEL_FACTOR if len(models) > 1 else None)
    the_rest = {
        pk: json.dumps(sorted(item for item in own.items() if item[0] not in strata))
        for pk, own in levels.items()
    }
    drawn = set(campaign.sample.values_list("item_id", flat=True))
    items = Item.objects.ratable(study, campaign.rubric.spec.unit).order_by("first__repeat", "id")
    by_stratum: dict[tuple[str, str, str], list[tuple[bytes, int]]] = defaultdict(list)
    seen: Counter[tuple[int, str]] = Counter()
    last_item, drawing = 0, f"{campaign.seed} {len(campaign.draws)}"
    for pk, condition, question in rows_of(items, "id", "first__condition", "first__question__key"):
        seen[condition, question] += 1
        last_item = max(last_item, pk)
        if pk not in drawn:
            place = f"{drawing} {question} {the_rest[condition]} {seen[condition, question]}"
            priority = hashlib.blake2b(place.encode(), digest_size=8).digest()
            by_stratum[
                groups[condition], levels[condition][MODEL_FACTOR], the_rest[condition]
            ].append((priority, pk))
    undrawn: dict[str, list[tuple[float, int]]] = defaultdict(list)
    for (group, model, rest), own in sorted(by_stratum.items()):
        # The conditions take turns in proportion to their items, so all of a group's items have the same chance.
        start = random.Random(f"{drawing} {model} {rest}").random()
        undrawn[group] += [
            ((rank + start) / len(own), pk) for rank, (_, pk) in enumerate(sorted(own))
        ]
    return dict(undrawn), last_item


def _shared_evenly(total: int, available: Mapping[str, int], already: Counter[str]) -> Counter[str]:
    shares: Counter[str] = Counter()
    smallest_first = sorted((already[group], group) for group in available)
    while smallest_first and total:
        size, group = heapq.heappop(smallest_first)
        shares[group], total = shares[group] + 1, total - 1
        if shares[group] < available[group]:
            heapq.heappush(smallest_first, (size + 1, group))
    return shares


def _in_rounds(campaign: Campaign, chosen: dict[str, list[int]]) -> list[tuple[int, str, int]]:
    """One random order in which the groups take turns, so that stopping early leaves a random sample."""
    dice = random.Random(f"{campaign.seed} {len(campaign.draws)}")
    start = (campaign.sample.aggregate(last=Max("round"))["last"] or 0) + 1
    rounds, rows = max(map(len, chosen.values())), []
    for group, items in chosen.items():
        dice.shuffle(items)
        rows += [
            (item, group, start + index * rounds // len(items)) for index, item in enumerate(items)
        ]
    dice.shuffle(rows)
    return sorted(rows, key=lambda row: row[2])
