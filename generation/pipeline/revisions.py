"""Storing a study file. Editing it adds a revision; what is unchanged keeps its calls and ratings."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from django.db import transaction
from django.db.models import Model

from generation.models import Call, Condition, Question, Revision, Study, Trial
from generation.queue.states import lock
from generation.studyfile.load import LoadedStudy
from generation.studyfile.recipes import condition_key
from generation.studyfile.spec import MODEL_FACTOR, Design, StudySpec
from persona_core import database
from persona_core.advice import Option
from persona_core.errors import FoilError
from persona_core.keys import content_key
from persona_core.tables.rows import QuestionRow


@transaction.atomic
def register(loaded: LoadedStudy) -> tuple[Study, list[str]]:
    """The stored study, and what its user should know about the changes."""
    study = lock(Study.objects.get_or_create(name=loaded.spec.name)[0].pk)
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
    per_condition = len(loaded.questions.rows) * loaded.spec.repeats
    trials = Counter(recipe.model for _, recipe in loaded.conditions)
    earlier = study.revision
    contents = [list(conditions), list(loaded.questions.rows)]
    set_revision(
        study,
        loaded.spec,
        {model: count * per_condition for model, count in trials.items()},
        contents,
    )
    if study.revision == earlier:
        return study, []
    notes = list(_changes(study, set(conditions), set(loaded.questions.rows))) if earlier else []
    insert_questions(study, loaded.questions.rows.items())
    _number(Question, study, {key: position for position, key in enumerate(loaded.questions.rows)})
    rows = [
        (key, r.model, json.dumps(levels), json.dumps(r.stored))
        for key, (levels, r) in conditions.items()
    ]
    database.insert(Condition, ("key", "model", "levels", "recipe"), rows, study_id=study.pk)
    arrange_conditions(study, {key: levels for key, (levels, _) in conditions.items()})
    Trial.objects.filter(study=study, state__in=[Trial.State.WAITING, Trial.State.FAILED]).delete()
    # Calls in flight are left to finish: they are paid for, and the new revision may want them.
    unwanted = Call.objects.filter(study=study, state__in=[Call.State.OPEN, Call.State.FAILED])
    unwanted.filter(token="").exclude(kind=Call.Kind.GRADE).only("id").delete()
    study.planned = {}
    study.save(update_fields=["planned"])
    return study, notes


def set_revision(
    study: Study,
    design: Design,
    trials_by_model: dict[str, int],
    contents: object = None,
    imported: int = 0,
) -> None:
    if isinstance(design, StudySpec) and design.questions.file:
        # Where the file lay is neither part of the study nor anyone else's business.
        source = design.questions.model_copy(update={"file": Path(design.questions.file).name})
        design = design.model_copy(update={"questions": source})
    spec = design.model_dump_json()
    defaults = {
        "spec": spec,
        "number": study.revisions.count() + 1,
        "trials_by_model": trials_by_model,
    }
    defaults["imported_trials"] = imported
    key = content_key("revision", [spec, trials_by_model, contents, imported])
    study.revision = Revision.objects.get_or_create(study=study, key=key, defaults=defaults)[0]
    study.save(update_fields=["revision"])


def insert_questions(
    study: Study, questions: Iterable[tuple[str, QuestionRow]], position: int | None = None
) -> None:
    rows = [
        (key, q.id, q.source, q.text, q.answer, _json(q.choices, "[]"), _json(q.attributes, "{}"))
        for key, q in questions
    ]
    names = ("key", "given_id", "source", "text", "answer", "choices", "attributes")
    database.insert(Question, names, rows, study_id=study.pk, position=position)


def arrange_conditions(study: Study, levels_by_key: Mapping[str, Mapping[str, str]]) -> None:
    """Make these the study's conditions, each next to its partner so that pairs complete early."""
    counts: Counter[str] = Counter()
    positions = {}
    for keys in _alike_but_for_the_pair(study.design, levels_by_key):
        for key in keys.values():
            model = levels_by_key[key][MODEL_FACTOR]
            positions[key] = counts[model]
            counts[model] += 1
    _number(Condition, study, positions)

    study.conditions.exclude(partner=None).update(partner=None)
    partners = partners_among(study, study.design, levels_by_key)
    database.update(
        Condition,
        ["partner_id"],
        "id = %s",
        [(second, first) for first, second in partners.items()],
    )


def partners_among(
    study: Study, design: Design, levels_by_key: Mapping[str, Mapping[str, str]]
) -> dict[int, int]:
    """Map the id of each condition on the first level of the design's pairs to that of its partner on the second."""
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
    """Group the conditions that differ only in the paired factor. Each group maps that factor's levels to keys."""
    pairs = design.pairs
    groups: dict[tuple[tuple[str, str], ...], dict[str, str]] = {}
    for key, levels in levels_by_key.items():
        rest = tuple(sorted(item for item in levels.items() if not pairs or item[0] != pairs.vary))
        groups.setdefault(rest, {})[levels[pairs.vary] if pairs else ""] = key
    return list(groups.values())


def _number(model: type[Model], study: Study, positions: Mapping[str, int]) -> None:
    database.update(model, ["position"], "study_id = %s", [(None, study.pk)])
    rows = [(position, study.pk, key) for key, position in positions.items()]
    database.update(model, ["position"], 'study_id = %s AND "key" = %s', rows)


def _json(value: object, when_empty: str) -> str:
    return json.dumps(value) if value else when_empty


def _changes(study: Study, conditions: set[str], questions: set[str]) -> Iterator[str]:
    assert study.revision is not None
    yield f"'{study.name}' has changed, and is now at revision {study.revision.number}."
    kept = "Their replies and ratings are kept, and count again if they return."
    before = study.conditions.exclude(position=None)
    if gone := len(set(before.values_list("key", flat=True)) - conditions):
        yield f"{gone:,} conditions were removed, or have another prompt, setting or server address. {kept}"
    if gone := len(
        set(study.questions.exclude(position=None).values_list("key", flat=True)) - questions
    ):
        yield f"{gone:,} questions are no longer in the study. {kept}"
