"""An effect: the size of a contrast and its sampling error, before anything is tested."""

import math
from typing import NamedTuple

from persona_stats.estimate import Codes, Estimate, Floats
from persona_stats.means import unseen_variance


class Error(NamedTuple):
    """A sampling variance, with its degrees of freedom."""

    variance: float
    degrees: float


class NameShifts(NamedTuple):
    """How far an effect would move if the rows under one name were left out, row by row."""

    rows: Codes
    corners: Codes
    shifts: Floats
    # Rows with one number were set against each other. None if all were compared as groups.
    blocks: Codes | None = None
    # Each row's part in what leaving out its whole block would do.
    block_shifts: Floats | None = None


class Effect(NamedTuple):
    """A contrast's size, and its error under one view of the questions."""

    value: float
    error: Error
    # The number of questions or ratings to report.
    n: int
    # The number of prompts, if the error is for these very prompts and not for others like them.
    prompts: int | None = None
    # An exact p-value that the test may not undercut, where the data are too few for Student's t.
    least_p: float = 0
    # The error is that of fresh tries at the same questions.
    by_tries: bool = False
    # How far rows that have no value could move it, down and up.
    shifts: tuple[float, float] = (0, 0)
    # The variance that the interval has beyond the test's, for rare values that were not seen.
    padding: float = 0

    @property
    def padded_error(self) -> Error:
        """The error from which the interval is made."""
        return Error(self.error.variance + self.padding, self.error.degrees)

    def allowing_for_a_rare_question(self, questions: int, step: float) -> "Effect":
        """Return the effect with no smaller a p-value than if one question differed by a step.

        Many tries make a few questions look sure, but cannot show one that was never asked.
        """
        if not step:
            return self
        standard_error = math.sqrt(unseen_variance(questions, 1, step))
        p = Estimate.from_t(self.value, standard_error, self.error.degrees, questions).p
        return self._replace(least_p=max(self.least_p, p or 0))
