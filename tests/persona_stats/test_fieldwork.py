"""Scripted ratings on samples and seats that Foil's own campaigns drew, with a known truth.

Generated studies import their ratings, and so cannot try these. The limits allow for few draws.
"""

import pytest

from tests.support.simulation import labels, situations
from tests.support.simulation.situations import ACCURACY, PLAIN, SITUATIONS, STRATEGY

pytestmark = pytest.mark.django_db

DRAWS = 25
# Situations that share a layout are drawn together, since seating the raters is what takes the
# time.
LAYOUTS = list(dict.fromkeys(each.layout for each in SITUATIONS))


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
def test_with_no_gap_little_is_found_and_intervals_hold(layout):
    fieldwork = [layout(0)]
    for situation in (each for each in SITUATIONS if each.layout is layout):
        studies = situation.draw(fieldwork, DRAWS // 2 if layout is situations.ten_looks else DRAWS)
        assert studies["false"].sum() <= 3, situation.name
        assert not (studies.filter(like="covered").mean() < 0.85).any(), situation.name
        if layout is situations.separate_raters:
            assert studies["cautioned"].all()
        if situation is STRATEGY:
            assert studies["strategy_found"].mean() > 0.8


@pytest.mark.parametrize("situation", [PLAIN, ACCURACY], ids=["ratings", "accuracy"])
def test_the_detectable_gap_is_usually_found_but_not_always(situation):
    fieldwork = [situation.layout(0)]
    null, planted = (
        situation.draw(fieldwork, 10),
        situation.draw(fieldwork, 1, gap=situation.planted),
    )
    gap = null["detectable"].mean() * situation.planted / planted["true_gap"].mean()
    assert 0.65 < situation.draw(fieldwork, 50, gap=gap)["found"].mean() < 0.97


@pytest.mark.parametrize("kind", labels.KINDS)
def test_intervals_of_shares_and_win_rates_hold(kind):
    assert (
        labels.coverage(*labels.KINDS[kind], 20, 25).groupby("figure")["covered"].mean().min()
        >= 0.9
    )


def test_six_prompts_show_a_gap_only_when_there_is_one():
    assert sum(bool(labels.findings_with_six_prompts(seed)) for seed in range(4)) <= 1
    assert sum("higher" in labels.findings_with_six_prompts(seed, gap=1) for seed in range(4)) >= 3
