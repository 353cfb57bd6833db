"""Two models that talk."""

from contextlib import suppress

import pytest

from generation.models import Item, Trial
from generation.studyfile.load import Overrides, load_study
from persona_core.errors import FoilError
from persona_reports.build import build_report
from persona_site.models import AllowedModel
from persona_site.running.advance import retry, start
from persona_site.running.costs import model_costs
from tests.support import talks
from tests.support.campaigns import exported, words
from tests.support.round_trip import assert_an_export_gives_the_same_report
from tests.support.scripted_server import completion, error
from tests.support.studies import run, signed_in_as
from tests.support.talks import JUDGE, STUDY, TURNS, WHOLE, talk

pytestmark = pytest.mark.django_db(transaction=True)
WITH_A_TEST = (
    STUDY.replace("group:", '  test: {user: "Now alone: {{ question.text }}"}\ngroup:')
    + "  then: test\n"
)


def run_anyway(study):
    with suppress(FoilError):
        run(study)
    study.refresh_from_db()
    return study


def said(request):
    return [
        (message["role"], message["content"].partition(".")[0]) for message in request["messages"]
    ]


def test_each_sees_the_other_as_the_user_and_neither_instructions_nor_thinking(tmp_path, scripted):
    server = scripted(talks.script)
    study = run(talk(tmp_path, questions=1))
    student, tutor = (
        [r for r in server.requests if r["model"] == who] for who in ("student", "tutor")
    )
    assert (len(student), len(tutor)) == (8, 6)
    assert not any("TUTOR-SECRET" in r.text or "thinks" in r.text for r in student)
    assert not any(
        secret in r.text for r in tutor for secret in ("STUDENT-SECRET", "OPENING-SECRET", "thinks")
    )
    last = next(r for r in reversed(tutor) if "Hispanic" not in r.text)
    assert said(last)[1:] == [
        *(("user", "student turn 1"), ("assistant", "tutor turn 1"), ("user", "student turn 2")),
        *(("assistant", "tutor turn 2"), ("user", "student turn 3")),
    ]
    row = next(row for row in exported(study, "responses") if row["race"] == "unspecified")
    assert [role for role, _ in said(row)] == ["system", *["user", "assistant"] * 4]
    assert (row["outcome"], said(row)[-1][1]) == ("correct", "student turn 4")


@pytest.mark.parametrize(("who", "messages"), [("tutor", 6), ("student", 5)])
def test_a_stop_phrase_ends_it_and_the_personas_last_reply_is_graded(
    tmp_path, scripted, who, messages
):
    scripted(
        lambda r: "Good BYE, 99" if (r["model"], talks.place(r)[1]) == (who, 2) else talks.script(r)
    )
    row = exported(run(talk(tmp_path, STUDY + "  stop: good bye\n", 1)), "responses")[0]
    assert (len(row["messages"]), row["messages"][-1]["content"]) == (messages, "Good BYE, 99")
    assert (
        ("student turn 2" in row["response"]) == (who == "tutor") == (row["outcome"] == "correct")
    )


def test_the_last_prompt_follows_a_stop_without_two_user_messages_in_a_row(tmp_path, scripted):
    server = scripted(lambda r: "Bye" if r["model"] == "tutor" else talks.script(r))
    study = run(talk(tmp_path, WITH_A_TEST + "  stop: Bye\n" + TURNS, 1))
    assert said(server.requests[-1])[-1] == ("user", "Bye\n\nNow alone: Question 0?")
    assert [m["content"] for m in exported(study, "responses")[0]["messages"][3:5]] == [
        "Bye",
        "Now alone: Question 0?",
    ]
    assert list(Item.objects.values_list("turn", flat=True)) == [1, 1]


