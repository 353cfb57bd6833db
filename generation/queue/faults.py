"""Containing faults, so that one bad reply, item or study does not stop the work on the others."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

from django.db import InterfaceError, OperationalError, transaction

from persona_core.errors import FoilError
from persona_core.text.characters import storable

T = TypeVar("T")
logger = logging.getLogger(__name__)

# These say nothing about the work in hand, which is repeated once the database is back.
DATABASE_TROUBLE = (OperationalError, InterfaceError)
# A plug-in may call `sys.exit`, which must not end the worker.
ANY_FAULT = (Exception, SystemExit)


class StudyMustPause(FoilError):
    """A cause that holds for the study on every worker, such as a budget that is spent."""

    code = "study_must_pause"


def describe(error: BaseException, doing: str) -> str:
    """Return a sentence for the study's page. `doing` opens it, as in "Reading the reply"."""
    if isinstance(error, FoilError):
        return storable(str(error))
    first_line = str(error).partition("\n")[0][:200]
    return storable(f"{doing} failed ({type(error).__name__}: {first_line}).")


def isolate(
    rows: Sequence[T], step: Callable[[Sequence[T]], object]
) -> list[tuple[T, BaseException]]:
    """Apply a step to all the rows at once or, if that fails, to one at a time.

    Returns the rows that fail, with their errors. Whatever a failing step wrote is rolled back.
    """
    if not rows:
        return []
    try:
        with transaction.atomic():
            step(rows)
    except DATABASE_TROUBLE:
        raise
    except ANY_FAULT as error:
        if len(rows) == 1:
            logger.debug("A step failed for one row.", exc_info=True)
            return [(rows[0], error)]
    else:
        return []
    return [fault for row in rows for fault in isolate([row], step)]
