"""Telling from a file's scores which scale they are on, where no rubric says.

A `Measurement` tells the statistics what scores mean: their range and step, or their categories.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from persona_core.errors import FoilError
from persona_core.tables.rows import MAX_LABELS, RatingRow
from persona_measures.scales.labels import Labels
from persona_measures.scales.ordinal import Ordinal
from persona_measures.scales.preference import PREFERENCES, Preference

if TYPE_CHECKING:
    from persona_stats.estimate import Floats
    from persona_stats.measurement import Measurement

# The words for a loss, a tie and a win.
_PREFERENCE_WORDS = (PREFERENCES, ("b", "tie", "a"), ("model_b", "tie", "model_a"))


def numbers_between(lowest: float, highest: float, step: float = 1) -> Measurement:
    """Describe scores that are numbers. A step of zero stands for a continuous scale."""
    from persona_stats.measurement import Measurement

    return Measurement(Ordinal.kind, lowest, highest, step)


def measurement_of_numbers(scores: Floats, bounds: tuple[float, float] | None) -> Measurement:
    """Find the step of people's scores and, unless `bounds` gives them, the scale's ends."""
    import numpy as np

    if not len(scores):
        return numbers_between(*(bounds or (-math.inf, math.inf)))
    # The step is 1 or a half if every score is a multiple of that, and otherwise 0: continuous.
    steps = (step for step in (1, 0.5) if np.allclose(scores / step, np.round(scores / step)))
    lowest, highest = bounds or (float(scores.min()), float(scores.max()))
    return numbers_between(lowest, highest, next(steps, 0))


def measurement_of_words(words: Iterable[str], file_name: str) -> Measurement:
    """Describe scores that are words: as a preference if they name sides, and otherwise as labels.

    Labels are put in order with "yes" or "true" first, and then from the commonest down.
    """
    counts = Counter(words)
    # Where a word is spelt in several ways, the commonest spelling is kept.
    spellings = {word.casefold(): word for word, _ in reversed(counts.most_common())}
    # Without a tie, "a" and "b" may be any two labels.
    could_be_labels = "tie" not in spellings and spellings.keys() <= {"a", "b"}
    for preference in _PREFERENCE_WORDS:
        if spellings.keys() <= set(preference) and not could_be_labels:
            return Preference.measurement_of([spellings.get(word, word) for word in preference])
    if len(spellings) > MAX_LABELS:
        raise FoilError(
            f"{file_name} has {len(spellings):,} different words as scores, past the limit of "
            f"{MAX_LABELS} labels."
        )

    def rank(word: str) -> tuple[bool, int, str]:
        return word not in ("yes", "true"), -counts[spellings[word]], word

    return Labels.measurement_of([spellings[word] for word in sorted(spellings, key=rank)])


def infer_scale_keys(rows: Sequence[RatingRow], file_name: str) -> dict[str, Any]:
    """Make up a scale that fits one criterion's ratings, and return its keys for a rubric file.

    Words become labels, and numbers a scale from the lowest to the highest.
    """
    words = [row.word for row in rows if row.word]
    if words:
        return {Labels.key: list(measurement_of_words(words, file_name).categories)}
    lowest = math.floor(min(row.score for row in rows))
    highest = math.ceil(max(row.score for row in rows))
    return {
        Ordinal.key: {
            lowest: {"label": "Lowest", "text": "The lowest score given."},
            highest: {"label": "Highest", "text": "The highest score given."},
        }
    }
