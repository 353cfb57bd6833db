"""How one study runs one model with transformers: in which precision, and what its chat template may do."""

from collections.abc import Iterator, Sequence
from datetime import date

import torch

from generation.backends import thinking
from generation.backends.base import Request
from generation.backends.local import LocalModel, loading
from generation.backends.local.templates import TemplateSettings
from generation.backends.parameters import for_a_template
from generation.backends.setup import Setup
from generation.models import Study
from generation.queue import endpoints, setups


def dtype_of(study: Study, name: str, *, probing: bool) -> torch.dtype:
    """Probes read small differences off the layers, so a study that has them gives up the faster precision."""
    device = loading.best_device()
    precise, fastest = loading.dtype_for(device), loading.fastest_dtype(device)
    if probing:
        return precise
    keeps_to_precise = setups.settle(study.pk, name, {}).get("older") or getattr(
        study.design, "probes", None
    )
    proposed = Setup(
        device=device, dtype=loading.dtype_name(precise if keeps_to_precise else fastest)
    )
    return loading.DTYPES[setups.settle(study.pk, name, proposed)["dtype"]]


def prepare(study: Study, name: str, model: LocalModel, requests: Sequence[Request]) -> None:
    model.thinking_room, template = thinking.ROOM, model.encoder.template
    setup = setups.settle(study.pk, name, {})
    if template:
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
    template = model.encoder.template
    for argument in sorted(
        {argument for request in requests for argument in for_a_template(request.parameters)}
    ):
        if not (template and template.reads(argument)):
            yield f"The chat template of {name} does not read '{argument}', so that parameter has no effect."
    has_no_system = any(
        request.messages[0]["role"] != "system" for request in requests if request.messages
    )
    if setup["older"] and setup.get("adds_a_persona") and has_no_system:
        yield (
            f"Where this study gives {name} no system prompt, its chat template adds one, so that condition has a "
            "persona too. The study goes on as it began. Under a new name, it would run without one."
        )
