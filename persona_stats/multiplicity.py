"""Adjusting p-values within a family of claims."""

import heapq
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from persona_stats.estimate import ALPHA, Estimate, Floats
from persona_stats.results import Adjusted, Caution


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Controls the chance of any false finding, however the tests depend on each other. None is no test."""
    tested = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    running = 0.0
    for rank, (p, index) in enumerate(tested):
        adjusted[index] = running = min(1.0, max(running, p * (len(tested) - rank)))
    return adjusted


def top_down(
    p_values: Sequence[float | None], weights: Sequence[float], children: Sequence[Sequence[int]]
) -> list[float | None]:
    """Adjusts a hierarchy of tests, holding the chance of any false finding across all its levels.

    Tests at the top start with a weight, and the others with none. A rejected test's weight goes to its children
    or, if it has none, to all that are left (Goeman and Solari, 2010). With no children and equal weights, this is
    Holm's method.
    """
    held = [0.0 if p is None else weight for p, weight in zip(p_values, weights, strict=True)]
    result: list[float | None] = [None if p is None else 1.0 for p in p_values]
    rejected = [p is None for p in p_values]
    total, running = sum(held), 0.0
    waiting = [((p_values[node] or 0) / weight, node) for node, weight in enumerate(held) if weight]
    heapq.heapify(waiting)

    def pass_on(node: int, weight: float) -> None:
        nonlocal total
        heirs = [child for child in children[node] if p_values[child] is not None]
        total -= 0 if heirs else weight
        for heir in heirs:
            if rejected[heir]:
                pass_on(heir, weight / len(heirs))
            else:
                held[heir] += weight / len(heirs)
                heapq.heappush(waiting, ((p_values[heir] or 0) / held[heir], heir))

    while waiting:
        ratio, node = heapq.heappop(waiting)
        if not rejected[node]:
            running = min(1.0, max(running, ratio * total))
            result[node], rejected[node] = running, True
            pass_on(node, held[node])
    return result


class Evidence(NamedTuple):
    """A test's p-value as it stands, and under the reading of the data that is least kind to it."""

    p: float | None
    strict_p: float | None
    # What makes them differ.
    doubt: Caution | None = None


class Family(NamedTuple):
    """How some tests are adjusted together, and the part of the error rate that each can count on."""

    adjust: Callable[[Sequence[float | None]], list[float | None]]
    shares: Sequence[float]

    @classmethod
    def by_holm(cls, differences: Sequence[Estimate]) -> "Family":
        return cls(holm, [1 / max(sum(each.known for each in differences), 1)] * len(differences))

    def spending(self, share: float) -> "Family":
        def adjust(p_values: Sequence[float | None]) -> list[float | None]:
            return [None if p is None else min(1.0, p / share) for p in self.adjust(p_values)]

        return Family(adjust, [own * share for own in self.shares])

    def decide(
        self, evidence: Sequence[Evidence], detectable: Sequence[float | None]
    ) -> list[Adjusted]:
        plain, strict = (
            self.adjust([e.p for e in evidence]),
            self.adjust([e.strict_p for e in evidence]),
        )
        tests = []
        for each, p, strict_p, size in zip(evidence, plain, strict, detectable, strict=True):
            significant = strict_p is not None and strict_p < ALPHA
            doubt = None if significant else each.doubt
            caution = doubt if p is not None and p < ALPHA else None
            shown = p if doubt else strict_p
            tests.append(
                Adjusted(
                    p_adjusted=shown, significant=significant, caution=caution, detectable=size
                )
            )
        return tests


def adjusted(family: Sequence[Estimate], share: float = 1) -> list[Adjusted]:
    """Each difference's test against zero, within a family that spends this share of the error rate."""
    tests = Family.by_holm(family).spending(share)
    sizes = [each.detectable(1 / own) for each, own in zip(family, tests.shares, strict=True)]
    return tests.decide([Evidence(each.p, each.p) for each in family], sizes)


def beneath(whole: Adjusted, part: Adjusted) -> Adjusted:
    """A gap on some of the questions counts only where there is one on all of them together."""
    p, own = whole["p_adjusted"], part["p_adjusted"]
    return Adjusted(
        p_adjusted=None if p is None or own is None else max(p, own),
        significant=whole["significant"] and part["significant"],
        caution=whole["caution"] if part["significant"] else None,
        detectable=part["detectable"],
    )


def benjamini_hochberg(p_values: Floats) -> Floats:
    """Adjusted so that, of those under a level, at most that share are false on average."""
    order = np.argsort(p_values, kind="stable")
    scaled = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    return np.asarray(np.minimum.accumulate(scaled[::-1])[::-1][np.argsort(order)])


def benjamini_yekutieli_rejections(p_values: Sequence[float], q: float) -> int:
    ranks = np.arange(1, len(p_values) + 1)
    passing = ranks[np.sort(p_values) <= ranks / len(ranks) * q / (1 / ranks).sum()]
    return int(passing.max(initial=0))
