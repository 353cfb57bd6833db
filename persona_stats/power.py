"""Power analysis: the gaps that a study's tests would find, and the sample that a gap needs."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from persona_stats.estimate import POWER, Floats, Mask, t_quantile

_MOST_REPLIES = 40
_MOST_QUESTIONS = 10**6
_ASSUMED_QUESTIONS = 4000
# The shares of one side's right answers that a planted gap turns wrong.
_PLANTED = np.linspace(0, 1, 201) ** 2


class PairedShares(NamedTuple):
    """The share of right answers on each question, for a level of a factor and for its reference.

    `replies` is how many independent replies make up one share.
    """

    level: Floats
    reference: Floats
    replies: float

    def detectable(self, alpha: float, questions: int | None = None) -> float | None:
        """Return the smallest gap that the paired test finds four times in five, if any.

        The study has as many questions as these shares, unless `questions` says otherwise. A gap
        is planted by turning answers over at random, and the test's statistic is followed by its
        moments (the delta method), which spares drawing studies.
        """
        both = ~np.isnan(self.level + self.reference)
        n = questions or int(both.sum())
        if n < 2:
            return None
        mean, second, third, fourth = self._moments_of_a_difference(both)

        # The test rejects when the differences' sum lies z times `root_of_squares` from zero.
        z = -float(ndtri(alpha / 2))
        root_of_squares = np.sqrt(np.maximum(n * second, 1e-12))
        continuity_correction = 1 / max(self.replies, 1)
        expected_margin = -n * mean - continuity_correction - z * root_of_squares

        slope = z / (2 * root_of_squares)
        covariance_term = 2 * slope * (third - mean * second)
        variance = second - mean**2 + covariance_term + slope**2 * (fourth - second**2)
        is_found = expected_margin >= ndtri(POWER) * np.sqrt(n * np.maximum(variance, 0))
        return float(-mean[is_found][0]) if is_found.any() else None

    def questions_for(self, gap: float, alpha: float) -> int | None:
        """Return the fewest questions on which a gap is detectable. None if over a million."""
        if (self.detectable(alpha, _MOST_QUESTIONS) or 1) > gap:
            return None
        low = 2
        high = _MOST_QUESTIONS
        while low < high:
            middle = (low + high) // 2
            smallest_gap = self.detectable(alpha, middle)
            if smallest_gap and smallest_gap <= gap:
                high = middle
            else:
                low = middle + 1
        return low

    def _moments_of_a_difference(self, both: Mask) -> list[Floats]:
        """Return the raw moments 1 to 4 of one question's difference, at each planted gap."""
        # Each question enters both ways round, so that nothing but chance parts the sides.
        level = np.concatenate([self.level[both], self.reference[both]])
        reference = np.concatenate([self.reference[both], self.level[both]])
        if level.mean() < 0.5:
            # The gap is planted in whichever direction there is more room.
            level = 1 - level
            reference = 1 - reference
        right_replies = self.replies * float((level**2).sum() / level.sum())
        turned_share_moments = _moments_of_a_share(_whole_replies(right_replies))

        # The difference is (level - reference) - level × the share turned. Expand its powers.
        moments = []
        for k in range(1, 5):
            coefficients = [
                math.comb(k, j) * np.mean((level - reference) ** (k - j) * (-level) ** j)
                for j in range(k + 1)
            ]
            moments.append(np.array(coefficients) @ turned_share_moments[: k + 1])
        return moments


def assumed_shares(accuracy: float, disagreement: float, replies: float) -> PairedShares:
    """Draw shares for planning without a pilot, from a beta-binomial model with a fixed seed.

    The questions vary in difficulty, so that two tries by one persona end differently as often as
    `disagreement` says.
    """
    rng = np.random.default_rng(0)
    tries = _whole_replies(replies)
    concentration = 1 / (2 * accuracy * (1 - accuracy) / disagreement - 1)
    chances = rng.beta(accuracy * concentration, (1 - accuracy) * concentration, _ASSUMED_QUESTIONS)
    level = rng.binomial(tries, chances) / tries
    reference = rng.binomial(tries, chances) / tries
    return PairedShares(level, reference, tries)


def detectable_in_ratings(spread: float, items: float, questions: int, alpha: float) -> float:
    """Return the smallest gap in ratings that a t-test finds four times in five.

    Each of the two groups has this many rated items. `spread` is the standard deviation that the
    judge leaves unexplained.
    """
    degrees = max(min(items, questions) - 1, 1)
    standard_errors_needed = t_quantile(degrees, alpha) + float(stdtrit(degrees, POWER))
    return standard_errors_needed * spread * math.sqrt(2 / items)


def items_for(gap: float, spread: float, questions: int, alpha: float, fewest: int) -> int:
    """Return how many rated items each group needs to detect a gap, and at least `fewest`."""
    # The first guess has all the degrees of freedom that the questions allow, so it is never high.
    gap_at_one_per_question = detectable_in_ratings(spread, questions, questions, alpha)
    items = max(fewest, math.floor(questions * (gap_at_one_per_question / gap) ** 2))
    while detectable_in_ratings(spread, items, questions, alpha) > gap:
        items += 1
    return items


def _whole_replies(replies: float) -> int:
    """Round a number of replies, and keep it between 1 and the most that is worth modelling."""
    return min(max(round(replies), 1), _MOST_REPLIES)


@cache
def _moments_of_a_share(trials: int) -> Floats:
    """Return the raw moments 0 to 4 of a binomial share, at each planted chance."""
    hits = np.arange(trials + 1)[:, None]
    ways = np.array([math.comb(trials, k) for k in range(trials + 1)], float)[:, None]
    chances = ways * _PLANTED**hits * (1 - _PLANTED) ** (trials - hits)
    return np.array([((hits / trials) ** power * chances).sum(axis=0) for power in range(5)])
