"""A real Celery worker with a short lease and little patience, so that tests need not wait for the usual ones."""

import os
import subprocess
import sys

LEASE = 6.0


def start_worker(foil, **environment):
    log = foil.folder / f"worker-{len(foil._processes)}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            env=foil.env | environment,
            cwd=foil.folder,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    process.output = log.read_text
    foil._processes.append(process)
    return process


def main():
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "persona_site.settings"
    django.setup()
    from generation.queue import api_lane
    from persona_site import cli
    from persona_site.running import distributed

    distributed.LEASE = LEASE
    api_lane._PATIENCE_AT_FIRST = 4
    sys.argv = ["foil", "worker"]
    cli.main()


if __name__ == "__main__":
    main()
