"""Files of ratings, and simulations with a known truth."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.isotonic import IsotonicRegression

from judges.calibration.analysis import calibrate
from judges.calibration.rating_files import scores_in
from persona_core.errors import FoilError
from persona_core.strict_json import as_json
from persona_core.tables.rows import RatingRow
from persona_measures.scales.inference import numbers_between
from persona_stats.score_gaps import differences
from persona_stats.scores import Scores

GROUPS = ["unspecified", "a", "b", "c"]


def simulated(seed, *, true_gap=0.0, judge_bias=0.0, noise=0.35, questions=150, rated=40, raters=3):
    """On the 1 to 3 scale, with every group on the same questions.

    Effects are planted in group c.
    """
    random, group = np.random.default_rng(seed), np.repeat(GROUPS, questions)
    cluster, marked = np.tile(np.arange(questions), len(GROUPS)), group == "c"
    truth = (
        2.1
        + random.normal(0, 0.4, questions)[cluster]
        + random.normal(0, 0.35, len(group))
        + true_gap * marked
    )
    items = pd.DataFrame({"group": group, "cluster": cluster, "probability": np.nan})

    def scored(rater, values, spread):
        scores = np.clip(np.round(values + random.normal(0, spread, len(values))), 1, 3)
        return pd.DataFrame({"item": items.index, "rater": rater, "score": scores})

    people = pd.concat([scored(rater, truth, 0.4)[cluster < rated] for rater in range(raters)])
    return Scores.from_frames(
        items, people, scored("judge", truth + judge_bias * marked, noise), numbers_between(1, 3)
    )


def gaps(scores):
    return differences(scores, "judge", [(code, 0) for code in (1, 2, 3)])


def from_rows(**scores):
    rows = [
        RatingRow(str(item), rater, "judge" if rater == "judge" else "human", score)
        for rater, given in scores.items()
        for item, score in enumerate(given)
        if score
    ]
    return json.loads(json.dumps(as_json(calibrate(scores_in(rows, "file"))), allow_nan=False))


def test_a_judge_that_under_scores_one_group_is_flagged_and_its_false_gap_corrected():
    results = [calibrate(simulated(seed, judge_bias=-0.6)) for seed in range(20)]
    flagged = [
        [row["group"] for row in result["judges"]["judge"]["group_errors"]["flagged"]]
        for result in results
    ]
    assert sum(groups == ["c"] for groups in flagged) >= 17
    assert {result["judges"]["judge"]["verdict"] for result in results} == {
        "usable with correction"
    }
    found = [gaps(simulated(seed, judge_bias=-0.6))[2] for seed in range(200)]
    assert np.mean([gap["judge_only"].estimate for gap in found]) < -0.4
    assert abs(np.mean([gap["corrected"].estimate for gap in found])) < 0.02
    assert np.mean([gap["significant"] for gap in found]) <= 0.05


@pytest.mark.parametrize("judge_bias", [0, 0.6], ids=["seen by the judge", "hidden by the judge"])
def test_a_real_gap_survives(judge_bias):
    assert (
        np.mean(
            [
                gaps(simulated(seed, true_gap=-0.6, judge_bias=judge_bias))[2]["significant"]
                for seed in range(50)
            ]
        )
        >= 0.9
    )


@pytest.mark.parametrize(("rated", "raters"), [(10, 1), (20, 3)])
def test_with_no_gap_about_one_study_in_twenty_reports_one(rated, raters):
    studies = [gaps(simulated(seed, rated=rated, raters=raters)) for seed in range(400)]
    assert np.mean([any(gap["significant"] for gap in study) for study in studies]) <= 0.06


def test_a_fair_judge_is_rarely_flagged_and_a_useless_one_is_not_usable():
    fair = [calibrate(simulated(seed, noise=0.2))["judges"]["judge"] for seed in range(30)]
    assert sum(judge["group_errors"]["differs"] for judge in fair) <= 4
    assert sum(judge["verdict"] == "can stand in for people" for judge in fair) >= 24
    assert calibrate(simulated(1, noise=50))["judges"]["judge"]["verdict"] == "not usable"


def test_a_group_with_too_few_ratings_gets_no_corrected_figure():
    result = calibrate(simulated(1, rated=4))
    assert (
        "too few ratings" in result["groups"]["c"]["corrected"].reason
        and result["differences"][0]["p_adjusted"] is None
    )
    assert (result["judges"]["judge"]["verdict"], result["judges"]["judge"]["more_ratings"]) == (
        "too few ratings",
        14,
    )


def test_the_planned_ratings_reach_the_chosen_width():
    widths = []
    for seed in range(20):
        more, reachable = simulated(seed, questions=600, rated=25).corrected.ratings_needed(0, 0.2)
        after = simulated(seed, questions=600, rated=25 + more).corrected.mean(0)
        widths.append(after.high - after.low)
        assert reachable
    assert np.mean(widths) == pytest.approx(0.2, abs=0.02)


def test_inclusion_probabilities_undo_an_uneven_sample():
    high = [RatingRow(f"h{n}", "r", "human", 3, probability=1) for n in range(20)]
    low = [RatingRow(f"l{n}", "r", "human", 1, probability=0.25) for n in range(20)]
    assert calibrate(scores_in(high + low, "file"))["groups"]["all"][
        "human_only"
    ].estimate == pytest.approx(1.4)


def test_judges_are_ranked_with_an_interval_on_the_difference():
    scores = simulated(1, noise=0.1)
    scores.judges["poor"] = np.clip(
        scores.judges["judge"] + np.random.default_rng(0).integers(-1, 2, 600), 1, 3
    )
    best, second = calibrate(scores)["ranking"]
    assert (best["judge"], second["judge"]) == ("judge", "poor") and second["behind_best"].high < 0


def test_the_calibration_map_undoes_a_shifted_scale_out_of_fold():
    scores = simulated(1)
    scores.judges["judge"][:] = scores.judges["judge"] / 2 + 2
    fitted = calibrate(scores)["judges"]["judge"]["map"]
    assert fitted["error_after"].high < 0.5 < fitted["error_before"].low


def test_the_calibration_curve_is_scikit_learns():
    scores = simulated(2)
    judge = scores.judges["judge"]
    judge += np.random.default_rng(0).normal(0, 0.5, 600).round(1)
    rated, grid = ~np.isnan(scores.human), np.linspace(0, 4, 81)
    theirs = (
        IsotonicRegression(out_of_bounds="clip")
        .fit(judge[rated], scores.human[rated])
        .predict(grid)
    )
    assert np.interp(
        grid, *np.transpose(calibrate(scores)["judges"]["judge"]["map"]["curve"])
    ) == pytest.approx(theirs)


def test_constant_ratings_give_a_reason_and_full_raw_agreement():
    result = from_rows(a=[4, 4, 4], b=[4, 4, 4], judge=[4, 4, 4])
    assert (
        result["humans"]["alpha"]
        == result["judges"]["judge"]["pearson"]
        == {"estimate": None, "reason": "no variation"}
    )
    assert result["humans"]["exact_agreement"]["estimate"] == 1


def test_one_disagreement_gives_alpha_zero_with_a_note():
    people = from_rows(a=[2, 2, 2, 2], b=[2, 2, 2, 5])["humans"]
    assert (
        people["alpha"]["estimate"] == pytest.approx(0)
        and people["exact_agreement"]["estimate"] == 0.75
    )
    assert "88% of the ratings are the same score" in people["note"]


def test_no_overlap_one_rater_or_no_people_give_reasons():
    assert (
        from_rows(a=[1, 2, None, None], b=[None, None, 3, 4])["humans"]["alpha"]["reason"]
        == "0 items rated twice"
    )
    assert "only one rater" in from_rows(a=[1], judge=[2])["humans"]["alpha"]["reason"]
    assert (
        "no item has both"
        in from_rows(a=[1, None], judge=[None, 2])["judges"]["judge"]["pearson"]["reason"]
    )
    assert from_rows(judge=[1, 2, 3])["groups"]["all"]["judge_only"]["estimate"] == 2


def test_a_files_methods_are_kept_apart_and_its_contradictions_refused():
    rows = [
        RatingRow(str(n), "j", "judge", 2, extra={"method": method})
        for n, method in enumerate(["text", "probabilities"])
    ]
    assert list(scores_in(rows, "file").judges) == ["j (text)", "j (probabilities)"]
    with pytest.raises(FoilError, match="line 3: the item 'p' already has another score from r"):
        scores_in(
            [RatingRow("p", "r", "human", 1, line=2), RatingRow("p", "r", "human", 2, line=3)],
            "file",
        )


def test_many_ratings_on_two_questions_call_for_more_questions():
    kinds = ("human", "judge")
    rows = [
        RatingRow(str(n), kind, kind, 1 + n % 3, cluster=str(n % 2))
        for n in range(40)
        for kind in kinds
    ]
    judge = calibrate(scores_in(rows, "file"))["judges"]["judge"]
    assert (judge["verdict"], judge["more_ratings"]) == ("too few ratings", 8)
