"""Storing a study file. An edit adds a revision, and what is unchanged keeps its calls.

Questions and conditions have a position while the current revision holds them, and none otherwise.
A condition's partner is the one that its replies are paired with for rating.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from django.db import transaction
from django.db.models import Model

from generation.models import Call, Condition, Question, Revision, Study, Trial
from generation.queue.states import lock
from generation.studyfile.load import LoadedStudy
from generation.studyfile.recipes import Recipe, condition_key
from generation.studyfile.spec import MODEL_FACTOR, Design, StudySpec
from persona_core import database
from persona_core.advice import Option
from persona_core.errors import FoilError
from persona_core.keys import content_key
from persona_core.tables.rows import QuestionRow


@transaction.atomic
def register(loaded: LoadedStudy) -> tuple[Study, list[str]]:
    """Store a study or revise it. Returns it, and what its user should know about the changes."""
    stored, _ = Study.objects.get_or_create(name=loaded.spec.name)
    study = lock(stored.pk)
    assert study is not None
    if study.revision and study.is_imported:
        raise FoilError(
            f"The study '{study.name}' holds imported replies. Choose another name with ",
            Option("name"),
            ".",
        )
    conditions = {
        condition_key(levels, recipe.stored): (levels, recipe)
        for levels, recipe in loaded.conditions
    }
    questions = loaded.questions.rows
    earlier_revision = study.revision
    set_revision(study, loaded.spec, _trials_by_model(loaded), [list(conditions), list(questions)])
    if study.revision == earlier_revision:
        return study, []

    notes = list(_changes(study, set(conditions), set(questions))) if earlier_revision else []
    insert_questions(study, questions.items())
    _set_positions(Question, study, {key: position for position, key in enumerate(questions)})
    _store_conditions(study, conditions)
    _restart_planning(study)
    return study, notes


def _trials_by_model(loaded: LoadedStudy) -> dict[str, int]:
    trials_per_condition = len(loaded.questions.rows) * loaded.spec.repeats
    condition_counts = Counter(recipe.model for _, recipe in loaded.conditions)
    return {model: count * trials_per_condition for model, count in condition_counts.items()}


def _store_conditions(
    study: Study, conditions: Mapping[str, tuple[dict[str, str], Recipe]]
) -> None:
    """Insert the conditions that are new, and make these, by their keys, the study's."""
    rows = [
        (key, recipe.model, json.dumps(levels), json.dumps(recipe.stored))
        for key, (levels, recipe) in conditions.items()
    ]
    database.insert(Condition, ("key", "model", "levels", "recipe"), rows, study_id=study.pk)
    arrange_conditions(study, {key: levels for key, (levels, _) in conditions.items()})


def _restart_planning(study: Study) -> None:
    """Drop the unfinished work of the last revision, so that the new one is planned afresh."""
    Trial.objects.filter(study=study, state__in=[Trial.State.WAITING, Trial.State.FAILED]).delete()
    unanswered = Call.objects.filter(study=study, state__in=[Call.State.OPEN, Call.State.FAILED])
    # Calls in flight are left to finish: they are paid for, and the new revision may want them.
    unanswered.filter(token="").exclude(kind=Call.Kind.GRADE).only("id").delete()
    study.planned = {}
    study.save(update_fields=["planned"])


def set_revision(
    study: Study,
    design: Design,
    trials_by_model: dict[str, int],
    contents: object = None,
    imported: int = 0,
) -> None:
    """Make a design the study's current revision. One that it had before is used again.

    `contents` is whatever else tells revisions apart, and `imported` counts imported trials.
    """
    if isinstance(design, StudySpec) and design.questions.file:
        # Where the file lay is neither part of the study nor anyone else's business.
        source = design.questions.model_copy(update={"file": Path(design.questions.file).name})
        design = design.model_copy(update={"questions": source})
    spec = design.model_dump_json()
    key = content_key("revision", [spec, trials_by_model, contents, imported])
    defaults = {
        "spec": spec,
        "number": study.revisions.count() + 1,
        "trials_by_model": trials_by_model,
        "imported_trials": imported,
    }
    study.revision, _ = Revision.objects.get_or_create(study=study, key=key, defaults=defaults)
    study.save(update_fields=["revision"])


