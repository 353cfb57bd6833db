"""The part of a study that is exported, and what the rows of all its tables need looked up."""

from collections import namedtuple
from collections.abc import Iterator
from typing import Any, TypeVar

from django.db.models import QuerySet

from generation.models import Study, Trial
from persona_core.frames import rows_of

AnyQuerySet = TypeVar("AnyQuerySet", bound=QuerySet[Any])


class Selection:
    """A whole study, or the conditions of one of its groups."""

    def __init__(self, study: Study, group: str | None) -> None:
        self.study = study
        self.group = group
        self.group_by_condition = study.group_by_condition()
        self.levels_by_condition = dict(study.conditions.values_list("id", "levels"))
        self._clusters = study.clusters()

    def trials(self) -> QuerySet[Trial]:
        """Return the selected trials of the current revision, in the order of their ids."""
        return self._narrowed(Trial.objects.current(self.study), "condition")

    def items(self, items: AnyQuerySet) -> AnyQuerySet:
        """Keep the selected items, and put them in the order of their ids."""
        return self._narrowed(items, "first__condition")

    def about_items(self, rows: AnyQuerySet) -> AnyQuerySet:
        """Keep the rows whose `item` is selected, and put them in the order of their ids."""
        # Found by id, they come in order. Found otherwise, SQLite may sort them all in memory.
        by_id: AnyQuerySet = rows.model.objects.filter(pk__in=rows.values("pk"))
        return self._narrowed(by_id, "item__first__condition")

    def cluster_of(self, question_key: str) -> str:
        """Return the key of a question's cluster, a set of like questions that count as one."""
        return self._clusters.get(question_key, question_key)

    def _narrowed(self, rows: AnyQuerySet, condition_field: str) -> AnyQuerySet:
        """Keep the rows whose condition is in the group, if there is one, and order them."""
        if self.group is not None:
            conditions = [
                condition_id
                for condition_id, group in self.group_by_condition.items()
                if group == self.group
            ]
            rows = rows.filter(**{f"{condition_field}__in": conditions})
        return rows.order_by("id")


def named_rows(rows: QuerySet[Any], **fields: str) -> Iterator[Any]:
    """Stream some fields of each row, as attributes that are named by the keywords.

    The values are as the database gives them: JSON is text, and a truth value may be 0 or 1.
    """
    row_type = namedtuple("row_type", fields)  # type: ignore[misc]
    return map(row_type._make, rows_of(rows, *fields.values()))
