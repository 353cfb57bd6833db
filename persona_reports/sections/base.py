"""What a part of the report must do. Each part is a module that has these functions."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from persona_reports.claims.statements import Statement
from persona_reports.data.study import StoredStudyData
from persona_reports.exports.manifest_types import Manifest
from persona_reports.group_view import GroupView
from persona_reports.naming import Names
from persona_reports.paragraphs import Paragraph
from persona_reports.sheets import Sheet
from persona_reports.tables import Tables

T = TypeVar("T")


class Context(NamedTuple):
    """What a section is presented with. `group` is set in the report on one group."""

    names: Names
    manifest: Manifest
    group: str | None


class Presented(NamedTuple):
    """What a section adds to a report. `fields` are its keys in the report's JSON."""

    fields: Mapping[str, Any]
    statements: Sequence[Statement] = ()
    warnings: Sequence[str] = ()
    methods: Sequence[Paragraph] = ()


class Section(Protocol[T]):
    """One part of a report, whose results have the type T."""

    def weight(self, data: StoredStudyData) -> float:
        """Return its claim on the report's error rate. It is 0 if it will state no finding."""

    def compute(self, data: StoredStudyData, share: float) -> T:
        """Work out its results, with this share of the report's error rate."""

    def for_group(self, result: T, view: GroupView) -> T:
        """Leave out what is about other groups. No figure may change."""

    def present(self, result: T, context: Context) -> Presented:
        """Return its figures, its claims as sentences, its warnings and its methods."""

    def sheets(self, tables: Tables) -> list[Sheet]:
        """Return its tables and charts, which are made from the finished report."""
