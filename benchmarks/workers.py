"""What adding Celery workers costs: connections with 16 workers and 32 models, and refusals at 60 requests a minute."""

import time
from contextlib import closing, contextmanager

from benchmarks.common import Targets
from benchmarks.harness import installation
from tests.support import planted
from tests.support.scripted_server import RateLimit, ScriptedServer
from tests.support.services import Redis, wait_for

CONNECTIONS = "SELECT COUNT(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"


@contextmanager
def cluster(server, workers):
    with (
        closing(Redis()) as redis,
        closing(server),
        installation("postgresql", REDIS_URL=redis.url) as foil,
    ):
        foil.use(server)
        for _ in range(workers):
            foil.start("worker")
        wait_for(
            lambda: foil.sql("SELECT COUNT(*) FROM foil_generation_worker") == [(workers,)],
            300,
            "the workers",
        )
        yield foil


def many_models(targets, workers=16, models=32, questions=40):
    server = ScriptedServer(planted.writer, latency=2)
    text = planted.NO_JUDGE.replace(
        "openai/writer", ", ".join(f"openai/writer{n}" for n in range(models))
    )
    with cluster(server, workers) as foil:
        running = foil.start(
            "run", planted.write_study(foil.folder, questions, text), "--concurrency", 1
        )
        most = 0
        while running.poll() is None:
            most = max(most, foil.sql(CONNECTIONS)[0][0])
            time.sleep(0.25)
        assert running.returncode == 0, running.output()
    # The command that follows the study has two, and a background job's process has one.
    targets.check(
        f"most connections of {workers} workers with {models} models", most, most=2 * workers + 4
    )
    targets.check(
        "calls that were paid for twice", len(server.requests) - 4 * questions * models, most=0
    )


def rate_limited(targets, workers, calls=120):
    limit = RateLimit(planted.writer, per_second=1)
    server = ScriptedServer(limit, latency=0.2)
    with cluster(server, workers) as foil:
        foil.run("run", planted.write_study(foil.folder, calls // 4, planted.NO_JUDGE))
    # Before any refusal has come back, each worker sends as many calls as its concurrency allows.
    targets.check(
        f"refusals of {calls} calls with {workers} workers",
        limit.refusals,
        most=16 * workers + calls // 2,
    )
    targets.check(
        "seconds from the first request to the last",
        server.times[-1] - server.times[0],
        most=1.5 * calls,
    )


def main():
    targets = Targets()
    many_models(targets)
    for workers in (1, 2, 4):
        rate_limited(targets, workers)
    targets.finish()


if __name__ == "__main__":
    main()
