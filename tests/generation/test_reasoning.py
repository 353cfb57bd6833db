"""Models that think, the parameters that steer them, and runs whose first replies are useless."""

import re
import shlex
from collections import Counter
from pathlib import Path

import pytest

from generation.models import Call, Grade, Study
from generation.queue import claims
from generation.queue.states import find_study
from judges.models import Verdict
from persona_core.errors import FoilError
from persona_reports.build import build_report
from persona_site.models import AllowedModel
from persona_site.running.progress import status_of
from tests.support import planted
from tests.support.commands import command
from tests.support.planted import NO_JUDGE, STUDY
from tests.support.reasoning import THINKING_TOKENS, reasoner
from tests.support.scripted_server import completion
from tests.support.studies import run, signed_in_as, stored

pytestmark = pytest.mark.django_db(transaction=True)

EFFORTS = NO_JUDGE.replace(
    "  race:\n",
    "  effort:\n    low: {parameters: {reasoning_effort: low}}\n"
    "    none: {parameters: {reasoning_effort: none}}\n  "
    "race:\n",
)


def outcomes():
    return Counter(Grade.objects.filter(current=True).values_list("outcome", flat=True))


def test_the_readmes_command_works_with_thinking_turned_off(tmp_path, scripted):
    server = scripted(
        **reasoner(
            lambda asked: "They differ.\nScore: 2" if asked.pair else f"{len(asked.text)}, so 1001."
        )
    )
    line = re.search(
        r"foil (run contrast .*)", (Path(__file__).parents[2] / "README.md").read_text()
    )[1]
    planted.write_study(tmp_path, 2)
    said = command(*shlex.split(line), "--questions", tmp_path / "questions.jsonl")
    assert "turned off with reasoning_effort=none" in said
    assert {asked["reasoning_effort"] for asked in server.requests} == {"none"}
    assert set(Verdict.objects.values_list("state", flat=True)) == {"scored"}
    assert status_of(find_study("contrast"))["spent"]["money"] > 0


def test_a_model_that_must_think_is_given_room(tmp_path, scripted):
    server = scripted(**reasoner(planted.script, efforts=("low", "medium")))
    study = run(stored(tmp_path, 5))
    assert outcomes().keys() == {"correct", "incorrect"} and len(server.requests) == 20 + 20
    assert study.usage.get(model="openai/writer").thinking_tokens == 20 * THINKING_TOKENS
    assert "it was allowed 8,192 more tokens" in build_report(study)["methods"]


def test_effort_is_a_factor_like_any_other(tmp_path, scripted):
    server = scripted(**reasoner(planted.writer))
    study = run(stored(tmp_path, 3, EFFORTS))
    sent = Counter((asked["reasoning_effort"], "temperature" in asked) for asked in server.requests)
    assert sent == {("low", False): 12, ("none", True): 12} and outcomes().total() == 24
    assert (
        "Where effort was low, requests carried reasoning_effort=low."
        in build_report(study)["methods"]
    )


def test_parameters_reach_the_request_with_their_types_and_are_part_of_its_key(tmp_path, scripted):
    server, path = scripted(planted.script), planted.write_study(tmp_path, 1)
    given = ["--parameters", "top_k=5", "--parameters", 'openai/judge:extra={"deep": true}']
    command("run", path, *given)
    assert {(asked.get("top_k"), str(asked.get("extra"))) for asked in server.requests} == {
        (5, "None"),
        (None, "{'deep': True}"),
    }
    command("run", path, *given)
    assert len(server.requests) == 4 + 4
    command("run", path, "--parameters", "top_k=6", *given[2:])
    assert len(server.requests) == 4 + 4 + 4


def test_the_site_writes_parameters_into_the_study_file():
    AllowedModel.objects.create(name="openai/m")
    form = {
        "preset": "tutoring",
        "name": "s",
        "models": "openai/m",
        "parameters": "reasoning_effort=low\r\ntop_k=5",
    }
    page = signed_in_as("ada", "researcher").post("/new/", form)
    assert re.search(
        r"parameters:\s+openai/m:\s+reasoning_effort: low\s+top_k: 5\n", page.context["text"]
    )
    assert not page.context.get("problems") and page.context["plan"]["unpriced"] == ["openai/m"]


@pytest.mark.parametrize(
    "name", ["model", "messages", "base_url", "extra_headers", "Authorization", "chat_template"]
)
def test_a_parameter_cannot_redirect_a_call(tmp_path, name):
    with pytest.raises(FoilError, match=f"'{name}' cannot be a parameter"):
        stored(tmp_path, 1, f"{NO_JUDGE}parameters: {{openai/writer: {{{name}: x}}}}\n")
    with pytest.raises(FoilError, match=f"'{name}' cannot be a parameter"):
        stored(tmp_path, 1, EFFORTS.replace("reasoning_effort: low", f"{name}: x"))


def test_a_parameter_that_the_model_refuses_pauses_before_any_call(tmp_path, scripted):
    server = scripted(**reasoner(planted.writer))
    with pytest.raises(FoilError, match="refuses reasoning_effort=huge"):
        run(
            stored(
                tmp_path, 5, NO_JUDGE + "parameters: {openai/writer: {reasoning_effort: huge}}\n"
            )
        )
    assert not server.requests


@pytest.mark.parametrize(
    ("reply", "cure"),
    [
        (completion(""), "were empty. It is probably spending its tokens on thinking"),
        (completion("Well, first", "length"), "were cut off. Raise 'max_tokens'"),
        (completion(None, "content_filter"), "were filtered"),
    ],
)
def test_useless_first_replies_pause_the_run(tmp_path, scripted, reply, cure):
    server = scripted(lambda asked: reply, latency=0.02)
    with pytest.raises(FoilError, match=cure):
        run(stored(tmp_path, 200, NO_JUDGE), 4)
    assert len(server.requests) < 100


def test_a_judge_that_states_no_score_pauses_the_run_once(tmp_path, scripted):
    scripted(lambda asked: "Hard to say." if asked.pair else planted.writer(asked), latency=0.02)
    with pytest.raises(FoilError, match=r"the judge openai/judge, 20 were unreadable"):
        run(study := stored(tmp_path, 40), 2)
    assert Call.objects.filter(kind="judge", state="done").count() < 100
    assert run(study).state == Study.State.FINISHED


def test_an_empty_reply_is_neither_judged_nor_continued(tmp_path, scripted):
    server = scripted(lambda asked: "" if "is 0 plus" in asked.text else planted.script(asked))
    text = STUDY.replace(
        "compare:", '  again: {user: "Check it."}\nsteps: [solve, again]\ncompare:'
    )
    run(stored(tmp_path, 3, text))
    assert sum("is 0 plus" in asked.text for asked in server.requests) == 4
    assert Verdict.objects.count() == 2 * 2 * 2


def test_a_reply_that_was_broken_off_is_asked_again_and_paid_for(tmp_path, scripted, monkeypatch):
    monkeypatch.setattr(claims, "_FIRST_BACK_OFF", 0.005)
    tries = Counter()

    def script(asked):
        tries[asked.text] += 1
        return (
            completion("The answer is 1", "error")
            if tries[asked.text] == 1
            else planted.writer(asked)
        )

    scripted(script)
    study = run(stored(tmp_path, 1, NO_JUDGE))
    assert outcomes() == {"correct": 4} and status_of(study)["spent"]["tokens"] == 8 * 40
