"""Re-exports the modules of operations that `foil` calls, and connects to the database.

They import Django's models, so this module is loaded late, through `foil._setup.operations`. An
operation's first argument is an actor, which says who is asking. Here that is always `PYTHON`.
"""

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
    """Create or upgrade the database if need be, and return the actor for a Python program.

    Planning needs no database, so it uses `PYTHON` directly.
    """
    ready_once()
    return PYTHON


def connect_to_study(name: str) -> tuple[Actor, Study]:
    """Connect, and return the actor and the study of this name, as an operation takes them."""
    return connect(), open_study(PYTHON, name)
