"""Importing a file of replies into a study. Nothing shows until all of it has been stored.

The rows are staged: they are written in short transactions, hidden, as part of one `Change`, and
are published together at its end.
"""

import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from django.db import transaction

from generation.importing.inserting import write_replies
from generation.importing.options import (
    GROUP,
    SIDE,
    SIDES,
    ImportOptions,
    design_for,
    remarks_on_design,
)
from generation.importing.pairs import holds_pairs
from generation.importing.staging import Entry, Spool, reply_count
from generation.models import Call, Item, Study
from generation.pipeline.pairing import add_items_for_all
from generation.pipeline.revisions import (
    arrange_conditions,
    partners_among,
    set_revision,
)
from generation.pipeline.stages import Change, staged
from generation.queue.states import lock
from generation.studyfile.spec import RATED_SECTIONS, Design
from persona_core import database, progress
from persona_core.advice import Option, Place
from persona_core.errors import FoilError
from persona_measures.measures.grading.graders import AUTO


@dataclass(frozen=True)
class Imported:
    """The study's design after an import, and how many of the file's replies were new."""

    design: Design
    added: int
    already_there: int


def import_responses(path: Path, options: ImportOptions, owner: Any = None) -> Imported:
    """Stage a file's replies, with their grades and items, in a new study or an imported one."""
    with staged(options.study) as change:
        return _import_responses(path, options, owner, change)


def _import_responses(path: Path, options: ImportOptions, owner: Any, change: Change) -> Imported:
    """Check a whole file against the study, and then stage whatever of it is new.

    The study is created for `owner` if there is none. A dry run only checks.
    """
    study = Study.objects.filter(name=options.study).first()
    if study:
        _check_can_be_added_to(study, options)
    earlier = study.design if study else None
    pairs = holds_pairs(
        path, columns=options.columns, name=options.file_name, encoding=options.intake.encoding
    )
    options = _completed(options, earlier, pairs=pairs)

    with closing(Spool(path, options)) as spool, database.writing_in_bulk():
        total = 0
        known = 0
        for chunk in spool.read(pairs=pairs):
            total += reply_count(chunk)
            progress.report(f"Checking the file: {total:,} replies")
            if study:
                known += _count_known(study, chunk, spool.name)
        design = design_for(options, list(spool.levels.values()), earlier)
        for remark in remarks_on_design(design, options):
            options.intake.remark(remark)

        if not options.dry_run:
            study = study or Study.objects.create(
                name=options.study, owner=owner, state=Study.State.FINISHED
            )
            if total > known:
                write_replies(study, design, spool)
            # Also if no reply is new, since an import by Foil 0.2 could stop short of its items.
            stage_design(study, design, spool.levels, change, pairs_are_ready_made=pairs)
    return Imported(design, added=total - known, already_there=known)


def _check_can_be_added_to(study: Study, options: ImportOptions) -> None:
    """Refuse to import into a study that generates its replies, or has another grader."""
    if not study.is_imported:
        raise FoilError(
            f"The study '{study.name}' generates its own replies. Name another study with ",
            Option("study"),
            ".",
        )
    grader = study.design.grader
    if options.grader not in (None, grader):
        raise FoilError(
            f"'{study.name}' is graded by '{grader}'. For another grader, use another study.",
            option="grader",
        )


def _completed(options: ImportOptions, earlier: Design | None, *, pairs: bool) -> ImportOptions:
    """Fill in the options that follow from the study so far, or from a file of pairs."""
    base = earlier or options.base
    options = replace(options, grader=options.grader or (base.grader if base else AUTO))
    if pairs:
        return replace(options, pair=(SIDE, SIDES), group=GROUP)
    if earlier and not options.factors:
        return replace(options, factors=list(earlier.factors))
    return options


def _count_known(study: Study, chunk: list[Entry], file_name: str) -> int:
    """Count a chunk's replies that the study has already, and refuse any that differs from it."""
    replies = [reply for entry in chunk for reply in entry.replies]
    stored_texts = database.by_key(Call, study.pk, (reply.key for reply in replies), "text")
    stored_items = database.by_key(Item, study.pk, (entry.item for entry in chunk))
    conversations = [reply.key for reply in replies if reply.turns and reply.key in stored_texts]
    stored_turns = _stored_turns(study, conversations)
    for entry in chunk:
        for reply in entry.replies:
            if reply.key in stored_texts:
                has_other_turns = stored_turns.get(reply.key, reply.turns) != reply.turns
                conflicts = stored_texts[reply.key] != reply.text or has_other_turns
            else:
                # The reply is new, so its id must be too.
                conflicts = entry.item in stored_items
            if conflicts:
                raise _conflict(entry, file_name)
    return len(stored_texts)


def _stored_turns(study: Study, call_keys: list[str]) -> dict[str, str]:
    """Return the stored conversations of these replies as JSON, by their calls' keys."""
    turns_by_key = {}
    for keys in database.chunks(call_keys, 900):
        trials = study.trials.filter(call__study=study, call__key__in=keys)
        for key, turns in trials.values_list("call__key", "turns"):
            turns_by_key[key] = json.dumps(turns)
    return turns_by_key


def _conflict(entry: Entry, file_name: str) -> FoilError:
    """Return the error for a row that would overwrite a stored reply."""
    cure = "Give it a new id" if entry.item else "Number further replies in a 'repeat' column"
    return FoilError(
        Place(file_name, entry.question.line),
        ": the study already holds a different reply here, and replies are never overwritten. "
        f"{cure}, or name another study with ",
        Option("study"),
        ".",
    )


def stage_design(
    study: Study,
    design: Design,
    new_levels: Mapping[str, Mapping[str, str]],
    change: Change,
    *,
    pairs_are_ready_made: bool = False,
) -> None:
    """Stage the items that a design needs, and give an imported study that design on publishing.

    `new_levels` has the levels of any added conditions, by their keys. With
    `pairs_are_ready_made`, the pairs' items came with the file, and none are made here.
    """
    stored_levels = (
        study.conditions.exclude(position=None).order_by("id").values_list("key", "levels")
    )
    levels = dict(stored_levels) | dict(new_levels)
    partners = partners_among(study, design, levels)
    for unit in RATED_SECTIONS.values():
        if design.rubric_for(unit) and not (pairs_are_ready_made and unit == "pair"):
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
