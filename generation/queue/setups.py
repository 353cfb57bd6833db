"""A model's setup in a study: what Foil chose for it, such as its precision or its thinking.

Each choice is made once, and holds for the whole study.
"""

from typing import cast

from generation.backends.setup import Setup
from generation.models import Study, Usage
from generation.queue.sessions import worker_transaction


@worker_transaction()
def settle(study_id: int, model: str, proposed: Setup) -> Setup:
    """Store the proposed choices that have not been made already, and return the whole setup."""
    usage, _ = Usage.objects.select_for_update().get_or_create(study_id=study_id, model=model)
    # "older" marks a model that had answered before its setup was first stored.
    setup = {"older": usage.calls > 0, **proposed, **usage.setup}
    if setup != usage.setup:
        Usage.objects.filter(pk=usage.pk).update(setup=setup)
    return cast(Setup, setup)


def setups_of(study: Study) -> dict[str, Setup]:
    """Return the setup of each of a study's models that has one."""
    rows = study.usage.order_by("model").values_list("model", "setup")
    return {model: setup for model, setup in rows if setup}
