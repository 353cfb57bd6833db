"""Works through one study's calls to a local model, which stays loaded between turns.

Studies take turns of half a minute at the model. A probe is a call that reads the model's layers
instead of asking for a reply, and it may need a higher precision than other calls do. A study's
"setup" is how it runs the model, such as the precision. It is stored at the first call, so that
later calls run alike and the report can state it.
"""

import gc
import logging
import time
from functools import partial
from typing import TYPE_CHECKING, cast

from django.db import connection

from generation.backends.base import Reply, Request
from generation.backends.capabilities import Capabilities
from generation.backends.names import LOCAL_PREFIX
from generation.backends.providers import provider_for, require_transformers
from generation.backends.setup import Setup
from generation.models import Call, Study
from generation.queue import setups
from generation.queue.assignment import Assignment
from generation.queue.claims import Claimed, Finished

if TYPE_CHECKING:
    import torch

    from generation.backends.local import LocalModel

logger = logging.getLogger(__name__)

# A few batches' worth, so that rows freed by short replies can be filled again.
_BATCHES_CLAIMED = 2
_MIN_CALLS_CLAIMED = 64
# After this long another study gets a turn at the model.
_TURN_SECONDS = 30
_SAVE_SECONDS = 0.5

# The model in memory, by its name and precision.
_loaded: dict[tuple[str, object], "LocalModel"] = {}


def loaded_models() -> list[str]:
    """Return the names of the models that are in memory."""
    return [name for name, _ in _loaded]


def load(name: str, dtype: "torch.dtype | None" = None) -> "LocalModel":
    """Return a model, loaded in this precision or else the fastest.

    Only one model is kept, since one may fill the GPU.
    """
    if _runs_with_transformers(name):
        # Torch takes seconds to import.
        from generation.backends.local import LocalModel, loading

        dtype = dtype or loading.fastest_dtype(loading.best_device())
    if (name, dtype) not in _loaded:
        _loaded.clear()
        gc.collect()
        if dtype is None:
            _loaded[name, dtype] = cast("LocalModel", provider_for(name).open(name, Capabilities()))
        else:
            _loaded[name, dtype] = LocalModel.load(name, dtype)
            warning = loading.unused_gpu_warning()
            if warning:
                logger.warning(warning)
    return _loaded[name, dtype]


def run(assignment: Assignment) -> None:
    """Work for one turn. Raise FoilError if the model cannot run here."""
    study = assignment.study
    name = assignment.model
    worker = assignment.worker
    model = _load_for_study(study, name, [], probing=_only_probes_wait(study, name))
    turn_ends_at = time.monotonic() + _TURN_SECONDS
    while not _must_stop(assignment) and time.monotonic() < turn_ends_at:
        count = max(_BATCHES_CLAIMED * model.max_rows, _MIN_CALLS_CLAIMED)
        claimed = worker.database.run(partial(_take, assignment, count), worker.stop.is_set)
        if not claimed:
            return
        for probing in (False, True):
            calls = [call for call in claimed if bool(call.request.probe) == probing]
            if not calls or _must_stop(assignment):
                continue
            # The model in hand is let go first, in case another precision takes its place.
            del model
            model = _load_for_study(study, name, [call.request for call in calls], probing=probing)
            # From here on it uses the worker's shared connection.
            connection.close()
            _answer(model, calls, assignment)
        worker.clear_setback(assignment.lane_key)


def _must_stop(assignment: Assignment) -> bool:
    """Tell whether the worker was told to stop, or has found a cause to pause the study."""
    return assignment.should_stop() or bool(assignment.claims.pause_cause)


def _take(assignment: Assignment, count: int) -> list[Claimed] | None:
    """Lease up to `count` open calls, among them any that a vanished worker left."""
    return assignment.claims.take(count, take_over=assignment.worker.may_take_over)


def _answer(model: "LocalModel", calls: list[Claimed], assignment: Assignment) -> None:
    """Have the model answer calls, and save its replies as they come.

    If any reply took extra tokens for thinking, that is recorded in the study's setup.
    """
    claims = assignment.claims
    in_database = partial(assignment.worker.database.run, give_up=assignment.gives_up_saving)
    unsaved = []
    saved_at = time.monotonic()
    used_thinking_room = False
    try:
        for index, result in model.complete([call.request for call in calls]):
            call = calls[index]
            unsaved.append(Finished(call, result))
            if isinstance(result, Reply) and result.completion_tokens > call.request.max_tokens:
                used_thinking_room = True
            if _must_stop(assignment):
                return
            if time.monotonic() - saved_at > _SAVE_SECONDS:
                in_database(partial(claims.save, unsaved))
                unsaved = []
                saved_at = time.monotonic()
    finally:
        in_database(partial(claims.save, unsaved))
        if used_thinking_room and _runs_with_transformers(claims.model):
            choice = Setup(thinking_room=model.thinking_room)
            in_database(partial(setups.settle, claims.study_id, claims.model, choice))


def _load_for_study(
    study: Study, name: str, requests: list[Request], *, probing: bool
) -> "LocalModel":
    """Return the model in the study's precision, with the study's setup applied."""
    if not _runs_with_transformers(name):
        return load(name)
    # It imports torch.
    from generation.queue import local_setup

    model = load(name, local_setup.dtype_of(study, name, probing=probing))
    local_setup.prepare(study, name, model, requests)
    return model


def _only_probes_wait(study: Study, name: str) -> bool:
    """Tell whether all of a study's open calls to a model are probes."""
    open_calls = study.calls.filter(model=name, state=Call.State.OPEN)
    kinds = open_calls.values_list("kind", flat=True).distinct()
    return list(kinds) == [Call.Kind.PROBE]


def _runs_with_transformers(name: str) -> bool:
    """Tell whether Foil runs a model itself. A plug-in sees to its precision and template.

    Raises FoilError if Foil should run it, and transformers is not installed.
    """
    if not name.startswith(LOCAL_PREFIX):
        return False
    require_transformers(name)
    return True
