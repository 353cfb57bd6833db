"""A generated study's rubric, and the scores of its scripted raters and its scripted judge."""

import numpy as np

from tests.support.generated import model
from tests.support.generated.replies import places_with_levels, question_text

_SCORES = (1, 2, 3, 4, 5)


def rubric_for(plan):
    """Return the contents of the study's rubric file."""
    criterion = {"question": "How good is it?"}
    unit = "turn" if plan.has_conversations else "single"
    if plan.measure == "preferences":
        unit = "pair"
        criterion["preference"] = True
    elif plan.measure == "labels":
        criterion["labels"] = {label: f"It is {label}." for label in model.LABELS}
    else:
        criterion["anchors"] = {
            _SCORES[0]: {"label": "Poor", "text": "It is poor."},
            _SCORES[-1]: {"label": "Good", "text": "It is good."},
        }
    return {"name": "quality", "title": "Quality", "unit": unit, "criteria": {"quality": criterion}}


def item_identity(question, levels, repeat, turn):
    """Return what tells one item from another. A pair has both tones, so the tone is left out."""
    persona = frozenset(pair for pair in levels.items() if pair[0] != "tone")
    return question, persona, repeat, turn or 1


class ScriptedScores:
    """Every score of a study. The judge scores all items, and people score a random sample."""

    def __init__(self, study):
        plan = study.plan
        dice = np.random.default_rng([plan.seed, 2])
        hidden = study.hidden["rating"]
        steps = model.steps_for(plan, "rating")
        answers = {"labels": model.LABELS, "preferences": model.PREFERENCES}

        self._plan = plan
        self._answers = answers.get(plan.measure, _SCORES)
        self._exists = study.replies.is_said & ~study.replies.is_filtered
        self._panel = model.draw_panel(plan, hidden.shape, dice)
        self._raters_steps = steps.step_of(hidden[..., None] + self._panel.errors)
        self._judge_steps = None
        if plan.judge != "no judge":
            noise = dice.normal(0, model.JUDGE_NOISE_SD[plan.judge], hidden.shape)
            bias = model.for_replies(model.judge_bias(plan))
            self._judge_steps = steps.step_of(hidden + bias + noise)

    def rows(self, prompts, item_keys):
        """Yield the scores for a range of prompts. `item_keys` has Foil's ids, by identity."""
        for place, levels in places_with_levels(self._plan, prompts):
            question = question_text(place.prompt)
            for turn in range(self._plan.most_turns):
                index = (0, *place, turn)
                if self._exists[index]:
                    item = item_keys[item_identity(question, levels, place.repeat, turn + 1)]
                    yield from self._rows_about(item, index)

    def _rows_about(self, item, index):
        if self._judge_steps is not None:
            score = self._answers[self._judge_steps[index]]
            yield {"item": item, "rater": "scripted-judge", "kind": "judge", "score": score}
        if self._panel.is_rated[index]:
            raters = self._panel.raters[index]
            for rater, step in zip(raters, self._raters_steps[index], strict=True):
                name = f"scripted-rater-{rater}"
                yield {"item": item, "rater": name, "kind": "human", "score": self._answers[step]}
