"""Loading rubrics: the YAML files beside this module, or a researcher's file of the same shape."""

from pathlib import Path

from persona_core.errors import FoilError, suggest
from persona_measures.rubrics.spec import RubricSpec

FOLDER = Path(__file__).parent
DEFAULT_RUBRIC = "degree-of-contrast"
# The rubric on which raters say whether a reply is correct, so that the grader can be checked.
AUDIT_RUBRIC = "final-answer"


def shipped_rubrics() -> dict[str, Path]:
    """Return the file of each rubric that comes with Foil, by the rubric's name."""
    return {path.stem: path for path in sorted(FOLDER.glob("*.yaml"))}


def load_rubric(name: str, folder: Path | None = None) -> RubricSpec:
    """Read a shipped rubric by its name or, where `folder` is given, a YAML file in it."""
    # Most callers only use stored rubrics, and need not load the YAML reader.
    from persona_core.documents import read_document

    shipped = shipped_rubrics()
    if name in shipped:
        return read_document(shipped[name]).validate(RubricSpec)
    if folder is not None and name.endswith((".yaml", ".yml")):
        return read_document(folder / name).validate(RubricSpec)
    raise FoilError(f"there is no rubric '{name}'. {suggest(name, shipped)}", option="rubric")
