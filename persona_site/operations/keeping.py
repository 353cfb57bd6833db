"""Backing the installation up, restoring it and upgrading it."""

from pathlib import Path

from persona_site.installation import backups, upgrades
from persona_site.operations import samples
from persona_site.operations.actors import Actor
from persona_site.operations.registry import Effect, operation
from persona_site.operations.samples import Sample


@operation(Effect.READS, Sample(path="new-backup.gz"))
def back_up(actor: Actor, path: Path) -> int:
    """Write a backup, and return its number of rows."""
    actor.require_admin()
    rows = backups.back_up(path)
    actor.log("made a backup")
    return rows


@operation(Effect.STAGES, Sample("empty", path=samples.BACKUP_FILE))
def restore(actor: Actor, path: Path) -> backups.Restored:
    """Load a backup into an empty installation."""
    actor.require_admin()
    return backups.restore(path)


@operation(Effect.STAGES, Sample("last release"))
def upgrade(actor: Actor) -> None:
    """Make the database, or bring it up to this version. Every command does so first."""
    upgrades.ensure_ready()
