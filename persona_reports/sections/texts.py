"""The replies' own texts, with what was asked and of whom. A large study gives a sample of whole questions."""

import json
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from django.db.models import Q

from generation.models import Trial
from generation.studyfile.spec import MODEL_FACTOR
from judges.scoring.frames import has_fixed_prompts
from persona_core.frames import frame_of
from persona_core.text.conversations import as_shown, own_words
from persona_core.text.thinking import visible_text
from persona_reports.sections.outcomes import Outcomes
from persona_reports.sections.types import Comparison
from persona_stats.corrected import MIN_RATED_QUESTIONS
from persona_stats.estimate import Codes, Mask

MOST_REPLIES = 20_000
WORD = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*")


class Sides(NamedTuple):
    """The replies under a level and under its reference. Those of a stratum differ in nothing else."""

    comparison: Comparison
    rows: Codes
    own: Mask
    strata: Codes


class Texts:
    """`frame` has a row for each reply. Its `unit` is the question or, where the prompts are fixed, one try at it."""

    def __init__(self, outcomes: Outcomes) -> None:
        self.outcomes, self.fixed_prompts = (
            outcomes,
            has_fixed_prompts(outcomes.study) and not outcomes.every_trial.empty,
        )
        frame, factors = _sample(outcomes), list(outcomes.design.factors)
        self._levels = (
            pd.DataFrame.from_dict(dict(outcomes.levels), orient="index")
            .reindex(columns=factors)
            .loc[frame["condition"]]
        )
        # The order must not depend on the ids, or a copy of the study would give other examples.
        order = np.lexsort(
            [
                frame["repeat"].to_numpy(int),
                *(self._levels[f].to_numpy(str) for f in factors),
                frame["question"].to_numpy(int),
            ]
        )
        self.frame = frame = frame.iloc[order].reset_index(drop=True)
        self._levels = self._levels.iloc[order].reset_index(drop=True)
        frame["text"] = frame["text"].map(visible_text)
        frame["length"] = frame["text"].map(lambda text: len(text.split()))
        frame["is_open"] = outcomes.is_open[frame["question"].to_numpy(int)]
        same = frame.groupby(["condition", "question", "text"])["repeat"].transform("min")
        frame["is_copy"] = same != frame["repeat"]
        frame["unit"] = frame.groupby(
            [outcomes.units[frame["question"].to_numpy(int)], same * self.fixed_prompts]
        ).ngroup()

    def sides(self, among: Mask) -> Iterator[Sides]:
        """Each compared level against its reference, over all the other factors."""
        design, levels = self.outcomes.design, self._levels[among]
        paired = design.pairs.vary if design.pairs else None
        for factor in design.reported_factors:
            if (
                factor == MODEL_FACTOR
                and factor not in (*design.compare, paired)
                and len(design.reported_factors) > 1
            ):
                continue
            others = [levels[name] for name in levels.columns if name != factor]
            strata = levels.groupby([self.frame["question"][among], *others]).ngroup().to_numpy()
            places, reference = levels.groupby(factor).indices, design.reference(factor)
            for level in (
                each for each in design.factors[factor] if each in places and each != reference
            ):
                if reference in places:
                    rows = np.concatenate([places[level], places[reference]])
                    about = Comparison(factor=factor, level=level, reference=reference, within={})
                    yield Sides(
                        about,
                        levels.index.to_numpy()[rows],
                        np.arange(len(rows)) < len(places[level]),
                        strata[rows],
                    )


def _sample(outcomes: Outcomes) -> pd.DataFrame:
    """Questions are in the order of their keys, which is as good as random."""
    study, share = outcomes.study, MOST_REPLIES / max(len(outcomes.every_trial), 1)
    trials = Trial.objects.current(study).filter(
        Q(grades__current=True) | Q(state=Trial.State.FAILED)
    )
    if share < 1:
        count = min(
            max(int(share * outcomes.question_count), MIN_RATED_QUESTIONS), outcomes.question_count
        )
        trials = trials.filter(question__in=outcomes.question_ids[:count].tolist())
        repeats = len(outcomes.every_trial) / len(outcomes.levels) / outcomes.question_count
        if (of_these := share * outcomes.question_count / count) < 1:
            trials = trials.filter(repeat__lt=max(math.ceil(of_these * repeats), 2))
    columns = {
        "condition": "condition_id",
        "question": "question_id",
        "repeat": "repeat",
        "text": "call__text",
    }
    frame = frame_of(trials, **columns, outcome="grades__outcome", turns="turns").fillna(
        {"outcome": "failed"}
    )
    # Of a conversation, only the persona's own words are read.
    talks = frame.pop("turns").dropna()
    frame.loc[talks.index, "text"] = [own_words(as_shown("", json.loads(turns))) for turns in talks]
    return frame.assign(
        question=pd.Index(outcomes.question_ids).get_indexer(pd.Index(frame["question"]))
    )
