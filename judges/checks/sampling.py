"""Drawing the items on which a judge is checked.

The draw is random, but it rests only on the study's seed and on keys, so every installation makes
the same one. Items are dealt from each question in turn, since the question is the unit of the
checks' intervals, and from whichever group has had the fewest.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from generation.models import Item, Study
from persona_core.keys import derived_seed


class Candidate(NamedTuple):
    """An item that can be drawn. Its cluster is the question, or the questions that it shares."""

    id: int
    key: str
    cluster: str
    group: str | None


def draw_items(study: Study, unit: str, size: int, checked: Collection[int] = ()) -> list[int]:
    """Return the ids of up to `size` of a study's items. A larger sample extends a smaller one.

    The items that were `checked` before come first, so that what was paid for stays in the sample
    when the study grows.
    """
    candidates = _candidates(study, unit)
    seed = study.design.seed
    earlier = [candidate for candidate in candidates if candidate.id in checked]
    sample = list(islice(dealt(earlier, seed), size))
    others = (item_id for item_id in dealt(candidates, seed) if item_id not in checked)
    return [*sample, *islice(others, size - len(sample))]


def dealt(candidates: Iterable[Candidate], seed: int) -> Iterator[int]:
    """Yield the items' ids in a random order that spreads over the clusters and the groups."""

    def random_place(key: str) -> tuple[int, str]:
        return derived_seed("self-checks", seed, key), key

    by_cluster = defaultdict(list)
    for candidate in candidates:
        by_cluster[candidate.cluster].append(candidate)
    piles = [by_cluster[cluster] for cluster in sorted(by_cluster, key=random_place)]

    drawn_by_group: Counter[str | None] = Counter()
    is_first_pass = True
    while piles:
        for pile in piles:
            # A pile is shuffled only once it is reached, since a large study has many that are not.
            if is_first_pass:
                pile.sort(key=lambda candidate: random_place(candidate.key))
            drawn = min(pile, key=lambda candidate: drawn_by_group[candidate.group])
            pile.remove(drawn)
            drawn_by_group[drawn.group] += 1
            yield drawn.id
        is_first_pass = False
        piles = [pile for pile in piles if pile]


def _candidates(study: Study, unit: str) -> list[Candidate]:
    """Return the study's items that can be rated, each with its cluster and its group."""
    cluster_by_question = study.clusters()
    group_by_condition = study.group_by_condition()
    items = Item.objects.ratable(study, unit)
    rows = items.values_list("id", "key", "first__question__key", "first__condition_id")
    candidates = []
    for item_id, key, question, condition in rows:
        cluster = cluster_by_question.get(question, question)
        candidates.append(Candidate(item_id, key, cluster, group_by_condition.get(condition)))
    return candidates
