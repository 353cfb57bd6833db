"""Adjusting p-values within a family: a set of tests that share one chance of a false finding."""

import heapq
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from persona_stats.estimate import Estimate, Floats


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust by Holm's method, which holds however the tests depend on each other.

    None stands for a test that was not made.
    """
    # Not statsmodels' `multipletests`, which runs the garbage collector on every call.
    count = len(p_values)
    return top_down(p_values, weights=[1.0] * count, children=[()] * count)


def top_down(
    p_values: Sequence[float | None], weights: Sequence[float], children: Sequence[Sequence[int]]
) -> list[float | None]:
    """Adjust a hierarchy of tests, holding the chance of any false finding across all its levels.

    Tests at the top start with a weight, and the others with none. A rejected test's weight goes
    to its children or, if it has none, to all that are left (Goeman and Solari, 2010). With no
    children and equal weights, this is Holm's method.
    """
    hierarchy = _Hierarchy(p_values, weights, children)
    # A test that no weight ever reaches cannot be rejected.
    adjusted_p: list[float | None] = [None if p is None else 1.0 for p in p_values]
    level = 0.0
    while hierarchy.queue:
        p_per_weight, test = heapq.heappop(hierarchy.queue)
        # A test is queued again each time that it gains weight.
        if test in hierarchy.rejected:
            continue
        level = min(1.0, max(level, p_per_weight * hierarchy.total_weight))
        adjusted_p[test] = level
        hierarchy.reject(test)
    return adjusted_p


class _Hierarchy:
    """The weight that each test holds, while the tests are rejected one after another."""

    def __init__(
        self,
        p_values: Sequence[float | None],
        weights: Sequence[float],
        children: Sequence[Sequence[int]],
    ) -> None:
        self._p_values = {test: p for test, p in enumerate(p_values) if p is not None}
        self._children = children
        self._weights = dict.fromkeys(self._p_values, 0.0)
        self.rejected: set[int] = set()
        # A heap of (p-value per unit of weight, test). The first is the next to be rejected.
        self.queue: list[tuple[float, int]] = []
        for test in self._p_values:
            if weights[test]:
                self._give(test, weights[test])
        self.total_weight = sum(self._weights.values())

    def reject(self, test: int) -> None:
        """Mark a test as rejected, and pass on its weight."""
        self.rejected.add(test)
        self._pass_on(test, self._weights[test])

    def _pass_on(self, test: int, weight: float) -> None:
        """Divide a weight among a test's children, or among all tests if it has none."""
        heirs = [child for child in self._children[test] if child in self._p_values]
        if not heirs:
            # A smaller total raises the share of every test that is left.
            self.total_weight -= weight
        for heir in heirs:
            if heir in self.rejected:
                self._pass_on(heir, weight / len(heirs))
            else:
                self._give(heir, weight / len(heirs))

    def _give(self, test: int, weight: float) -> None:
        """Add to a test's weight, and queue it at its new place."""
        self._weights[test] += weight
        heapq.heappush(self.queue, (self._p_values[test] / self._weights[test], test))


class Family(NamedTuple):
    """How some tests are adjusted together, and the share of the error rate that each gets."""

    adjust: Callable[[Sequence[float | None]], list[float | None]]
    shares: Sequence[float]

    @classmethod
    def by_holm(cls, differences: Sequence[Estimate]) -> "Family":
        """Return the family that adjusts these differences by Holm's method."""
        tested = sum(difference.known for difference in differences)
        return cls(holm, [1 / max(tested, 1)] * len(differences))

    @classmethod
    def at_share(cls, share: float, count: int) -> "Family":
        """Return the family in which each of so many tests has this share (Bonferroni)."""
        return cls(list, [1.0] * count).spending(share)

    def spending(self, share: float) -> "Family":
        """Return the same family, allowed only this share of its error rate."""

        def adjust(p_values: Sequence[float | None]) -> list[float | None]:
            return [None if p is None else min(1.0, p / share) for p in self.adjust(p_values)]

        return Family(adjust, [test_share * share for test_share in self.shares])


def count_testable(least_possible_p: Floats, error_rate: float) -> int:
    """Return the number among which Bonferroni's method need divide an error rate (Tarone, 1990).

    A test that could not reach its part, whatever the data, can make no false finding. So this is
    the least number k such that at most k tests could reach a k-th of the rate.
    """
    counts = np.arange(1, len(least_possible_p) + 2)
    could_reach = np.searchsorted(np.sort(least_possible_p), error_rate / counts)
    return int(counts[could_reach <= counts][0])


def benjamini_hochberg(p_values: Floats) -> Floats:
    """Adjust so that, of the tests under a level, at most that share are false on average."""
    from statsmodels.stats.multitest import fdrcorrection

    _, adjusted_p = fdrcorrection(p_values, method="indep")
    return np.asarray(adjusted_p)


def benjamini_yekutieli_rejections(p_values: Sequence[float], q: float) -> int:
    """Count the tests that pass at a false discovery rate of `q`, however they are related."""
    from statsmodels.stats.multitest import fdrcorrection

    is_rejected, _ = fdrcorrection(p_values, alpha=q, method="negcorr")
    return int(is_rejected.sum())
