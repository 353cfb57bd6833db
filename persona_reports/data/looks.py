"""The record of how often a study's results were seen while its data grew."""

from django.db import transaction

from generation.models import Study
from persona_stats.looks import look_share


class StudyLooks:
    """Gives each kind of data its share of the error rate, and records that it was looked at."""

    def __init__(self, study: Study) -> None:
        self._studies = Study.objects.filter(pk=study.pk)
        self._earlier: dict[str, list[int]] = self._studies.values_list("looks", flat=True).get()
        self._grown: dict[str, int] = {}

    def share(self, kind: str, size: int) -> float:
        """Return the share of the error rate for tests on this much data of one kind.

        To see the same data again is no new look.
        """
        sizes = self._earlier.get(kind, [])
        if size > max(sizes, default=0):
            self._grown[kind] = size
            sizes = [*sizes, size]
        return look_share(sizes)

    def record(self) -> None:
        """Store the look at each kind of data that has grown since the last one."""
        if not self._grown:
            return
        with transaction.atomic():
            looks = self._studies.select_for_update().values_list("looks", flat=True).first() or {}
            for kind, size in self._grown.items():
                sizes = looks.setdefault(kind, [])
                if size > max(sizes, default=0):
                    sizes.append(size)
            self._studies.update(looks=looks)
