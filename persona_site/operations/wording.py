"""A study keeps the wording that it was made with when Foil's own presets and rubrics change."""

from collections.abc import Collection
from dataclasses import replace

from generation.models import Study
from generation.studyfile.load import LoadedStudy
from generation.studyfile.overrides import TUTOR_FACTOR
from generation.studyfile.recipes import Recipe, condition_key
from generation.studyfile.spec import MODEL_FACTOR, StudySpec
from persona_site import presets
from persona_site.operations.edit_warnings import ratings_left_behind
from persona_site.running.costs import model_costs

# What a command's options can set. All the rest of a preset is its wording.
_FROM_OPTIONS = ("name", "judges", "repeats", "probes", "parameters")
_QUESTION_WORDING = ("subjects", "shuffle")

Conditions = list[tuple[dict[str, str], Recipe]]


def with_stored_wording(
    today: StudySpec, stored: StudySpec, preset: str | None, shipped: Collection[str]
) -> StudySpec:
    """`shipped` names the sections, of pairs and singles, that ask for one of Foil's own rubrics."""
    if preset and _is_made_from(stored, today, preset):
        questions = today.questions.model_copy(
            update={key: getattr(stored.questions, key) for key in _QUESTION_WORDING}
        )
        given = {name: getattr(today, name) for name in _FROM_OPTIONS}
        chosen = {MODEL_FACTOR, TUTOR_FACTOR} & today.factors.keys()
        factors = stored.factors | {name: today.factors[name] for name in chosen}
        return stored.model_copy(update=given | {"questions": questions, "factors": factors})
    kept = {
        section: new.model_copy(update={"rubric": old.rubric})
        for section in shipped
        if (new := getattr(today, section))
        and (old := getattr(stored, section))
        and old.rubric.name == new.rubric.name
    }
    return today.model_copy(update=kept)


def cost_of_upgrading(study: Study, kept: LoadedStudy, upgraded: LoadedStudy) -> str:
    had = {condition_key(levels, recipe.stored) for levels, recipe in kept.conditions}
    changed = [
        each for each in upgraded.conditions if condition_key(each[0], each[1].stored) not in had
    ]
    changed = (
        changed
        if kept.questions.rows.keys() == upgraded.questions.rows.keys()
        else upgraded.conditions
    )
    # A pair is judged again even if only one of its sides changes.
    judged = (
        upgraded.conditions
        if kept.spec.rubrics != upgraded.spec.rubrics
        else _with_partners(upgraded, changed)
    )
    rows = [
        row
        for work, conditions in (("generate", changed), ("judge", judged))
        for row in (model_costs(replace(upgraded, conditions=conditions)) if conditions else ())
        if row["work"] == work
    ]
    calls, tokens = (
        sum(row["calls"] for row in rows),
        sum(r["prompt_tokens"] + r["completion_tokens"] for r in rows),
    )
    return (
        f"up to {calls:,} calls and about {tokens:,} tokens, "
        f"and {ratings_left_behind(study, upgraded):,} human ratings would no longer be in the report's main figures"
    )


def _with_partners(loaded: LoadedStudy, conditions: Conditions) -> Conditions:
    varied = loaded.spec.pairs.vary if loaded.spec.pairs else None

    def rest(levels: dict[str, str]) -> tuple[str, ...]:
        return tuple(level for factor, level in levels.items() if factor != varied)

    touched = {rest(levels) for levels, _ in conditions}
    return [condition for condition in loaded.conditions if rest(condition[0]) in touched]


def _is_made_from(stored: StudySpec, today: StudySpec, preset: str) -> bool:
    """A stored study does not say which preset it came from, and its name may now be given to another."""
    if stored.title == today.title:
        return True
    return stored.factors.keys() == today.factors.keys() and stored.title not in presets.titles(
        without=preset
    )
