"""What sampled names add to an effect's error.

A name that stands for a group has quirks that the group does not. Names and questions are crossed,
so the error is clustered both ways (Cameron, Gelbach and Miller, 2011): to the names' jackknife
variance is added the questions', less what both have counted.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from persona_stats.effect import Effect, Error, NameShifts
from persona_stats.estimate import Codes, Floats, satterthwaite
from persona_stats.observations import (
    NO_NAME,
    Observations,
    combined,
    first_of_each,
)

# With fewer names for a side, a finding is about those names. Luck could have made them alike.
_FEWEST_FOR_A_FINDING = 5
# The same for a bound, which one rare name could break. So many all but rule out one name in 30.
_FEWEST_FOR_A_BOUND = 100
# The sides' names are taken to differ in spread if the F test of that has a smaller p-value.
_UNEQUAL_BELOW = 0.1
_FEWEST_TO_COMPARE_SPREADS = 3
_NO_VARIANCE = 1e-24


class _Sample(NamedTuple):
    """The rows under the names of one side, or under names that the sides share."""

    places: Codes
    # For each of those rows, its name, numbered from 0.
    names: Codes


class _Spread(NamedTuple):
    """What one side's names add to an effect's variance."""

    variance: float
    # What that would be if the names had no quirks, from the questions and tries alone.
    without_quirks: float
    name_count: int


class SampledNames:
    """The names under which a contrast's rows were written."""

    def __init__(self, observations: Observations, shifts: NameShifts) -> None:
        assert observations.names is not None
        self._observations = observations
        self._shifts = shifts
        self._samples: list[_Sample] = []
        # The names that a finding is limited to, and those that a bound is.
        self.finding_names: list[str] = []
        self.bound_names: list[str] = []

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
            count = int(sample.names.max()) + 1
            if count > 1:
                self._samples.append(sample)
            if count < _FEWEST_FOR_A_BOUND:
                used = [observations.name_texts[name] for name in np.unique(names[sample.places])]
                self.bound_names += used
                if count < _FEWEST_FOR_A_FINDING:
                    self.finding_names += used

    def error_of(self, effect: Effect) -> Error | None:
        """Return an effect's error with the name as the unit, or None if no side has two names.

        It includes whatever the effect's own error holds that the names' spread cannot show.
        """
        if not self._samples:
            return None
        sides = [self._spread(sample, by_tries=effect.by_tries) for sample in self._samples]
        from_names = sum(side.variance for side in sides)
        counted_twice = sum(side.without_quirks for side in sides)
        remainder = Error(max(effect.error.variance - counted_twice, 0), effect.error.degrees)
        if from_names < _NO_VARIANCE:
            return None
        parts = [Error(from_names, _degrees_of(sides)), remainder]
        return Error(from_names + remainder.variance, satterthwaite(parts))

    def _spread(self, sample: _Sample, *, by_tries: bool) -> _Spread:
        """Return the jackknife variance over one side's names."""
        observations = self._observations
        rows = self._shifts.rows[sample.places]
        shifts = self._shifts.shifts[sample.places]
        count = int(sample.names.max()) + 1
        factor = (count - 1) / count
        if self._shifts.blocks is None:
            # These shifts do not allow for the other names taking over the weight of the one.
            factor = 1 / factor

        questions = observations.questions[rows]
        if by_tries and observations.tries is not None:
            tries = combined(sample.names, questions, observations.tries[rows])
            without_quirks = _squared_sums(tries, shifts)
        else:
            # What a question does under all the names alike is no part of their spread.
            under_all_names = _squared_sums(questions, shifts) / count
            without_quirks = _squared_sums(combined(sample.names, questions), shifts)
            without_quirks -= under_all_names
        by_name = _squared_sums(sample.names, shifts)
        return _Spread(factor * by_name, factor * without_quirks, count)


def _squared_sums(codes: Codes, shifts: Floats) -> float:
    """Sum the shifts by their code, and return the total of those sums' squares."""
    sums = np.bincount(codes, shifts)
    return float(sums @ sums)


def _degrees_of(sides: Sequence[_Spread]) -> float:
    """Return the degrees of freedom of the sum of the sides' variances over names.

    The sides' names are taken to be equally quirky, as in a mixed model (Judd, Westfall and Kenny,
    2012). If they visibly are not, or are too few to tell, the degrees are Welch's (1947).
    """
    counts = np.array([side.name_count for side in sides])
    degrees = counts - 1
    # The variance of one name's mean. It is no less than noise makes it, however alike they look.
    noise = np.mean([side.without_quirks * side.name_count for side in sides])
    per_name = np.array([max(side.variance * side.name_count, noise) for side in sides])

    widest = per_name.argmax()
    narrowest = per_name.argmin()
    ratio = per_name[widest] / max(per_name[narrowest], _NO_VARIANCE)
    p = 2 * fdtrc(degrees[widest], degrees[narrowest], ratio)
    are_alike = p >= _UNEQUAL_BELOW and counts.min() >= _FEWEST_TO_COMPARE_SPREADS
    shares = (1 if are_alike else per_name) / counts
    return satterthwaite(list(zip(shares, degrees, strict=True)))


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
