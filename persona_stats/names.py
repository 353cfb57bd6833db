"""What sampled names add to an effect's error.

A name that stands for a group has quirks that the group does not. Names and questions are crossed,
so the error is clustered both ways (Cameron, Gelbach and Miller, 2011): the names' jackknife
variance is added to the questions', less what both have counted.
"""

from typing import NamedTuple

import numpy as np

from persona_stats.effect import Effect, Error, NameShifts
from persona_stats.estimate import Codes, satterthwaite
from persona_stats.observations import (
    FEWEST_TO_GENERALISE,
    NO_NAME,
    Observations,
    combined,
    first_of_each,
)


class _Sample(NamedTuple):
    """The rows under the names of one side, or under names that the sides share."""

    places: Codes
    # For each of those rows, its name, numbered from 0.
    names: Codes


class SampledNames:
    """The names under which a contrast's rows were written."""

    def __init__(self, observations: Observations, shifts: NameShifts) -> None:
        assert observations.names is not None
        self._observations = observations
        self._shifts = shifts
        self._samples: list[_Sample] = []
        # The names that are the only ones on their side. A claim is about those very names.
        self.sole_names: list[str] = []
        # The names of the sides that have too few to show what a rare name might do.
        self.few_names: list[str] = []

        names = observations.names[shifts.rows]
        named = np.flatnonzero(names != NO_NAME)
        units = combined(names[named])
        sides = first_of_each(units, shifts.corners[named])[units]
        if shifts.blocks is not None and shifts.block_shifts is not None and len(named):
            partnerships = _partnerships(units, shifts.blocks[named])
            if partnerships.max() > 0:
                units = partnerships
                sides = np.zeros(len(named), int)
                # Partners take their blocks with them, and the other blocks then weigh more.
                count = int(partnerships.max()) + 1
                self._shifts = shifts._replace(shifts=shifts.block_shifts * count / (count - 1))

        for side in np.unique(sides):
            sample = _Sample(named[sides == side], combined(units[sides == side]))
            if sample.names.max() + 1 < FEWEST_TO_GENERALISE:
                used = np.unique(names[sample.places])
                self.few_names += [observations.name_texts[name] for name in used]
            if sample.names.max() > 0:
                self._samples.append(sample)
            else:
                self.sole_names.append(observations.name_texts[names[sample.places[0]]])

    def added_to(self, effect: Effect) -> Effect:
        """Return an effect with the error of taking other names added to its own."""
        if not self._samples:
            return effect
        variance = effect.error.variance
        parts = []
        for sample in self._samples:
            by_name, counted_twice = self._variances(sample, by_tries=effect.by_tries)
            if self._shifts.blocks is None:
                # Unpaired shifts hold the questions' effects, which cancel in the effect's error.
                counted_twice = min(counted_twice, effect.error.variance / len(self._samples))
            variance += by_name - counted_twice
            # A few names can be alike by luck, which must not raise the degrees of freedom.
            parts.append(Error(max(by_name, counted_twice), int(sample.names.max())))

        variance = max(variance, effect.error.variance)
        from_names = sum(part.variance for part in parts)
        parts.append(Error(max(variance - from_names, 0), effect.error.degrees))
        return effect._replace(error=Error(variance, satterthwaite(parts)))

    def _variances(self, sample: _Sample, *, by_tries: bool) -> tuple[float, float]:
        """Return the jackknife variance over names, and what it would be if they had no quirks."""
        observations = self._observations
        rows = self._shifts.rows[sample.places]
        shifts = self._shifts.shifts[sample.places]
        count = int(sample.names.max()) + 1
        factor = (count - 1) / count
        if self._shifts.blocks is None:
            # These shifts do not allow for the other names taking over the weight of the one.
            factor = 1 / factor

        crossed = [sample.names, observations.questions[rows]]
        if by_tries and observations.tries is not None:
            crossed.append(observations.tries[rows])
        by_name = np.bincount(sample.names, shifts)
        by_name_and_unit = np.bincount(combined(*crossed), shifts)
        return factor * float(by_name @ by_name), factor * float(
            by_name_and_unit @ by_name_and_unit
        )


def _partnerships(names: Codes, blocks: Codes) -> Codes:
    """Give each row a number that is shared by all names that meet, directly or through others.

    Where each name only ever meets one of the other side, the two were drawn as one.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    name_count = int(names.max()) + 1
    size = name_count + int(blocks.max()) + 1
    meetings = coo_array((np.ones(len(names)), (names, name_count + blocks)), shape=(size, size))
    _, components = connected_components(meetings, directed=False)
    return combined(components[names])
