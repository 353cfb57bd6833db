"""Making studies, and finding stored ones."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar

import pandas as pd

from foil._results import Plan
from foil._setup import do, operating, tell
from foil._study import Study, follow
from foil._tables import Joined, Table, as_file, joining
from persona_site.operations import sentences
from persona_site.operations.requests import (
    PlanOptions,
    ResponsesImport,
    StartOptions,
    StudyOptions,
)

Source = str | os.PathLike[str] | Mapping[str, Any]
Models = str | Sequence[str] | None
OptionsType = TypeVar("OptionsType", bound=StudyOptions)


def plan(
    study: Source,
    *,
    model: Models = None,
    judge: Models = None,
    tutor: Models = None,
    questions: Table | None = None,
    column: Mapping[str, str] | None = None,
    encoding: str | None = None,
    limit: int | Literal["all"] | None = None,
    repeats: int | None = None,
    probes: bool = False,
    name: str | None = None,
    upgrade: bool = False,
    gap: float | None = None,
    rated_gap: float | None = None,
    pilot: str | None = None,
    skip_ungradable: bool = False,
    parameters: Mapping[str, Any] | None = None,
    batch: bool | None = None,
) -> Plan:
    """Check a preset, a study file or a dictionary, and give its prompts, cost and power. No model is called."""
    given = PlanOptions.of(
        model=model,
        judge=judge,
        tutor=tutor,
        column=column,
        encoding=encoding,
        limit=limit,
        repeats=repeats,
        probes=probes,
        name=name,
        upgrade=upgrade,
        gap=gap,
        rated_gap=rated_gap,
        pilot=pilot,
        parameters=parameters,
        batch=batch,
        skip_ungradable=skip_ungradable,
    )
    with operating(), _with_questions(study, given, questions) as (source, options):
        return Plan(do.studies.plan_study(do.PYTHON, source, options))


def run(
    study: Source,
    *,
    model: Models = None,
    judge: Models = None,
    tutor: Models = None,
    questions: Table | None = None,
    column: Mapping[str, str] | None = None,
    encoding: str | None = None,
    limit: int | Literal["all"] | None = None,
    repeats: int | None = None,
    probes: bool = False,
    name: str | None = None,
    upgrade: bool = False,
    concurrency: int | None = None,
    skip_ungradable: bool = False,
    parameters: Mapping[str, Any] | None = None,
    batch: bool | None = None,
) -> Study:
    """Generate, grade and judge until done. After an interrupt, the same call carries on where it stopped."""
    given = StartOptions.of(
        model=model,
        judge=judge,
        tutor=tutor,
        column=column,
        encoding=encoding,
        limit=limit,
        repeats=repeats,
        probes=probes,
        name=name,
        upgrade=upgrade,
        concurrency=concurrency,
        parameters=parameters,
        batch=batch,
        skip_ungradable=skip_ungradable,
    )
    with operating():
        with _with_questions(study, given, questions) as (source, options):
            started = do.studies.start_study(do.actor(), source, options)
        if started.read:
            tell(sentences.as_read(started.read))
        for note in started.notes:
            tell(note)
        follow(started.study)
        do.texts.prepare_texts(started.study, tell)
    return Study(started.study.name)


def study(name: str) -> Study:
    """A stored study, wherever it was made."""
    with operating():
        return Study(do.on(name)[1].name)


def studies() -> list[Study]:
    with operating():
        return [
            Study(name)
            for name in do.actor().studies.order_by("name").values_list("name", flat=True)
        ]


def import_responses(
    table: Table,
    *,
    study: str,
    factors: str | Sequence[str] | None = None,
    compare: Mapping[str, object] | None = None,
    group: str | None = None,
    pair: str | Mapping[str, Sequence[object]] | tuple[str, Sequence[object]] | None = None,
    model: str | None = None,
    grader: str | None = None,
    rubric: str | os.PathLike[str] | None = None,
    column: Mapping[str, str] | None = None,
    encoding: str | None = None,
    dry_run: bool = False,
    join: Joined = (),
    skip_ungradable: bool = False,
) -> Study:
    """Bring in replies, or ready-made pairs, that were generated elsewhere."""
    options = ResponsesImport.of(
        factors=factors,
        compare=compare,
        group=group,
        pair=pair,
        model=model,
        grader=grader,
        rubric=rubric,
        column=column,
        encoding=encoding,
        dry_run=dry_run,
        skip_ungradable=skip_ungradable,
    )
    with operating(), as_file(table, "responses") as path, joining(join) as intake:
        done = do.imports.import_responses(do.actor(), study, path, options, intake=intake)
    tell(sentences.as_read(done["read"]))
    waiting = " To have its judges score them, call resume()." * (done["state"] == "running")
    tell(sentences.imported_responses(done) + waiting)
    return Study(study)


def import_ratings(table: Table, *, study: str, **options: Any) -> Study:
    """As `Study.import_ratings`."""
    (stored := Study(study)).import_ratings(table, **options)
    return stored


def import_study(folder: str | os.PathLike[str], *, study: str | None = None) -> Study:
    """Read a folder that `export` or `release` wrote. `study` gives it another name."""
    with operating():
        done = do.imports.import_study(do.actor(), Path(folder), study)
    tell(sentences.imported_study(done))
    return Study(done["study"])


@contextmanager
def _with_questions(
    study: Source, options: OptionsType, questions: Table | None
) -> Iterator[tuple[str | Path | Mapping[str, Any], OptionsType]]:
    source = study if isinstance(study, str | Mapping) else Path(study)
    if isinstance(source, Mapping) and isinstance(source.get("questions"), pd.DataFrame):
        questions = source["questions"] if questions is None else questions
        source = {key: value for key, value in source.items() if key != "questions"}
    if questions is None:
        yield source, options
        return
    with as_file(questions, "questions") as path:
        yield source, options.model_copy(update={"questions": str(path)})
