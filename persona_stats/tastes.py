"""How far one group's mean depends on who happened to rate it.

A rater's taste is their severity and their leaning together. It cancels from no mean, so it matters
when a mean is set against a fixed value, as a win rate is against a half. Its variance comes from
the raters' totals by the method of moments, as in Henderson's (1953) first method.
"""

import numpy as np

from persona_stats.estimate import Floats
from persona_stats.raters import Leanings, Ratings, variance_within


def tastes_in_mean(ratings: Ratings, weights: Floats) -> Leanings:
    """Return the part of a weighted mean's variance that comes from the choice of raters.

    `weights` has one entry for each rating. With one rater, nothing can be said of it.
    """
    raters = np.unique(ratings.raters, return_inverse=True)[1]
    items = np.unique(ratings.items, return_inverse=True)[1]
    weights = weights / weights.sum()
    shares = np.bincount(raters, weights)
    if len(shares) < 2:
        return Leanings(0, 0, 1)
    squared_shares = float(shares @ shares)
    deviations = ratings.values - weights @ ratings.values
    observed = float((np.bincount(raters, weights * deviations) ** 2).sum())

    # What a variance of one adds to `observed`: among tastes, single ratings and items.
    left_by_centring = 1 - 2 * shares + squared_shares
    per_taste = float(shares**2 @ left_by_centring)
    per_rating = float(weights**2 @ left_by_centring[raters])
    item_weights = np.bincount(items, weights)
    overlap = np.bincount(items, weights * shares[raters])
    per_item = weights @ weights - 2 * item_weights @ overlap
    per_item += squared_shares * (item_weights @ item_weights)

    within_raters = variance_within(raters, deviations)
    noise = within_raters
    repeated_ratings = len(items) - len(item_weights)
    if repeated_ratings >= len(shares):
        rater_means = np.bincount(raters, deviations) / np.bincount(raters)
        within_items = variance_within(items, deviations - rater_means[raters])
        noise = min(within_items, within_raters)
    by_chance = noise * per_rating + (within_raters - noise) * per_item
    if len(shares) == len(raters):
        # Everyone rated once, so their tastes are part of the ratings' own spread.
        by_chance = observed

    # A few raters may agree more closely than chance alone would have them, which is luck. It must
    # not win back all the degrees of freedom, so the total is then raised half-way.
    total = max(observed, (observed + by_chance) / 2)
    scale = squared_shares / per_taste
    return Leanings(
        excess=float(max(observed - by_chance, 0) * scale),
        total=float(total * scale),
        degrees=max(1 / squared_shares - 1, 1),
    )
