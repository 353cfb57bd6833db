"""The second pass of an import: its rows go in by short transactions, so that raters go on.

The first pass checked the file, and copied it to a temporary one, the spool. An entry is one row
of it: a reply, or a ready-made pair of replies.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, cast

from django.db.models import Max

from generation.importing.staging import Entry, Spool, SpooledReply, reply_count
from generation.models import Call, Condition, Grade, Item, Question, Study, Trial
from generation.pipeline.revisions import insert_questions
from generation.pipeline.settling import store_grades
from generation.studyfile.spec import MODEL_FACTOR, Design
from persona_core import database, progress
from persona_measures.measures.grading.graders import grade_reply
from persona_measures.measures.grading.outcome import GradeResult, Outcome


def write_replies(study: Study, design: Design, spool: Spool) -> None:
    """Insert the spooled replies that a study lacks, with their questions, grades and items."""
    rows = [(key, levels[MODEL_FACTOR], json.dumps(levels)) for key, levels in spool.levels.items()]
    database.insert(Condition, ("key", "model", "levels"), rows, study_id=study.pk)
    condition_ids = database.by_key(Condition, study.pk, spool.levels)
    stored = 0
    for chunk in spool.replay():
        # Grading is slow, so it is done before any transaction.
        grades = _grades(chunk, design.grader)
        database.in_short_transactions(chunk, partial(_write_entries, study, condition_ids, grades))
        stored += reply_count(chunk)
        progress.report(f"Storing the replies: {stored:,}")
    database.refresh_statistics(Item, Trial, Call, Question, Grade)


def _grades(entries: Iterable[Entry], grader: str) -> dict[str, GradeResult]:
    """Grade each reply, by its key. Failed calls and ready-made pairs get no grade."""
    grades = {}
    for entry in entries:
        reply = entry.replies[0]
        if len(entry.replies) == 1 and not reply.error:
            grades[reply.key] = grade_reply(
                entry.question, reply.text, reply.finish_reason, grader=grader
            )
    return grades


def _write_entries(
    study: Study,
    condition_ids: dict[str, int],
    grades: dict[str, GradeResult],
    entries: Sequence[Entry],
) -> None:
    """Insert some entries whole. Rows that the study has already are skipped."""
    replies = [reply for entry in entries for reply in entry.replies]
    call_ids = _insert_calls(study, replies)
    trial_ids = _insert_trials(study, entries, condition_ids, call_ids)
    _add_messages(replies, call_ids, trial_ids)
    _mark_failed(replies, call_ids, trial_ids)
    _insert_grades(replies, grades, trial_ids)
    _insert_items(study, entries, trial_ids)


def _insert_calls(study: Study, replies: list[SpooledReply]) -> dict[str, int]:
    """Insert a call for each reply, and return the calls' ids by key."""
    last_id = _last_id(Call)
    columns = ("key", "text", "finish_reason")
    rows = [(reply.key, reply.text, reply.finish_reason) for reply in replies]
    database.insert(Call, columns, rows, study_id=study.pk, kind="imported", state="done")
    keys = [reply.key for reply in replies]
    return _ids(study, Call, last_id, "key", keys, partial(database.by_key, Call, study.pk))


def _insert_trials(
    study: Study, entries: Sequence[Entry], condition_ids: dict[str, int], call_ids: dict[str, int]
) -> dict[str, int]:
    """Insert the entries' questions and trials, and return the trials' ids by their reply's key."""
    questions = {entry.question_key: entry.question for entry in entries}
    insert_questions(study, questions.items(), position=0)
    question_ids = database.by_key(Question, study.pk, questions)

    last_id = _last_id(Trial)
    rows = []
    for entry in entries:
        question_id = question_ids[entry.question_key]
        for reply in entry.replies:
            condition_id = condition_ids[reply.condition]
            call_id = call_ids[reply.key]
            rows.append((condition_id, question_id, reply.repeat, call_id, reply.drawn or None))
    columns = ("condition_id", "question_id", "repeat", "call_id", "drawn")
    database.insert(Trial, columns, rows, study_id=study.pk, state="done")

    def look_up(calls: list[int]) -> dict[Any, Any]:
        return database.look_up(Trial, "call_id", calls, "id")

    trial_by_call = _ids(study, Trial, last_id, "call_id", call_ids.values(), look_up)
    return {key: trial_by_call[call_id] for key, call_id in call_ids.items()}


def _add_messages(
    replies: list[SpooledReply], call_ids: dict[str, int], trial_ids: dict[str, int]
) -> None:
    """Store the conversations, and the messages that came before single replies."""
    conversations = [(reply.turns, trial_ids[reply.key]) for reply in replies if reply.turns]
    database.update(Trial, ("turns",), "id = %s", conversations)
    requests = [(reply.request, call_ids[reply.key]) for reply in replies if reply.request]
    database.update(Call, ("request",), "id = %s", requests)


def _mark_failed(
    replies: list[SpooledReply], call_ids: dict[str, int], trial_ids: dict[str, int]
) -> None:
    """Fail the trials whose row has an error. Their calls stay done, with nothing to try again."""
    failed = [reply for reply in replies if reply.error]
    if not failed:
        return
    errors = [(reply.error, call_ids[reply.key]) for reply in failed]
    database.update(Call, ("error",), "id = %s", errors)
    states = [("failed", trial_ids[reply.key]) for reply in failed]
    database.update(Trial, ("state",), "id = %s", states)


def _insert_grades(
    replies: list[SpooledReply], grades: dict[str, GradeResult], trial_ids: dict[str, int]
) -> None:
    """Insert each reply's grade: a person's or a model's if the file has one, or the rules'."""
    # The file's grade, the ruling, goes in first. The constraint that allows a trial one current
    # grade then drops that of the rules.
    for reply in replies:
        if reply.ruling and not reply.error:
            source, outcome, extracted, rule = reply.ruling
            ruling = GradeResult(cast(Outcome, outcome), extracted, rule, None)
            store_grades([(trial_ids[reply.key], ruling)], Grade.Source(source))
    graded_keys = [reply.key for reply in replies if reply.key in grades]
    store_grades((trial_ids[key], grades[key]) for key in graded_keys)


def _insert_items(study: Study, entries: Sequence[Entry], trial_ids: dict[str, int]) -> None:
    """Insert an item for each entry that the file gives an id, as it does for every pair."""
    rows = []
    for entry in entries:
        if entry.item:
            first_id = trial_ids[entry.replies[0].key]
            second_id = trial_ids[entry.replies[1].key] if len(entry.replies) == 2 else None
            rows.append((entry.item, first_id, second_id))
    database.insert(Item, ("key", "first_id", "second_id"), rows, study_id=study.pk)


def _last_id(model: type[Call | Trial]) -> int:
    return model.objects.aggregate(last=Max("id"))["last"] or 0


def _ids(
    study: Study,
    model: type[Call | Trial],
    last_id: int,
    column: str,
    values: Iterable[Any],
    look_up: Callable[[list[Any]], dict[Any, Any]],
) -> dict[Any, int]:
    """Return the ids of the rows that have these values in a column, by value.

    The rows after `last_id` are new, and are read in one query. Only the rest go to `look_up`.
    """
    new_rows = model.objects.filter(id__gt=last_id).values_list("study_id", column, "id")
    ids = {value: row_id for study_id, value, row_id in new_rows if study_id == study.pk}
    return ids | look_up([value for value in values if value not in ids])
