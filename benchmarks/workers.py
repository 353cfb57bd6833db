"""What adding Celery workers costs: database connections, and refusals by a rate-limited server."""

import time
from contextlib import closing, contextmanager

from benchmarks.common import Targets
from benchmarks.harness import count_rows, installation
from tests.support import planted
from tests.support.scripted_server import RateLimit, ScriptedServer
from tests.support.services import Redis, wait_for

OTHER_CONNECTIONS = "datname = current_database() AND pid <> pg_backend_pid()"


@contextmanager
def cluster(server, workers):
    """Yield an installation on PostgreSQL and Redis, with so many workers running."""
    with (
        closing(Redis()) as redis,
        closing(server),
        installation("postgresql", REDIS_URL=redis.url) as foil,
    ):
        foil.use(server)
        for _ in range(workers):
            foil.start("worker")
        wait_for(lambda: count_rows(foil, "foil_generation_worker") == workers, 300, "the workers")
        yield foil


def many_models(targets, workers=16, models=32, questions=40):
    """Check that connections grow with the workers alone, and that no call is paid for twice."""
    server = ScriptedServer(planted.writer, latency=2)
    model_names = ", ".join(f"openai/writer{number}" for number in range(models))
    study_text = planted.NO_JUDGE.replace("openai/writer", model_names)
    with cluster(server, workers) as foil:
        study = planted.write_study(foil.folder, questions, study_text)
        running = foil.start("run", study, "--concurrency", 1)
        peak = 0
        while running.poll() is None:
            peak = max(peak, count_rows(foil, "pg_stat_activity", OTHER_CONNECTIONS))
            time.sleep(0.25)
        assert running.returncode == 0, running.output()

    # The command that follows the study has two, and a background job's process has one.
    name = f"most connections of {workers} workers with {models} models"
    targets.check(name, peak, most=2 * workers + 4)
    repeated = len(server.requests) - 4 * questions * models
    targets.check("calls that were paid for twice", repeated, most=0)


def rate_limited(targets, workers, calls=120):
    """Check the refusals and the time at a server that takes 60 requests a minute."""
    limit = RateLimit(planted.writer, per_second=1)
    server = ScriptedServer(limit, latency=0.2)
    with cluster(server, workers) as foil:
        foil.run("run", planted.write_study(foil.folder, calls // 4, planted.NO_JUDGE))

    # Before any refusal has come back, each worker sends as many calls as its concurrency allows.
    name = f"refusals of {calls} calls with {workers} workers"
    targets.check(name, limit.refusals, most=16 * workers + calls // 2)
    seconds = server.times[-1] - server.times[0]
    targets.check("seconds from the first request to the last", seconds, most=1.5 * calls)


def main():
    """Run both checks."""
    targets = Targets()
    many_models(targets)
    for workers in (1, 2, 4):
        rate_limited(targets, workers)
    targets.finish()


if __name__ == "__main__":
    main()
