"""The record of how often a study's results were seen while its data grew."""

from collections.abc import Mapping

from django.db import transaction

from generation.models import Study
from persona_stats.looks import look_share

# By the kind of data and then by cell, how much there was at each look.
_Looks = dict[str, dict[str, list[int]]]


class StudyLooks:
    """Gives each kind of data its share of the error rate, and records that it was looked at.

    Each cell has a history of its own, so a new persona or model is no second look at the old ones.
    """

    def __init__(self, study: Study) -> None:
        self._studies = Study.objects.filter(pk=study.pk)
        self._looks: _Looks = self._studies.values_list("looks", flat=True).get()
        self._grown: dict[str, Mapping[str, int]] = {}

    def share(self, kind: str, sizes: Mapping[str, int]) -> float:
        """Return the share of the error rate for tests on one kind of data, given each cell's size.

        It is the least that any cell has left. To see the same data again is no new look.
        """
        if _add_look(self._looks, kind, sizes):
            self._grown[kind] = sizes
        histories = set(map(tuple, self._looks.get(kind, {}).values()))
        return min(map(look_share, histories or [()]))

    def record(self) -> None:
        """Store the look at each kind of data that has grown since the last one."""
        if not self._grown:
            return
        with transaction.atomic():
            looks = self._studies.select_for_update().values_list("looks", flat=True).first() or {}
            for kind, sizes in self._grown.items():
                _add_look(looks, kind, sizes)
            self._studies.update(looks=looks)


def _add_look(looks: _Looks, kind: str, sizes: Mapping[str, int]) -> bool:
    """Add each size to its cell's history if the cell has grown, and tell whether any has."""
    has_grown = False
    for cell, size in sizes.items():
        if size > max(looks.get(kind, {}).get(cell, []), default=0):
            looks.setdefault(kind, {}).setdefault(cell, []).append(size)
            has_grown = True
    return has_grown
