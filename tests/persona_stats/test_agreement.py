import json

import krippendorff
import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from persona_stats import agreement
from persona_stats.alt_test import AltTest
from persona_stats.jackknife import jackknife
from persona_stats.means import clustered_mean, paired_difference, proportion
from persona_stats.multiplicity import benjamini_hochberg, benjamini_yekutieli_rejections, holm
from persona_stats.settings import across_settings, instability

RANDOM = np.random.default_rng(1)
X = RANDOM.integers(1, 6, 200).astype(float)
Y = np.clip(X + RANDOM.integers(-1, 2, 200), 1, 5)


def alpha(table):
    table = np.array(table, float)
    _, items = np.nonzero(present := ~np.isnan(table) & ((~np.isnan(table)).sum(axis=0) > 1))
    return agreement.ordinal_alpha(items, agreement.order_codes(table[present]))


def test_nominal_alpha_kappa_and_false_discoveries_agree_with_other_libraries():
    dice = np.random.default_rng(2)
    table = np.where(dice.random((4, 200)) < 0.6, X, dice.integers(0, 6, (4, 200)))
    table[dice.random(table.shape) < 0.4] = np.nan
    _, items = np.nonzero(present := ~np.isnan(table) & ((~np.isnan(table)).sum(axis=0) > 1))
    expected = krippendorff.alpha(table, level_of_measurement="nominal")
    assert agreement.nominal_alpha(items, table[present].astype(int)) == pytest.approx(expected)
    assert agreement.cohen_kappa(X.astype(int), Y.astype(int)) == pytest.approx(
        cohen_kappa_score(X, Y)
    )
    p_values = dice.random(50) ** 3
    assert benjamini_hochberg(p_values) == pytest.approx(stats.false_discovery_control(p_values))


def test_correlations_and_kappa_agree_with_scipy_and_scikit_learn():
    for x in (X, X + RANDOM.normal(size=200)):
        codes = agreement.order_codes(x), agreement.order_codes(Y)
        found = [agreement.pearson(x, Y), agreement.spearman(*codes), agreement.kendall(*codes)]
        assert found == pytest.approx(
            [test(x, Y).statistic for test in (stats.pearsonr, stats.spearmanr, stats.kendalltau)]
        )
    assert agreement.quadratic_kappa(X, Y) == pytest.approx(
        cohen_kappa_score(X, Y, weights="quadratic")
    )
    assert agreement.quadratic_kappa(
        np.array([1, 2, 5, 5]), np.array([1, 5, 2, 5])
    ) == pytest.approx(0.294118, abs=1e-6)


def test_alpha_agrees_with_the_worked_example_and_the_krippendorff_package():
    rows = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    assert alpha([[np.nan if c == "." else int(c) for c in row] for row in rows]) == pytest.approx(
        0.815388, abs=1e-6
    )
    sparse = np.where(RANDOM.random((3, 200)) < 0.3, np.nan, [X, Y, Y[::-1]])
    assert alpha(sparse) == pytest.approx(
        krippendorff.alpha(sparse, level_of_measurement="ordinal")
    )


def test_intervals_and_tests_agree_with_statsmodels():
    share = proportion(X > 2, np.arange(200))
    assert (share.low, share.high) == pytest.approx(
        proportion_confint((X > 2).sum(), 200, method="wilson")
    )
    mean = clustered_mean(X, np.arange(200))
    assert (mean.low, mean.high) == pytest.approx(
        tuple(stats.ttest_1samp(X, 0).confidence_interval())
    )
    assert paired_difference(np.repeat([1.0, -1, 0], [5, 1, 40])).p == pytest.approx(
        mcnemar([[40, 5], [1, 0]]).pvalue
    )
    mid_p = mcnemar([[0, 8], [0, 0]]).pvalue - stats.binom.pmf(0, 8, 0.5)
    assert paired_difference(np.ones(8)).p == pytest.approx(mid_p)
    p_values = [0.001, 0.04, 0.008, 0.3, 0.012]
    assert holm([*p_values, None]) == pytest.approx(
        [*multipletests(p_values, method="holm")[1], None]
    )
    assert (
        benjamini_yekutieli_rejections(p_values, 0.05)
        == (stats.false_discovery_control(p_values, method="by") <= 0.05).sum()
    )


def test_copies_of_one_question_add_no_certainty():
    once, clusters = np.arange(200), np.tile(np.arange(200), 9)
    x, y = np.tile(X, 9), np.tile(Y, 9)
    assert clustered_mean(x, clusters).low == pytest.approx(clustered_mean(X, once).low)
    assert proportion(x > 2, clusters).low == pytest.approx(proportion(X > 2, once).low)
    single = jackknife(lambda rows: agreement.pearson(X[rows], Y[rows]), once)
    assert jackknife(
        lambda rows: agreement.pearson(x[rows], y[rows]), clusters
    ).low == pytest.approx(single.low)


@pytest.mark.parametrize(("correlation", "limit"), [(True, 1), (False, 2)])
def test_two_questions_leave_a_coefficient_its_whole_range(correlation, limit):
    found = jackknife(lambda rows: 0.3, np.array([0, 0, 1, 1]), correlation=correlation)
    assert (found.low, found.high) == (-limit, limit)


