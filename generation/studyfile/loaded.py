"""A study file together with its questions and conditions."""

from dataclasses import dataclass

from generation.studyfile.questions import QuestionSet
from generation.studyfile.recipes import Recipe
from generation.studyfile.spec import StudySpec


@dataclass(frozen=True)
class LoadedStudy:
    """A study whose questions have been read, and whose factors have been expanded."""

    spec: StudySpec
    questions: QuestionSet
    # Each condition's level of every factor, with its recipe.
    conditions: list[tuple[dict[str, str], Recipe]]

    @property
    def trials(self) -> int:
        """The number of trials in the whole study."""
        return len(self.conditions) * len(self.questions.rows) * self.spec.repeats
