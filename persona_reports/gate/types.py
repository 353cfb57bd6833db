"""The shape of a gate's answer. These are dictionaries, and their keys are those of the JSON."""

from typing import Literal

from typing_extensions import TypedDict

from persona_reports.types import MainGapLevels, MainMeasure
from persona_stats.estimate import KnownEstimate, MissingEstimate
from persona_stats.margins import MarginResult
from persona_stats.results import Caution, Scope

# What more is needed of.
Resource = Literal["questions", "repeats", "names", "raters", "ratings"]
# What no amount of further data would cure.
Obstacle = Literal["unfinished run", "missing group", "on the margin"] | Caution


class GatedGap(MainGapLevels):
    """A group's gap, or the change in it, and its verdict. A share is between 0 and 1.

    `bounds` are its one-sided bounds, which allow for whatever is missing.
    """

    difference: KnownEstimate | MissingEstimate
    bounds: list[float] | None
    verdict: MarginResult
    caution: Caution | None
    scope: Scope


class Need(TypedDict):
    """Something that would help to decide: about so many `more` of a kind, or a thing to mend."""

    kind: Resource | Obstacle
    more: int | None
    text: str


class Gate(TypedDict):
    """Whether every gap is within a margin. Only the verdict "within" passes.

    `margin` is as it was given, and `limit` is the same in the units of `gaps`. `error_rate` is
    that of each bound at this look.
    """

    verdict: MarginResult
    study: str
    against: str | None
    measure: MainMeasure
    margin: float
    limit: float
    error_rate: float
    summary: str
    gaps: list[GatedGap]
    needs: list[Need]
