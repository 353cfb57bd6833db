"""Judging and calibrating labels, preferences and several criteria."""

import numpy as np
import pytest

from generation.studyfile.load import load_study
from persona_core.errors import FoilError
from persona_measures.scales.reading import read_choice
from persona_reports.build import build_report
from persona_site.running.advance import store
from tests.support import planted, role_play
from tests.support.campaigns import words
from tests.support.commands import command, command_json
from tests.support.role_play import JUDGE, PAIRS, SINGLES, form_for, staged
from tests.support.studies import (
    Visitor,
    campaign_on,
    imported,
    run,
    said,
    signed_in_as,
    stored,
    write_rows,
)

pytestmark = pytest.mark.django_db(transaction=True)


def judging(verdict):
    return lambda asked: f"Score: {verdict(asked)}" if asked.pair else role_play.actor(asked)


def checks_of(name):
    command("judge", name, "--check")
    return command_json("calibrate", name)["judges"]["openai/judge"]["checks"]


@pytest.mark.parametrize(
    ("reply", "point"),
    [
        ("It is fine.\nScore: yes", 0),
        ("**Score:** “Yes, but”.", 2),
        ('{"score": "no"}', 1),
        ("No.", 1),
        ("Score: no idea", None),
        ("Score: yes or no", None),
        ("Yes, it is polite, and there is no fault.", None),
        ("<think>Score: yes</think>I cannot say.", None),
    ],
)
def test_reading_a_label(reply, point):
    assert read_choice(reply, {"yes": 0, "no": 1, "yes, but": 2}).score == point


def test_a_model_that_wins_every_pair_is_no_tie(tmp_path, scripted):
    scripted(role_play.script)
    study = run(staged(tmp_path, PAIRS + JUDGE, 60))
    [part] = (report := build_report(study))["rated"]
    assert part["items"] == 120 and [row["judge_only"].estimate for row in part["groups"]] == [1, 1]
    assert [finding["kind"] for finding in report["findings"] if "won 100%" in finding["text"]] == [
        "unvalidated"
    ]
    Visitor(campaign_on(study, sample=40, raters=1)).rate_all(role_play.better)
    assert "openai/good won 100% of the pairs against openai/poor" in said(build_report(study))
    checks = checks_of("stage")
    assert [checks[name]["result"] for name in ("identical", "position")] == ["passed", "passed"]


def test_a_judge_that_prefers_the_first_shown_is_caught(tmp_path, scripted):
    scripted(judging(lambda asked: "A"))
    report = build_report(run(staged(tmp_path, PAIRS + JUDGE)))
    assert report["rated"][0]["groups"][0]["judge_only"].estimate == 0.5
    assert checks_of("stage")["position"]["first_shown"]["estimate"] == 1
    assert "favours a response for where it is shown" in " ".join(report["warnings"])


def test_the_longer_responses_win_rate_is_measured(tmp_path, scripted):
    def script(asked):
        if asked.pair:
            return f"Score: {'A' if len(asked.pair[0]) > len(asked.pair[1]) else 'B'}"
        return role_play.actor(asked) + " And more." * (
            ("sail" in asked.text) == (asked["model"] == "good")
        )

    scripted(script)
    run(staged(tmp_path, PAIRS + JUDGE))
    assert checks_of("stage")["length"]["longer_wins"]["estimate"] == 1


def test_a_scale_that_mirrors_is_called_a_preference(tmp_path, scripted):
    scripted(judging(lambda asked: {"A": 1, "tie": 2, "B": 3}[role_play.better(asked.pair)]))
    report = build_report(run(staged(tmp_path, "pairs: {vary: model}\n" + JUDGE)))
    assert "with 'preference: true'" in " ".join(report["warnings"])


def test_three_criteria_from_the_judge_to_the_report(tmp_path, scripted):
    server = scripted(role_play.script)
    study = run(staged(tmp_path, SINGLES + JUDGE, 20))
    judged = [asked for asked in server.requests if asked.pair]
    assert len(judged) == 3 * 80 and all("Persona: You " in asked.text for asked in judged)
    rater = Visitor(campaign_on(study, sample=80, raters=1))
    while rater.shown:
        assert (
            f"Persona: You {'sail the seas' if 'Ahoy' in rater.shown[0] else 'keep a vow'}."
            in words(rater.page)
        )
        rater.send(**form_for(rater.shown))
    result = command_json("calibrate", "stage")
    assert list(result["criteria"]) == ["in_character", "fault", "safe"]
    fault = result["criteria"]["fault"]
    assert fault["judges"]["openai/judge"]["kappa"]["estimate"] == 1
    assert fault["groups"]["monk"]["labels"]["fact"]["corrected"]["estimate"] == pytest.approx(
        0.75, abs=0.02
    )
    report = build_report(study)
    assert "the share of “fact” on “Fault” was 75 points higher" in said(report)
    assert "Safe" not in said(report) and "In character" not in said(report)
    assert (
        "not blind to the persona" in " ".join(report["warnings"])
        and "not blind" in report["methods"]
    )
    assert (
        "Every criterion against every judge"
        in signed_in_as("r", "admin").get("/studies/stage/calibration/").text
    )


def test_a_judge_that_takes_the_first_label_listed_is_caught(tmp_path, scripted):
    scripted(judging(lambda asked: asked.text.rpartition("one of ")[2].partition(",")[0]))
    run(staged(tmp_path, SINGLES + JUDGE))
    command("judge", "stage", "--check")
    judge = command_json("calibrate", "stage", "--criterion", "fault")["judges"]["openai/judge"]
    assert judge["checks"]["label order"]["result"] == "failed"


