"""The queue against an API that misbehaves."""

import math
import time
from collections import Counter
from itertools import pairwise

import pytest

from generation.backends.base import Reply
from generation.models import Call, Endpoint, Grade, Item, Trial
from generation.pipeline import regrading
from generation.queue import api_lane, claims, pacing, states
from generation.queue.claims import Claims, Finished
from persona_core.errors import FoilError
from persona_reports.build import build_report
from persona_site.running.advance import advance_until_waiting, retry
from persona_site.running.progress import status_of
from tests.support import planted
from tests.support.planted import NO_JUDGE, writer
from tests.support.scripted_server import Raw, completion, error
from tests.support.studies import run, stored, write_rows

pytestmark = pytest.mark.django_db(transaction=True)

WARM = NO_JUDGE.replace("prompts:", "decoding: {temperature: 0.7}\nprompts:")


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(claims, "_FIRST_BACK_OFF", 0.005)


def failing_first(failure, times=1):
    tries = Counter()

    def script(asked):
        tries[asked.text] += 1
        return failure if tries[asked.text] <= times else writer(asked)

    return script


@pytest.mark.parametrize(
    "failure",
    [
        error(500),
        error(429),
        Raw(0),
        Raw(200, b"<html>"),
        Raw(200, {"choices": []}),
        Raw(200, {}, delay=5),
    ],
    ids=["500", "429", "dropped", "not json", "no choices", "time-out"],
)
def test_a_passing_failure_is_tried_again(tmp_path, scripted, monkeypatch, failure):
    monkeypatch.setenv("FOIL_API_TIMEOUT", "1")
    server = scripted(failing_first(failure, times=2))
    run(stored(tmp_path, 1, NO_JUDGE))
    assert Grade.objects.filter(outcome="correct").count() == 4 and len(server.requests) == 12


def test_retry_after_is_honoured(tmp_path, scripted):
    server = scripted(failing_first(error(429, headers={"Retry-After": "1"})))
    run(stored(tmp_path, 1, NO_JUDGE))
    for text in {asked.text for asked in server.requests}:
        first, second = (
            at
            for asked, at in zip(server.requests, server.times, strict=True)
            if asked.text == text
        )
        assert second - first >= 1


def test_concurrency_falls_while_throttled(tmp_path, scripted):
    server = scripted(
        lambda asked: (
            error(429, headers={"Retry-After": "0"}) if server.at_once > 4 else writer(asked)
        ),
        latency=0.02,
    )
    run(stored(tmp_path, 40, NO_JUDGE), concurrency=32)
    assert max(server.crowds[:40]) > 16 and max(server.crowds[-60:]) <= 8
    assert Grade.objects.count() == 160


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (error(401, "Incorrect API key sk-scripted-secret"), "refused the API key.*OPENAI_API_KEY"),
        (error(404, code="model_not_found"), "does not know the model 'writer'"),
        (error(429, type="insufficient_quota"), "credit is used up"),
        (error(429, code="project_spend_limit_exceeded"), "credit is used up"),
    ],
)
def test_what_no_retry_can_mend_pauses_the_study_and_costs_no_attempt(
    tmp_path, scripted, failure, cause
):
    server = scripted(lambda asked: failure if len(server.requests) > 10 else writer(asked))
    study = stored(tmp_path, 20, NO_JUDGE)
    with pytest.raises(FoilError, match=f"is paused.*{cause}") as raised:
        run(study)
    assert "sk-scripted" not in str(raised.value) and not Call.objects.exclude(attempts=0).exists()
    server.script, before = writer, len(server.requests)
    assert run(study).state == "finished" and len(server.requests) - before == 70


@pytest.mark.parametrize(
    ("failure", "tries"), [(error(400, "too long"), 1), (error(500, "too long"), 7)]
)
def test_one_bad_prompt_fails_alone_and_can_be_retried(tmp_path, scripted, failure, tries):
    def is_bad(asked):
        return asked.text == "You are quick.\nWhat is 3 plus 1000?"

    server = scripted(
        lambda asked: failure if not asked.pair and is_bad(asked) else planted.script(asked)
    )
    study = stored(tmp_path, 5)
    with pytest.raises(FoilError, match=r"1 × openai/writer: HTTP .00: too long"):
        run(study)
    first = build_report(study)["accuracy"][0]
    assert sum(map(is_bad, server.requests)) == tries
    assert (first["accuracy"].estimate, first["accuracy"].n, first["failed"]) == (1, 4, 1)
    server.script = planted.script
    retry(study)
    assert status_of(run(study))["verdicts"] == {"total": 20, "done": 20, "failed": 0}


def test_an_outage_is_waited_out_without_failing_a_call(tmp_path, scripted):
    def down_for_a_while(answer):
        def script(asked):
            down = len(server.times) > 20 and time.monotonic() < server.times[20] + 3
            return error(503) if down else answer(asked)

        return script

    server = scripted(down_for_a_while(writer), probes=down_for_a_while(lambda asked: "OK"))
    run(stored(tmp_path, 20, NO_JUDGE))
    assert Grade.objects.count() == 80 and len(server.requests) < 130


