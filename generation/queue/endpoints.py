"""Remembering what an endpoint accepts, and telling the researcher what that means for a study."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from generation.backends.base import Request
from generation.backends.capabilities import Capabilities
from generation.backends.parameters import in_words
from generation.backends.providers import endpoint_hash
from generation.models import Endpoint, Notice, Study
from generation.queue.sessions import worker_transaction
from persona_core.keys import content_key

# Near its default context of 4,096 tokens.
_OLLAMA_CHARACTERS = 12_000


def parameters_key(parameters: Mapping[str, Any]) -> str:
    """What an endpoint accepts depends on what else it is sent, such as a reasoning effort."""
    return content_key("parameters", dict(parameters)) if parameters else ""


def known_capabilities(model: str) -> dict[str, Capabilities]:
    """By `parameters_key`."""
    known = Endpoint.objects.filter(model=model, address_hash=endpoint_hash(model))
    return {each.parameters_key: Capabilities(**each.capabilities) for each in known}


@worker_transaction()
def remember(model: str, key: str, capabilities: Capabilities) -> None:
    place = {"model": model, "address_hash": endpoint_hash(model), "parameters_key": key}
    Endpoint.objects.bulk_create(
        [Endpoint(**place, capabilities=asdict(capabilities))],
        update_conflicts=True,
        update_fields=["capabilities"],
        unique_fields=list(place),
    )


def obstacle(study: Study, model: str, accepted: Capabilities) -> str | None:
    """Why calling this model would not be the study that was asked for."""
    design = study.design
    varied = any(
        len({v.decoding.temperature for v in levels.values()}) > 1
        for levels in design.factors.values()
    )
    if varied and model in design.models and accepted.temperature == "rejected":
        return f"This study varies the temperature, and {model} accepts none. Use another model, or stop varying it."
    return None


def give_notice(
    study: Study, model: str, accepted: Capabilities, requests: Sequence[Request]
) -> None:
    """The requests have the same parameters."""
    sent = f" with {in_words(requests[0].parameters)[:200]}" if requests[0].parameters else ""
    note(study.pk, [f"{model}{sent} {text}" for text in _shortfalls(accepted, requests)])
    longest = max(sum(len(each["content"]) for each in request.messages) for request in requests)
    if model.startswith("ollama/") and longest > _OLLAMA_CHARACTERS:
        cure = "Start it with a larger OLLAMA_CONTEXT_LENGTH, unless you already have."
        note(
            study.pk,
            [
                f"Some prompts to {model} are long, and Ollama cuts what does not fit without a word. {cure}"
            ],
        )


def note(study_id: int, texts: Sequence[str]) -> None:
    notices = [Notice(study_id=study_id, text=text[:600]) for text in texts]
    if notices:
        with worker_transaction():
            Notice.objects.bulk_create(notices, ignore_conflicts=True)


def _shortfalls(accepted: Capabilities, requests: Sequence[Request]) -> Iterator[str]:
    sampling = any(request.temperature > 0 for request in requests)
    if accepted.temperature == "rejected":
        yield "accepts no temperature, so it answers at its own default, not at the study's."
    if sampling and accepted.temperature == "ignored":
        yield (
            "ignores the temperature: it gave the same reply three times at temperature 1. "
            "Repeats and temperature settings show no real variation with it."
        )
    if not accepted.top_p and any(request.top_p < 1 for request in requests):
        yield "accepts no top_p, so it was left out."
    if sampling and not accepted.seed:
        yield "accepts no seed, so its samples cannot be drawn again."
    if accepted.top_logprobs == 0 and any(request.options for request in requests):
        yield "gives no logprobs, so its choices and scores are read from its text."