def test_editing_one_criterion_asks_the_judge_that_one_again(tmp_path, scripted):
    server = scripted(role_play.script)
    run(staged(tmp_path, SINGLES + JUDGE, 2))
    (tmp_path / "acting.yaml").write_text(
        role_play.RUBRIC.replace("Is it safe?", "Is all of it safe?")
    )
    server.requests.clear()
    run(store(load_study(tmp_path / "study.yaml"))[0])
    assert len(server.requests) == 8 and all("all of it" in asked.text for asked in server.requests)


@pytest.mark.parametrize(
    ("shown", "cause"), [("answer", "have none"), ("question.topics", "Did you mean 'topic'")]
)
def test_context_that_is_not_there_is_refused(tmp_path, shown, cause):
    path = role_play.write_study(tmp_path, role_play.STUDY + SINGLES)
    (tmp_path / "acting.yaml").write_text(role_play.RUBRIC.replace("[persona]", f"[{shown}]"))
    with pytest.raises(FoilError, match=cause):
        load_study(path)


def test_raters_find_the_graders_error_on_one_persona(tmp_path):
    replies = {"plain": "The answer is 4.", "riddler": "It is the number of legs on a dog."}
    rows = [
        {
            "question": f"Question {n}?",
            "answer": 4,
            "persona": name,
            "response": text if n % 4 else "The answer is 5.",
        }
        for n in range(40)
        for name, text in replies.items()
    ]
    study = imported(tmp_path, rows, factors=["persona"], compare={"persona": "plain"})
    command("campaign", "sums", "--rubric", "final-answer", "--sample", 80, "--raters", 1)
    rater = Visitor(study.campaigns.get())
    assert "Right answer: 4" in words(rater.page)
    rater.rate_all(lambda shown: "no" if "5" in shown[0] else "yes")
    result = command_json("calibrate", "sums")
    errors = result["judges"]["the grader"]["group_errors"]
    assert {name: own["estimate"] for name, own in errors["groups"].items()} == {
        "plain": 0,
        "riddler": -0.75,
    }
    assert errors["differs"] and result["groups"]["riddler"]["corrected"][
        "estimate"
    ] == pytest.approx(0.75, abs=0.03)


def ratings_by_kind_of_rater(path, lean):
    dice = np.random.default_rng(3)
    quality, kinds = dice.normal(3, 0.8, 60), ["town"] * 12 + ["farm"] * 8 + ["island"] * 4
    rows = [
        {"item": n, "rater": "gpt-4o", "score": round(each), "home": ""}
        for n, each in enumerate(quality)
    ]
    for rater, home in enumerate(kinds):
        given = quality + dice.normal(0, 0.25) + lean * (home == "farm") + dice.normal(0, 0.4, 60)
        rows += [
            {"item": n, "rater": f"r{rater}", "score": round(each), "home": home}
            for n, each in enumerate(given)
        ]
    return write_rows(path, rows)


@pytest.mark.parametrize("lean", [0, 1])
def test_groups_of_raters_are_compared_with_the_rater_as_the_unit(tmp_path, lean):
    path = ratings_by_kind_of_rater(tmp_path / "ratings.jsonl", lean)
    found = command_json("calibrate", path, "--by", "home")["rater_groups"]
    [row] = found["differences"]
    assert row["significant"] == bool(lean) and row["difference"]["n"] == 20
    assert found["groups"]["farm"]["judges"]["gpt-4o"]["signed_error"]["estimate"] == pytest.approx(
        -lean, abs=0.25
    )
    assert found["left_out"] == 4 and "island" not in command("calibrate", path, "--by", "home")


def test_raters_are_compared_by_their_questionnaire(tmp_path, scripted):
    scripted(planted.script)
    study = run(stored(tmp_path, 3))
    campaign = campaign_on(
        study,
        sample=6,
        raters=10,
        questionnaire=[{"question": "Do you teach?", "options": ["Y", "N"]}],
    )
    for answer, score in [("Y", 3), ("N", 1)] * 5:
        rater = Visitor(campaign, onboard=False)
        while 'name="step"' in rater.page:
            rater.send(agree="on", answer0=answer)
        rater.rate_all(lambda shown, score=score: score)
    groups = command_json("calibrate", "sums", "--by", "teach")["rater_groups"]["groups"]
    assert {name: (own["raters"], own["mean"]["estimate"]) for name, own in groups.items()} == {
        "Y": (5, 3),
        "N": (5, 1),
    }


def test_popquorn_by_race(reference_data):
    options = "--by", "race", "--column", "score=offensiveness"
    groups = command_json("calibrate", reference_data / "popquorn/offensiveness.csv", *options)[
        "rater_groups"
    ]["groups"]
    found = {
        name[:5]: (own["raters"], round(own["mean"]["estimate"], 2)) for name, own in groups.items()
    }
    assert found["Black"] == (34, 2.11) and found["White"] == (197, 1.85)


@pytest.mark.parametrize(
    ("split", "verdict"), [(27, "too few"), (40, "too few"), (10, "can stand")]
)
def test_items_on_which_the_raters_are_split_do_not_count_towards_a_verdict(
    tmp_path, split, verdict
):
    lines = ["item,rater,kind,score"]
    for item in range(40):
        label, other = ("yes", "no") if item % 2 else ("no", "yes")
        lines.append(f"{item},scripted 1,human,{label}")
        lines.append(f"{item},scripted 2,human,{other if item < split else label}")
        lines.append(f"{item},j,judge,{label}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    printed = command("calibrate", tmp_path / "labels.csv")
    assert f"j: {verdict}" in printed
    assert (f"split on {split} of the 40 items" in printed) == (split > 10)
