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
    "actor",
    "campaigns",
    "exports",
    "following",
    "grading",
    "imports",
    "judging",
    "on",
    "progress",
    "results",
    "stopping",
    "studies",
    "texts",
]


def actor() -> Actor:
    """With the database made ready, which planning does not need."""
    ready_once()
    return PYTHON


def on(name: str) -> tuple[Actor, Study]:
    return actor(), open_study(PYTHON, name)
