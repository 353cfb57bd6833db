"""Runs with --batch, against a stand-in for the provider."""

import threading
from collections import Counter

import pytest

from generation.models import BatchJob, Grade, Study
from generation.queue import batch_jobs, batch_lane, claims
from generation.queue.states import find_study
from persona_core import database
from persona_core.errors import FoilError
from persona_site.running.progress import status_of
from tests.support import planted
from tests.support.batch_server import BatchServer
from tests.support.commands import command
from tests.support.planted import NO_JUDGE, STUDY
from tests.support.scripted_server import Raw, error
from tests.support.services import wait_for

pytestmark = pytest.mark.django_db(transaction=True)

PRICES = (
    "prices: {openai/writer: {input: 1000, output: 2000}, openai/judge: {input: 1000, output: "
    "2000}}\n"
)
USUAL_GRACE = batch_lane._GRACE_SECONDS
FULL_PRICE = (30 * 1000 + 10 * 2000) / 1e6


@pytest.fixture
def provider(monkeypatch):
    server = BatchServer(planted.script)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-scripted-secret")
    monkeypatch.setattr(batch_lane, "_ROUND_SECONDS", 0.1)
    monkeypatch.setattr(batch_lane, "_GRACE_SECONDS", 0.5)
    monkeypatch.setattr(claims, "_FIRST_BACK_OFF", 0.005)
    yield server
    server.close()


def in_batches(tmp_path, text=NO_JUDGE, questions=5):
    command("run", planted.write_study(tmp_path, questions, text), "--batch")
    return status_of(find_study("sums"))


def once(method, ending, reply):
    left = [reply]
    return lambda *asked: (
        left.pop() if left and asked[0] == method and asked[1].endswith(ending) else None
    )


def test_steps_and_verdicts_go_in_later_batches_at_half_the_price(tmp_path, provider):
    provider.script = lambda asked: planted.script(asked) + "\u2028"
    text = (
        STUDY.replace("compare:", '  again: {user: "Check it."}\nsteps: [solve, again]\ncompare:')
        + PRICES
    )
    status = in_batches(tmp_path, text)
    assert not provider.direct and len(provider.batches) >= 3 and len(set(provider.submitted)) == 60
    assert status["verdicts"]["done"] == 20 and status["spent"]["money"] == pytest.approx(
        60 * FULL_PRICE / 2
    )
    assert Counter(Grade.objects.values_list("outcome", flat=True)) == {
        "correct": 17,
        "incorrect": 3,
    }
    assert not BatchJob.objects.exists()


@pytest.mark.parametrize(("limit", "value"), [("MAX_CALLS", 6), ("MAX_BYTES", 2000)])
def test_no_batch_passes_the_providers_limits(tmp_path, provider, monkeypatch, limit, value):
    monkeypatch.setattr(batch_jobs, limit, value)
    monkeypatch.setattr(batch_lane, "FIRST_BATCH", 4)
    assert in_batches(tmp_path)["trials"]["done"] == len(provider.submitted) == 20
    files = [provider.files[batch.input_file_id] for batch in provider.batches.values()]
    assert max(len(file) if limit == "MAX_BYTES" else file.count(b"\n") for file in files) <= value


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize(
    "asked", [("POST", "/files"), ("POST", "/batches"), ("GET", "batch_0"), ("GET", "/content")]
)
def test_a_lost_request_or_reply_submits_nothing_twice(tmp_path, provider, moment, asked):
    setattr(provider, moment, once(*asked, Raw(0)))
    assert in_batches(tmp_path)["spent"]["calls"] == len(provider.submitted) == 20


@pytest.mark.parametrize("asked", [("POST", "/files"), ("POST", "/batches"), ("GET", "/content")])
def test_a_killed_run_is_picked_up_and_submits_nothing_twice(
    foil_on_each_database, provider, asked
):
    (foil := foil_on_each_database).use(provider)
    killed = threading.Event()

    def kill(method, path):
        if method == asked[0] and path.endswith(asked[1]) and not killed.is_set():
            foil.kill(running)
            killed.set()
            return Raw(0)
        return None

    provider.after = kill
    running = foil.start("run", planted.write_study(foil.folder, 5, NO_JUDGE), "--batch")
    assert killed.wait(90), running.output()
    foil.run("resume", "sums")
    assert (
        foil.json("status", "sums")["spent"]["calls"] == len(provider.submitted) == 20
        and not provider.direct
    )


def test_a_batch_that_takes_minutes_to_be_registered_is_paid_for_once(
    tmp_path, provider, monkeypatch
):
    monkeypatch.setattr(batch_lane, "_GRACE_SECONDS", USUAL_GRACE)
    looks = []
    clock = database.now
    monkeypatch.setattr(database, "now", lambda: clock() + 120 * len(looks))

    def two_minutes_pass_at_each_look(method, path):
        if method == "GET" and path.endswith("/batches"):
            looks.append(path)
        provider.is_unlisted = len(looks) < 10

    provider.before = two_minutes_pass_at_each_look
    provider.after = once("POST", "/batches", Raw(0))
    assert in_batches(tmp_path)["spent"]["calls"] == len(provider.submitted) == 20
    assert len(looks) == 10


