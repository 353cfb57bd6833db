"""Starting Django on first use, without disturbing the program that Foil is a guest in."""

import importlib
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from django.apps import apps
from django.conf import settings
from django.db import connection

from foil._wording import PYTHON_WORDING, errors_in_python_words
from persona_core.errors import FoilError

__all__ = ["operating", "operations", "start_django", "tell"]

if TYPE_CHECKING:
    from foil import _operations as operations
else:

    class _ImportedOnUse:
        """Stands for `foil._operations`, which cannot be imported before Django has started."""

        def __getattr__(self, name: str) -> object:
            return getattr(importlib.import_module("foil._operations"), name)

    operations = _ImportedOnUse()

# Django's settings read these variables only once, so a later change is refused.
_FIXED_AT_START = ("FOIL_HOME", "DATABASE_URL", "REDIS_URL")
_starting = threading.Lock()
_started_with: dict[str, str | None] = {}


def start_django() -> None:
    """Start Django with Foil's settings, unless it has started already.

    Refuse if the process runs another Django project, or if Foil's environment has changed since
    the first call. This avoids `django.setup`, which would also replace the host's logging and its
    time zone.
    """
    with _starting:
        if not settings.configured and "DJANGO_SETTINGS_MODULE" not in os.environ:
            values = vars(importlib.import_module("persona_site.settings"))
            settings.configure(**{name: value for name, value in values.items() if name.isupper()})
        if "generation" not in settings.INSTALLED_APPS:
            raise FoilError(
                "This process runs another Django project, so it cannot also hold Foil. "
                "Use Foil's API."
            )
        apps.populate(settings.INSTALLED_APPS)
        for name in _FIXED_AT_START:
            value = os.environ.get(name)
            first_value = _started_with.setdefault(name, value)
            if value != first_value:
                raise FoilError(
                    f"{name} has changed since Foil was first used. "
                    "Restart Python, and set it first."
                )


@contextmanager
def operating() -> Iterator[None]:
    """Start Django, word any error for Python, and close the connection afterwards.

    Every use of `operations` goes inside this.
    """
    # A notebook's cell runs inside an event loop. Blocking that loop until the cell is done is what
    # it expects.
    os.environ.setdefault("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    start_django()
    from persona_site.installation.upgrades import with_clear_errors

    try:
        with errors_in_python_words(), with_clear_errors():
            yield
    finally:
        # Hours may pass before the next call, which may come from another thread.
        if not connection.in_atomic_block:
            connection.close()


def tell(text: str) -> None:
    """Print progress or a remark, on standard error."""
    print(PYTHON_WORDING.apply(text), file=sys.stderr)
