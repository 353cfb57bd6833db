"""A model's setup in a study. Each choice is made once, and holds for the whole study."""

from typing import cast

from generation.backends.setup import Setup
from generation.models import Study, Usage
from generation.queue.sessions import worker_transaction


@worker_transaction()
def settle(study_id: int, model: str, proposed: Setup) -> Setup:
    """The setup, which takes whatever of the proposal it has not already decided."""
    usage = Usage.objects.select_for_update().get_or_create(study_id=study_id, model=model)[0]
    if (setup := {"older": usage.calls > 0, **proposed, **usage.setup}) != usage.setup:
        Usage.objects.filter(pk=usage.pk).update(setup=setup)
    return cast(Setup, setup)


def setups_of(study: Study) -> dict[str, Setup]:
    return {
        model: setup
        for model, setup in study.usage.order_by("model").values_list("model", "setup")
        if setup
    }
