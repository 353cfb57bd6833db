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
from persona_site.server.http_worker import HttpWorker
from persona_site.workers import supervised

# How many new connections may wait for a process to accept them.
_BACKLOG = 1024
# A process that gives no sign of life for this long is replaced.
_FROZEN_SECONDS = 120
# The embedded worker waits for the replies that are on their way. The others stop within seconds.
_STOPPING_SECONDS = 330


def listen(host: str, port: int) -> socket.socket:
    """Claim the port, so that links are printed only for a site that will answer."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise FoilError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another with ",
            Option("port"),
            ".",
        ) from None
    if not os.environ.get("FOIL_URL"):
        link_host = _host_in_links(host)
        settings.FOIL_URL = f"http://{link_host}:{listener.getsockname()[1]}"
        settings.ALLOWED_HOSTS.append(link_host)
    return listener


def _host_in_links(host: str) -> str:
    """Return how a link names the address that the site listens on."""
    if host in ("0.0.0.0", "::"):
        return "127.0.0.1"
    return f"[{host}]" if ":" in host else host


def serve(listener: socket.socket, processes: int, when_ready: Callable[[], None]) -> None:
    """Run the site until it is stopped. `processes` serve pages, and others do the duties."""
    settings.HAS_JOB_RUNNER = True
    runners.forget_the_dead()
    site = _prepared_site()

    def announce(arbiter: object) -> None:
        when_ready()
        # The processes that are forked next must not share a connection.
        connections.close_all()

    options = {
        "bind": f"fd://{listener.detach()}",
        "workers": processes + len(supervised.duties()),
        "worker_class": f"{__name__}.{SiteProcess.__name__}",
        "timeout": _FROZEN_SECONDS,
        "graceful_timeout": _STOPPING_SECONDS,
        "loglevel": "warning",
        "control_socket_disable": True,
        "when_ready": announce,
        "pre_fork": supervised.assign_duty,
    }
    _Supervisor(site, options).run()


def _prepared_site() -> object:
    """Load the WSGI application and what its first request needs, so that no rater waits."""
    site = get_wsgi_application()
    # This imports every view.
    reverse("home")
    pages.compile_templates()
    gc.freeze()
    # At Python's 700, the collector runs several times in each request.
    gc.set_threshold(10_000)
    return site


class SiteProcess(HttpWorker):
    """One of the server's processes."""

    duty: supervised.Duty | None = None

    def run(self) -> None:
        """Do the duty that this process was given, or else serve pages."""
        if self.duty:
            supervised.do_duty(self)
        else:
            super().run()


class _Supervisor(BaseApplication):  # type: ignore[misc]
    """Gunicorn, configured from a dictionary and not from the command line."""

    def __init__(self, site: object, options: dict[str, Any]) -> None:
        self._site = site
        self._options = options
        super().__init__()

    def load_config(self) -> None:
        """Apply the options. Older versions of gunicorn lack some, and do not need them."""
        for name in self._options.keys() & self.cfg.settings.keys():
            self.cfg.set(name, self._options[name])

    def load(self) -> object:
        """Return the WSGI application."""
        return self._site
