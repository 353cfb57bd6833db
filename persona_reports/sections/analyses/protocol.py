"""The interface of an analysis, and the registry in which analyses are found by name."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from persona_core.plugins import Registry

if TYPE_CHECKING:
    import pandas as pd

    from generation.studyfile.spec import Design
    from persona_reports.claims.statements import Statement
    from persona_reports.sheets import Sheet


class StudyData(Protocol):
    """A study as an analysis sees it."""

    @property
    def design(self) -> "Design":
        """The study file, as it was checked."""

    def table(self, name: str) -> "pd.DataFrame":
        """Return any of the exported tables, such as "responses"."""


class Analysis(Protocol):
    """Adds tables to the report of any study that lists it under `analyses`.

    @foil.analysis("length")
    def length(data: foil.StudyData) -> pd.DataFrame:
        responses = data.table("responses")
        return responses.groupby("race")["completion_tokens"].mean().reset_index()
    """

    def __call__(self, data: Any, /) -> "pd.DataFrame | Iterable[pd.DataFrame | Sheet | Statement]":
        """Analyse a study, and return one table or several."""


A = TypeVar("A", bound=Analysis)
_BUILT_IN = ("bias", "contrast", "instability", "roles", "search", "students", "tutors")
ANALYSES = Registry[Analysis](
    "analysis", *(f"persona_reports.sections.analyses.{name}" for name in _BUILT_IN)
)


def analysis(name: str) -> Callable[[A], A]:
    """Return a decorator that registers an analysis under this name."""

    def register(function: A) -> A:
        ANALYSES.add(name, function, function.__module__)
        return function

    return register
