"""The operations, which can be imported only once Django has started."""

from generation.models import Study
from persona_reports.sections.analyses import texts
from persona_site.installation.upgrades import ready_once
from persona_site.operations import (
    campaigns,
    exports,
    grading,
    imports,
    judging,
    results,
    stopping,
    studies,
)
from persona_site.operations.actors import PYTHON, Actor, open_study
from persona_site.running import following, progress

__all__ = [
    "PYTHON",
    "campaigns",
    "connect",
    "connect_to_study",
    "exports",
    "following",
    "grading",
    "imports",
    "judging",
    "progress",
    "results",
    "stopping",
    "studies",
    "texts",
]


def connect() -> Actor:
    """Make the database ready, and return the actor that stands for a Python program.

    Planning needs no database, so it uses `PYTHON` directly.
    """
    ready_once()
    return PYTHON


def connect_to_study(name: str) -> tuple[Actor, Study]:
    """Return the first two arguments of an operation on the stored study of this name."""
    return connect(), open_study(PYTHON, name)
