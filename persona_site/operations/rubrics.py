"""Which rubric a name means."""

from pathlib import Path

from generation.models import Study
from judges.scoring.panel import rubrics_in_use
from persona_measures.rubrics import load_rubric
from persona_measures.rubrics.spec import RubricSpec
from persona_site.operations.actors import Actor


def find_rubric(actor: Actor, study: Study | None, name: str, folder: Path = Path()) -> RubricSpec:
    """Return the rubric of this name: one that the study uses, a shipped one, or a file's.

    One that the study uses keeps its stored text. Only someone at the machine can name a file.
    """
    if study:
        for rubric in rubrics_in_use(study, store=False):
            if name in (rubric.spec.name, rubric.key):
                return rubric.spec
    return load_rubric(name, None if actor.on_site else folder)
