"""The second pass of an import. Short transactions let raters go on; nothing shows until the last one."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from django.db import transaction
from django.db.models import Max

from generation.importing.options import (
    GROUP,
    SIDE,
    SIDES,
    ImportOptions,
    design_for,
    what_is_missing,
)
from generation.importing.responses import holds_pairs
from generation.importing.staging import Entry, Spool
from generation.models import Call, Condition, Grade, Item, Question, Study, Trial
from generation.pipeline.pairing import add_items_for_all
from generation.pipeline.revisions import (
    arrange_conditions,
    insert_questions,
    partners_among,
    set_revision,
)
from generation.pipeline.settling import store_grades
from generation.pipeline.stages import Change, staged
from generation.queue.states import lock
from generation.studyfile.spec import MODEL_FACTOR, RATED_SECTIONS, Design
from persona_core import database, progress
from persona_core.advice import Option, Place
from persona_core.errors import FoilError
from persona_measures.measures.grading.graders import AUTO, grade_reply
from persona_measures.measures.grading.outcome import GradeResult, Outcome


@dataclass(frozen=True)
class Imported:
    design: Design
    added: int
    already_there: int


def import_responses(path: Path, options: ImportOptions, owner: Any = None) -> Imported:
    """Stage a file's replies, with their grades and items, in a new study or an imported one."""
    with staged(options.study) as change:
        return _import_responses(path, options, owner, change)


def _import_responses(path: Path, options: ImportOptions, owner: Any, change: Change) -> Imported:
    study = Study.objects.filter(name=options.study).first()
    if study and not study.is_imported:
        raise FoilError(
            f"The study '{options.study}' generates its own replies. Name another study with ",
            Option("study"),
            ".",
        )
    earlier = study.design if study else None
    base = earlier or options.base
    if earlier and options.grader not in (None, earlier.grader):
        raise FoilError(
            f"'{options.study}' is graded by '{earlier.grader}'. For another grader, use another study."
        )
    options = replace(options, grader=options.grader or (base.grader if base else AUTO))
    pairs = holds_pairs(
        path, columns=options.columns, name=options.file_name, encoding=options.intake.encoding
    )
    if pairs:
        options = replace(options, pair=(SIDE, SIDES), group=GROUP)
    elif earlier and not options.factors:
        options = replace(options, factors=list(earlier.factors))
    with closing(Spool(path, options)) as spool, database.writing_in_bulk():
        total = known = 0
        for chunk in spool.read(pairs=pairs):
            total += sum(len(entry.replies) for entry in chunk)
            progress.report(f"Checking the file: {total:,} replies")
            known += _count_known(study, chunk, spool.name) if study else 0
        design = design_for(options, list(spool.levels.values()), earlier)
        for remark in what_is_missing(design, options):
            options.intake.remark(remark)
        if not options.dry_run:
            study = study or Study.objects.create(
                name=options.study, owner=owner, state=Study.State.FINISHED
            )
            if total > known:
                _write_replies(study, design, spool)
            # Also when every reply is there, since an import by Foil 0.2 could stop short of its items.
            stage_design(study, design, spool.levels, change, has_its_pairs=pairs)
    return Imported(design, total - known, known)


def _count_known(study: Study, chunk: list[Entry], name: str) -> int:
    stored = database.by_key(
        Call, study.pk, (reply.key for entry in chunk for reply in entry.replies), "text"
    )
    items = database.by_key(Item, study.pk, (entry.item for entry in chunk))
    talked = [
        reply.key
        for entry in chunk
        for reply in entry.replies
        if reply.turns and reply.key in stored
    ]
    known = (
        study.trials.filter(call__study=study, call__key__in=some)
        for some in database.chunks(talked, 900)
    )
    turns = {
        key: json.dumps(own)
        for some in known
        for key, own in some.values_list("call__key", "turns")
    }
    for entry in chunk:
        for reply in entry.replies:
            differs = (
                stored.get(reply.key, None if entry.item in items else reply.text) != reply.text
            )
            if differs or turns.get(reply.key, reply.turns) != reply.turns:
                cure = (
                    "Give it a new id"
                    if entry.item
                    else "Number further replies in a 'repeat' column"
                )
                raise FoilError(
                    Place(name, entry.question.line),
                    f": the study already holds a different reply here, "
                    f"and replies are never overwritten. {cure}, or name another study with ",
                    Option("study"),
                    ".",
                )
    return len(stored)


