"""A figure with its 95% interval, or the reason why there is none."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit
from typing_extensions import TypedDict

Floats = NDArray[np.floating[Any]]
Codes = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

ALPHA = 0.05
# A detectable gap is found about four times in five.
POWER = 0.82


class KnownEstimate(TypedDict):
    """A figure with its 95% interval, and how many observations it rests on."""

    estimate: float
    low: float
    high: float
    n: int


class MissingEstimate(TypedDict):
    estimate: None
    reason: str


@dataclass(frozen=True)
class Estimate:
    estimate: float | None
    low: float = 0.0
    high: float = 0.0
    n: int = 0
    reason: str = ""
    # For tests against zero and for planning; not part of the published shape.
    standard_error: float = 0.0
    degrees: float = 0.0
    p: float | None = None

    @classmethod
    def missing(cls, reason: str) -> Self:
        return cls(None, reason=reason)

    @classmethod
    def from_t(cls, value: float, standard_error: float, degrees: float, n: int) -> Self:
        margin = t_quantile(degrees) * standard_error
        p = 2 * stdtr(degrees, -abs(value) / standard_error) if standard_error else float(not value)
        bounds = float(value - margin), float(value + margin)
        return cls(
            float(value), *bounds, int(n), "", float(standard_error), float(degrees), float(p)
        )

    @property
    def known(self) -> bool:
        return self.estimate is not None

    @property
    def excludes_zero(self) -> bool:
        return self.known and (self.low > 0 or self.high < 0)

    def negated(self) -> Self:
        return (
            self
            if self.estimate is None
            else replace(self, estimate=0 - self.estimate, low=-self.high, high=-self.low)
        )

    def detectable(self, comparisons: float = 1) -> float | None:
        """The smallest true difference that would be found four times in five."""
        if not self.known:
            return None
        return (
            t_quantile(self.degrees, ALPHA / max(comparisons, 1))
            + float(stdtrit(self.degrees, POWER))
        ) * self.standard_error

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: Any) -> Any:
        """A schema describes the published shape."""
        return handler.generate_schema(KnownEstimate | MissingEstimate)

    def as_json(self) -> KnownEstimate | MissingEstimate:
        if self.estimate is None:
            return {"estimate": None, "reason": self.reason}
        return {"estimate": self.estimate, "low": self.low, "high": self.high, "n": self.n}


def t_quantile(degrees: float, alpha: float = ALPHA) -> float:
    return float(stdtrit(degrees, 1 - alpha / 2))
