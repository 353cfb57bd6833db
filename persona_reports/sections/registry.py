"""The parts of a report, and how they share its chance of a false finding."""

from typing import Any

from generation.studyfile.spec import Design
from persona_reports.data.study import StoredStudyData
from persona_reports.sections import changes, design, replies, words
from persona_reports.sections.accuracy import section as accuracy
from persona_reports.sections.analyses import section as analyses
from persona_reports.sections.base import Section
from persona_reports.sections.ratings import section as ratings

# In the order in which their tables, warnings and methods are shown.
SECTIONS: dict[str, Section[Any]] = {
    "design": design,
    "changes": changes,
    "accuracy": accuracy,
    "ratings": ratings,
    "replies": replies,
    "words": words,
    "analyses": analyses,
}


def error_shares(data: StoredStudyData) -> dict[str, float]:
    """Divide the report's error rate among the sections, by their weights (Bonferroni).

    A section that states no finding spends none of it, so its tables are tested at the full rate.
    """
    weights = {name: section.weight(data) for name, section in SECTIONS.items()}
    total = sum(weights.values())
    return {name: weight / total if weight else 1.0 for name, weight in weights.items()}


def planned_share(planned: Design, *, graded: bool) -> float:
    """Return the share that accuracy, or one rubric, will have once every rubric is rated.

    `graded` says that the questions have right answers.
    """
    total: float = ratings.WEIGHT_PER_RUBRIC * max(len(planned.rubrics), not graded)
    # Open replies are compared in their length and words, and most studies have some refusals.
    total += accuracy.WEIGHT if graded else 2 * replies.WEIGHT_PER_MEASURE + words.WEIGHT
    total += analyses.planned_weight(planned, graded=graded, has_turns=bool(planned.turns))
    return accuracy.WEIGHT / total
