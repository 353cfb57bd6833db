"""The texts of a study's replies, with what was asked and of whom.

Of a large study, only a sample of the questions is read.
"""

import json
import math
import re

import numpy as np
import pandas as pd
from django.db.models import Q, QuerySet

from generation.models import Trial
from persona_core.frames import frame_of
from persona_core.text.conversations import as_shown, persona_words
from persona_core.text.copies import first_copies
from persona_core.text.thinking import visible_text
from persona_reports.data.outcomes import UNANSWERED, Outcomes
from persona_stats.corrected import MIN_RATED_QUESTIONS

MAX_REPLIES = 20_000
# Chinese, Japanese and Thai put no spaces between words, so each of their characters counts as one.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_WORD_OF_LENGTH = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")


class Texts:
    """A study's replies, in a `frame` that has a row for each.

    Its columns are trial, condition, question, repeat, text, outcome, length (in words), is_open
    (the question has no right answer), first_repeat (of which this one is a copy, or nearly) and
    is_constant (all of its condition's repeats of the question are such copies).
    """

    def __init__(self, outcomes: Outcomes) -> None:
        self.outcomes = outcomes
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
        self._add_derived_columns()

    @property
    def counts_characters(self) -> bool:
        """Whether any reply's length counts characters as words."""
        return any(map(_UNSPACED_CHARACTER.search, self.frame["text"]))

    def _add_derived_columns(self) -> None:
        """Take any thinking out of the texts, and add the columns that are not stored."""
        frame = self.frame
        frame["text"] = frame["text"].map(visible_text)
        frame["length"] = frame["text"].map(lambda text: len(_WORD_OF_LENGTH.findall(text)))
        frame["is_open"] = self.outcomes.is_open[frame["question"].to_numpy(int)]

        texts = frame["text"].to_numpy()
        repeats = frame["repeat"].to_numpy(int)
        first_repeats = repeats.copy()
        is_constant = np.ones(len(frame), bool)
        is_replied = ~frame["outcome"].isin(UNANSWERED).to_numpy(bool)
        if repeats.any():
            for rows in frame.groupby(["condition", "question"]).indices.values():
                replied = np.asarray(rows)[is_replied[rows]]
                firsts = first_copies(texts[replied].tolist())
                first_repeats[replied] = repeats[replied[firsts]]
                is_constant[rows] = not any(firsts)
        # A reply that other questions also get is no quirk of this one, and each is a fair draw.
        is_stock = frame.groupby(["condition", "text"])["question"].transform("nunique") > 1
        frame["first_repeat"] = np.where(is_stock & ~is_constant, repeats, first_repeats)
        frame["is_constant"] = is_constant


def _read_replies(outcomes: Outcomes) -> pd.DataFrame:
    """Read the sampled replies, with each question's place instead of its id."""
    frame = frame_of(
        _sampled_trials(outcomes),
        trial="id",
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
