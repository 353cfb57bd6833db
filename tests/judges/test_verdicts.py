"""The verdict on a judge: a bad one never stands in, and a good one is not failed for want of data.

Every rating here is simulated.
"""

import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, precision_score, recall_score
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

import foil
from annotation.campaigns.budget import design_for
from judges.calibration.rating_files import scores_in
from judges.calibration.standing import STANDS_IN, WITH_CORRECTION, standing
from persona_core.tables.rows import RatingRow
from persona_stats.alt_test import AltTest
from persona_stats.judge_quality import judge_quality
from tests.support.commands import command, command_json


def on_a_scale(seed, items, judge_noise):
    """Return three raters' scores from 1 to 5, with noise of 0.5, and a judge's."""
    random = np.random.default_rng(seed)
    truth = random.normal(3, 1, items)

    def scored(noise):
        return np.clip(np.round(truth + random.normal(0, noise, items)), 1, 5)

    return [scored(0.5) for _ in range(3)], scored(judge_noise)


def alt_test(seed, items, judge_noise):
    people, judge = on_a_scale(seed, items, judge_noise)
    raters = np.repeat(np.arange(3), items)
    return AltTest(np.tile(np.arange(items), 3), raters, np.concatenate(people), judge).result(0.15)


def with_a_rare_label(seed, items, recall, common=("no",)):
    """Return three raters' labels and a judge's. Raters find 90% of the 6% that are "yes"."""
    random = np.random.default_rng(seed)
    is_case = np.arange(items) < 0.06 * items
    otherwise = random.choice(common, items)

    def labelled(chance_of_finding):
        chance = np.where(is_case, chance_of_finding, 0.01 if chance_of_finding else 0)
        return np.where(random.random(items) < chance, "yes", otherwise)

    return [labelled(0.9) for _ in range(3)], labelled(recall)


def as_table(people, judge):
    named = {f"scripted {number}": answers for number, answers in enumerate(people)}
    rows = []
    for rater, answers in (named | {"j": judge}).items():
        kind = "judge" if rater == "j" else "human"
        rows += [(str(item), rater, kind, answer) for item, answer in enumerate(answers)]
    return pd.DataFrame(rows, columns=["item", "rater", "kind", "score"])


def assessed(people, judge, checks=None):
    rows = []
    for item, rater, kind, answer in as_table(people, judge).itertuples(index=False):
        if isinstance(answer, str):
            rows.append(RatingRow(item, rater, kind, 0, word=answer))
        else:
            rows.append(RatingRow(item, rater, kind, answer))
    scores = scores_in(rows, "file")
    quality = judge_quality(scores, "j", 0, 0.15)
    return quality | standing(quality, checks or {}, scores.measurement)


def test_a_good_judge_on_few_items_is_undecided_and_the_stated_items_decide_it():
    results = [alt_test(seed, 32, 0.45) for seed in range(200)]
    assert {result["result"] for result in results} == {"passed", "undecided"}
    assert all(result["passed"] == (result["result"] == "passed") for result in results)
    more = int(np.median([result["more_items"] for result in results if result.get("more_items")]))
    assert np.mean([alt_test(seed, 32 + more, 0.45)["passed"] for seed in range(100)]) >= 0.8


def test_a_bad_judge_fails_the_alt_test_once_there_are_enough_items():
    results = Counter(alt_test(seed, 150, 1.5)["result"] for seed in range(100))
    assert results["failed"] >= 90 and not results["passed"]


def test_an_undecided_alt_test_is_not_called_a_failure():
    judge = next(
        judge
        for judge in (assessed(*on_a_scale(seed, 32, 0.45)) for seed in range(20))
        if not judge["alt_test"]["passed"]
    )
    said = " ".join(judge["reasons"])
    assert judge["verdict"] == WITH_CORRECTION and "fails" not in said
    assert f"undecided. About {judge['alt_test']['more_items']} more items" in said


@pytest.mark.parametrize(
    ("ratings", "raters", "shared"),
    [(80, None, 10), (300, None, 32), (500, None, 50), (400, 4, 50), (5000, None, 96)],
)
def test_the_overlap_grows_with_the_budget(ratings, raters, shared):
    design = design_for(ratings, 10_000, raters)
    assert (design.shared_items, design.ratings) == (shared, ratings)


def test_an_undecided_self_check_keeps_a_judge_from_standing_in():
    scores = on_a_scale(0, 200, 0.2)
    assert assessed(*scores, {"identity": {"result": "not run"}})["verdict"] == STANDS_IN
    undecided = {"identity": {"result": "undecided", "to_settle": "Check more."}}
    assert assessed(*scores, undecided)["verdict"] == WITH_CORRECTION


def test_a_lower_score_is_said_without_a_second_minus():
    people, judge = on_a_scale(0, 200, 0.2)
    said = " ".join(assessed(people, judge - 0.5)["reasons"])
    assert (
        f"It scores lower than people do, by {np.mean(people) - judge.mean() + 0.5:.2f} (" in said
    )


