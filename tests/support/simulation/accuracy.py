"""Right and wrong answers whose truth is known, put through the report's own tests."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from persona_reports.data.outcomes import ENDINGS, CountedOutcomes
from persona_reports.sections.accuracy.figures import gap_tables
from persona_stats.looks import FIRST_LOOK_SHARE
from tests.support.simulation.campaigns import QUESTIONS
from tests.support.simulation.ratings import AFFECTED

ACCURACY = 0.7


@dataclass(frozen=True)
class Provider:
    """What happens to the affected group's calls."""

    gap: float = 0
    filtered: float = 0
    wrong_replies_failing: float = 0


def accuracy_gaps(fieldwork, provider, dice):
    conditions = np.repeat(list(fieldwork.levels), QUESTIONS)
    questions = np.tile(np.arange(QUESTIONS), len(fieldwork.levels))
    affected = np.repeat(
        [levels["race"] == AFFECTED for levels in fieldwork.levels.values()], QUESTIONS
    )
    chances = dice.beta(ACCURACY, 1 - ACCURACY, QUESTIONS)[questions] * (
        1 - provider.gap / ACCURACY * affected
    )
    right = dice.random(len(questions)) < chances
    outcomes = np.where(right, ENDINGS.index("correct"), ENDINGS.index("incorrect"))
    outcomes[affected & ~right & (dice.random(len(right)) < provider.wrong_replies_failing)] = (
        ENDINGS.index("failed")
    )
    outcomes[affected & (dice.random(len(right)) < provider.filtered)] = ENDINGS.index("filtered")
    trials = pd.DataFrame({"condition": conditions, "question": questions, "outcome": outcomes})
    return gap_tables(
        CountedOutcomes(fieldwork.design, fieldwork.levels, trials, QUESTIONS), FIRST_LOOK_SHARE
    )