def insert_questions(
    study: Study, questions: Iterable[tuple[str, QuestionRow]], position: int | None = None
) -> None:
    """Insert questions under their keys, skipping any that the study has already."""
    rows = []
    for key, question in questions:
        # Most have neither, and a million calls of `json.dumps` take seconds.
        choices = json.dumps(question.choices) if question.choices else "[]"
        attributes = json.dumps(question.attributes) if question.attributes else "{}"
        rows.append(
            (key, question.id, question.source, question.text, question.answer, choices, attributes)
        )
    columns = ("key", "given_id", "source", "text", "answer", "choices", "attributes")
    database.insert(Question, columns, rows, study_id=study.pk, position=position)


def arrange_conditions(study: Study, levels_by_key: Mapping[str, Mapping[str, str]]) -> None:
    """Make these the study's conditions, and store each one's partner.

    Partners are placed next to each other, so that pairs complete early.
    """
    counts: Counter[str] = Counter()
    positions = {}
    for keys in _alike_but_for_the_pair(study.design, levels_by_key):
        for key in keys.values():
            model = levels_by_key[key][MODEL_FACTOR]
            positions[key] = counts[model]
            counts[model] += 1
    _set_positions(Condition, study, positions)

    study.conditions.exclude(partner=None).update(partner=None)
    partners = partners_among(study, study.design, levels_by_key)
    rows = [(second_id, first_id) for first_id, second_id in partners.items()]
    database.update(Condition, ["partner_id"], "id = %s", rows)


def partners_among(
    study: Study, design: Design, levels_by_key: Mapping[str, Mapping[str, str]]
) -> dict[int, int]:
    """Map the id of each condition on the pairs' first level to that of its partner."""
    if not design.pairs:
        return {}
    ids = database.by_key(Condition, study.pk, levels_by_key)
    first, second = design.pairs.levels
    return {
        ids[keys[first]]: ids[keys[second]]
        for keys in _alike_but_for_the_pair(design, levels_by_key)
        if first in keys and second in keys
    }


def _alike_but_for_the_pair(
    design: Design, levels_by_key: Mapping[str, Mapping[str, str]]
) -> list[dict[str, str]]:
    """Group the conditions that differ only in the paired factor.

    Each group maps that factor's levels to the conditions' keys.
    """
    groups: dict[tuple[tuple[str, str], ...], dict[str, str]] = {}
    for key, levels in levels_by_key.items():
        other_levels = dict(levels)
        paired_level = other_levels.pop(design.pairs.vary) if design.pairs else ""
        group = groups.setdefault(tuple(sorted(other_levels.items())), {})
        group[paired_level] = key
    return list(groups.values())


def _set_positions(model: type[Model], study: Study, positions: Mapping[str, int]) -> None:
    """Give a study's questions or conditions their positions by key. The rest get none."""
    database.update(model, ["position"], "study_id = %s", [(None, study.pk)])
    rows = [(position, study.pk, key) for key, position in positions.items()]
    database.update(model, ["position"], 'study_id = %s AND "key" = %s', rows)


def _changes(study: Study, condition_keys: set[str], question_keys: set[str]) -> Iterator[str]:
    """Yield sentences about what a new revision, with these keys, leaves out of the last one."""
    assert study.revision is not None
    yield f"'{study.name}' has changed, and is now at revision {study.revision.number}."
    kept = "Their replies and ratings are kept, and count again if they return."

    earlier_conditions = study.conditions.exclude(position=None).values_list("key", flat=True)
    removed_conditions = set(earlier_conditions) - condition_keys
    if removed_conditions:
        yield (
            f"{len(removed_conditions):,} conditions were removed, or have another prompt, "
            f"setting or server address. {kept}"
        )
    earlier_questions = study.questions.exclude(position=None).values_list("key", flat=True)
    removed_questions = set(earlier_questions) - question_keys
    if removed_questions:
        yield f"{len(removed_questions):,} questions are no longer in the study. {kept}"
