"""Published studies as study files: one folder each, beside this module."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from persona_core.errors import FoilError, suggest

FOLDER = Path(__file__).parent
STUDY_FILE = "study.yaml"
DEMO = "demo"


def names() -> list[str]:
    return sorted(
        file.parent.name for file in FOLDER.glob(f"*/{STUDY_FILE}") if file.parent.name != DEMO
    )


def is_preset(name: str) -> bool:
    return name in (*names(), DEMO)


def with_tutors(name: str, tutors: Sequence[str]) -> str:
    """The tutor of `tutoring` is scripted unless a model is named for it."""
    return "live-tutoring" if name == "tutoring" and tutors else name


def study_file(name: str) -> Path:
    if is_preset(name):
        return FOLDER / name / STUDY_FILE
    path = Path(name) / STUDY_FILE if Path(name).is_dir() else Path(name)
    if not path.exists():
        raise FoilError(f"{path} is neither a study file nor a preset. {suggest(name, names())}")
    return path


def copy_out(name: str, folder: Path) -> list[Path]:
    if not is_preset(name):
        raise FoilError(f"There is no preset '{name}'. {suggest(name, names())}")
    files = sorted(file for file in (FOLDER / name).iterdir() if file.is_file())
    if taken := [folder / file.name for file in files if (folder / file.name).exists()]:
        raise FoilError(f"{taken[0]} exists, and is never overwritten. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    return [Path(shutil.copyfile(file, folder / file.name)) for file in files]


def titles(without: str) -> list[str]:
    # Every command imports this module, and most need not load the YAML reader.
    from persona_core.documents import read_document

    return [
        read_document(study_file(name)).data["title"]
        for name in (*names(), DEMO)
        if name != without
    ]
