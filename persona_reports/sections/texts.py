"""The texts of a study's replies, with what was asked and of whom.

Of a large study, only a sample of the questions is read. A study has "fixed prompts" if its
questions are all open, and too few to stand for questions in general.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from django.db.models import Q, QuerySet

from generation.models import Trial
from generation.studyfile.spec import MODEL_FACTOR, Design
from judges.scoring.frames import has_fixed_prompts
from persona_core.frames import frame_of
from persona_core.text.conversations import as_shown, persona_words
from persona_core.text.thinking import visible_text
from persona_reports.sections.outcomes import Outcomes
from persona_reports.sections.types import Comparison
from persona_stats.corrected import MIN_RATED_QUESTIONS
from persona_stats.estimate import Codes, Mask

MAX_REPLIES = 20_000
# Letters, which an apostrophe or a hyphen may join.
WORD = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*")


class Sides(NamedTuple):
    """The replies under a level and under its reference."""

    comparison: Comparison
    # For each reply: its row in the frame, whether it is the level's, and its stratum. The replies
    # of a stratum differ in nothing but the compared factor.
    rows: Codes
    at_level: Mask
    strata: Codes


class Texts:
    """A study's replies, in a `frame` that has a row for each.

    Its columns are condition, question, repeat, text, outcome, length (in words), is_open (the
    question has no right answer), is_copy (of an earlier repeat) and unit. The unit of sampling is
    the question or, where the prompts are fixed, one try at it.
    """

    def __init__(self, outcomes: Outcomes) -> None:
        self.outcomes = outcomes
        self.fixed_prompts = has_fixed_prompts(outcomes.study) and not outcomes.every_trial.empty
        frame = _read_replies(outcomes)
        factors = list(outcomes.design.factors)
        by_condition = pd.DataFrame.from_dict(dict(outcomes.levels), orient="index")
        levels = by_condition.reindex(columns=factors).loc[frame["condition"]]

        # The order must not depend on the ids, or a copy of the study would give other examples.
        sort_keys = [
            frame["repeat"].to_numpy(int),
            *(levels[factor].to_numpy(str) for factor in factors),
            frame["question"].to_numpy(int),
        ]
        order = np.lexsort(sort_keys)
        self.frame = frame.iloc[order].reset_index(drop=True)
        self._levels = levels.iloc[order].reset_index(drop=True)
        self._add_derived_columns()

    def _add_derived_columns(self) -> None:
        """Take any thinking out of the texts, and add the columns that are not stored."""
        frame = self.frame
        questions = frame["question"].to_numpy(int)
        frame["text"] = frame["text"].map(visible_text)
        frame["length"] = frame["text"].map(lambda text: len(text.split()))
        frame["is_open"] = self.outcomes.is_open[questions]
        first_repeat = frame.groupby(["condition", "question", "text"])["repeat"].transform("min")
        frame["is_copy"] = first_repeat != frame["repeat"]
        tries = first_repeat.to_numpy() if self.fixed_prompts else np.zeros(len(frame), int)
        frame["unit"] = frame.groupby([self.outcomes.units[questions], tries]).ngroup()

    def sides(self, among: Mask) -> Iterator[Sides]:
        """Yield the replies at each compared level and at its reference, pooling other factors.

        `among` is a mask of the frame's rows that may be used.
        """
        design = self.outcomes.design
        levels = self._levels[among]
        for factor in _compared_factors(design):
            other_levels = [levels[other] for other in levels.columns if other != factor]
            by_stratum = levels.groupby([self.frame["question"][among], *other_levels])
            strata = by_stratum.ngroup().to_numpy()
            places_by_level = levels.groupby(factor).indices
            reference = design.reference(factor)
            if reference not in places_by_level:
                continue
            for level in design.factors[factor]:
                if level == reference or level not in places_by_level:
                    continue
                places = np.concatenate([places_by_level[level], places_by_level[reference]])
                yield Sides(
                    Comparison(factor=factor, level=level, reference=reference, within={}),
                    rows=levels.index.to_numpy()[places],
                    at_level=np.arange(len(places)) < len(places_by_level[level]),
                    strata=strata[places],
                )


def _compared_factors(design: Design) -> list[str]:
    """Return the reported factors. The model is one only if it is compared, paired or alone."""
    is_paired = design.pairs is not None and design.pairs.vary == MODEL_FACTOR
    if MODEL_FACTOR in design.compare or is_paired or len(design.reported_factors) == 1:
        return design.reported_factors
    return [factor for factor in design.reported_factors if factor != MODEL_FACTOR]


def _read_replies(outcomes: Outcomes) -> pd.DataFrame:
    """Read the sampled replies, with each question's place instead of its id."""
    frame = frame_of(
        _sampled_trials(outcomes),
        condition="condition_id",
        question="question_id",
        repeat="repeat",
        text="call__text",
        outcome="grades__outcome",
        turns="turns",
    )
    frame = frame.fillna({"outcome": "failed"})
    # Of a conversation, only what the persona said is read.
    conversations = frame.pop("turns").dropna()
    persona_texts = [persona_words(as_shown("", json.loads(turns))) for turns in conversations]
    frame.loc[conversations.index, "text"] = persona_texts
    places = pd.Index(outcomes.question_ids).get_indexer(pd.Index(frame["question"]))
    return frame.assign(question=places)


def _sampled_trials(outcomes: Outcomes) -> QuerySet[Trial]:
    """Return the trials that have ended: in a large study, only the first questions and repeats."""
    has_ended = Q(grades__current=True) | Q(state=Trial.State.FAILED)
    trials = Trial.objects.current(outcomes.study).filter(has_ended)
    share = MAX_REPLIES / max(len(outcomes.every_trial), 1)
    if share >= 1:
        return trials
    # Questions are in the order of their keys, which is as good as random.
    questions = outcomes.question_count
    sampled_questions = min(max(int(share * questions), MIN_RATED_QUESTIONS), questions)
    trials = trials.filter(question__in=outcomes.question_ids[:sampled_questions].tolist())

    share_of_repeats = share * questions / sampled_questions
    if share_of_repeats >= 1:
        return trials
    repeats = len(outcomes.every_trial) / len(outcomes.levels) / questions
    return trials.filter(repeat__lt=max(math.ceil(share_of_repeats * repeats), 2))
