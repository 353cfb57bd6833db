"""Starting the site, whose processes gunicorn keeps alive."""

import gc
import os
import socket
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connections
from django.urls import reverse
from gunicorn.app.base import BaseApplication

from annotation.rating import pages
from persona_core.advice import Option
from persona_core.errors import FoilError
from persona_site.jobs import runners
from persona_site.server.http_worker import BufferingWorker
from persona_site.workers import supervised


def listen(host: str, port: int) -> socket.socket:
    """Claim the port first, so that links are printed only for a site that will answer."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise FoilError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another with ",
            Option("port"),
            ".",
        ) from None
    if not os.environ.get("FOIL_URL"):
        shown = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        settings.FOIL_URL = f"http://{shown}:{listener.getsockname()[1]}"
        settings.ALLOWED_HOSTS.append(shown)
    return listener


class SiteProcess(BufferingWorker):
    """One of the server's processes. It serves pages, unless it has been given a duty."""

    duty: supervised.Duty | None = None

    def run(self) -> None:
        if self.duty:
            supervised.do_duty(self)
        else:
            super().run()


def serve(listener: socket.socket, processes: int, when_ready: Callable[[], None]) -> None:
    settings.HAS_JOB_RUNNER = True
    runners.forget_the_dead()
    application = get_wsgi_application()

    # Prepared before forking, so that no rater waits for it.
    reverse("home")
    pages.compile_templates()
    gc.freeze()
    # At Python's 700, the collector runs several times in each request.
    gc.set_threshold(10_000)

    def ready(_: object) -> None:
        when_ready()
        connections.close_all()

    options: dict[str, Any] = {
        "bind": f"fd://{listener.detach()}",
        "workers": processes + len(supervised.duties()),
        "worker_class": f"{__name__}.{SiteProcess.__name__}",
        "timeout": 120,
        # The embedded worker waits for the replies that are on their way. All the others stop within seconds.
        "graceful_timeout": 330,
        "loglevel": "warning",
        "control_socket_disable": True,
        "when_ready": ready,
        "pre_fork": supervised.assign_duty,
    }

    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name in options.keys() & self.cfg.settings.keys():
                self.cfg.set(name, options[name])

        def load(self) -> object:
            return application

    Server().run()
