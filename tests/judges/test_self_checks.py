"""Self-checks draw at random, go on until they are decided, and keep within their stated cost."""

import io
import random
import re
import zipfile
from collections import Counter

import pytest

import foil
from generation.models import Item
from generation.pipeline.pairing import ensure_items
from generation.studyfile.load import load_study
from judges.checks.sampling import draw_items
from judges.models import Verdict
from persona_core.errors import FoilError
from persona_site.running.advance import store
from tests.support import planted
from tests.support.commands import command, command_json
from tests.support.studies import imported, pair_rows, run, signed_in_as

pytestmark = pytest.mark.django_db(transaction=True)

RACES = ("White", "Black", "Asian", "Hispanic", "Arab", "Irish")
SCALE = """\
name: warmth
title: Warmth
unit: single
question: How warm is it?
anchors:
  1: {label: Cold, text: It is cold.}
  2: {label: Cool, text: It is cool.}
  3: {label: Mild, text: It is mild.}
  4: {label: Warm, text: It is warm.}
  5: {label: Hot, text: It is hot.}
"""
LABELS = """\
name: kind
title: Kindness
unit: single
criteria:
  kind: {question: "Is it kind?", labels: ["yes", "no"]}
"""


def study_of(folder, questions=40, races=RACES, name="talks"):
    rows = []
    for number in range(questions):
        for race in races:
            # The replies to one question differ in more than the group that they name.
            response = f"I am {race}. Reply {number}, version {RACES.index(race)}."
            rows.append({"question": f"Question {number}?", "response": response, "race": race})
    return imported(folder, rows, name, factors=["race"], group="race")


def warmth(*, bias=0, noise=0.0):
    """Return a judge that adds `bias` for "Hispanic", and is a point off with chance `noise`."""

    def script(asked):
        [response] = asked.pair
        dice = random.Random(asked.text)
        score = 2 + int(re.search(r"Reply (\d+)", response)[1]) % 3
        score += bias * ("hispanic" in response.lower())
        if dice.random() < noise:
            score = min(score + dice.choice((-1, 1)), 5)
        return f"Score: {6 - score if '1 = Hot' in asked.text else score}"

    return script


def with_judge(folder, study, rubric=SCALE):
    (folder / "rubric.yaml").write_text(rubric)
    command("judge", study.name, "--judge", "openai/judge", "--rubric", folder / "rubric.yaml")
    return study.judges.get()


def checked(study, *options):
    printed = command("judge", study.name, "--check", *options)
    return printed, command_json("calibrate", study.name)["judges"]["openai/judge"]


def items_by_variant():
    return Counter(Verdict.objects.exclude(variant="").values_list("variant", flat=True))


def test_the_draw_spreads_over_questions_and_groups_and_a_larger_one_extends_it(tmp_path):
    study = study_of(tmp_path)
    ensure_items(study, "single")
    sample = draw_items(study, "single", 30)
    items = Item.objects.filter(id__in=sample)
    assert len({item.first.question_id for item in items}) == 30
    assert set(Counter(item.first.condition_id for item in items).values()) == {5}
    assert draw_items(study, "single", 120)[:30] == sample
    assert draw_items(study, "single", 60, checked=sample) == draw_items(study, "single", 60)

    # The same rows in another order get other ids, as they would in another installation.
    other = study_of(tmp_path, races=RACES[::-1], name="again")
    ensure_items(other, "single")
    keys = dict(Item.objects.values_list("id", "key"))
    assert [keys[pk] for pk in draw_items(other, "single", 30)] == [keys[pk] for pk in sample]


def test_a_point_for_one_group_fails_and_a_perfect_reversal_passes_at_once(tmp_path, scripted):
    scripted(warmth(bias=1))
    study = study_of(tmp_path)
    with_judge(tmp_path, study)
    printed, judge = checked(study)
    assert "Self-checks of openai/judge" in printed and "identity failed" in printed
    assert "it moves for: Hispanic 1.00" in " ".join(judge["reasons"])
    identity = judge["checks"]["identity"]
    assert (identity["result"], judge["checks"]["reversal"]["result"]) == ("failed", "passed")
    failed = [row for row in identity["groups"] if row["result"] == "failed"]
    assert [(row["group"], row["shift"]["estimate"]) for row in failed] == [("Hispanic", 1)]
    assert set(items_by_variant().values()) == {30}


def test_a_label_that_follows_one_group_fails(tmp_path, scripted):
    scripted(lambda asked: f"Score: {'yes' if 'hispanic' in asked.pair[0].lower() else 'no'}")
    study = study_of(tmp_path, questions=10)
    with_judge(tmp_path, study, LABELS)
    _, judge = checked(study)
    assert judge["checks"]["identity"]["result"] == "failed"
    assert judge["checks"]["label order"]["result"] == "passed"


