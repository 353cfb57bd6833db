"""Several real Celery workers on PostgreSQL and Redis, of which some are frozen, stopped or badly
set up.
"""

import os
import signal
import time
from collections import Counter

import psycopg
import pytest

from tests.support import planted, quick_worker
from tests.support.planted import NO_JUDGE, writer
from tests.support.quick_worker import start_worker
from tests.support.scripted_server import RateLimit, completion, error
from tests.support.services import PgBouncer, wait_for


@pytest.fixture
def cluster(foil, database_url, redis, scripted):
    server = scripted(writer, latency=0.05)
    foil.use(server)
    foil.env |= {"DATABASE_URL": database_url, "REDIS_URL": redis.url}
    return foil, server


def start_workers(foil, *environments):
    """Start a worker for each set of variables, and wait until they have all been heard from."""
    count = "SELECT COUNT(*) FROM foil_generation_worker WHERE kind = 'celery'"
    [(before,)] = foil.sql(count)
    workers = [start_worker(foil, **environment) for environment in environments]
    wait_for(lambda: foil.sql(count) == [(before + len(workers),)], what="the workers")
    return workers


def submit(foil, questions, text=NO_JUDGE, *options):
    """Start a study, and leave it to the workers alone."""
    count = "SELECT COUNT(*) FROM foil_generation_study"
    before = foil.sql(count)
    command = foil.start("run", planted.write_study(foil.folder, questions, text), *options)
    wait_for(lambda: foil.sql(count) != before, what="the study")
    command.send_signal(signal.SIGINT)
    command.wait(60)


def state_of(foil, name="sums"):
    return foil.sql(f"SELECT state FROM foil_generation_study WHERE name = '{name}'")[0][0]


def wait_for_state(foil, state, name="sums"):
    wait_for(lambda: state_of(foil, name) != "running", what="the study to end")
    assert state_of(foil, name) == state, foil.json("status", name)


def notices(foil):
    return " ".join(foil.json("status", "sums")["notices"])


def with_models(count):
    return NO_JUDGE.replace("openai/writer", ", ".join(f"openai/writer{n}" for n in range(count)))


def freeze_holding_the_study(foil, server, worker):
    """Stop a worker while it holds the study's lock, and has no request half sent."""

    def holds_the_lock():
        sent = len(server.requests)
        time.sleep(0.5)
        if len(server.requests) > sent:
            return False
        os.kill(worker.pid, signal.SIGSTOP)
        time.sleep(0.1)
        try:
            foil.sql("SELECT id FROM foil_generation_study FOR NO KEY UPDATE NOWAIT")
        except psycopg.errors.LockNotAvailable:
            return True
        os.kill(worker.pid, signal.SIGCONT)
        return False

    # Kept from storing its grades, the worker holds the lock for long enough to be caught with it.
    with psycopg.connect(foil.env["DATABASE_URL"]) as obstacle:
        obstacle.execute("LOCK TABLE foil_generation_grade IN EXCLUSIVE MODE")
        # Its replies then arrive while it is frozen, and each invites it to send another request.
        usual_latency = server.latency
        server.latency = 3
        wait_for(holds_the_lock, what="the worker to hold the study's lock")
        server.latency = usual_latency


def test_connections_do_not_grow_with_the_models_and_a_small_study_gets_its_turn(cluster):
    foil, server = cluster
    server.latency = 1
    start_workers(foil, {})
    submit(foil, 25, with_models(33), "--concurrency", 1)
    wait_for(
        lambda: len({asked["model"] for asked in server.requests}) == 32,
        what="every lane to be taken",
    )
    others = "SELECT COUNT(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"
    wait_for(lambda: foil.sql(others) == [(2,)], 10, "the worker to have two connections")
    assert "are waiting for their turn" in notices(foil)

    foil.run("run", planted.write_study(foil.folder, 1, NO_JUDGE), "--name", "small")
    assert len(server.requests) < 33 * 100 / 2


@pytest.mark.parametrize("behind_pgbouncer", [False, True])
def test_a_frozen_worker_cannot_hold_up_a_pause_and_spends_nothing_when_it_wakes(
    cluster, postgres, request, behind_pgbouncer
):
    foil, server = cluster
    if behind_pgbouncer:
        pooler = PgBouncer(postgres)
        request.addfinalizer(pooler.close)
        foil.env["DATABASE_URL"] = pooler.before(foil.env["DATABASE_URL"])
    submit(foil, 2000)
    [worker] = start_workers(foil, {})
    wait_for(lambda: len(server.requests) > 50)
    freeze_holding_the_study(foil, server, worker)

    assert foil.start("pause", "sums").wait(60) == 0
    assert state_of(foil) == "paused"
    assert f"-{worker.pid} froze" in notices(foil)

    sent = len(server.requests)
    os.kill(worker.pid, signal.SIGCONT)
    held = "SELECT COUNT(*) FROM foil_generation_call WHERE token <> ''"
    wait_for(lambda: foil.sql(held) == [(0,)], what="the worker to give its calls back")
    assert len(server.requests) == sent
    assert foil.sql("SELECT calls FROM foil_generation_usage") == [(sent,)]