def test_an_attempt_that_is_given_up_loses_its_file_so_that_it_cannot_start_later(
    tmp_path, provider
):
    provider.before = once("POST", "/batches", error(504))
    assert in_batches(tmp_path)["spent"]["calls"] == len(provider.submitted) == 20
    assert provider.deleted == {"file-0"}


def test_a_batch_that_was_plainly_refused_is_sent_again_without_the_long_wait(
    tmp_path, provider, monkeypatch
):
    monkeypatch.setattr(batch_lane, "_GRACE_SECONDS", 3600)
    provider.before = once("POST", "/batches", error(429))
    assert in_batches(tmp_path)["spent"]["calls"] == len(provider.submitted) == 20


def test_an_expired_batch_keeps_what_it_answered_and_the_rest_goes_again(tmp_path, provider):
    provider.fate = lambda lines: (
        ("expired", 12) if len(provider.batches) == 1 else ("completed", len(lines))
    )
    assert in_batches(tmp_path)["trials"]["done"] == len(provider.answered) == 20
    assert len(provider.submitted) == 28


def test_the_error_file_is_read_like_any_error(tmp_path, provider):
    faults = {0: error(400, "Too long"), 1: error(400, code="content_filter")}
    provider.script = lambda asked: next(
        (fault for n, fault in faults.items() if f"is {n} plus" in asked.text),
        planted.writer(asked),
    )
    with pytest.raises(FoilError, match="4 × openai/writer: HTTP 400: Too long"):
        in_batches(tmp_path)
    assert Grade.objects.filter(outcome="filtered").count() == 4 and len(provider.submitted) == 20


def test_a_batch_too_large_for_the_account_is_halved(tmp_path, provider):
    provider.fate = lambda lines: (
        "completed" if len(lines) <= 10 else "token_limit_exceeded",
        len(lines),
    )
    assert in_batches(tmp_path)["trials"]["done"] == len(provider.answered) == 20


@pytest.mark.parametrize(("name", "limit"), [("calls", 7), ("money", 0.2)])
def test_a_budget_holds(tmp_path, provider, name, limit):
    text = f"{NO_JUDGE}{PRICES}decoding: {{max_tokens: 10}}\nbudget: {{{name}: {limit}}}\n"
    with pytest.raises(FoilError, match=f"in {name} is spent"):
        in_batches(tmp_path, text)
    assert status_of(find_study("sums"))["spent"][name] == pytest.approx(limit)


def test_useless_replies_stop_after_the_first_batch(tmp_path, provider, monkeypatch):
    monkeypatch.setattr(batch_lane, "FIRST_BATCH", 24)
    provider.script = lambda asked: ""
    with pytest.raises(FoilError, match="were empty"):
        in_batches(tmp_path, questions=50)
    assert len(provider.submitted) == 24


def test_cancelling_reaches_the_provider_and_what_it_had_answered_is_kept(foil, provider):
    foil.use(provider)
    provider.holding = True
    running = foil.start("run", planted.write_study(foil.folder, 5, NO_JUDGE), "--batch")
    wait_for(lambda: "A batch of 20 calls to openai/writer is in progress." in running.output())
    foil.kill(running)
    foil.run("cancel", "sums")
    assert provider.batches["batch_0"].status == "cancelling"
    foil.run("resume", "sums", "--no-batch")
    assert (len(provider.answered), len(provider.direct)) == (10, 10)


def test_a_model_with_no_batch_endpoint_is_refused_or_named(tmp_path, provider, monkeypatch):
    monkeypatch.setenv("OLLAMA_BASE_URL", provider.url)
    with pytest.raises(FoilError, match="no batch endpoint for ollama/writer"):
        in_batches(tmp_path, NO_JUDGE.replace("openai/", "ollama/"))
    provider.before = once("POST", "/files", error(404))
    with pytest.raises(FoilError, match="takes no batches"):
        in_batches(tmp_path)


def test_a_run_that_dies_after_storing_a_batchs_last_reply_finishes_when_it_is_resumed(
    tmp_path, provider
):
    in_batches(tmp_path)
    study = find_study("sums")
    [batch] = provider.batches.values()
    study.batch_jobs.create(
        model="openai/writer",
        token="left",
        calls=20,
        tokens=0,
        money=0,
        remote_id=batch.id,
        created_at=database.now(),
    )
    Study.objects.update(state=Study.State.RUNNING)
    command("resume", "sums", "--batch")
    assert find_study("sums").state == "finished" and len(provider.submitted) == 20
