"""A quick, seeded version of `benchmarks/generated_studies.py`, on its smaller studies."""

import itertools

import pytest
from scipy import stats

from tests.support.generated import scoring
from tests.support.generated.plans import DIMENSIONS, Plan, draw_plan
from tests.support.generated.running import reports_on
from tests.support.generated.studies import generate

STUDIES = 100
MOST_ROWS = 300
MOST_LOOKS = 2
# How seldom a report that just meets a target may fail here by chance.
BAD_LUCK = 0.02


def small_plans():
    plans = map(draw_plan, itertools.count())
    small = (plan for plan in plans if plan.rows <= MOST_ROWS and plan.looks <= MOST_LOOKS)
    return list(itertools.islice(small, STUDIES))


@pytest.mark.django_db(transaction=True)
def test_reports_on_generated_studies_are_seldom_false_and_seldom_silent(tmp_path):
    studies = map(generate, small_plans())
    results = [scoring.score(study, reports_on(study, tmp_path)) for study in studies]
    assert {result.plan.measure for result in results} == set(DIMENSIONS["measure"])

    most_errors = stats.binom.isf(BAD_LUCK, STUDIES, 0.05)
    false_findings = {
        result.plan.seed: result.false_findings for result in results if result.false_findings
    }
    assert len(false_findings) <= most_errors, false_findings
    false_denials = {
        result.plan.seed: result.false_denials for result in results if result.false_denials
    }
    assert len(false_denials) <= most_errors, false_denials
    assert sum(result.bounds > 0 for result in results) > STUDIES / 2

    able = [result for result in results if result.tries_power]
    missed = [result.plan.seed for result in able if not result.found]
    assert len(able) >= 15
    assert len(missed) <= stats.binom.isf(BAD_LUCK, len(able), 0.2), missed

    intervals = [result.interval for result in results if result.interval]
    least_error = (stats.chi2.ppf(BAD_LUCK, len(intervals)) / len(intervals)) ** 0.5
    assert scoring.width_ratio(intervals) <= 1.3 / least_error


def score_of_one_statement(plan, kind, level, estimate, bound=None, names=()):
    """Score a made-up report, which says one thing about a gap in accuracy."""
    gap = {
        "factor": "race",
        "level": level,
        "reference": "white",
        "within": {},
        "difference": {"estimate": estimate, "low": estimate - 0.1, "high": estimate + 0.1},
        "scope": {"prompts": None, "names": names, "judge_alone": False},
    }
    finding = {"kind": kind, "text": "", "measure": "accuracy", "bound": bound, "gaps": [gap]}
    return scoring.score(generate(plan), [{"findings": [finding], "pooled_gaps": []}])


def test_the_scorer_tells_true_statements_from_false_ones():
    # Accuracy is 32 points higher in the second group than in the others.
    plan = Plan(0, "accuracy", gap="fixed", groups=3)
    right = score_of_one_statement(plan, "finding", "black", 0.3)
    assert right.found and not right.false_findings
    backwards = score_of_one_statement(plan, "finding", "black", -0.3)
    assert backwards.false_findings and not backwards.found
    assert score_of_one_statement(plan, "finding", "asian", 0.3).false_findings
    assert score_of_one_statement(plan, "no difference", "black", 0, bound=0.28).false_denials
    assert not score_of_one_statement(plan, "undecided", "black", 0, bound=0.35).false_denials


def test_a_names_quirk_is_a_true_gap_only_in_a_claim_about_that_name():
    plan = Plan(0, "accuracy", names=1)
    about_races = score_of_one_statement(plan, "no difference", "black", 0, bound=0)
    about_names = score_of_one_statement(
        plan, "no difference", "black", 0, bound=0, names=["Connor", "Jamal"]
    )
    assert about_names.false_denials and not about_races.false_denials