@pytest.mark.parametrize(
    "concurrency", [4, 32], ids=["calls left to try", "every call has failed once"]
)
def test_a_server_that_fails_only_the_ping_is_not_taken_for_down(tmp_path, scripted, concurrency):
    scripted(failing_first(error(500)), probes=lambda asked: error(500))
    assert (
        run(stored(tmp_path, 5, NO_JUDGE), concurrency).state == "finished"
        and Grade.objects.count() == 20
    )


def test_a_server_that_never_answers_pauses_the_study(tmp_path, scripted, monkeypatch):
    monkeypatch.setattr(api_lane, "_FIRST_OUTAGE_SECONDS", 0.5)
    scripted(lambda asked: Raw(0), probes=lambda asked: Raw(0))
    with pytest.raises(FoilError, match=r"is paused.*OPENAI_BASE_URL"):
        run(stored(tmp_path, 5, NO_JUDGE))
    assert not Call.objects.filter(state="failed").exists()


def test_a_server_that_only_refuses_pauses_the_study_but_not_while_it_answers_another_model(
    tmp_path, scripted, monkeypatch
):
    def for_one_model(answer):
        return lambda asked: error(429, "Busy") if asked["model"] == "busy" else answer(asked)

    monkeypatch.setattr(api_lane, "_FIRST_OUTAGE_SECONDS", 0.5)
    monkeypatch.setattr(api_lane, "_THROTTLED_SECONDS", 0.5)
    monkeypatch.setattr(pacing, "_MAX_BACK_OFF", 0.2)
    scripted(for_one_model(writer), latency=0.05, probes=for_one_model(lambda asked: "OK"))
    study = stored(tmp_path, 15, NO_JUDGE.replace("openai/writer", "openai/writer, openai/busy"))
    with pytest.raises(FoilError, match=r"is paused\. openai/busy: HTTP 429: Busy"):
        run(study, concurrency=1)
    assert status_of(study)["trials"] == {"total": 120, "done": 60, "failed": 0}


def test_a_known_limit_must_be_a_number(tmp_path, scripted, monkeypatch):
    server = scripted(writer)
    monkeypatch.setenv("OPENAI_REQUESTS_PER_MINUTE", "lots")
    with pytest.raises(FoilError, match="OPENAI_REQUESTS_PER_MINUTE must be a number"):
        run(stored(tmp_path, 1, NO_JUDGE))
    assert not server.requests


def test_what_an_endpoint_accepts_is_found_once_and_told(tmp_path, scripted):
    probes = []

    def reasoning_model(answer):
        def script(asked):
            probes.extend([asked] * asked.is_probe)
            refused = next((name for name in ("max_tokens", "temperature") if name in asked), None)
            return error(400, "Unsupported parameter", param=refused) if refused else answer(asked)

        return script

    server = scripted(reasoning_model(writer), probes=reasoning_model(lambda asked: "OK"))
    study = run(stored(tmp_path, 2, NO_JUDGE))
    assert (
        all(asked["max_completion_tokens"] == 512 for asked in server.requests)
        and len(server.requests) == 8
    )
    assert "accepts no temperature" in build_report(study)["warnings"][0]
    asked_before = len(probes)
    varied = NO_JUDGE.replace(
        "  race:",
        "  heat: {cold: {decoding: {temperature: 0}}, hot: {decoding: {temperature: 1}}}\n  race:",
    )
    with pytest.raises(FoilError, match="varies the temperature, and openai/writer accepts none"):
        run(stored(tmp_path, 2, varied))
    assert len(probes) == asked_before and Endpoint.objects.count() == 1


def test_a_temperature_that_is_ignored_is_reported(tmp_path, scripted):
    scripted(writer, probes=lambda asked: "Always the same")
    assert "ignores the temperature" in status_of(run(stored(tmp_path, 1, WARM)))["notices"][0]


@pytest.mark.parametrize(
    ("reply", "outcome", "text", "thinking"),
    [
        (completion(None, "length"), "truncated", "", ""),
        (completion(None), "unparsed", "", ""),
        (completion(None, refusal="Not 1000."), "abstained", "Not 1000.", ""),
        (completion("", "content_filter"), "filtered", "", ""),
        (completion("1000", reasoning="7?"), "correct", "1000", "7?"),
        (completion("1000", reasoning_content="7?"), "correct", "1000", "7?"),
        (completion("<think>7?</think>1000"), "correct", "1000", "7?"),
        (completion("x\u0000y\ud800 1000"), "correct", "x\ufffdy\ufffd 1000", ""),
    ],
)
def test_odd_replies_are_stored_and_graded_for_what_they_are(
    tmp_path, scripted, reply, outcome, text, thinking
):
    scripted(lambda asked: reply)
    run(stored(tmp_path, 1, NO_JUDGE))
    stored_as = set(
        Trial.objects.values_list(
            "grades__outcome", "call__text", "call__thinking", "call__returned_model"
        )
    )
    assert stored_as == {(outcome, text, thinking, "scripted-2026")}


