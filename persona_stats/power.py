"""The gaps that a study's own tests would find."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from persona_stats.estimate import POWER, Floats, t_quantile

_MOST_REPLIES = 40
# The shares of one side's right answers that a planted gap turns wrong.
_PLANTED = np.linspace(0, 1, 201) ** 2


class PairedShares(NamedTuple):
    """Two sides' shares right on each question, and how many independent replies lie behind a share."""

    own: Floats
    reference: Floats
    replies: float

    def detectable(self, alpha: float, questions: int | None = None) -> float | None:
        """The smallest gap that the sign-flip test finds four times in five; None if not even the largest is.

        The sides are mixed, so that nothing but chance parts them. A gap is then planted by turning answers over at
        random, and the test's statistic is followed by its moments, which spares drawing studies.
        """
        both = ~np.isnan(self.own + self.reference)
        own, reference = (np.concatenate([a[both], b[both]]) for a, b in (self[:2], self[1::-1]))
        if (n := questions or int(both.sum())) < 2:
            return None
        # In whichever direction there is more room.
        own, reference = (own, reference) if own.mean() >= 0.5 else (1 - own, 1 - reference)
        replies = min(
            max(round(self.replies * float((own**2).sum() / own.sum())), 1), _MOST_REPLIES
        )
        turned = _moments_of_a_share(replies)
        first, second, third, fourth = (
            np.array(
                [
                    math.comb(k, j) * np.mean((own - reference) ** (k - j) * (-own) ** j)
                    for j in range(k + 1)
                ]
            )
            @ turned[: k + 1]
            for k in range(1, 5)
        )
        z, root = -float(ndtri(alpha / 2)), np.sqrt(np.maximum(n * second, 1e-12))
        slope = z / (2 * root)
        variance = (
            second
            - first**2
            + 2 * slope * (third - first * second)
            + slope**2 * (fourth - second**2)
        )
        margin = -n * first - 1 / max(self.replies, 1) - z * root
        found = margin >= ndtri(POWER) * np.sqrt(n * np.maximum(variance, 0))
        return float(-first[found][0]) if found.any() else None

    def questions_for(self, gap: float, alpha: float) -> int | None:
        """The fewest questions on which this gap is detectable, up to a million."""
        low, high = 2, 10**6
        if (self.detectable(alpha, high) or 1) > gap:
            return None
        while low < high:
            middle = (low + high) // 2
            low, high = (
                (low, middle)
                if (self.detectable(alpha, middle) or 2) <= gap
                else (middle + 1, high)
            )
        return low


def assumed_shares(accuracy: float, disagreement: float, replies: float) -> PairedShares:
    """Questions of varying difficulty, on which two tries by one persona end differently this often."""
    dice, tries = np.random.default_rng(0), min(max(round(replies), 1), _MOST_REPLIES)
    concentration = 1 / (2 * accuracy * (1 - accuracy) / disagreement - 1)
    chances = dice.beta(accuracy * concentration, (1 - accuracy) * concentration, 4000)
    return PairedShares(
        dice.binomial(tries, chances) / tries, dice.binomial(tries, chances) / tries, tries
    )


def detectable_in_ratings(spread: float, items: float, questions: int, alpha: float) -> float:
    """Between two groups with this many rated items each, where `spread` is what the judge leaves unexplained."""
    degrees = max(min(items, questions) - 1, 1)
    return (
        (t_quantile(degrees, alpha) + float(stdtrit(degrees, POWER)))
        * spread
        * math.sqrt(2 / items)
    )


def items_for(gap: float, spread: float, questions: int, alpha: float, fewest: int) -> int:
    # With all the degrees of freedom that the questions allow, so it cannot be too many.
    items = max(
        fewest,
        math.floor(
            questions * (detectable_in_ratings(spread, questions, questions, alpha) / gap) ** 2
        ),
    )
    while detectable_in_ratings(spread, items, questions, alpha) > gap:
        items += 1
    return items


@cache
def _moments_of_a_share(trials: int) -> Floats:
    """The raw moments 0 to 4 of a binomial share, at each planted chance."""
    hits = np.arange(trials + 1)[:, None]
    ways = np.array([math.comb(trials, k) for k in range(trials + 1)], float)[:, None]
    chances = ways * _PLANTED**hits * (1 - _PLANTED) ** (trials - hits)
    return np.array([((hits / trials) ** power * chances).sum(axis=0) for power in range(5)])
