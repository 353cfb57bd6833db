"""Checks of an installation. Each gives whether all is well, and a line that names any cure."""

import asyncio
import importlib.util
import os
from collections.abc import Iterator, Sequence
from typing import cast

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

Checks = Iterator[tuple[str, bool, str]]


def examine(models: Sequence[str]) -> Checks:
    """With no models named, those that are allowed or in an unfinished study."""
    try:
        ensure_ready()
    except FoilError as error:
        yield "database", False, str(error)
        return
    embedded = connection.vendor == "sqlite"
    yield (
        "database",
        True,
        f"SQLite {sqlite.VERSION} in {settings.FOIL_HOME}" if embedded else "PostgreSQL",
    )
    yield from _broker_and_workers()
    yield from _work()
    unfinished = Study.objects.filter(state__in=["running", "paused"]).values_list(
        "usage__model", flat=True
    )
    wanted = sorted(
        set(models)
        or {*AllowedModel.objects.values_list("name", flat=True), *filter(None, unfinished)}
    )
    yield _device(any(provider_for(model).local for model in wanted))
    yield from (_endpoint(model) for model in wanted if not provider_for(model).local)
    problem = sandbox_problem()
    yield (
        "sandbox",
        True,
        f"none. A programming question is refused: {problem}." if problem else "bubblewrap works",
    )


def stalls() -> list[str]:
    """Return a sentence, with its cure, for each way in which work is not moving."""
    problems = [*runners.stalls(), *upkeep.stalls(), *liveness.stalled_work()]
    if liveness.has_a_command_died():
        problems += map(liveness.how_to_attend, liveness.unattended_studies())
    return problems


def _work() -> Checks:
    problems = [*stalls(), *liveness.worker_problems()]
    failure = upkeep.failed_clearing()
    if failure:
        problems.append(
            f"Erased data may still be on the disk. Foil tries again each hour. {failure}"
        )
    for problem in problems:
        yield "work", False, problem
    if not problems:
        left_on_purpose = [liveness.how_to_attend(study) for study in liveness.unattended_studies()]
        for remark in left_on_purpose or ["nothing is stuck"]:
            yield "work", True, remark


def _broker_and_workers() -> Checks:
    if not settings.REDIS_URL:
        yield "broker", True, "none: work runs embedded"
        return
    import redis

    try:
        redis.Redis.from_url(settings.REDIS_URL, socket_timeout=3, socket_connect_timeout=3).ping()
        yield "broker", True, "Redis answers"
    except (redis.RedisError, ValueError):
        yield (
            "broker",
            False,
            "Redis does not answer. Check REDIS_URL, and that the server is running.",
        )
    alive = live_workers().count()
    yield (
        "workers",
        bool(alive),
        f"{alive} running" if alive else "none is running. Start one with: foil worker",
    )
    for study in Study.objects.filter(state=Study.State.RUNNING):
        yield from (
            ("workers", False, liveness.how_to_serve(model))
            for model in liveness.unserved_models(study)
        )


def _device(needed: bool) -> tuple[str, bool, str]:
    if not importlib.util.find_spec("torch"):
        return (
            "GPU",
            not needed or bool(settings.REDIS_URL),
            "torch is missing. For local models: pip install 'persona-foil[local]'",
        )
    import torch

    if torch.cuda.is_available():
        return (
            "GPU",
            True,
            ", ".join(
                torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())
            ),
        )
    if torch.backends.mps.is_available():
        return "GPU", True, "Apple MPS"
    hint = " This torch was built without CUDA."
    if torch.version.cuda:
        hint = f" If there is an NVIDIA card, its driver may be too old for this torch's CUDA {torch.version.cuda}."
    return "GPU", True, f"none found, so local models run on {os.cpu_count()} CPU cores.{hint}"


def _endpoint(model: str) -> tuple[str, bool, str]:
    async def ask() -> Result | None:
        backend = cast(Backend, provider_for(model).open(model, Capabilities()))
        try:
            async with asyncio.timeout(60):
                return await probe(backend, sampling=False, logprobs=False)
        finally:
            await backend.aclose()

    try:
        check_name(model)
        result = asyncio.run(ask())
    except (FoilError, TimeoutError) as error:
        return model, False, str(error) or "No reply within a minute. Check its BASE_URL."
    return (
        (model, False, result.message) if isinstance(result, Failure) else (model, True, "answers")
    )
