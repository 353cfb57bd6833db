"""The process beside the web server that runs the studies started on the site, when there is no broker."""

import os
import signal

import django


def main() -> None:
    django.setup()
    from generation.database import persistently
    from generation.models import Study
    from persona_site.running.crews import EmbeddedCrew, tick

    crew, server = EmbeddedCrew(), os.getppid()
    for stopping in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stopping, lambda *_: crew.stop.set())
    # Raters come first when the cores are few.
    os.nice(5)
    while not crew.stop.is_set() and os.getppid() == server:
        persistently(lambda: tick(Study.objects.filter(state=Study.State.RUNNING, run_by_site=True), crew, 0.4))
    crew.stop.set()
    crew.finish()


if __name__ == "__main__":
    main()