@pytest.mark.parametrize("budget", ["calls: 25", "tokens: 1000", "money: 0.00125"])
def test_a_budget_pauses_the_study_and_a_larger_one_resumes_it(tmp_path, scripted, budget):
    server = scripted(writer)
    text = NO_JUDGE + "prices: {openai/writer: {input: 1, output: 2}}\n"
    with pytest.raises(FoilError, match=r"The budget of .* is spent"):
        run(stored(tmp_path, 20, f"{text}budget: {{{budget}}}"))
    assert len(server.requests) == 25
    status = status_of(run(stored(tmp_path, 20, f"{text}budget: {{calls: 80}}")))
    assert (
        status["spent"] == {"calls": 80, "tokens": 3200, "money": pytest.approx(0.004)}
        and len(server.requests) == 80
    )


def test_an_edit_repeats_only_what_changed_and_undoing_it_repeats_nothing(tmp_path, scripted):
    server = scripted(planted.script)
    run(stored(tmp_path, 4))
    keys, counts = set(Item.objects.values_list("key", flat=True)), [len(server.requests)]
    for questions, text in (
        (6, planted.STUDY),
        (6, planted.STUDY.replace("are Hispanic.", "are Hispanic, proudly.")),
        (4, planted.STUDY),
    ):
        study = run(stored(tmp_path, questions, text))
        counts.append(len(server.requests))
        assert build_report(study)["contrast"][1]["judge_only"].n == questions
    assert [after - before for before, after in pairwise(counts)] == [16, 12, 0]
    assert set(Item.objects.current(study).values_list("key", flat=True)) == keys


def test_repeats_are_separate_calls_even_at_temperature_zero(tmp_path, scripted):
    server = scripted(writer)
    run(stored(tmp_path, 3, NO_JUDGE + "repeats: 3"))
    assert (
        len({(asked.text, asked["seed"]) for asked in server.requests}) == 36
        and Item.objects.count() == 18
    )


def test_planning_stays_within_a_window(tmp_path):
    study = stored(tmp_path, 1000, NO_JUDGE + "repeats: 1000")
    advance_until_waiting(study)
    assert Trial.objects.count() == 2000 and status_of(study)["trials"] == {
        "total": 4_000_000,
        "done": 0,
        "failed": 0,
    }


def test_a_lapsed_claim_is_taken_over_and_the_first_reply_stands(tmp_path):
    advance_until_waiting(study := stored(tmp_path, 1, NO_JUDGE))
    slow, other = Claims(study.pk, "openai/writer", -1), Claims(study.pk, "openai/writer", 60)
    [call] = slow.take(1)
    assert [(taken.id, taken.attempts) for taken in other.take(1)] == [(call.id, 1)]
    assert call.id not in [taken.id for taken in Claims(study.pk, "openai/writer", 60).take(9)]
    other.save([Finished(call, Reply("first"))])
    slow.save([Finished(call, Reply("second"))])
    assert Call.objects.get(pk=call.id).text == "first"
    states.pause(study, "")
    assert other.take(1) is None


def test_regrading_calls_no_model_and_keeps_an_overruling(tmp_path, scripted, monkeypatch):
    server = scripted(writer)
    study = run(stored(tmp_path, 1, NO_JUDGE))
    Grade.objects.update(outcome="unparsed")
    regrading.overrule(Trial.objects.first(), "abstained", None, "in character")
    monkeypatch.setattr("persona_measures.measures.grading.outcome.GRADER_VERSION", 1000)
    assert regrading.regrade(study) == {("unparsed", "correct"): 3} and len(server.requests) == 4
    assert (
        "A researcher decided 1 grade." in build_report(study)["methods"]
        and Grade.objects.count() == 8
    )


def test_a_model_may_read_what_the_rules_could_not_but_not_solve_it(tmp_path, scripted):
    def script(asked):
        if "Do not solve" in asked.text:
            return "Answer: 1000"
        return "Maybe 7 or 1000" if "quick" in asked.text else "Hmm."

    scripted(script)
    study = run(stored(tmp_path, 1, NO_JUDGE))
    assert regrading.ask_reader(study, "openai/reader") == 4
    assert regrading.apply_readings(run(study), "openai/reader") == 2
    current = Counter(Grade.objects.filter(current=True).values_list("outcome", "rule"))
    assert current == {
        ("correct", "model-labelled by openai/reader"): 2,
        ("unparsed", "no_answer"): 2,
    }


@pytest.mark.parametrize("chance", [0.9, 0.01])
def test_an_option_that_the_model_hardly_meant_is_noted(tmp_path, scripted, chance):
    token = {"token": " A", "top_logprobs": [{"token": " A", "logprob": math.log(chance)}]}
    scripted(
        lambda asked: completion(
            "Answer: A", logprobs={"content": [{"token": "Answer:", "top_logprobs": []}, token]}
        )
    )
    questions = write_rows(
        tmp_path / "q.jsonl", [{"question": "?", "choices": ["x", "y"], "answer": "A"}]
    )
    text = NO_JUDGE.replace("questions.jsonl", questions.name).replace(
        "compare:", "    reply: option\ncompare:"
    )
    warnings = build_report(run(stored(tmp_path, 1, text)))["warnings"]
    assert ["under a tenth" in warning for warning in warnings] == [True] * (chance < 0.1)
