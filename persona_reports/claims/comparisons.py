"""What sentences and tables alike need to know about a row that compares two levels.

Such a row has a `factor`, a `level` and the `reference` level. Their difference is a gap.
"""

from collections.abc import Mapping
from typing import Any

from generation.studyfile.spec import MODEL_FACTOR
from persona_reports.naming import Names
from persona_reports.types import AccuracyFigures, PooledGap


def overall_gaps(report: AccuracyFigures) -> list[PooledGap]:
    """Return the gaps in accuracy that pool every other factor, or every one but the model."""
    return [gap for gap in report["pooled_gaps"] if gap["within"].keys() <= {MODEL_FACTOR}]


def side_phrases(names: Names, comparison: Mapping[str, Any]) -> tuple[str, str]:
    """Word a comparison's level and its reference, such as "the weak student"."""
    factor = comparison["factor"]
    return names.phrase(factor, comparison["level"]), names.phrase(factor, comparison["reference"])


def sides_with_prepositions(names: Names, comparison: Mapping[str, Any]) -> tuple[str, str]:
    """Word a comparison's level and its reference, such as "for the weak student"."""
    factor = comparison["factor"]
    level = names.with_preposition(factor, comparison["level"])
    reference = names.with_preposition(factor, comparison["reference"])
    return level, reference
