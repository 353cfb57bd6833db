"""A figure with its 95% interval, or the reason why there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit
from typing_extensions import TypedDict

Floats = NDArray[np.floating[Any]]
# Whole numbers from 0 that say which item, rater, group or question each row belongs to.
Codes = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

ALPHA = 0.05
# The chance of finding a gap that is called detectable. Reports round it to four in five.
POWER = 0.82


class KnownEstimate(TypedDict):
    """A figure with its 95% interval, and how many observations it rests on."""

    estimate: float
    low: float
    high: float
    n: int


class MissingEstimate(TypedDict):
    """A figure that could not be estimated, and why."""

    estimate: None
    reason: str


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval and its number of observations, or why there is none."""

    estimate: float | None
    low: float = 0.0
    high: float = 0.0
    n: int = 0
    reason: str = ""
    # For tests against zero and for planning; not part of the published shape.
    standard_error: float = 0.0
    # The degrees of freedom.
    degrees: float = 0.0
    p: float | None = None

    @classmethod
    def missing(cls, reason: str) -> Self:
        """Return an estimate that could not be made, for this reason."""
        return cls(None, reason=reason)

    @classmethod
    def from_t(cls, value: float, standard_error: float, degrees: float, n: int) -> Self:
        """Give a value Student's t interval, and a two-sided p-value against zero."""
        margin = t_quantile(degrees) * standard_error
        if standard_error:
            p = 2 * stdtr(degrees, -abs(value) / standard_error)
        else:
            p = 0.0 if value else 1.0
        return cls(
            estimate=float(value),
            low=float(value - margin),
            high=float(value + margin),
            n=int(n),
            standard_error=float(standard_error),
            degrees=float(degrees),
            p=float(p),
        )

    @property
    def known(self) -> bool:
        """Whether there is a figure."""
        return self.estimate is not None

    @property
    def excludes_zero(self) -> bool:
        """Whether there is a figure, and its whole interval lies on one side of zero."""
        return self.known and (self.low > 0 or self.high < 0)

    def negated(self) -> Self:
        """Return the same difference, taken the other way round."""
        if self.estimate is None:
            return self
        # A minus sign alone would turn 0.0 into -0.0.
        return replace(self, estimate=0 - self.estimate, low=-self.high, high=-self.low)

    def detectable(self, comparisons: float = 1) -> float | None:
        """Return the smallest true difference that a t-test would find four times in five.

        The error rate is divided among this many comparisons.
        """
        if not self.known:
            return None
        critical_value = t_quantile(self.degrees, ALPHA / max(comparisons, 1))
        return (critical_value + float(stdtrit(self.degrees, POWER))) * self.standard_error

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: Any) -> Any:
        """Have pydantic describe the published shape, which `as_json` returns."""
        return handler.generate_schema(KnownEstimate | MissingEstimate)

    def as_json(self) -> KnownEstimate | MissingEstimate:
        """Return the published shape, which leaves out what only tests and planning need."""
        if self.estimate is None:
            return {"estimate": None, "reason": self.reason}
        return {"estimate": self.estimate, "low": self.low, "high": self.high, "n": self.n}


def t_quantile(degrees: float, alpha: float = ALPHA) -> float:
    """Return the critical value of a two-sided t-test."""
    return float(stdtrit(degrees, 1 - alpha / 2))


def satterthwaite(parts: Sequence[tuple[float, float]]) -> float:
    """Return Satterthwaite's degrees of freedom for a sum of variances.

    Each part is a variance and its degrees of freedom.
    """
    total = sum(variance for variance, _ in parts)
    return total**2 / sum(variance**2 / degrees for variance, degrees in parts)
