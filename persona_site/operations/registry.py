"""Every operation by name, with its typed request and a sample of one.

An operation's request is its function's arguments after the actor. They are stored as JSON, by
their annotations, and a row of the database is stored as its id. A test kills each operation here
at work on its samples.
"""

import importlib
import inspect
import json
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache, update_wrapper
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, get_args, get_type_hints

from django.db import transaction
from django.db.models import Model
from pydantic import TypeAdapter

from generation.models import Study
from persona_core.errors import FoilError
from persona_site.jobs.queue import Request
from persona_site.operations.actors import Actor
from persona_site.operations.samples import Sample

P = ParamSpec("P")
R = TypeVar("R")

_operations: dict[str, "Operation[..., Any]"] = {}


class Effect(Enum):
    """How an operation keeps from being left half done."""

    # It changes nothing but the log.
    READS = "reads"
    # It is run in one transaction.
    WRITES = "writes"
    # It writes its new rows hidden, and then makes them visible in one short transaction, in which
    # it also calls `actor.record_result`.
    STAGES = "stages"
    # Each of its steps stands by itself, and repeating it carries on where it stopped.
    RESUMES = "resumes"


@dataclass
class Operation(Generic[P, R]):
    """A registered function, which can be called at once or asked for as a job."""

    function: Callable[Concatenate[Actor, P], R]
    effect: Effect
    title: str
    samples: Sequence[Sample]
    needs_the_site: bool

    @property
    def name(self) -> str:
        """The name by which a job refers to it, such as "studies.share_study"."""
        module_name = self.function.__module__.rpartition(".")[2]
        return f"{module_name}.{self.function.__name__}"

    def __call__(self, actor: Actor, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run the operation in this process, in one transaction if its effect is `WRITES`."""
        if self.effect is not Effect.WRITES:
            return self.function(actor, *args, **kwargs)
        with transaction.atomic():
            return self.function(actor, *args, **kwargs)

    def request(self, *args: P.args, **kwargs: P.kwargs) -> Request:
        """Return the request for a job that would call this operation with these arguments."""
        arguments = inspect.signature(self.function).bind(None, *args, **kwargs).arguments
        del arguments["actor"]
        types = get_type_hints(self.function)
        stored = {name: _serialize(value, types[name]) for name, value in arguments.items()}
        study = arguments.get("study")
        return Request(
            operation=self.name,
            title=self.title,
            arguments=json.dumps(stored),
            study=study if isinstance(study, Study) else None,
            only_reads=self.effect is Effect.READS,
            needs_the_site=self.needs_the_site,
        )

    def arguments_from(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Turn a stored request, or a sample, back into the function's arguments."""
        types = get_type_hints(self.function)
        return {name: _deserialize(value, types[name]) for name, value in stored.items()}


def operation(
    effect: Effect, *samples: Sample, title: str = "Working", needs_the_site: bool = False
) -> Callable[[Callable[Concatenate[Actor, P], R]], Operation[P, R]]:
    """Return a decorator that registers a function as an operation.

    `samples` are requests that the tests try it with, and `title` is shown while it runs as a job.
    `needs_the_site` keeps its jobs from Celery workers, whose environment may differ.
    """

    def register(function: Callable[Concatenate[Actor, P], R]) -> Operation[P, R]:
        """Wrap a function as an operation, and file it under its name."""
        registered = Operation(function, effect, title, samples, needs_the_site)
        update_wrapper(registered, function)
        _operations[registered.name] = registered
        return registered

    return register


@cache
def every_operation() -> Mapping[str, Operation[..., Any]]:
    """Import every module of operations, and return the operations by name."""
    package = importlib.import_module("persona_site.operations")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return _operations


def _serialize(value: Any, annotation: Any) -> Any:
    """Return an argument in a form that can be stored as JSON."""
    if isinstance(value, Path):
        raise TypeError(
            "A job may run on another machine, so its request names a stored upload, "
            "and never a path."
        )
    if isinstance(value, Model):
        return value.pk
    if value is None:
        return None
    return TypeAdapter(annotation).dump_python(value, mode="json", exclude_unset=True)


def _deserialize(value: Any, annotation: Any) -> Any:
    """Turn a stored argument back into a value of its annotated type, or into its row."""
    if value is None:
        return None
    for kind in (annotation, *get_args(annotation)):
        if inspect.isclass(kind) and issubclass(kind, Model):
            row = kind._default_manager.filter(pk=value).first()
            if row is None:
                raise FoilError(
                    f"Nothing was changed: the {kind._meta.verbose_name} is no longer there."
                )
            return row
    return TypeAdapter(annotation).validate_python(value)
