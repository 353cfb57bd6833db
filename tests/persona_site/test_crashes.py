"""Real processes, really killed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import requests

from tests.support import planted, talks
from tests.support.models import SMALL
from tests.support.scripted_server import completion
from tests.support.services import free_port, is_listening, wait_for

QUESTIONS, CALLS = 150, 150 * 8


def assert_one_result_per_call(foil, server, crashes=1):
    assert foil.sql("SELECT state, COUNT(*) FROM foil_generation_call GROUP BY state") == [
        ("done", CALLS)
    ]
    assert foil.sql("SELECT COUNT(*) FROM foil_generation_grade") == [(CALLS // 2,)]
    assert foil.sql("SELECT COUNT(*) FROM foil_judges_verdict WHERE state = 'scored'") == [
        (CALLS // 2,)
    ]
    assert CALLS <= len(server.requests) <= CALLS + 100 * crashes


def test_an_embedded_run_resumes_after_being_killed(foil_on_each_database, scripted):
    foil, server = foil_on_each_database, scripted(planted.script, latency=0.05)
    foil.use(server)
    running = foil.start("run", study := planted.write_study(foil.folder, QUESTIONS))
    wait_for(lambda: len(server.requests) > 300)
    foil.kill(running)
    foil.run("run", study)
    assert_one_result_per_call(foil, server)


def test_a_study_is_paused_resumed_and_cancelled_from_another_process(foil, scripted):
    server = scripted(planted.script, latency=0.2)
    foil.use(server)
    for command, ending, start in (
        ("pause", "is paused", "run"),
        ("cancel", "was cancelled", "resume"),
    ):
        before = len(server.requests)
        running = foil.start(
            start,
            planted.write_study(foil.folder, QUESTIONS) if start == "run" else "sums",
            "--concurrency",
            4,
        )
        wait_for(lambda: len(server.requests) > before + 8)  # noqa: B023
        foil.run(command, "sums")
        assert running.wait(60) == 1 and ending in running.output()
        assert foil.json("status", "sums")["calls"]["done"] == len(server.requests) < CALLS


@pytest.fixture
def cluster(foil, database_url, redis, scripted):
    server = scripted(planted.script, latency=0.1)
    foil.use(server)
    foil.env |= {"DATABASE_URL": database_url, "REDIS_URL": redis.url}
    return foil, server


@pytest.mark.parametrize("fault", ["worker killed", "redis emptied", "database crashed"])
def test_two_celery_workers_finish_by_themselves(cluster, postgres, redis, fault):
    foil, server = cluster
    watching = foil.start("run", planted.write_study(foil.folder, QUESTIONS), "--concurrency", 6)
    wait_for(lambda: "No worker serves openai/writer" in watching.output(), what="the notice")
    foil.serve()
    workers = [foil.start("worker"), foil.start("worker")]
    claims = (
        "SELECT COUNT(DISTINCT token) FROM foil_generation_call WHERE token <> '' AND model = "
        "'openai/writer'"
    )
    wait_for(lambda: foil.sql(claims) == [(2,)], what="both workers to hold calls")
    if fault == "worker killed":
        foil.kill(workers[0])
        foil.kill(watching)
    elif fault == "redis emptied":
        redis.close()
        redis.start()
    else:
        postgres.crash()
        wait_for(lambda: "Waiting for the database" in watching.output(), what="the outage to show")
        postgres.start()
    wait_for(
        lambda: foil.sql("SELECT state FROM foil_generation_study") == [("finished",)],
        150,
        "the study to finish",
    )
    assert_one_result_per_call(foil, server)
    wait_for(lambda: requests.get(f"{foil.url}/health/").ok, what="the site")
    if fault != "worker killed":
        assert watching.wait(60) == 0, watching.output()
        # The workers still take on new work.
        foil.run("run", planted.write_study(foil.folder, 1), "--name", "later")


@pytest.mark.model
def test_a_celery_worker_keeps_a_local_model_while_another_judges_by_api(cluster):
    foil, server = cluster
    server.script = lambda asked: completion("Score: 2")
    foil.start("worker", "--model", SMALL), foil.start("worker")
    foil.run(
        "run",
        planted.write_study(foil.folder, 1, planted.STUDY + "decoding: {max_tokens: 8}"),
        "--model",
        SMALL,
    )
    status = foil.json("status", "sums")
    assert (status["trials"]["done"], status["verdicts"]["done"]) == (4, 4)


@pytest.mark.model
def test_a_real_openai_compatible_server(foil):
    port, name = free_port(), SMALL.removeprefix("hf/")
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        name,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    quiet = os.environ | {"HF_HUB_DISABLE_UPDATE_CHECK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with subprocess.Popen(
        [*command, "--dtype", "float32"], env=quiet, stdout=subprocess.DEVNULL
    ) as server:
        try:
            wait_for(lambda: is_listening(port) or server.poll(), 180, "transformers serve")
            foil.env["SERVED_BASE_URL"] = f"http://127.0.0.1:{port}/v1"
            study = planted.write_study(
                foil.folder, 1, planted.NO_JUDGE + "decoding: {max_tokens: 12, temperature: 0.8}"
            )
            foil.run("run", study, "--model", f"served/{name}", "--concurrency", 2)
            wrong = foil.run(
                "run", study, "--model", "served/other/model", "--name", "wrong", fails=True
            )
        finally:
            server.kill()
    rows = foil.exported("sums", "responses")
    assert len(rows) == 4 and all(
        row["response"] and 0 < row["completion_tokens"] <= 12 for row in rows
    )
    assert "does not know the model" in wrong.stderr


@pytest.mark.parametrize("under_celery", [False, True])
def test_no_finished_turn_is_paid_for_again_after_a_kill(cluster, under_celery):
    foil, server = cluster
    server.script = talks.script
    if not under_celery:
        del foil.env["REDIS_URL"], foil.env["DATABASE_URL"]
    victim = foil.start("run", study := talks.write_study(foil.folder, questions=40))
    if under_celery:
        victim = foil.start("worker")
    wait_for(lambda: len(server.requests) > 260)
    foil.kill(victim)
    before, done = (
        len(server.requests),
        foil.sql("SELECT request FROM foil_generation_call WHERE state = 'done'"),
    )
    foil.start("worker") if under_celery else None
    foil.run("run", study)
    finished = [
        (json.loads(each) if isinstance(each, str) else each)["messages"] for (each,) in done
    ]
    assert len(finished) > 160 and not any(
        asked["messages"] in finished for asked in server.requests[before:]
    )
    assert [len(row["messages"]) for row in foil.exported("talk", "responses")] == [9] * 80


@pytest.mark.model
def test_a_local_model_talks_with_one_behind_an_api(foil, scripted):
    foil.use(server := scripted(lambda asked: f"Go on, {len(asked['messages'])}."))
    foil.run(
        "run",
        talks.write_study(foil.folder, talks.STUDY + "decoding: {max_tokens: 6}\n", 1),
        "--model",
        SMALL,
    )
    [messages, _] = [row["messages"] for row in foil.exported("talk", "responses")]
    assert [each["content"] for each in messages[3::2]] == ["Go on, 2.", "Go on, 4.", "Go on, 6."]
    assert any(
        asked["messages"][-1]["content"] == messages[6]["content"] for asked in server.requests
    )
