"""Making studies, and finding stored ones."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar

import pandas as pd

from foil._results import Plan
from foil._setup import operating, operations, tell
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
    """Check a study, and return a `Plan` of its prompts, cost and power. No model is called.

    `study` is a preset's name, a study file's path, or a dictionary with a study file's keys. The
    other arguments change it as they do in `run`. `gap` is the gap in accuracy to plan for, in
    points, and `pilot` names a stored study whose data take the place of assumptions.
    """
    chosen = PlanOptions.of(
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
    with operating(), _with_questions(study, chosen, questions) as (source, options):
        return Plan(operations.studies.plan_study(operations.PYTHON, source, options))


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
    """Generate, grade and judge a study's replies until it is done, and return the `Study`.

    `study` is a preset's name, a study file's path, or a dictionary with a study file's keys.
    `model`, `judge` and `questions` replace those that it has, and `name` is what it is stored
    under. After an interrupt, the same call carries on where it stopped.

    Raises `FoilError` if the study pauses, is cancelled, or ends with failed calls.
    """
    chosen = StartOptions.of(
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
        with _with_questions(study, chosen, questions) as (source, options):
            started = operations.studies.start_study(operations.connect(), source, options)
        if started.read:
            tell(sentences.as_read(started.read))
        for note in started.notes:
            tell(note)
        follow(started.study)
        operations.texts.prepare_texts(started.study, tell)
    return Study(started.study.name)


def study(name: str) -> Study:
    """Return the stored study of this name, whether Python, the command or the site made it."""
    with operating():
        _, stored = operations.connect_to_study(name)
        return Study(stored.name)


def studies() -> list[Study]:
    """Return every stored study, in the order of their names."""
    with operating():
        names = operations.connect().studies.order_by("name").values_list("name", flat=True)
        return [Study(name) for name in names]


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
    """Bring in replies, or ready-made pairs, that were made elsewhere, and return their `Study`.

    The table is a path or a data frame. `study` names a new study, or one to add to. `factors` are
    the columns that describe the personas, and `pair` is a factor with the two of its levels to
    pair. With `dry_run`, the table is checked and nothing is stored.
    """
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
        result = operations.imports.import_responses(
            operations.connect(), study, path, options, intake=intake
        )
    tell(sentences.as_read(result["read"]))
    summary = sentences.imported_responses(result)
    if result["state"] == "running":
        summary += " To have its judges score them, call resume()."
    tell(summary)
    return Study(study)


def import_ratings(table: Table, *, study: str, **options: Any) -> Study:
    """Add ratings or verdicts to the study that is named, and return that `Study`.

    It takes the options of `Study.import_ratings`.
    """
    stored = Study(study)
    stored.import_ratings(table, **options)
    return stored


def import_study(folder: str | os.PathLike[str], *, study: str | None = None) -> Study:
    """Bring in a folder that `export` or `release` wrote, and return its `Study`.

    `study` gives it another name. If a study of that name is stored already, nothing is added.
    """
    with operating():
        done = operations.imports.import_study(operations.connect(), Path(folder), study)
    tell(sentences.imported_study(done))
    return Study(done["study"])


@contextmanager
def _with_questions(
    study: Source, options: OptionsType, questions: Table | None
) -> Iterator[tuple[str | Path | Mapping[str, Any], OptionsType]]:
    """Yield a study's source and its options, with any data frame of questions put in a file."""
    source = study if isinstance(study, str | Mapping) else Path(study)
    if isinstance(source, Mapping) and isinstance(source.get("questions"), pd.DataFrame):
        questions = source["questions"] if questions is None else questions
        source = {key: value for key, value in source.items() if key != "questions"}
    if questions is None:
        yield source, options
        return
    with as_file(questions, "questions") as path:
        yield source, options.model_copy(update={"questions": str(path)})