def stage_design(
    study: Study,
    design: Design,
    new_levels: Mapping[str, Mapping[str, str]],
    change: Change,
    *,
    has_its_pairs: bool = False,
) -> None:
    """Stage the items that an imported study needs under a design, and give it that design on publishing."""
    stored_levels = (
        study.conditions.exclude(position=None).order_by("id").values_list("key", "levels")
    )
    levels = dict(stored_levels) | dict(new_levels)
    partners = partners_among(study, design, levels)
    for unit in RATED_SECTIONS.values():
        if design.rubric_for(unit) and not (has_its_pairs and unit == "pair"):
            add_items_for_all(study, unit, partners)
    trial_count = study.trials.count()

    def adopt_design() -> None:
        lock(study.pk)
        set_revision(study, design, {}, imported=trial_count)
        arrange_conditions(study, levels)

    if study.stage == change.stage.pk:
        # A new study is hidden as a whole, and whatever else is staged with it needs its design.
        with transaction.atomic():
            adopt_design()
    else:
        change.on_publish(adopt_design)


def _write_replies(study: Study, design: Design, spool: Spool) -> None:
    rows = [(key, levels[MODEL_FACTOR], json.dumps(levels)) for key, levels in spool.levels.items()]
    database.insert(Condition, ("key", "model", "levels"), rows, study_id=study.pk)
    conditions = database.by_key(Condition, study.pk, spool.levels)
    stored = 0
    for chunk in spool.again():
        graded = [
            (e, reply)
            for e in chunk
            if len(e.replies) == 1
            for reply in e.replies
            if not reply.error
        ]
        grades = {
            reply.key: grade_reply(
                e.question, reply.text, reply.finish_reason, grader=design.grader
            )
            for e, reply in graded
        }
        database.in_short_transactions(chunk, partial(_write_chunk, study, conditions, grades))
        stored += sum(len(entry.replies) for entry in chunk)
        progress.report(f"Storing the replies: {stored:,}")
    database.refresh_statistics(Item, Trial, Call, Question, Grade)


def _write_chunk(
    study: Study, conditions: dict[str, int], grades: dict[str, GradeResult], chunk: Sequence[Entry]
) -> None:
    insert_questions(
        study, {entry.question_key: entry.question for entry in chunk}.items(), position=0
    )
    questions = database.by_key(Question, study.pk, (entry.question_key for entry in chunk))
    replies = [(entry, reply) for entry in chunk for reply in entry.replies]
    texts = [(reply.key, reply.text, reply.finish_reason) for _, reply in replies]
    last_call, last_trial = (
        model.objects.aggregate(last=Max("id"))["last"] or 0 for model in (Call, Trial)
    )
    database.insert(
        Call,
        ("key", "text", "finish_reason"),
        texts,
        study_id=study.pk,
        kind="imported",
        state="done",
    )
    calls = _ids(study, Call, last_call, "key", [key for key, _, _ in texts])
    rows = [
        (conditions[r.condition], questions[entry.question_key], r.repeat, calls[r.key])
        for entry, r in replies
    ]
    names = ("condition_id", "question_id", "repeat", "call_id")
    database.insert(Trial, names, rows, study_id=study.pk, state="done")
    trials = _ids(study, Trial, last_trial, "call_id", list(calls.values()))
    database.update(
        Trial,
        ("turns",),
        "id = %s",
        [(r.turns, trials[calls[r.key]]) for _, r in replies if r.turns],
    )
    database.update(
        Call, ("request",), "id = %s", [(r.request, calls[r.key]) for _, r in replies if r.request]
    )
    if failed := [(reply.error, calls[reply.key]) for _, reply in replies if reply.error]:
        # The call stays done, since Foil has no request with which to try it again.
        database.update(Call, ("error",), "id = %s", failed)
        database.update(
            Trial, ("state",), "id = %s", [("failed", trials[call]) for _, call in failed]
        )
    # A ruling goes in first, and the constraint on current grades then drops the rules' own.
    for reply in (reply for _, reply in replies if reply.ruling and not reply.error):
        source, outcome, extracted, rule = reply.ruling
        store_grades(
            [
                (
                    trials[calls[reply.key]],
                    GradeResult(cast(Outcome, outcome), extracted, rule, None),
                )
            ],
            Grade.Source(source),
        )
    store_grades(
        (trials[calls[reply.key]], grades[reply.key]) for _, reply in replies if reply.key in grades
    )
    items = [
        (e.item, *(trials[calls[r.key]] for r in e.replies), None)[:3] for e in chunk if e.item
    ]
    database.insert(Item, ("key", "first_id", "second_id"), items, study_id=study.pk)


def _ids(
    study: Study, model: type[Call | Trial], last: int, by: str, wanted: list[Any]
) -> dict[Any, int]:
    """New rows are read in one sweep from the table's end, and only the rest are looked up."""
    rows = model.objects.filter(id__gt=last).values_list("study_id", by, "id")
    ids = {key: pk for owner, key, pk in rows if owner == study.pk}
    rest = (key for key in wanted if key not in ids)
    return ids | (
        database.by_key(Call, study.pk, rest)
        if by == "key"
        else database.looked_up(model, by, rest, "id")
    )