def test_a_correlations_interval_covers_the_truth():
    covered = 0
    for _ in range(300):
        x = RANDOM.normal(size=60)
        y = 0.6 * x + 0.8 * RANDOM.normal(size=60)
        found = jackknife(lambda rows: agreement.pearson(x[rows], y[rows]), np.arange(60))  # noqa: B023
        covered += found.low <= 0.6 <= found.high
    assert 0.92 <= covered / 300 <= 0.985


def test_a_few_unanimous_questions_are_not_a_finding():
    assert paired_difference(np.ones(4)).p == 0.125
    assert (
        paired_difference(np.zeros(10)).high > 0.2
        and proportion(np.ones(10), np.arange(10)).low < 0.75
    )


@pytest.mark.parametrize(
    ("judge", "rate", "advantage", "p_values"),
    [
        (lambda t: t, 1, 1, [0, 0, 0]),
        (lambda t: t + 0.01, 0, 0.266667, [0.981648, 0.838263, 0.993723]),
        (lambda t: 3 + 0 * t, 0, 0.3, [0.999941, 0.999977, 1]),
    ],
)
def test_the_alt_test_on_its_fixture_of_ties(judge, rate, advantage, p_values):
    i = np.arange(40)
    t = 1.0 + i % 5
    people = np.clip([t + (i % 4 == 0), t - (i % 7 == 0), t + (i % 9 == 0)], 1, 5)
    test = AltTest(np.tile(i, 3), np.repeat([0, 1, 2], 40), people.ravel(), judge(t))
    assert [test.result(0.2)[name] for name in ("winning_rate", "advantage")] == pytest.approx(
        [rate, advantage], abs=1e-6
    )
    assert test.p_values(0.2) == pytest.approx(p_values, abs=1e-6)


@pytest.mark.parametrize(
    ("metric", "published"),
    [
        ("Informativeness", 0.284873),
        ("Relevance", 0.115121),
        ("Fluency", -0.015808),
        ("Coherence", 0.064972),
    ],
)
def test_published_alphas(foil, reference_data, metric, published):
    result = foil.json(
        "calibrate", reference_data / "judge-bench/newsroom.json", "--column", f"score={metric}"
    )
    assert result["humans"]["alpha"]["estimate"] == pytest.approx(published, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "epsilon", "published"),
    [
        (
            "10k_prompts",
            0.15,
            [0.31, 0.67, 0.08, 0.63, 0.69, 0.76, 0.15, 0.67, 0.92, 0.80, 0.15, 0.67],
        ),
        (
            "cebab_stars",
            0.1,
            [0.60, 0.82, 0.80, 0.87, 0.90, 0.90, 0.60, 0.85, 0.90, 0.89, 0.50, 0.83],
        ),
        ("mtbench", 0.2, [0, 0.72, 0, 0.76, 0, 0.77, 0, 0.69, 0, 0.74, 0, 0.68]),
        ("lgbteen", 0.2, [0.25, 0.71, 0, 0.67, 0.75, 0.77, 0, 0.72, 0.75, 0.76, 0.25, 0.75]),
    ],
)
def test_published_alt_test_results(foil, reference_data, name, epsilon, published):
    judges = foil.json("calibrate", reference_data / "alttest" / name, "--epsilon", epsilon)[
        "judges"
    ]
    order = ["gemini_flash", "gemini_pro", "gpt-4o", "llama-31", "gpt-4o-mini", "mistral-v03"]
    found = [
        round(judges[judge]["alt_test"][figure], 2)
        for judge in order
        for figure in ("winning_rate", "advantage")
    ]
    assert found == published, json.dumps(found)


def simulated_gaps(random, by_setting, questions=150):
    ease = random.uniform(0.3, 0.7, questions)
    draws = random.random((2, len(by_setting), questions))
    return (draws[0] < ease + np.array(by_setting)[:, None]).astype(float) - (draws[1] < ease)


def test_a_gap_depends_on_the_wording_only_when_it_does():
    random = np.random.default_rng(2)
    steady = [across_settings(simulated_gaps(random, [-0.25] * 6)) for _ in range(300)]
    assert np.mean([found.interaction_p < 0.05 for found in steady]) <= 0.07
    assert np.mean([found.everywhere for found in steady]) > 0.9
    uneven = across_settings(simulated_gaps(random, [-0.3, -0.3, 0, 0, 0, 0]))
    assert uneven.interaction_p < 0.001 and not uneven.everywhere


def test_instability_by_hand():
    first, second = [[1, 1, 1, 0], [1, 0, 0, 0]], [[1, 1, 0, 0], [1, 1, 1, 0]]
    found = instability(np.array([first, second], float), seed=0)[0]
    # Ranks 1 and 2, with weights 1/8 and 1/4.
    assert [found[name] for name in ("performance", "outcome", "question")] == pytest.approx(
        [0.5, np.sqrt(2) / 3, 2 / 3]
    )
