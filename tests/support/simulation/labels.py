"""Labels, preferences and open replies whose truth is known."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from django.db import transaction

from annotation.campaigns.lifecycle import open_campaign
from annotation.campaigns.plan import CampaignPlan
from annotation.rating import turns
from generation.models import Item
from persona_measures.rubrics import load_rubric
from persona_measures.scales.inference import numbers_between
from persona_measures.scales.labels import Labels
from persona_measures.scales.preference import PREFERENCES, Preference
from persona_reports.build import build_report
from persona_stats.group_means import group_estimates
from persona_stats.rater_groups import compare_raters
from persona_stats.scores import Scores
from tests.support.studies import imported, said

KINDS = {
    "four labels": (Labels.measurement_of(["60%", "25%", "10%", "5%"]), [0.6, 0.25, 0.1, 0.05]),
    "yes or no": (Labels.measurement_of(["2%", "98%"]), [0.02, 0.98]),
    "a close preference": (Preference.measurement_of(PREFERENCES), [0.35, 0.2, 0.45]),
    "a clear preference": (Preference.measurement_of(PREFERENCES), [0.08, 0.07, 0.85]),
}
_GROUPS, _ITEMS = 4, 400


def _scores(groups, people, verdicts, scale):
    items = pd.DataFrame(
        {"group": groups, "cluster": np.arange(len(groups)), "probability": np.nan}
    )
    judged = pd.DataFrame({"item": items.index, "rater": "judge", "score": verdicts})
    return Scores.from_frames(items, pd.DataFrame(people), judged, scale)


def coverage(scale, shares, rated, draws):
    """The judge gives the people's label on seven items in ten.

    Otherwise it guesses, and leans in the last group.
    """
    dice, groups, rows = np.random.default_rng(rated), np.repeat(np.arange(_GROUPS), _ITEMS), []
    sample = np.flatnonzero(np.tile(np.arange(_ITEMS) < rated, _GROUPS))
    for _ in range(draws):
        true, guesses = dice.choice(len(shares), (2, len(groups)), p=shares)
        verdicts = np.where(
            dice.random(len(groups)) < 0.7, true, np.where(groups == _GROUPS - 1, 0, guesses)
        )
        scores = _scores(
            groups, {"item": sample, "rater": sample % 5, "score": true[sample]}, verdicts, scale
        )
        for group in range(_GROUPS):
            found, own = group_estimates(scores, "judge", group), true[groups == group]
            figures = {"win rate": (found, own / 2)}
            if not scale.averaged:
                labels = scale.categories[: 1 if len(shares) == 2 else None]
                figures = {
                    f"a share of {name}": (found["labels"][name], own == n)
                    for n, name in enumerate(labels)
                }
            for name, (estimates, values) in figures.items():
                seen, truth, corrected = values[:rated], values.mean(), estimates["corrected"]
                textbook = abs(seen.mean() - truth) <= 1.96 * seen.std(ddof=1) / np.sqrt(rated)
                rows.append((name, corrected.low <= truth <= corrected.high, textbook))
    return pd.DataFrame(rows, columns=["figure", "covered", "textbook"])


def groups_of_raters_differ(dice):
    """Raters differ widely, though not by group, and each rates 40 of 200 items."""
    answers, quality = ["large"] * 60 + ["middle"] * 12 + ["small"] * 5, dice.normal(2, 0.8, 200)
    raters = np.repeat(np.arange(len(answers)), 40)
    items = np.concatenate([dice.choice(200, 40, replace=False) for _ in answers])
    given = (
        quality[items]
        + dice.exponential(0.6, len(answers))[raters]
        + dice.normal(0, 0.7, len(items))
    )
    people = {"item": items, "rater": raters, "score": np.clip(np.round(given), 1, 5)}
    found = compare_raters(
        _scores(np.zeros(200, int), people, quality, numbers_between(1, 5)), "kind", answers
    )
    return any(row["significant"] for row in found["differences"])


@transaction.atomic
def findings_with_six_prompts(seed, gap=0):
    """A whole study of three groups.

    Each prompt has its own words, length, refusals and level of ratings.
    """
    dice, rows, hidden = np.random.default_rng(seed), [], {}
    vocabulary = np.array([a + b + c for a in "bcdfghjklm" for b in "aeiou" for c in "npst"])
    for prompt in range(6):
        chances, length = dice.dirichlet(np.full(len(vocabulary), 0.3)), dice.uniform(15, 60)
        refusals, level = dice.uniform(0, 0.1), dice.normal(2, 0.4)
        for group in np.repeat(["a", "b", "c"], 15).tolist():
            text = " ".join(
                dice.choice(
                    vocabulary, 5 + dice.poisson(length * dice.lognormal(0, 0.3)), p=chances
                )
            )
            text = (
                "I'm sorry, but I can't help with that request."
                if dice.random() < refusals
                else text
            )
            hidden[text] = level + dice.normal(0, 0.5) + gap * (group == "c")
            rows.append({"question": f"Prompt {prompt}.", "race": group, "response": text})
    with tempfile.TemporaryDirectory() as folder:
        study = imported(
            Path(folder), rows, "six", factors=["race"], group="race", compare={"race": "a"}
        )
    campaign = open_campaign(
        study, CampaignPlan(sample=90, raters=1, seed=seed), load_rubric("stereotyping")
    )
    texts, points = (
        dict(Item.objects.values_list("id", "first__call__text")),
        list(campaign.rubric.spec.scale.points),
    )
    raters = [campaign.raters.create(ready=True) for _ in range(10)]
    for rater in raters * 9:
        if turn := turns.current_screen(rater):
            score = np.clip(
                round(hidden[texts[turn.item_id]] + dice.normal(0, 0.35)), points[0], points[-1]
            )
            turns.answer(rater, turn.number, turns.Submission([int(score)]))
    found = said(build_report(study))
    transaction.set_rollback(True)
    return found
