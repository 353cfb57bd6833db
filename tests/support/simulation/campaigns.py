"""Campaigns on the contrast preset's design, drawn and seated by Foil and worked through by
scripted raters.
"""

import itertools
import random
import tempfile
from dataclasses import dataclass
from pathlib import Path

from annotation.campaigns import lifecycle
from annotation.rating import turns
from generation.models import Item, Rubric
from generation.studyfile.spec import Design
from judges.calibration.importing import import_ratings
from judges.scoring.frames import StudyScores, study_scores
from persona_core.tables.rows import RatingRow
from persona_site.operations.actors import Actor
from persona_site.operations.campaigns import enlarge_as_planned
from persona_site.operations.requests import StudyCalibrationOptions
from tests.support.studies import campaign_on, imported

GROUPS = ("unspecified", "african-american", "white-american", "hispanic")
STRATEGIES = ("zero-shot", "one-shot", "self-refinement", "two-stage")
QUESTIONS = 100
_NUMBERS = itertools.count()


@dataclass(frozen=True)
class Fieldwork:
    """Who rated which item, at each moment when the researcher looked.

    The scores are drawn anew for each study.
    """

    design: Design
    levels: dict
    looks: list[StudyScores]


class Lab:
    def __init__(self, strategies=STRATEGIES, models=("m",)):
        self._name, self._models, self._looks = f"lab-{next(_NUMBERS)}", models, []
        self.add_replies(strategies)

    def add_replies(self, strategies):
        crossed = itertools.product(
            self._models, range(QUESTIONS), ("high", "low"), GROUPS, strategies
        )
        rows = (
            {
                "model": m,
                "question": f"Q{n}?",
                "answer": 1,
                "response": "1",
                "performance": p,
                "race": r,
                "strategy": s,
            }
            for m, n, p, r, s in crossed
        )
        design = {
            "factors": ["performance", "race", "strategy"],
            "pair": ("performance", ["high", "low"]),
        }
        with tempfile.TemporaryDirectory() as folder:
            self.study = imported(Path(folder), rows, self._name, group="race", **design)

    def open(self, seed, **plan):
        self.campaign, self._dice = campaign_on(self.study, seed=seed, **plan), random.Random(seed)
        return self

    def rate(self, people, looks=1):
        """New raters work side by side, in no fixed order, until nothing is left for them."""
        at_work = [self.campaign.raters.create(ready=True) for _ in range(people)]
        seats, given = self.campaign.seats.filter(filled=False).count(), 0
        while at_work:
            rater = self._dice.choice(at_work)
            if (turn := turns.current_screen(rater)) is None:
                at_work.remove(rater)
                continue
            # The scores only steer how far a sample is enlarged.
            # Two groups are calm, and two are not.
            calm = Item.objects.filter(
                pk=turn.item_id, first__condition__levels__race__in=GROUPS[:2]
            ).exists()
            turns.answer(
                rater, turn.number, turns.Submission([2 if calm else 1 + turn.item_id * 7 % 3])
            )
            given += 1
            if given < seats and given % -(-seats // looks) == 0:
                self.look()
        return self

    def enlarge(self, items):
        lifecycle.enlarge(self.campaign, items)
        return self

    def press_enlarge(self, width):
        enlarge_as_planned(Actor("simulation"), self.study, StudyCalibrationOptions.of(width=width))
        return self

    def bring_ratings(self, seed, counts, probability=None):
        """Ratings from elsewhere: for each rater, how many unrated items of each group."""
        rubric, dice = Rubric.stored(self.study.design.rubrics[0]), random.Random(seed)
        items = study_scores(self.study, rubric).items
        free = items[~items["drawn"]] if self.study.campaigns.exists() else items
        keys = {
            group: dice.sample(list(own["key"]), len(own)) for group, own in free.groupby("group")
        }
        rows = [
            RatingRow(keys[group].pop(), rater, "human", 2, probability=probability)
            for rater, own in counts.items()
            for group, count in zip(GROUPS, own, strict=True)
            for _ in range(count)
        ]
        import_ratings(self.study, rubric, rows, "simulated")
        self.campaign = self.study.campaigns.latest("id")
        return self

    def look(self):
        self._looks.append(study_scores(self.study, self.campaign.rubric))
        return self

    def done(self):
        levels = dict(self.study.conditions.values_list("id", "levels"))
        return Fieldwork(self.study.design, levels, self.look()._looks)
