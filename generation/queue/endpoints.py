"""Storing what a model's server accepts, and telling the researcher where it falls short."""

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

# A prompt of this many characters comes near Ollama's default context of 4,096 tokens.
_OLLAMA_CHARACTERS = 12_000


def parameters_key(parameters: Mapping[str, Any]) -> str:
    """Return the key under which capabilities are stored for requests with these parameters.

    What an endpoint accepts depends on what else it is sent, such as a reasoning effort.
    """
    return content_key("parameters", dict(parameters)) if parameters else ""


def known_capabilities(model: str) -> dict[str, Capabilities]:
    """Return what is stored about a model's server, by `parameters_key`."""
    rows = Endpoint.objects.filter(model=model, address_hash=endpoint_hash(model))
    return {row.parameters_key: Capabilities(**row.capabilities) for row in rows}


@worker_transaction()
def save_capabilities(model: str, key: str, capabilities: Capabilities) -> None:
    """Store what a model's server accepts along with the parameters of this key."""
    place = {"model": model, "address_hash": endpoint_hash(model), "parameters_key": key}
    Endpoint.objects.bulk_create(
        [Endpoint(**place, capabilities=asdict(capabilities))],
        update_conflicts=True,
        update_fields=["capabilities"],
        unique_fields=list(place),
    )


def temperature_problem(study: Study, model: str, accepted: Capabilities) -> str | None:
    """Return why a study cannot go on, if it varies the temperature and its model accepts none."""
    if model not in study.design.models or accepted.temperature != "rejected":
        return None
    for levels in study.design.factors.values():
        temperatures = {level.decoding.temperature for level in levels.values()}
        if len(temperatures) > 1:
            return (
                f"This study varies the temperature, and {model} accepts none. "
                "Use another model, or stop varying it."
            )
    return None


def note_shortfalls(
    study: Study, model: str, accepted: Capabilities, requests: Sequence[Request]
) -> None:
    """Note on a study how a model falls short of requests that have the same parameters."""
    parameters = requests[0].parameters
    subject = f"{model} with {in_words(parameters)[:200]}" if parameters else model
    notices = [f"{subject} {shortfall}" for shortfall in _shortfalls(accepted, requests)]
    if model.startswith("ollama/") and max(map(_characters_in, requests)) > _OLLAMA_CHARACTERS:
        notices.append(
            f"Some prompts to {model} are long, and Ollama cuts what does not fit without a word. "
            "Start it with a larger OLLAMA_CONTEXT_LENGTH, unless you already have."
        )
    note(study.pk, notices)


def _characters_in(request: Request) -> int:
    return sum(len(message["content"]) for message in request.messages)


def note(study_id: int, texts: Sequence[str]) -> None:
    """Store notices on a study, unless it has them already."""
    notices = [Notice(study_id=study_id, text=text[:600]) for text in texts]
    if notices:
        with worker_transaction():
            Notice.objects.bulk_create(notices, ignore_conflicts=True)


def _shortfalls(accepted: Capabilities, requests: Sequence[Request]) -> Iterator[str]:
    """Yield the end of a sentence for each need of the requests that the server does not meet."""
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
