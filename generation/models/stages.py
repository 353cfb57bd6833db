"""Rows that are written in many short transactions, and stay unseen until they are published.

A stage is one such change. A staged row holds the id of its stage, and is hidden for as long as
that stage's row exists. Publishing deletes the stage's row, and sweeping deletes the staged rows
of a change that was never finished. `generation.pipeline.stages` does both.
"""

from contextvars import ContextVar
from typing import Any, ClassVar, Self, TypeVar

from django.db import migrations, models

M = TypeVar("M", bound=models.Model)


class Stage(models.Model):
    """A change to a study that has been begun, and not yet published."""

    # It is random, because published rows keep it and a sequence could repeat after a restore.
    id = models.BigIntegerField(primary_key=True)
    study_name = models.TextField(db_index=True)
    # By model, the last id from before the stage. A sweep starts there.
    last_ids = models.JSONField(default=dict)
    # Once a sweep has begun, the stage can no longer be published.
    abandoned = models.BooleanField(default=False)


# The id of the stage that the running code writes to, and whose rows it therefore sees.
writing_to: ContextVar[int | None] = ContextVar("writing_to", default=None)


def current_stage() -> int | None:
    """Return the id of the stage that the running code writes to, if any."""
    return writing_to.get()


def is_visible_sql(column: str) -> str:
    """Return the SQL condition under which a row with this `stage` column may be seen."""
    hidden_stages = f"SELECT id FROM {Stage._meta.db_table} WHERE id <> {current_stage() or 0:d}"
    return f"({column} IS NULL OR {column} NOT IN ({hidden_stages}))"


class _IsVisible(models.Func):
    """The condition of `is_visible_sql`, as an expression for a query."""

    output_field = models.BooleanField()

    def as_sql(
        self, compiler: Any, connection: Any, *args: Any, **kwargs: Any
    ) -> tuple[str, tuple[()]]:
        column, _ = compiler.compile(self.source_expressions[0])
        return is_visible_sql(column), ()


class VisibleRows(models.Manager[M]):
    """A manager that leaves out the rows of any stage but the current one."""

    def get_queryset(self) -> models.QuerySet[M]:
        """Return the rows that may be seen."""
        return super().get_queryset().filter(_IsVisible("stage"))


class Sweepable(models.Model):
    """A row that goes when its stage is swept. To be hidden too, its model needs `VisibleRows`."""

    stage = models.BigIntegerField(null=True, default=current_stage)

    class Meta:
        abstract = True


class Staged(Sweepable):
    """A row that is hidden until its stage is published."""

    objects: ClassVar[models.Manager[Self]] = VisibleRows()

    class Meta:
        abstract = True


def add_stage_column(model_name: str) -> migrations.SeparateDatabaseAndState:
    """Return the migration step that makes a model sweepable.

    Migrations use it, so what it does must not change.
    """
    return migrations.SeparateDatabaseAndState(
        # With a default, SQLite would copy the whole table.
        database_operations=[
            migrations.AddField(model_name, "stage", models.BigIntegerField(null=True))
        ],
        state_operations=[
            migrations.AddField(
                model_name, "stage", models.BigIntegerField(null=True, default=current_stage)
            )
        ],
    )