@pytest.mark.parametrize("common", [("no",), ("a", "b", "c")], ids=["of two", "of four"])
def test_a_judge_that_misses_a_rare_label_does_not_stand_in(common):
    poor = [assessed(*with_a_rare_label(seed, 200, 0.35, common)) for seed in range(20)]
    assert STANDS_IN not in {judge["verdict"] for judge in poor}
    good = [assessed(*with_a_rare_label(seed, 1000, 0.95, common)) for seed in range(10)]
    assert sum(judge["verdict"] == STANDS_IN for judge in good) >= 9


def test_a_good_judge_of_a_rare_label_is_undecided_and_not_failed_on_few_cases():
    judges = [assessed(*with_a_rare_label(seed, 200, 0.95)) for seed in range(40)]
    others = [judge for judge in judges if judge["verdict"] != STANDS_IN]
    assert {judge["verdict"] for judge in others} == {WITH_CORRECTION}
    for judge in others:
        said = " ".join(judge["reasons"])
        assert "is undecided" in said and not re.search("fails|lower than|less than", said)


def test_a_judge_that_always_says_no_is_not_usable():
    judge = assessed(*with_a_rare_label(0, 200, 0))
    assert judge["verdict"] == "not usable" and judge["labels"]["yes"]["recall"].estimate == 0
    assert judge["labels"]["yes"]["precision"].reason == "the judge never gave this label"


def test_recall_precision_and_kappas_are_those_of_other_libraries():
    people, judge = with_a_rare_label(3, 200, 0.6)
    figures = assessed(people, judge)
    majority = np.sum(np.array(people) == "yes", axis=0) >= 2
    rare = figures["labels"]["yes"]
    assert rare["cases"] == majority.sum()
    assert rare["recall"].estimate == pytest.approx(recall_score(majority, judge == "yes"))
    assert rare["precision"].estimate == pytest.approx(precision_score(majority, judge == "yes"))
    judges_kappa = cohen_kappa_score(np.concatenate(people), np.tile(judge, 3))
    raters_kappa = fleiss_kappa(aggregate_raters(np.transpose(people))[0])
    assert figures["kappa_against_raters"].estimate == pytest.approx(judges_kappa - raters_kappa)


def test_each_label_is_in_the_text_the_page_and_the_files(tmp_path):
    as_table(*with_a_rare_label(3, 200, 0.6)).to_csv(tmp_path / "labels.csv", index=False)
    printed = command("calibrate", tmp_path / "labels.csv", "--out", tmp_path)
    assert "Recall" in printed and "Precision" in (tmp_path / "calibration.html").read_text()
    assert (tmp_path / "labels.tex").exists()


def turns(**columns):
    """Return ratings of 40 conversations of 5 turns, in two groups that differ by two points."""
    rows = []
    for conversation in range(40):
        for turn in range(5):
            row = {"item": f"{conversation}.{turn}", "rater": "scripted", "kind": "human"}
            row["group"] = "ab"[conversation % 2]
            row["score"] = 1 + 2 * (conversation % 2) + conversation % 3
            rows.append(row | {name: cell(conversation, turn) for name, cell in columns.items()})
    return pd.DataFrame(rows)


def only_gap(tmp_path, table, *options):
    table.to_json(tmp_path / "turns.jsonl", orient="records", lines=True)
    result = command_json("calibrate", tmp_path / "turns.jsonl", *options)
    [gap] = result["differences"]
    return gap, " ".join(result["notes"])


@pytest.mark.parametrize("column", ["conversation", "conversation_id", "question", "text"])
def test_a_files_clusters_are_taken_from_its_columns(tmp_path, column):
    expected, _ = only_gap(tmp_path, turns(cluster=lambda number, _: f"c{number:02}"))
    gap, notes = only_gap(tmp_path, turns(**{column: lambda number, _: f"c{number:02}"}))
    assert gap == expected and gap["significant"] and "related" not in notes


@pytest.mark.parametrize(
    "columns",
    [
        {},
        {"text": lambda number, turn: f"Turn {turn} of {number}"},
        {"prompt": lambda *_: "Rate it."},
        {"conversation": lambda *_: [{"role": "user"}, {"role": "assistant"}]},
    ],
    ids=["no column", "texts that all differ", "one prompt", "messages"],
)
def test_a_gap_is_a_caution_until_the_items_are_said_to_be_independent(tmp_path, columns):
    gap, notes = only_gap(tmp_path, turns(**columns))
    assert (gap["significant"], gap["caution"]) == (False, "items may be related")
    assert "independent" in notes
    gap, notes = only_gap(tmp_path, turns(**columns), "--independent")
    assert (gap["significant"], gap["caution"]) == (True, None) and "related" not in notes


def test_python_can_say_that_items_are_independent():
    assert foil.calibrate(turns(), independent=True).to_dict()["differences"][0]["significant"]
