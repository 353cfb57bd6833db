"""Checking an installation: its database, workers, models, and the sandbox for generated code."""

import asyncio
import importlib.util
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from django.conf import settings
from django.db import connection

from generation.backends.base import Failure, Result
from generation.backends.capabilities import Capabilities, probe
from generation.backends.names import check_name
from generation.backends.providers import Backend, provider_for
from generation.models import Study
from generation.queue.presence import live_workers
from persona_core import sqlite
from persona_core.errors import FoilError
from persona_measures.measures.grading.sandbox import sandbox_problem
from persona_site.installation.upgrades import ensure_ready
from persona_site.jobs import runners
from persona_site.models import AllowedModel
from persona_site.operations import upkeep
from persona_site.running import liveness


class Check(NamedTuple):
    """The result of checking one part of the installation. `detail` names any cure."""

    part: str
    is_ok: bool
    detail: str


def run_checks(models: Sequence[str]) -> Iterator[Check]:
    """Check each part of the installation, and call each of these models once.

    With no models named, it checks those that are allowed or are in an unfinished study.
    """
    try:
        ensure_ready()
    except FoilError as error:
        yield Check("database", False, str(error))
        return
    if connection.vendor == "sqlite":
        yield Check("database", True, f"SQLite {sqlite.VERSION} in {settings.FOIL_HOME}")
    else:
        yield Check("database", True, "PostgreSQL")

    yield from _check_broker_and_workers()
    yield from _check_work()

    models = sorted(set(models) or _models_in_use())
    yield _check_device(is_needed=any(provider_for(model).local for model in models))
    for model in models:
        if not provider_for(model).local:
            yield _check_endpoint(model)

    problem = sandbox_problem()
    if problem:
        yield Check("sandbox", True, f"none. A programming question is refused: {problem}.")
    else:
        yield Check("sandbox", True, "bubblewrap works")


def stalls() -> list[str]:
    """Return a sentence, with its cure, for each way in which work is not moving."""
    problems = [*runners.stalls(), *upkeep.stalls(), *liveness.stalled_work()]
    if liveness.has_a_command_died():
        problems += map(liveness.unattended_notice, liveness.unattended_studies())
    return problems


def _models_in_use() -> set[str]:
    """Return the models that the site may call, and those that unfinished studies have called."""
    unfinished = Study.objects.filter(state__in=["running", "paused"])
    called = unfinished.values_list("usage__model", flat=True)
    allowed = AllowedModel.objects.values_list("name", flat=True)
    return {*allowed, *filter(None, called)}


def _check_work() -> Iterator[Check]:
    """Report each way in which work is stuck, or else that none is."""
    problems = [*stalls(), *liveness.worker_problems()]
    failure = upkeep.failed_clearing()
    if failure:
        problems.append(
            f"Erased data may still be on the disk. Foil tries again each hour. {failure}"
        )
    for problem in problems:
        yield Check("work", False, problem)
    if not problems:
        left_on_purpose = [
            liveness.unattended_notice(study) for study in liveness.unattended_studies()
        ]
        for remark in left_on_purpose or ["nothing is stuck"]:
            yield Check("work", True, remark)


def _check_broker_and_workers() -> Iterator[Check]:
    """Check that Redis answers, and that a worker serves each running study's models."""
    if not settings.REDIS_URL:
        yield Check("broker", True, "none: work runs embedded")
        return
    import redis

    try:
        redis.Redis.from_url(settings.REDIS_URL, socket_timeout=3, socket_connect_timeout=3).ping()
        yield Check("broker", True, "Redis answers")
    except (redis.RedisError, ValueError):
        detail = "Redis does not answer. Check REDIS_URL, and that the server is running."
        yield Check("broker", False, detail)

    worker_count = live_workers().count()
    if worker_count:
        yield Check("workers", True, f"{worker_count} running")
    else:
        yield Check("workers", False, "none is running. Start one with: foil worker")
    for study in Study.objects.filter(state=Study.State.RUNNING):
        for model in liveness.unserved_models(study):
            yield Check("workers", False, liveness.unserved_notice(model))


def _check_device(*, is_needed: bool) -> Check:
    """Report what local models would run on. `is_needed` says whether any is in use."""
    if not importlib.util.find_spec("torch"):
        # With a broker, local models may run on another machine.
        is_ok = not is_needed or bool(settings.REDIS_URL)
        detail = "torch is missing. For local models: pip install 'persona-foil[local]'"
        return Check("GPU", is_ok, detail)
    import torch

    if torch.cuda.is_available():
        names = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
        return Check("GPU", True, ", ".join(names))
    if torch.backends.mps.is_available():
        return Check("GPU", True, "Apple MPS")
    if torch.version.cuda:
        hint = (
            "If there is an NVIDIA card, its driver may be too old for this torch's "
            f"CUDA {torch.version.cuda}."
        )
    else:
        hint = "This torch was built without CUDA."
    detail = f"none found, so local models run on {os.cpu_count()} CPU cores. {hint}"
    return Check("GPU", True, detail)


def _check_endpoint(model: str) -> Check:
    """Call a model once, and report whether it answers."""
    try:
        check_name(model)
        result = asyncio.run(_call_once(model))
    except (FoilError, TimeoutError) as error:
        return Check(model, False, str(error) or "No reply within a minute. Check its BASE_URL.")
    if isinstance(result, Failure):
        return Check(model, False, result.message)
    return Check(model, True, "answers")


async def _call_once(model: str) -> Result | None:
    """Send a model the smallest request, and wait up to a minute for its reply."""
    backend = cast(Backend, provider_for(model).open(model, Capabilities()))
    try:
        async with asyncio.timeout(60):
            return await probe(backend, sampling=False, logprobs=False)
    finally:
        await backend.aclose()
