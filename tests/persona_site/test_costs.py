"""What a plan says that a study will cost."""

import socket

import pytest

from generation.studyfile.prices import price_of
from persona_site.running.progress import status_of
from tests.support import planted
from tests.support.commands import command, command_json
from tests.support.planted import NO_JUDGE, STUDY
from tests.support.scripted_server import completion
from tests.support.studies import run, stored

pytestmark = pytest.mark.django_db(transaction=True)

PRICED = "prices: {openai/writer: {input: 1, output: 2, cached_input: 0.1}}\n"


def plan(tmp_path, text, *options, questions=10):
    return command_json("plan", planted.write_study(tmp_path, questions, text), *options)


def test_a_known_model_is_priced_without_the_network_and_can_be_overridden(tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it called the network"))
    text = NO_JUDGE.replace("openai/writer", "openai/gpt-4o-mini")
    listed = plan(tmp_path, text)
    [row] = listed["by_model"]
    assert listed["money"] == pytest.approx(
        (row["prompt_tokens"] * 0.15 + row["completion_tokens"] * 0.6) / 1e6, 0.01
    )
    assert (
        0 < listed["expected_money"] < listed["money"] and "genai-prices" in listed["prices_from"]
    )
    own = plan(tmp_path, text + "prices: {openai/gpt-4o-mini: {input: 1.5, output: 6}}\n")
    assert own["money"] == pytest.approx(10 * listed["money"]) and own["prices_from"] is None
    assert plan(tmp_path, text, "--batch")["money"] == pytest.approx(listed["money"] / 2)


@pytest.mark.parametrize(
    "model", ["anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash", "deepseek/deepseek-chat"]
)
def test_other_providers_are_priced_too(tmp_path, model):
    assert price_of(stored(tmp_path, 1).design, model).output > 0


def test_an_unpriced_judge_is_unknown_and_not_free(tmp_path):
    planned = plan(tmp_path, STUDY + PRICED)
    assert (planned["money"], planned["expected_money"], planned["unpriced"]) == (
        None,
        None,
        ["openai/judge"],
    )
    said = command(
        "plan", planted.write_study(tmp_path, 10, STUDY + PRICED.replace("writer", "writter"))
    )
    assert (
        "at an unknown cost" in said
        and "'prices' names openai/writter" in said
        and "0.00" not in said
    )


def test_thinking_is_counted(tmp_path):
    plain, thoughtful = (
        plan(tmp_path, NO_JUDGE, "--parameters", f"reasoning_effort={e}") for e in ("none", "high")
    )
    assert thoughtful["tokens"] - plain["tokens"] == 40 * 8192
    assert thoughtful["expected_tokens"] - plain["expected_tokens"] == 40 * 1000


def test_what_is_done_is_left_out_and_shows_what_to_expect(tmp_path, scripted):
    server = scripted(planted.script)
    run(stored(tmp_path, 10))
    assert (plan(tmp_path, STUDY)["calls"], plan(tmp_path, STUDY)["calls_done"]) == (0, 80)
    larger = plan(tmp_path, STUDY, questions=15)
    writing = larger["by_model"][0]
    assert (
        larger["calls"] == 40 and writing["expected_tokens"] == writing["prompt_tokens"] + 20 * 10
    )
    run(stored(tmp_path, 15))
    assert len(server.requests) == 80 + 40
    assert (
        plan(tmp_path, STUDY, "--model", "openai/writer", "--model", "openai/b", questions=15)[
            "calls"
        ]
        == 120
    )


def test_cached_tokens_cost_less(tmp_path, scripted):
    (reply := completion("1000")).body["usage"]["prompt_tokens_details"] = {"cached_tokens": 20}
    scripted(lambda asked: reply)
    spent = status_of(run(stored(tmp_path, 1, NO_JUDGE + PRICED)))["spent"]["money"]
    assert spent == pytest.approx(4 * (10 * 1 + 20 * 0.1 + 10 * 2) / 1e6)


def test_a_presets_sample_of_ones_own_questions_is_announced(tmp_path):
    planted.write_study(tmp_path, 300)
    asked = ["plan", "contrast", "--model", "openai/m", "--questions", tmp_path / "questions.jsonl"]
    assert "Only 100 of your 300 questions are used" in command(*asked)
    assert "Only" not in command(*asked, "--limit", "all")


def test_self_checks_in_the_study_file_are_planned_and_run_once(tmp_path, scripted):
    server, text = scripted(planted.script), STUDY + "self_checks: 4\n"
    planned = plan(tmp_path, text)["calls"]
    study = run(stored(tmp_path, 10, text))
    # Four pairs cannot decide the reversal, so a second round makes it eight, each in both orders.
    assert study.judges.get().verdicts.filter(variant="reversed").count() == 16
    assert 80 < (made := len(server.requests)) <= planned
    run(study)
    assert len(server.requests) == made
