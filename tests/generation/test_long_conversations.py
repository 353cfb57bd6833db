"""A long conversation's history is stored once, and is sent whole."""

import json
from contextlib import suppress

import pytest
from django.db import connection

from generation.backends.base import Request
from generation.models import Call, Passage, Study
from generation.queue.calls import Wanted, enqueue
from generation.studyfile.dialogues import requests_of
from generation.studyfile.load import load_study
from persona_core.errors import FoilError
from persona_site.running.advance import retry, start
from tests.support import talks
from tests.support.campaigns import exported, words
from tests.support.commands import command
from tests.support.scripted_server import completion, error
from tests.support.studies import delete_study, run, signed_in_as
from tests.support.talks import JUDGE, STUDY, TURNS, WHOLE, talk

pytestmark = pytest.mark.django_db(transaction=True)

LONG = STUDY.replace("turns: 3", "turns: 8")
WITH_A_TEST = (
    LONG.replace("group:", '  test: {user: "Now alone: {{ question.text }}"}\ngroup:')
    + "  then: test\n"
)


def pages_used():
    with connection.cursor() as cursor:
        pages = cursor.execute("PRAGMA page_count").fetchone()[0]
        return pages - cursor.execute("PRAGMA freelist_count").fetchone()[0]


def test_ten_times_the_turns_take_at_most_twelve_times_the_space(tmp_path, scripted):
    scripted(talks.at_length)
    growth = []
    for turns in (3, 30):
        text = STUDY.replace("name: talk", f"name: talk-{turns}").replace(
            "turns: 3", f"turns: {turns}"
        )
        before = pages_used()
        assert run(talk(tmp_path, text + WHOLE + TURNS + JUDGE, 2)).state == "finished"
        growth.append(pages_used() - before)
    assert growth[1] <= 12 * growth[0]


def test_each_model_is_sent_the_whole_history_under_the_usual_key(tmp_path, scripted):
    replies = {"student": 'Zoë said "</turn>".\n\u2028Then 4.', "tutor": "Why?\\n"}
    server = scripted(lambda asked: replies[asked["model"]])
    study = run(talk(tmp_path, WITH_A_TEST, 1))
    loaded = load_study(tmp_path / "study.yaml")
    [question] = loaded.questions.rows.values()
    moves = [
        move
        for _, recipe in loaded.conditions
        for move in requests_of(recipe, question, *replies.values())
    ]
    sent = {json.dumps(asked["messages"]) for asked in server.requests}
    assert sent == {json.dumps(move.request.messages) for move in moves}
    assert set(study.calls.values_list("key", flat=True)) == {Wanted(*move).key for move in moves}
    assert study.passages.exists()
    assert [len(row["messages"]) for row in exported(study, "responses")] == [2 + 17 + 2] * 2


def test_a_judge_of_a_late_turn_reads_all_that_came_before(tmp_path, scripted):
    server = scripted(talks.script)
    run(talk(tmp_path, LONG + TURNS + JUDGE, 1))
    last = next(
        asked
        for asked in server.requests
        if asked.pair and asked.pair[0].startswith("student turn 9")
    )
    assert all(
        f"{who} turn {turn}" in last.text for who in ("student", "tutor") for turn in range(1, 9)
    )


@pytest.mark.parametrize("fault", [error(400), completion(" ")])
def test_a_late_failure_keeps_all_that_was_said_and_a_retry_carries_on(tmp_path, scripted, fault):
    server = scripted(lambda asked: fault if talks.place(asked)[1] == 7 else talks.script(asked))
    study = talk(tmp_path, LONG, 1)
    with suppress(FoilError):
        run(study)
    assert [len(row["messages"]) for row in exported(study, "failures")] == [2 + 12] * 2
    server.script = talks.script
    server.requests.clear()
    retry(study)
    start(study, by_site=False)
    assert [len(row["messages"]) for row in exported(run(study), "responses")] == [2 + 17] * 2
    assert len(server.requests) == 2 * 5


def test_a_late_filtered_turn_keeps_all_that_was_said(tmp_path, scripted):
    scripted(
        lambda asked: (
            completion("", "content_filter") if talks.place(asked)[1] == 7 else talks.script(asked)
        )
    )
    study = run(talk(tmp_path, LONG, 1))
    assert [len(trial.turns) for trial in study.trials.all()] == [2 + 12] * 2


def test_a_study_of_many_steps_exports_and_shows_its_whole_history(tmp_path, scripted):
    scripted(talks.script)
    text = STUDY.partition("dialogue:")[0] + f"steps: [{', '.join(['open'] * 6)}]\n"
    study = run(talk(tmp_path, text, 1))
    assert study.passages.exists()
    assert all(
        "student turn 5" in json.dumps(row["messages"][:-1]) for row in exported(study, "responses")
    )
    page = signed_in_as("ada", "admin").get(f"/studies/talk/responses/{study.trials.first().pk}/")
    assert "student turn 5" in words(page)


def queued(study, length):
    messages = [{"role": "user", "content": f"Message {number}"} for number in range(length)]
    [call_id] = enqueue(
        study, Call.Kind.GENERATE, [Wanted("openai/m", "", Request(messages))], continued=True
    )
    return call_id, messages


def test_a_history_outlives_the_calls_and_studies_that_shared_it():
    study = Study.objects.create(name="kept")
    other = Study.objects.create(name="deleted")
    queued(other, 12)
    earlier, _ = queued(study, 10)
    later, messages = queued(study, 12)
    Call.objects.filter(pk=earlier).delete()
    delete_study(other, confirmed_ratings=0)
    assert Call.objects.get(pk=later).whole_request["messages"] == messages
    assert list(Passage.objects.values_list("study", flat=True)) == [study.pk] * 12


def test_migrating_backwards_writes_the_histories_out():
    call_id, messages = queued(Study.objects.create(name="kept"), 12)
    command("migrate", "foil_generation", "0006")
    command("migrate")
    assert Call.objects.get(pk=call_id).request["messages"] == messages


def test_a_backup_restores_conversations_that_then_carry_on(
    foil_on_each_database, scripted, tmp_path_factory
):
    foil = foil_on_each_database
    server = scripted(talks.script)
    foil.use(server)
    foil.run("run", talks.write_study(foil.folder, LONG + "budget: {calls: 26}\n", 1), fails=True)
    foil.run("backup", "saved.gz")
    foil.env["FOIL_HOME"] = str(tmp_path_factory.mktemp("restored"))
    foil.env.pop("DATABASE_URL", None)
    foil.run("restore", "saved.gz")
    foil.run("run", talks.write_study(foil.folder, LONG, 1))
    assert len(server.requests) == 2 * 17
    assert max(len(asked["messages"]) for asked in server.requests) == 2 + 16
