"""A judge's errors in each group, as the rows of a table."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from persona_stats.estimate import Estimate
from persona_stats.results import GroupErrors


class ErrorInGroup(NamedTuple):
    """How far a judge is from the people in one group, and on one label if there are labels."""

    group: str
    label: str | None
    error: Estimate
    # It differs from the judge's error in the other groups.
    is_flagged: bool


def errors_in_groups(errors: GroupErrors) -> Iterator[ErrorInGroup]:
    """Yield a judge's error in each group, label by label if the criterion has labels."""
    has_labels = "labels" in errors
    flagged = {
        (row["group"], row.get("label") if has_labels else None) for row in errors["flagged"]
    }
    unlabelled = {None: errors["groups"]}
    errors_by_label: Mapping[Any, dict[str, Estimate]] = errors.get("labels") or unlabelled
    for label, error_by_group in errors_by_label.items():
        for group, error in error_by_group.items():
            yield ErrorInGroup(group, label, error, is_flagged=(group, label) in flagged)