def test_another_worker_takes_over_from_a_frozen_one(cluster):
    foil, server = cluster
    submit(foil, 200)
    [frozen] = start_workers(foil, {})
    wait_for(lambda: len(server.requests) > 20)
    freeze_holding_the_study(foil, server, frozen)
    start_workers(foil, {})
    wait_for_state(foil, "finished")
    assert foil.sql("SELECT COUNT(*) FROM foil_generation_grade") == [(800,)]
    assert f"-{frozen.pid} froze" in foil.run("doctor", fails=True).stdout


def test_workers_that_cannot_call_the_model_step_aside_and_fail_no_call(cluster, scripted):
    foil, server = cluster
    elsewhere = scripted(writer)
    refusals = {"sk-wrong": error(401), "sk-gateway": error(503), "sk-rejected": error(400)}

    def by_key(answer):
        return lambda asked: (
            refusals.get(server.headers["authorization"].split()[1]) or answer(asked)
        )

    server.script = by_key(writer)
    server.probes = by_key(lambda asked: "OK")
    server.latency = 0.2
    settings = [{"OPENAI_API_KEY": key} for key in refusals] + [{"OPENAI_BASE_URL": elsewhere.url}]
    good, *bad = start_workers(foil, {}, *settings)
    submit(foil, 50, NO_JUDGE, "--concurrency", 4)
    wait_for_state(foil, "finished")

    status = foil.json("status", "sums")
    assert status["trials"] == {"total": 200, "done": 200, "failed": 0}
    assert not elsewhere.requests
    for worker, cause in zip(
        bad, ["OPENAI_API_KEY", "HTTP 503", "HTTP 400", "another address"], strict=True
    ):
        assert any(
            f"-{worker.pid} stepped aside" in notice and cause in notice
            for notice in status["notices"]
        )

    good.send_signal(signal.SIGTERM)
    good.wait(30)
    refused = foil.run(
        "run", planted.write_study(foil.folder, 1, NO_JUDGE), "--name", "later", fails=True
    )
    assert "is paused" in refused.stderr
    assert foil.json("status", "later")["calls"]["failed"] == 0


def test_workers_share_a_pace_that_they_learn_from_refusals(cluster):
    foil, server = cluster
    server.script = limit = RateLimit(writer, per_second=8)
    start_workers(foil, {}, {}, {})
    submit(foil, 30, NO_JUDGE, "--concurrency", 8)
    wait_for_state(foil, "finished")
    assert foil.json("status", "sums")["trials"] == {"total": 120, "done": 120, "failed": 0}
    assert limit.refusals < 90


def test_a_known_limit_holds_for_all_workers_and_models_together(cluster):
    foil, server = cluster
    foil.env["OPENAI_REQUESTS_PER_MINUTE"] = "600"
    server.script = limit = RateLimit(writer, per_second=10)
    start_workers(foil, {}, {})
    submit(foil, 8, with_models(2))
    wait_for_state(foil, "finished")
    assert (len(server.requests), limit.refusals) == (64, 0)


def test_an_outage_longer_than_the_lease_pays_for_nothing_twice(cluster, postgres):
    foil, server = cluster
    server.latency = 0.5
    start_workers(foil, {}, {})
    submit(foil, 100)
    wait_for(lambda: len(server.requests) > 80)
    postgres.crash()
    try:
        time.sleep(quick_worker.LEASE + 2)
    finally:
        postgres.start()
    wait_for_state(foil, "finished")
    assert set(Counter(asked.text for asked in server.requests).values()) == {1}
    assert foil.json("status", "sums")["calls"]["done"] == 400


@pytest.mark.parametrize("stopping", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
@pytest.mark.parametrize("process", ["worker", "run"])
def test_a_clean_stop_waits_for_slow_replies_and_stores_them(cluster, process, stopping):
    foil, server = cluster
    server.latency = 0
    server.script = lambda asked: slowly(writer(asked), seconds=7)
    if process == "worker":
        submit(foil, 20)
        running = foil.start("worker")
    else:
        del foil.env["REDIS_URL"]
        running = foil.start("run", planted.write_study(foil.folder, 20, NO_JUDGE))
    wait_for(lambda: len(server.requests) == 16)
    running.send_signal(stopping)
    running.wait(60)
    assert foil.json("status", "sums")["calls"] == {"done": 16, "open": 64, "failed": 0}
    assert len(server.requests) == 16
    assert foil.sql("SELECT COUNT(*) FROM foil_generation_call WHERE token <> ''") == [(0,)]


def slowly(text, seconds):
    reply = completion(text)
    reply.delay = seconds
    return reply
