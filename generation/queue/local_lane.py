"""Works through one study's calls to a local model, which stays loaded between turns."""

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
# After this long another study gets a turn at the model.
_TURN_SECONDS = 30
_SAVE_SECONDS = 0.5

_loaded: dict[tuple[str, object], "LocalModel"] = {}


def loaded_models() -> list[str]:
    return [name for name, _ in _loaded]


def load(name: str, dtype: "torch.dtype | None" = None) -> "LocalModel":
    """Only one model is kept, since one may fill the GPU. It is in the fastest precision, unless another is given."""
    if _runs_with_transformers(name):
        from generation.backends.local import LocalModel, loading

        dtype = dtype or loading.fastest_dtype(loading.best_device())
    if (name, dtype) not in _loaded:
        _loaded.clear()
        gc.collect()
        if dtype is None:
            _loaded[name, dtype] = cast("LocalModel", provider_for(name).open(name, Capabilities()))
        else:
            _loaded[name, dtype] = LocalModel.load(name, dtype)
            if advice := loading.unused_gpu():
                logger.warning(advice)
    return _loaded[name, dtype]


def run(assignment: Assignment) -> None:
    """Work for one turn. Raise FoilError if the model cannot run here."""
    study = assignment.study
    claims = assignment.claims
    worker = assignment.worker
    model = _ready(study, claims.model, [], probing=_only_probes_wait(study, claims.model))
    began = time.monotonic()
    while (
        not assignment.is_over()
        and not claims.pause_cause
        and time.monotonic() - began < _TURN_SECONDS
    ):
        count = max(_BATCHES_CLAIMED * model.max_rows, 64)
        claimed = worker.database.run(partial(_take, assignment, count), worker.stop.is_set)
        if not claimed:
            return
        for probing in (False, True):
            if some := [call for call in claimed if bool(call.request.probe) == probing]:
                # The model in hand is let go first, in case another precision takes its place.
                del model
                model = _ready(
                    study, claims.model, [call.request for call in some], probing=probing
                )
                # From here on it uses the worker's shared connection.
                connection.close()
                _answer(model, some, assignment)
        worker.clear_setback(assignment.lane_key)


def _take(assignment: Assignment, count: int) -> list[Claimed] | None:
    return assignment.claims.take(count, take_over=assignment.worker.may_take_over)


def _answer(model: "LocalModel", claimed: list[Claimed], assignment: Assignment) -> None:
    claims = assignment.claims
    save = partial(assignment.worker.database.run, give_up=assignment.gives_up_saving)
    unsaved, saved_at, has_thought = [], time.monotonic(), False
    try:
        for index, result in model.complete([call.request for call in claimed]):
            unsaved.append(Finished(claimed[index], result))
            has_thought |= (
                isinstance(result, Reply)
                and result.completion_tokens > claimed[index].request.max_tokens
            )
            if assignment.is_over() or claims.pause_cause:
                return
            if time.monotonic() - saved_at > _SAVE_SECONDS:
                save(partial(claims.save, unsaved))
                unsaved, saved_at = [], time.monotonic()
    finally:
        save(partial(claims.save, unsaved))
        if has_thought and _runs_with_transformers(claims.model):
            save(
                partial(
                    setups.settle,
                    claims.study_id,
                    claims.model,
                    {"thinking_room": model.thinking_room},
                )
            )


def _ready(study: Study, name: str, requests: list[Request], *, probing: bool) -> "LocalModel":
    if not _runs_with_transformers(name):
        return load(name)
    from generation.queue import local_setup

    model = load(name, local_setup.dtype_of(study, name, probing=probing))
    local_setup.prepare(study, name, model, requests)
    return model


def _only_probes_wait(study: Study, name: str) -> bool:
    kinds = (
        study.calls.filter(model=name, state=Call.State.OPEN)
        .values_list("kind", flat=True)
        .distinct()
    )
    return list(kinds) == [Call.Kind.PROBE]


def _runs_with_transformers(name: str) -> bool:
    """A plug-in's local model sees to its own precision and template."""
    if is_ours := name.startswith(LOCAL_PREFIX):
        require_transformers(name)
    return is_ours
