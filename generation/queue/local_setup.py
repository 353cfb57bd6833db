"""How a study runs a model with transformers: its precision, and what its chat template may do.

These choices are the model's setup in the study. Each is stored when it is first made, and then
holds. A setup marked "older" is that of a study which began before setups were stored.
"""

from collections.abc import Iterator, Sequence
from datetime import date

import torch

from generation.backends import thinking
from generation.backends.base import Request
from generation.backends.local import LocalModel, loading
from generation.backends.local.templates import TemplateSettings
from generation.backends.parameters import template_arguments
from generation.backends.setup import Setup
from generation.models import Study
from generation.queue import endpoints, setups


def dtype_of(study: Study, name: str, *, probing: bool) -> torch.dtype:
    """Return the precision in which a study runs a model, choosing it if this is the first time.

    Probes read small differences off the layers, so a study with probes forgoes the faster one.
    """
    device = loading.best_device()
    precise = loading.dtype_for(device)
    fastest = loading.fastest_dtype(device)
    if probing:
        return precise
    began_before_setups = setups.settle(study.pk, name, {}).get("older")
    has_probes = getattr(study.design, "probes", None)
    dtype = precise if began_before_setups or has_probes else fastest
    setup = setups.settle(study.pk, name, Setup(device=device, dtype=loading.dtype_name(dtype)))
    return loading.DTYPES[setup["dtype"]]


def prepare(study: Study, name: str, model: LocalModel, requests: Sequence[Request]) -> None:
    """Apply a study's setup to a loaded model, and note what the researcher should know.

    Choices about the chat template that the study has not made yet are made and stored first.
    """
    model.thinking_room = thinking.ROOM
    template = model.encoder.template
    setup = setups.settle(study.pk, name, {})
    if template:
        # The last study's settings must not affect what is found out here.
        template.settings = TemplateSettings()
        proposed = Setup(
            adds_a_persona=template.adds_a_persona,
            off_switch={} if setup["older"] else template.off_switch,
        )
        if template.states_the_date:
            proposed["date"] = date.today().isoformat()
        setup = setups.settle(study.pk, name, proposed)
        day = date.fromisoformat(setup["date"]) if "date" in setup else None
        template.settings = TemplateSettings(day, not setup["older"], setup["off_switch"])
    endpoints.note(study.pk, list(_notices(name, model, setup, requests)))


def _notices(
    name: str, model: LocalModel, setup: Setup, requests: Sequence[Request]
) -> Iterator[str]:
    """Yield a sentence for each way in which the chat template does not do what was asked."""
    template = model.encoder.template
    arguments: set[str] = set()
    for request in requests:
        arguments.update(template_arguments(request.parameters))
    for argument in sorted(arguments):
        if not (template and template.reads(argument)):
            yield (
                f"The chat template of {name} does not read '{argument}', "
                "so that parameter has no effect."
            )
    first_roles = {request.messages[0]["role"] for request in requests if request.messages}
    if setup["older"] and setup.get("adds_a_persona") and first_roles - {"system"}:
        yield (
            f"Where this study gives {name} no system prompt, its chat template adds one, so that "
            "condition has a persona too. The study goes on as it began. Under a new name, it "
            "would run without one."
        )
