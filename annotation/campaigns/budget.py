"""The design that gets the most out of a budget of ratings.

A rating says most about a group's mean when it is the only one on its item, and a rater's leanings matter least
when there are many raters. So a small panel shares just enough items to measure agreement, and the rest have one seat.
"""

import math
from dataclasses import dataclass

from persona_stats.alt_test import MIN_ITEMS_PER_RATER

# Two to spare, for skips.
_SHARED_ITEMS = MIN_ITEMS_PER_RATER + 2
_USUAL_RATERS = 10
_MOST_EACH = 200
_FOR_A_PANEL_OF_TWO, _FOR_A_PANEL_OF_THREE = 100, 200


@dataclass(frozen=True)
class BudgetDesign:
    items: int
    seats_per_item: int
    shared_items: int
    panel: int
    raters: int

    @property
    def ratings(self) -> int:
        return self.items * self.seats_per_item + self.shared_items * (
            self.panel - self.seats_per_item
        )

    @property
    def limit_per_rater(self) -> int:
        """An even share."""
        return max(math.ceil(self.ratings / self.raters), self.shared_items)


def design_for(ratings: int, available: int, raters: int | None = None) -> BudgetDesign:
    raters = raters or max(
        min(math.ceil(ratings / _SHARED_ITEMS), _USUAL_RATERS), 3, math.ceil(ratings / _MOST_EACH)
    )
    panel = min(3 if ratings >= _FOR_A_PANEL_OF_THREE else 2, raters)
    shared = min(_SHARED_ITEMS if ratings >= _FOR_A_PANEL_OF_TWO else ratings // 8, available)
    extra = shared * (panel - 1)
    # Once every item has a rating, what is left buys more ratings of each.
    seats = min(ratings // available, raters) if available else 1
    if seats > 1 or not extra:
        return BudgetDesign(min(ratings, available), max(seats, 1), 0, 0, raters)
    return BudgetDesign(min(ratings - extra, available), 1, shared, panel, raters)
