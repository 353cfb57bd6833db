"""Starting the site, whose processes gunicorn keeps alive."""

import gc
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.db import connections
from django.urls import reverse
from gunicorn.app.base import BaseApplication

from annotation.rating import pages
from persona_core.errors import FoilError
from persona_site.jobs import runner


def listen(host: str, port: int) -> socket.socket:
    """Claim the port first, so that links are printed only for a site that will answer."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise FoilError(f"Cannot listen on {host}:{port} ({error.strerror}). Choose another with --port.") from None
    if not os.environ.get("FOIL_URL"):
        shown = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        settings.FOIL_URL = f"http://{shown}:{listener.getsockname()[1]}"
        settings.ALLOWED_HOSTS.append(shown)
    return listener


def serve(listener: socket.socket, processes: int, when_ready: Callable[[], None], *, with_worker: bool = True) -> None:
    from persona_site.wsgi import application

    # Prepared before forking, so that no rater waits for it.
    reverse("home")
    pages.compile_templates()
    gc.freeze()
    helpers = [runner.start(application, listener.fileno())]
    if with_worker and not settings.REDIS_URL:
        helpers.append(subprocess.Popen([sys.executable, "-P", "-m", "persona_site.running.site_worker"]).pid)

    def stop_helpers(_: object) -> None:
        for helper in helpers:
            with suppress(ProcessLookupError):
                os.kill(helper, signal.SIGTERM)

    def ready(_: object) -> None:
        when_ready()
        connections.close_all()

    options: dict[str, Any] = {
        "bind": f"fd://{listener.detach()}",
        "workers": processes,
        "worker_class": "persona_site.http_worker.BufferingWorker",
        "timeout": 120,
        "graceful_timeout": 5,
        "loglevel": "warning",
        "control_socket_disable": True,
        "when_ready": ready,
        "on_exit": stop_helpers,
    }

    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name in options.keys() & self.cfg.settings.keys():
                self.cfg.set(name, options[name])

        def load(self) -> object:
            return application

    Server().run()
