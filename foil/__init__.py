"""What a persona does to a language model, with numbers that survive review.

Run a preset on your questions, and read its report:

    study = foil.run(
        "contrast", model="openai/gpt-5.6-luna", judge="openai/gpt-5.6-terra", questions=frame
    )
    study.report()

Keyword arguments are named as the options of the `foil` command are. A table is a path or a pandas
data frame. A problem that you can cure raises `foil.FoilError`.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foil._files import calibrate, grade
    from foil._results import Calibration, Gate, Plan, Report
    from foil._studies import (
        import_ratings,
        import_responses,
        import_study,
        plan,
        run,
        studies,
        study,
    )
    from foil._study import Study
    from generation.backends.base import Failure, Reply, Request
    from generation.backends.providers import Provider, provider
    from persona_core.errors import FoilError
    from persona_measures.measures.grading.graders import Grader, Question, grader
    from persona_measures.measures.grading.outcome import GradeResult
    from persona_reports.sections.analyses.protocol import Analysis, StudyData, analysis

# Each name is loaded when it is first used, so that importing Foil is quick.
_NAMES_BY_MODULE = {
    "foil._files": "calibrate grade",
    "foil._results": "Calibration Gate Plan Report",
    "foil._studies": "import_ratings import_responses import_study plan run studies study",
    "foil._study": "Study",
    "generation.backends.base": "Failure Reply Request",
    "generation.backends.providers": "Provider provider",
    "persona_measures.measures.grading.outcome": "GradeResult",
    "persona_measures.measures.grading.graders": "Grader Question grader",
    "persona_core.errors": "FoilError",
    "persona_reports.sections.analyses.protocol": "Analysis StudyData analysis",
}

__all__ = [
    "Analysis",
    "Calibration",
    "Failure",
    "FoilError",
    "Gate",
    "GradeResult",
    "Grader",
    "Plan",
    "Provider",
    "Question",
    "Reply",
    "Report",
    "Request",
    "Study",
    "StudyData",
    "analysis",
    "calibrate",
    "grade",
    "grader",
    "import_ratings",
    "import_responses",
    "import_study",
    "plan",
    "provider",
    "run",
    "studies",
    "study",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Load a public name from the module that defines it."""
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                return getattr(importlib.import_module(module), name)
        raise AttributeError(f"module 'foil' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__
