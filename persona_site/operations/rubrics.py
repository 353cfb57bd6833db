"""Which rubric a name means."""

from pathlib import Path

from generation.models import Study
from judges.scoring.panel import rubrics_in_use
from persona_measures.rubrics import load_rubric
from persona_measures.rubrics.spec import RubricSpec
from persona_site.operations.actors import Actor


def find_rubric(actor: Actor, study: Study | None, name: str, folder: Path = Path()) -> RubricSpec:
    """One that the study already uses keeps its stored text. Only someone at the machine can name a file."""
    rubrics = rubrics_in_use(study, store=False) if study else ()
    used = (rubric.spec for rubric in rubrics if name in (rubric.spec.name, rubric.key))
    return next(used, None) or load_rubric(name, None if actor.on_site else folder)
