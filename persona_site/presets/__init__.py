"""Published studies as study files: one folder each, beside this module."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from persona_core.errors import FoilError, suggest

FOLDER = Path(__file__).parent
STUDY_FILE = "study.yaml"
DEMO = "demo"


def names() -> list[str]:
    """Return the names of the presets that are offered, which leaves out the demo."""
    folders = [file.parent.name for file in FOLDER.glob(f"*/{STUDY_FILE}")]
    return sorted(name for name in folders if name != DEMO)


def is_preset(name: str) -> bool:
    """Tell whether there is a preset of this name. The demo is one."""
    return name in (*names(), DEMO)


def with_tutors(name: str, tutors: Sequence[str]) -> str:
    """Return the preset to use: the tutor of `tutoring` is scripted unless a model is named."""
    return "live-tutoring" if name == "tutoring" and tutors else name


def study_file(name: str) -> Path:
    """Return the study file that a name means: a preset's, a folder's, or the file itself."""
    if is_preset(name):
        return FOLDER / name / STUDY_FILE
    path = Path(name) / STUDY_FILE if Path(name).is_dir() else Path(name)
    if not path.exists():
        raise FoilError(f"{path} is neither a study file nor a preset. {suggest(name, names())}")
    return path


def copy_out(name: str, folder: Path) -> list[Path]:
    """Copy a preset's files into a folder, overwriting nothing, and return the copies."""
    if not is_preset(name):
        raise FoilError(f"There is no preset '{name}'. {suggest(name, names())}")
    files = sorted(file for file in (FOLDER / name).iterdir() if file.is_file())
    for file in files:
        copy = folder / file.name
        if copy.exists():
            raise FoilError(f"{copy} exists, and is never overwritten. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    return [Path(shutil.copyfile(file, folder / file.name)) for file in files]


def titles(without: str) -> list[str]:
    """Return the titles of all the presets but one."""
    # Every command imports this module, and most need not load the YAML reader.
    from persona_core.documents import read_document

    return [
        read_document(study_file(name)).data["title"]
        for name in (*names(), DEMO)
        if name != without
    ]
