"""The noise in one reply, measured from the different tries at each question.

A corner is one side of a contrast. A slot is the replies of one corner to one question, in one
condition.
"""

import numpy as np

from persona_stats.effect import Error
from persona_stats.estimate import Codes, Floats
from persona_stats.observations import combined, first_of_each, sizes_of

# A question's tries show its noise only if this much of each corner has several different ones.
_LEAST_REPLICATED = 0.75


class Replication:
    """The tries of each question, from whose spread the noise in one reply is measured.

    A unit is one try at one question in one corner. It spans the blocks, since conditions that send
    the same request share its reply.
    """

    def __init__(
        self, questions: Codes, corners: Codes, slots: Codes, tries: Codes, weights: Floats
    ) -> None:
        corner_count = int(corners.max()) + 1
        try_shares = sizes_of(combined(slots, tries)) / sizes_of(slots)
        sum_of_squared_shares = (np.bincount(slots, try_shares) / np.bincount(slots))[slots]
        # A try lies nearer its slot's mean than the true mean, by this factor in variance.
        shrinkage = 1 - 2 * try_shares + sum_of_squared_shares
        has_other_tries = try_shares < 1

        sides = questions * corner_count + corners
        replicated_share = np.bincount(sides, weights * has_other_tries) / np.bincount(
            sides, weights
        )
        is_enough = replicated_share.reshape(-1, corner_count) >= _LEAST_REPLICATED
        self.is_replicated = np.asarray(is_enough.all(axis=1))

        self._used = has_other_tries & self.is_replicated[questions]
        sides = sides[self._used]
        weights = weights[self._used]
        # The slots with one try are taken to be as noisy as the rest.
        self._factors = weights / np.sqrt(shrinkage[self._used] * replicated_share[sides])
        self._units = combined(sides, tries[self._used])
        self._corner_of_unit = first_of_each(self._units, corners[self._used])
        units = np.bincount(self._corner_of_unit, minlength=corner_count)
        self._degrees = np.maximum(units - self.is_replicated.sum(), 1)
        unit_weights = np.bincount(self._units, weights)
        self._squared_weights = np.bincount(self._corner_of_unit, unit_weights**2, corner_count)

    def errors(self, deviations: Floats) -> list[Error]:
        """Return each corner's error, from each row's distance from its slot's mean.

        This is Welch's variance, or the pooled one if that is larger: a small side may have missed
        an event that the large side shows to be common.
        """
        unit_sums = np.bincount(self._units, self._factors * deviations[self._used])
        variances = np.bincount(self._corner_of_unit, unit_sums**2, len(self._degrees))
        pooled_noise = np.average(variances / self._squared_weights, weights=self._degrees)
        pooled = pooled_noise * self._squared_weights.sum()
        if pooled >= variances.sum() * (1 - 1e-9):
            return [Error(float(pooled), float(self._degrees.sum()))]
        return [Error(*part) for part in zip(variances, self._degrees, strict=True)]
