"""The command `foil worker`."""

from contextlib import closing
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser
from typing_extensions import override

from generation.backends.names import check_name
from generation.backends.providers import provider_for
from generation.queue import local_lane
from persona_core.errors import FoilError
from persona_site.management.base import FoilCommand


class Command(FoilCommand):
    """Runs a Celery worker."""

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--model",
            metavar="M",
            help="the local model to keep loaded; without it, API models are served",
        )

    def handle(self, model: str | None, **options: Any) -> None:
        """Serve one local model, or every API model, until stopped."""
        if not settings.REDIS_URL.startswith(("redis://", "rediss://")):
            raise FoilError(
                "A worker needs REDIS_URL, such as redis://HOST:6379/0. "
                "Without one, 'foil run' does the work itself."
            )
        from persona_site.running.distributed import run_worker
        from persona_site.workers.pool import JobPool

        if model:
            check_name(model)
        if model and provider_for(model).local:
            local_lane.load(model)
            self.tell(f"Serving {model}. Ctrl-C stops this worker.")
            run_worker(model)
        else:
            self.tell("Serving API models. Ctrl-C stops this worker.")
            # Such a worker also takes the background jobs that the site has left waiting. It looks
            # for them on each heartbeat, about once a second.
            with closing(JobPool(is_site_runner=False)) as pool:
                run_worker(local_model="", on_heartbeat=pool.poll)
