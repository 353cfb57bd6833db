"""The design that gets the most out of a budget of ratings.

A rating says most about a group's mean when it is the only one on its item, and a rater's leanings
matter least when there are many raters. So a few raters, the "panel", all rate some shared items,
on which their agreement is measured and a judge is compared with them. Every other item has one
"seat", which is room for one rating.
"""

import math
from dataclasses import dataclass

from persona_stats.alt_test import MIN_ITEMS_PER_RATER

# What the alt-test, which compares a judge with each rater, needs of a rater. Two more allow for
# skips.
_MIN_SHARED_ITEMS = MIN_ITEMS_PER_RATER + 2
# Its authors advise 50 to 100 items (Calderon, Reichart and Dror, 2025). On fewer, it often leaves
# a good judge undecided.
ADVISED_SHARED_ITEMS = 50
_MAX_SHARED_ITEMS = 96
_MIN_RATERS = 3
_USUAL_RATERS = 10
_MAX_RATINGS_PER_RATER = 200
# The smallest budgets that pay for all the shared items, with a panel of each size.
_MIN_BUDGET_FOR_PANEL_OF_TWO = 100
_MIN_BUDGET_FOR_PANEL_OF_THREE = 200


@dataclass(frozen=True)
class BudgetDesign:
    """How a budget is spent. The first `shared_items` get a seat for each of `panel` raters."""

    items: int
    seats_per_item: int
    shared_items: int
    panel: int
    raters: int

    @property
    def ratings(self) -> int:
        """The number of ratings that the design collects."""
        extra_seats = self.shared_items * (self.panel - self.seats_per_item)
        return self.items * self.seats_per_item + extra_seats

    @property
    def limit_per_rater(self) -> int:
        """An even share of the ratings, but enough for a rater to rate every shared item."""
        return max(math.ceil(self.ratings / self.raters), self.shared_items)


def design_for(ratings: int, available: int, raters: int | None = None) -> BudgetDesign:
    """Return the best design for a number of ratings, when `available` items could be rated."""
    raters = raters or _raters_needed(ratings)
    panel = min(3 if ratings >= _MIN_BUDGET_FOR_PANEL_OF_THREE else 2, raters)
    shared_items = min(_affordable_shared_items(ratings, raters), available)
    extra_seats = shared_items * (panel - 1)
    # Once every item has a rating, what is left buys more ratings of each.
    seats = min(ratings // available, raters) if available else 1
    if seats > 1 or not extra_seats:
        items = min(ratings, available)
        return BudgetDesign(items, max(seats, 1), shared_items=0, panel=0, raters=raters)
    items = min(ratings - extra_seats, available)
    return BudgetDesign(items, 1, shared_items=shared_items, panel=panel, raters=raters)


def _affordable_shared_items(ratings: int, raters: int) -> int:
    """Return how many items the panel can share on a budget, up to what the alt-test has use for.

    Beyond the fewest that allow the test, the overlap may take a quarter of the budget, since more
    costs the groups' means too much. Nor may it give the panel more than an even share of the work.
    """
    within_a_quarter = ratings // 8
    if ratings < _MIN_BUDGET_FOR_PANEL_OF_TWO:
        return within_a_quarter
    even_share = ratings // raters
    return max(min(within_a_quarter, even_share, _MAX_SHARED_ITEMS), _MIN_SHARED_ITEMS)


def _raters_needed(ratings: int) -> int:
    """Return how many people should share a budget, so that none has too few items or too many."""
    usual = min(math.ceil(ratings / _MIN_SHARED_ITEMS), _USUAL_RATERS)
    return max(usual, _MIN_RATERS, math.ceil(ratings / _MAX_RATINGS_PER_RATER))
