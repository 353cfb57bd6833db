"""The site for a WSGI server other than `foil serve`."""

import os
from contextlib import suppress
from typing import Any

from django.core.wsgi import get_wsgi_application

from persona_core.errors import FoilError

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "persona_site.settings")
_site = get_wsgi_application()


def application(environ: Any, start_response: Any) -> Any:
    """Answer one request, having made the database ready before the first."""
    from persona_site.installation.upgrades import ready_once

    # While the database is out of reach, the site says so itself.
    with suppress(FoilError):
        ready_once()
    return _site(environ, start_response)