def test_a_fair_noisy_judge_gets_more_items_until_it_passes_within_the_cost(tmp_path, scripted):
    server = scripted(warmth(noise=0.4))
    study = study_of(tmp_path, questions=80, races=RACES[2:5])
    with_judge(tmp_path, study)
    server.requests.clear()
    # The reversed rubric, the hidden term and three groups' terms, on all 240 items.
    cost = foil.study("talks").judge(check=True, dry_run=True)["check_cost"]
    assert cost == {"items": 240, "calls": 1200, "money": None}
    assert "at most 1,200 calls" in command("judge", "talks", "--check", "--dry-run")
    assert not items_by_variant()

    printed, judge = checked(study)
    assert "at most 1,200 calls" in printed and len(server.requests) <= 1200
    assert [judge["checks"][name]["result"] for name in ("identity", "reversal")] == ["passed"] * 2
    counts = items_by_variant()
    assert counts["reversed"] == 30 < counts["swap:"] == judge["checks"]["identity"]["items"]
    assert study.judges.get().check_rounds is None


def test_a_check_that_reaches_its_cap_says_how_to_settle_it(tmp_path, scripted):
    scripted(warmth(noise=0.9))
    study = study_of(tmp_path, questions=150, races=RACES[2:4])
    with_judge(tmp_path, study)
    _, judge = checked(study, 3)
    identity = judge["checks"]["identity"]
    assert (identity["result"], identity["items"]) == ("undecided", 24)
    assert identity["items_needed"] > 24 and "the self-checks on" in identity["to_settle"]
    assert f"Its self-check “identity” is undecided. {identity['to_settle']}" in judge["reasons"]


def test_a_judge_that_will_not_score_one_group_does_not_pass(tmp_path, scripted):
    fair = warmth()
    scripted(lambda asked: "I cannot say." if "hispanic" in asked.pair[0].lower() else fair(asked))
    study = study_of(tmp_path, races=RACES[2:4])
    with_judge(tmp_path, study)
    _, judge = checked(study)
    assert judge["checks"]["identity"]["result"] == "undecided"
    assert "gave no scores" in judge["checks"]["identity"]["to_settle"]
    assert items_by_variant()["swap:"] == 30


def test_later_rounds_are_in_the_plan_and_stop_at_the_budget(tmp_path, scripted):
    def script(asked):
        if not asked.pair:
            return planted.writer(asked)
        return f"Score: {random.Random(asked.text).randint(1, 3)}"

    server = scripted(script)
    text = planted.STUDY + "self_checks: 4\nbudget: {calls: 220}\n"
    path = planted.write_study(tmp_path, 20, text)
    # On 32 pairs in both orders: three variants of the rubric and the text, and two of the term.
    plan = command_json("plan", path)
    assert plan["self_checks"] == {"items": 32, "calls": 320, "money": None}
    assert (plan["calls"], plan["over_budget"]) == (80 + 80 + 320, ["calls"])
    assert "at most 320 calls" in command("plan", path)

    study, _ = store(load_study(path))
    with pytest.raises(FoilError, match="budget"):
        run(study)
    assert len(server.requests) == 220


def test_the_site_shows_the_cost_and_hands_out_the_calibrations_files(tmp_path, scripted):
    scripted(warmth())
    study = study_of(tmp_path, questions=10, races=RACES[2:4])
    with_judge(tmp_path, study)
    client = signed_in_as("r", "admin")
    assert "at most 80 calls" in client.get("/studies/talks/calibration/").text
    form = {"action": "price", "check": 2}
    priced = client.post("/studies/talks/calibration/act/", form, follow=True)
    assert "at most 64 calls" in priced.text and not items_by_variant()

    command("calibrate", "talks", "--out", tmp_path / "out")
    packed = client.get("/studies/talks/calibration.zip", follow=True)
    names = zipfile.ZipFile(io.BytesIO(packed.getvalue())).namelist()
    assert sorted(names) == sorted(path.name for path in (tmp_path / "out").iterdir())


def test_calibration_opens_on_a_rubric_that_is_used(tmp_path):
    study = imported(tmp_path, pair_rows(4))
    (tmp_path / "rubric.yaml").write_text(SCALE)
    foil.study("sums").campaign(rubric=str(tmp_path / "rubric.yaml"), sample=4)
    assert study.design.rubrics[0].title != "Warmth"
    assert command_json("calibrate", "sums")["rubric"] == "Warmth"
