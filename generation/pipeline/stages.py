"""Changing a study all at once, when the change is too large for one transaction.

SQLite has one writer at a time, so one long transaction would hold up every rater. A change is
staged in short ones instead: its rows bear the id of a `Stage` row, and are hidden while that
exists. Deleting the stage publishes them with one write. If the process is killed before that, the
study is as it was, and its next change sweeps (deletes) the staged rows.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

from django.apps import apps
from django.db import DatabaseError, InterfaceError, connection, transaction
from django.db.models import Max

from generation.models import Study
from generation.models.stages import Stage, Sweepable, writing_to
from persona_core import database
from persona_core.errors import FoilError
from persona_core.locks import LockIsHeld, exclusively

_ALREADY_SWEPT = "Nothing was stored: this work was taken for dead, and cleared away. Do it again."
# Locks a stage's row until the transaction ends, so that no sweep can begin meanwhile.
_KEEP_FROM_SWEEPS = (
    f"SELECT 1 FROM {Stage._meta.db_table} WHERE id = %s AND NOT abandoned FOR SHARE"
)


class StudyIsBusy(FoilError):
    """Another large change to the study is under way."""

    code = "study_is_busy"


class Change:
    """One staged change to a study."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.is_published = False
        self.is_discarded = False
        self._is_publishing = False
        self._last_writes: list[Callable[[], object]] = []

    def on_publish(self, write: Callable[[], object]) -> None:
        """Put off a write to rows that others can already see until the change is published."""
        if self._is_publishing:
            write()
        else:
            self._last_writes.append(write)

    def discard(self) -> None:
        """Have the change swept instead of published, as for a dry run."""
        self.is_discarded = True

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """Publish the change, in one transaction with whatever the block writes."""
        with database.brief_transaction(for_a_rater=False):
            deleted, _ = Stage.objects.filter(pk=self.stage.pk, abandoned=False).delete()
            if not deleted:
                raise FoilError(_ALREADY_SWEPT)
            self._is_publishing = True
            for write in self._last_writes:
                write()
            yield
        self.is_published = True

    def guard_inserts(self, execute: Callable[..., Any], sql: str, *details: Any) -> Any:
        """Run an SQL statement, but refuse an insert once the stage is being swept.

        A PostgreSQL lock goes with its connection, so a process can lose its turn and live on.
        With the stage gone, nothing would hide its rows.
        """
        if self._is_publishing or connection.vendor != "postgresql" or not sql.startswith("INSERT"):
            return execute(sql, *details)
        with transaction.atomic(savepoint=False), connection.cursor() as cursor:
            cursor.execute(_KEEP_FROM_SWEEPS, [self.stage.pk])
            if not cursor.rowcount:
                raise FoilError(_ALREADY_SWEPT)
            return execute(sql, *details)


_open_change: ContextVar[Change | None] = ContextVar("open_change", default=None)


@contextmanager
def staged(study: Study | str, *, wait: bool = True) -> Iterator[Change]:
    """Stage the block's new rows, and publish them at its end unless the block has done so.

    A study that may not exist yet is given by its name. A study has one change at a time: this
    waits for its turn or, with `wait` off, raises StudyIsBusy. A block inside another is part of
    the outer one's change.
    """
    outer_change = _open_change.get()
    if outer_change is not None:
        yield outer_change
        return

    name = study if isinstance(study, str) else study.name
    with _change_lock(name, wait=wait):
        _sweep_all_of(name)
        if isinstance(study, Study):
            _reload(study)
        with _new_change(name) as change:
            yield change


def sweep_abandoned_stages() -> None:
    """Remove what killed processes have staged. A change still being made is left alone."""
    for name in set(Stage.objects.values_list("study_name", flat=True)):
        with suppress(StudyIsBusy), _change_lock(name, wait=False):
            _sweep_all_of(name)


@contextmanager
def _change_lock(name: str, *, wait: bool) -> Iterator[None]:
    """Hold the lock that lets one process at a time change the study of this name."""
    try:
        with exclusively(f"change {name}", wait=wait):
            yield
    except LockIsHeld:
        raise StudyIsBusy(
            f"Nothing was changed: an import, a draw or an edit of '{name}' is under way. "
            "Try again when it has ended."
        ) from None


def _reload(study: Study) -> None:
    """Read a study again, since it may have changed while this process waited for its turn.

    Raises FoilError if it has been deleted.
    """
    if not Study.objects.filter(pk=study.pk, name=study.name).exists():
        raise FoilError(f"Nothing was changed: the study '{study.name}' has been deleted.")
    study.refresh_from_db()


@contextmanager
def _new_change(name: str) -> Iterator[Change]:
    """Open a stage for the block's new rows. At the end it is published, or else swept."""
    last_ids = {model._meta.label: _last_id(model) for model in _sweepable_models()}
    stage = Stage.objects.create(id=secrets.randbits(62) + 1, study_name=name, last_ids=last_ids)
    change = Change(stage)
    change_token = _open_change.set(change)
    stage_token = writing_to.set(stage.pk)
    try:
        with connection.execute_wrapper(change.guard_inserts):
            yield change
        if not change.is_published and not change.is_discarded:
            with change.publishing():
                pass
    finally:
        writing_to.reset(stage_token)
        _open_change.reset(change_token)
        # If the database is out of reach, the rows stay hidden until a later sweep.
        with suppress(DatabaseError, InterfaceError):
            _sweep(stage)


def _sweep_all_of(name: str) -> None:
    for stage in Stage.objects.filter(study_name=name):
        _sweep(stage)


def _sweep(stage: Stage) -> None:
    """Delete an unpublished stage's rows, and only then the stage that hides them."""
    if not Stage.objects.filter(pk=stage.pk).update(abandoned=True):
        return
    for model in _sweepable_models():
        rows = model._base_manager.filter(
            id__gt=stage.last_ids.get(model._meta.label, 0), stage=stage.pk
        )
        ids = list(rows.values_list("id", flat=True))
        database.in_short_transactions(
            ids, partial(_delete, model), "Clearing away an unfinished change"
        )
    Stage.objects.filter(pk=stage.pk).delete()


def _delete(model: Any, ids: Any) -> None:
    model._base_manager.filter(id__in=ids).only("id").delete()


def _last_id(model: Any) -> int:
    return model._base_manager.aggregate(last=Max("id"))["last"] or 0


def _sweepable_models() -> list[Any]:
    """Return the models that can be staged, each before those that it refers to."""
    models = [model for model in apps.get_models() if issubclass(model, Sweepable)]
    order = TopologicalSorter[Any]()
    for model in models:
        order.add(model)
        for field in model._meta.concrete_fields:
            if field.related_model in models and field.related_model is not model:
                order.add(field.related_model, model)
    return list(order.static_order())
