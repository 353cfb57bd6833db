"""A real Celery worker with a short lease and little patience, so that tests need not wait for the
usual ones.
"""

import os

LEASE = 6.0


def start_worker(foil, **environment):
    return foil.start("worker", module=__name__, **environment)


def main():
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "persona_site.settings"
    django.setup()
    from generation.queue import api_lane
    from persona_site import cli
    from persona_site.running import distributed

    distributed.LEASE_SECONDS = LEASE
    api_lane._FIRST_OUTAGE_SECONDS = 4
    cli.main()


if __name__ == "__main__":
    main()
