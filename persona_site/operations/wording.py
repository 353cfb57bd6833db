"""Keeping the wording that a study was made with when the shipped presets and rubrics change."""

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
# The keys under "questions" that count as wording.
_QUESTION_WORDING = ("subjects", "shuffle")

# Each condition's level of every factor, and the recipe that turns a question into its requests.
Conditions = list[tuple[dict[str, str], Recipe]]


def with_stored_wording(
    today: StudySpec, stored: StudySpec, preset: str | None, shipped: Collection[str]
) -> StudySpec:
    """Return today's study, with the stored wording of its preset or of its shipped rubrics.

    `today` is the study as this version of Foil loads it. `shipped` names the sections of its file,
    such as "pairs", that ask for a rubric that comes with Foil.
    """
    if preset and _is_made_from(stored, today, preset):
        question_wording = {key: getattr(stored.questions, key) for key in _QUESTION_WORDING}
        chosen_factors = {MODEL_FACTOR, TUTOR_FACTOR} & today.factors.keys()
        changes = {name: getattr(today, name) for name in _FROM_OPTIONS}
        changes["questions"] = today.questions.model_copy(update=question_wording)
        changes["factors"] = stored.factors | {name: today.factors[name] for name in chosen_factors}
        return stored.model_copy(update=changes)

    kept_sections = {}
    for section in shipped:
        new = getattr(today, section)
        old = getattr(stored, section)
        if new and old and old.rubric.name == new.rubric.name:
            kept_sections[section] = new.model_copy(update={"rubric": old.rubric})
    return today.model_copy(update=kept_sections)


def cost_of_upgrading(study: Study, kept: LoadedStudy, upgraded: LoadedStudy) -> str:
    """Say how many calls, tokens and ratings it would cost to move to today's wording.

    `kept` is the study with its stored wording, and `upgraded` the same with today's.
    """
    to_generate = _changed_conditions(kept, upgraded)
    if kept.spec.rubrics == upgraded.spec.rubrics:
        # A pair is judged again even if only one of its sides changes.
        to_judge = _with_partners(upgraded, to_generate)
    else:
        to_judge = upgraded.conditions

    costs = []
    for work, conditions in (("generate", to_generate), ("judge", to_judge)):
        if conditions:
            rows = model_costs(replace(upgraded, conditions=conditions))
            costs += [row for row in rows if row["work"] == work]
    calls = sum(cost["calls"] for cost in costs)
    tokens = sum(cost["prompt_tokens"] + cost["completion_tokens"] for cost in costs)
    ratings = ratings_left_behind(study, upgraded)
    return (
        f"up to {calls:,} calls and about {tokens:,} tokens, "
        f"and {ratings:,} human ratings would no longer be in the report's main figures"
    )


def _changed_conditions(kept: LoadedStudy, upgraded: LoadedStudy) -> Conditions:
    """Return the upgraded study's conditions that would need new replies."""
    if kept.questions.rows.keys() != upgraded.questions.rows.keys():
        return upgraded.conditions
    kept_keys = {condition_key(levels, recipe.stored) for levels, recipe in kept.conditions}
    return [
        (levels, recipe)
        for levels, recipe in upgraded.conditions
        if condition_key(levels, recipe.stored) not in kept_keys
    ]


def _with_partners(loaded: LoadedStudy, conditions: Conditions) -> Conditions:
    """Return these conditions, and those that they are paired with."""
    varied = loaded.spec.pairs.vary if loaded.spec.pairs else None

    def shared_levels(levels: dict[str, str]) -> tuple[str, ...]:
        return tuple(level for factor, level in levels.items() if factor != varied)

    touched = {shared_levels(levels) for levels, _ in conditions}
    return [
        (levels, recipe) for levels, recipe in loaded.conditions if shared_levels(levels) in touched
    ]


def _is_made_from(stored: StudySpec, today: StudySpec, preset: str) -> bool:
    """Tell whether a stored study seems to have been made from this preset.

    It does not say which preset it came from, and its name may now be given to another.
    """
    if stored.title == today.title:
        return True
    if stored.factors.keys() != today.factors.keys():
        return False
    return stored.title not in presets.titles(without=preset)