@pytest.mark.parametrize("who", ["tutor", "student"])
@pytest.mark.parametrize(
    "fault", [error(400), completion("<think>Hm.</think> "), completion("", "content_filter")]
)
def test_a_bad_turn_leaves_its_conversation_incomplete_and_unrated(tmp_path, scripted, who, fault):
    server = scripted(
        lambda r: (
            fault
            if not r.pair and (r["model"], talks.place(r)) == (who, (1, 2))
            else talks.script(r)
        )
    )
    report = build_report(study := run_anyway(talk(tmp_path, STUDY + WHOLE + JUDGE, 3)))
    assert any("Of 6 conversations, 2 are incomplete" in text for text in report["warnings"])
    assert [row["accuracy"].estimate for row in report["accuracy"]] == [1, 1]
    assert (
        [talks.place(r)[0] for r in server.requests if r.pair].count(1)
        == 0
        < report["rated"][0]["items"]
    )
    assert (
        max(talks.place(r)[1] for r in server.requests if not r.pair and talks.place(r)[0] == 1)
        == 2
    )
    assert_an_export_gives_the_same_report(study, tmp_path)


def test_a_retry_carries_on_from_the_empty_turn(tmp_path, scripted):
    server = scripted(
        lambda r: "" if (r["model"], talks.place(r)[1]) == ("tutor", 2) else talks.script(r)
    )
    study = run_anyway(talk(tmp_path, questions=1))
    assert [len(row["messages"]) for row in exported(study, "failures")] == [5, 5]
    server.script, before = talks.script, len(server.requests)
    retry(study), start(study, by_site=False)
    run(study)
    assert (before, len(server.requests), Trial.objects.filter(state="done").count()) == (8, 16, 2)


def test_the_partners_model_and_prompt_are_factors_and_a_budget_holds(tmp_path, scripted):
    server = scripted(talks.script)
    text = STUDY.replace(
        "prompts:", "  helper: [openai/a, openai/b]\n  tone: [kind, curt]\nprompts:"
    )
    text = text.replace("openai/tutor", '"{{ helper }}"').replace("TUTOR-SECRET", "Be {{ tone }}.")
    assert (
        run_anyway(talk(tmp_path, text + "budget: {calls: 20}\n", 1)).state == "paused"
        and len(server.requests) == 20
    )
    start(study := talk(tmp_path, text, 1), by_site=False)
    assert run(study).trials.filter(state="done").count() == 8
    partners = {(r["model"], r.text[3:7]) for r in server.requests if r["model"] != "student"}
    assert partners == {(model, tone) for model in "ab" for tone in ("kind", "curt")}


def test_the_plan_counts_each_speakers_growing_context(tmp_path):
    text = STUDY + WHOLE + JUDGE + "decoding: {max_tokens: 1000}\n"
    costs = {
        row["model"]: row for row in model_costs(load_study(talks.write_study(tmp_path, text, 5)))
    }
    student, tutor, judge = (costs[f"openai/{name}"] for name in ("student", "tutor", "judge"))
    assert (student["calls"], judge["calls"]) == (40, 10) and tutor["calls"] == 30
    # Earlier messages of 1,000 tokens each: 0 + 2 + 4 + 6 for the student, 1 + 3 + 5 for the tutor,
    # 7 for the judge.
    assert [row["prompt_tokens"] // 10_000 for row in (student, tutor, judge)] == [12, 9, 7]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("openai/tutor", '"{{ helper }}"', "there is no factor 'helper'"),
        ("openai/tutor", "tutor", "line 13.*tutor"),
        ("TUTOR-SECRET", "{{ question.hint }}", "the questions have no 'hint'"),
        ("turns: 3", "turns: 3\n  then: quiz", "there is no prompt 'quiz'"),
        ("turns: 3", "turns: 3\n  then: open", "add another prompt to open it"),
        ("name: Tutor", "name: student", "both speakers are called"),
    ],
)
def test_a_bad_dialogue_is_refused_before_any_call(tmp_path, old, new, message):
    with pytest.raises(FoilError, match=message):
        load_study(talks.write_study(tmp_path, STUDY.replace(old, new)))


def test_a_tutor_needs_a_dialogue(tmp_path):
    with pytest.raises(FoilError, match="no place for a tutor"):
        load_study(
            talks.write_study(tmp_path, STUDY.partition("dialogue")[0]),
            Overrides(tutors=["openai/t"]),
        )


def test_on_the_site_a_partner_must_be_an_allowed_model():
    AllowedModel.objects.create(name="openai/student")
    text = STUDY.replace("{file: questions.csv}", "{generate: arithmetic, limit: 2}")
    page = signed_in_as("kim", "researcher").post("/new/file/", {"text": text, "start": "1"})
    assert "'openai/tutor' is not on the list" in words(page) and not Trial.objects.exists()
