"""Putting requests on the queue."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from generation.backends.base import Request
from generation.models import Call, Study
from generation.models.passages import share_histories
from persona_core import database
from persona_core.identity import identifying_values
from persona_core.keys import content_key


class Wanted(NamedTuple):
    """A request that is to be sent to a model, at the server with this fingerprint."""

    model: str
    endpoint: str
    request: Request
    # Part of the key even at temperature 0, or repeats would share one reply and show no variance.
    repeat: int = 0

    @property
    def stored_request(self) -> dict[str, Any]:
        """The request's fields, as they are stored and as they enter the key."""
        fields = identifying_values(self.request)
        return {name: value for name, value in fields.items() if value is not None}

    @property
    def key(self) -> str:
        """The key of its call, which equal requests share."""
        return content_key("call", [self.model, self.endpoint, self.stored_request, self.repeat])


def enqueue(
    study: Study, kind: Call.Kind, wanted: Sequence[Wanted], *, continued: bool = False
) -> list[int]:
    """Queue requests, and return the id of each one's call.

    Equal requests share one call, and so are paid for once. `continued` says that the requests
    repeat the messages of earlier ones, as a judge's may too. Such messages are stored only once.
    """
    keys = [call.key for call in wanted]
    requests = [call.stored_request for call in wanted]
    if continued or kind == Call.Kind.JUDGE:
        requests = share_histories(study.pk, requests)
    rows = [
        (key, call.model, json.dumps(request))
        for key, call, request in zip(keys, wanted, requests, strict=True)
    ]
    database.insert(
        Call, ("key", "model", "request"), rows, study_id=study.pk, kind=kind.value, state="open"
    )
    ids = database.by_key(Call, study.pk, keys)
    return [ids[key] for key in keys]


def open_calls(study: Study, model: str) -> int:
    """Count a study's unanswered calls to a model."""
    return Call.objects.filter(study=study, model=model, state=Call.State.OPEN).count()


def models_with_work(study: Study) -> list[str]:
    """Return the models for which a study has open calls or a batch.

    A kill can leave a batch whose replies have all been stored.
    """
    waiting = Call.objects.filter(study=study, state=Call.State.OPEN)
    in_batches = study.batch_jobs.values_list("model", flat=True)
    return sorted({*waiting.values_list("model", flat=True).distinct(), *in_batches})
