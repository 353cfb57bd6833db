"""Changing a study file's data before it is checked: by a request's options, and by shorthands.

The data may have any shape at this point. What has the wrong one is left as it is, for the checks
to refuse with its line.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from generation.studyfile.spec import MODEL_FACTOR
from persona_core.errors import FoilError
from persona_core.sections import Location

# A preset writes this where it means whichever model the study is run with.
FIRST_MODEL = "first-model"
TUTOR_FACTOR = "tutor"


@dataclass(frozen=True)
class Overrides:
    """The options of a request that take the place of what a study file says."""

    models: Sequence[str] = ()
    judges: Sequence[str] = ()
    # A path is taken from the working folder, and text as the study file would have it.
    questions: Path | str | None = None
    limit: int | Literal["all"] | None = None
    name: str | None = None
    # The file's column for each role, such as "question" or "answer".
    columns: Mapping[str, str] | None = None
    repeats: int | None = None
    probes: bool = False
    skip_ungradable: bool = False
    tutors: Sequence[str] = ()
    # By model. Those under an empty name are for each model that plays the persona.
    parameters: Mapping[str, Mapping[str, Any]] | None = None
    encoding: str | None = None


def apply_overrides(overrides: Overrides, data: dict[str, Any]) -> None:
    """Write a request's options into a study file's data."""
    _spell_out_questions(data)
    if overrides.name is not None:
        data["name"] = overrides.name
    if overrides.models and isinstance(data.get("factors"), dict):
        data["factors"][MODEL_FACTOR] = list(dict.fromkeys(overrides.models))
    if overrides.tutors:
        _set_tutors(overrides.tutors, data)
    if overrides.parameters:
        _set_parameters(overrides.parameters, data)
    if overrides.repeats:
        data["repeats"] = overrides.repeats
    if overrides.probes:
        data.setdefault("probes", {})
    if overrides.judges:
        data["judges"] = list(dict.fromkeys(overrides.judges))
    _set_questions(overrides, data)


def overridden_locations(overrides: Overrides, data: dict[str, Any]) -> dict[Location, str]:
    """Return the places in a study file that options are about to fill, with each option's name."""
    locations: dict[Location, str] = {}
    if overrides.name is not None:
        locations["name",] = "name"
    if overrides.models:
        locations["factors", MODEL_FACTOR] = "model"
    if overrides.judges:
        locations["judges",] = "judge"
    if overrides.repeats:
        locations["repeats",] = "repeats"
    if overrides.probes and "probes" not in data:
        locations["probes",] = "probes"
    return locations


def questions_from(origin: dict[str, Any], earlier: object) -> dict[str, Any]:
    """Return the source of questions `origin`, with the `earlier` one's sample and subjects."""
    if not isinstance(earlier, dict):
        return dict(origin)
    kept = {key: earlier[key] for key in ("limit", "shuffle", "subjects") if key in earlier}
    return kept | origin


def resolve_first_model(data: dict[str, Any]) -> None:
    """Put the study's first model wherever a judge, a partner or a tutor is `first-model`."""
    models = _models_in(data)
    if not isinstance(models, str | list | dict) or not models:
        return
    first = models if isinstance(models, str) else next(iter(models))
    if isinstance(data.get("judges"), list):
        data["judges"] = [first if judge == FIRST_MODEL else judge for judge in data["judges"]]
    partner = _partner_in(data)
    if partner is None:
        return
    if partner.get("model") == FIRST_MODEL:
        partner["model"] = first
    tutors = data["factors"].get(TUTOR_FACTOR)
    if isinstance(tutors, dict) and FIRST_MODEL in tutors:
        del tutors[FIRST_MODEL]
        tutors[str(first)] = _tutor_level(str(first))


def pair_the_models(data: dict[str, Any]) -> None:
    """Give pairs of models their `levels`, if they have none: the first two models.

    With one model there is nothing to pair, so a study that also rates singles drops its pairs.
    """
    pairs = data.get("pairs")
    if not isinstance(pairs, dict) or not isinstance(data.get("factors"), dict):
        return
    if pairs.get("vary") != MODEL_FACTOR or "levels" in pairs:
        return
    models = _models_in(data)
    pairs["levels"] = list(models)[:2] if isinstance(models, list | dict) else []
    if len(pairs["levels"]) < 2 and "singles" in data:
        del data["pairs"]


def _models_in(data: dict[str, Any]) -> Any:
    factors = data.get("factors")
    return factors.get(MODEL_FACTOR) if isinstance(factors, dict) else None


def _partner_in(data: dict[str, Any]) -> dict[str, Any] | None:
    dialogue = data.get("dialogue")
    partner = dialogue.get("partner") if isinstance(dialogue, dict) else None
    return partner if isinstance(partner, dict) else None


def _spell_out_questions(data: dict[str, Any]) -> None:
    """Read `questions: NAME` as a file, and `questions: [...]` as the questions themselves."""
    if isinstance(data.get("questions"), str):
        data["questions"] = {"file": data["questions"]}
    elif isinstance(data.get("questions"), list):
        data["questions"] = {"texts": data["questions"]}


def _set_questions(overrides: Overrides, data: dict[str, Any]) -> None:
    """Write the options that say where the questions come from, and how they are read."""
    file = overrides.questions
    if file:
        if isinstance(file, Path):
            file = file.resolve()
        data["questions"] = questions_from({"file": str(file)}, data.get("questions"))
    questions = data.get("questions")
    if not isinstance(questions, dict):
        return
    if overrides.columns:
        questions["columns"] = dict(overrides.columns)
    if overrides.encoding:
        questions["encoding"] = overrides.encoding
    if overrides.skip_ungradable:
        questions["skip_ungradable"] = True
    if overrides.limit is not None:
        questions["limit"] = None if overrides.limit == "all" else overrides.limit


def _set_parameters(by_model: Mapping[str, Mapping[str, Any]], data: dict[str, Any]) -> None:
    """Add parameters to those that the study file has for each model."""
    models = _models_in(data)
    persona_models = list(models) if isinstance(models, list | dict) else [models]
    written = data.get("parameters") or {}
    data["parameters"] = written
    if not isinstance(written, dict):
        return
    # The empty name sorts first, so what is given for one model wins.
    for name, parameters in sorted(by_model.items()):
        targets = [name] if name else persona_models
        for model in map(str, targets):
            earlier = written[model] if isinstance(written.get(model), dict) else {}
            written[model] = {**earlier, **parameters}


def _tutor_level(model: str) -> dict[str, str]:
    return {"text": model, "label": f"the tutor {model}"}


def _set_tutors(models: Sequence[str], data: dict[str, Any]) -> None:
    """Make these models the levels of the tutor factor, which then names the partner.

    The partner is the model that talks to the persona. A level that has no model stays, and the
    first level becomes the one that the others are compared with.
    """
    partner = _partner_in(data)
    factors = data.get("factors")
    if partner is None or not isinstance(factors, dict):
        raise FoilError(
            "This study has no 'dialogue' with a 'partner', so it has no place for a tutor.",
            option="tutor",
        )
    earlier = factors[TUTOR_FACTOR] if isinstance(factors.get(TUTOR_FACTOR), dict) else {}
    levels = {}
    for name, level in earlier.items():
        model = level.get("text") if isinstance(level, dict) else level
        if not model and name != FIRST_MODEL:
            levels[name] = level
    for model in models:
        levels[model] = _tutor_level(model)
    factors[TUTOR_FACTOR] = levels
    partner["model"] = "{{ tutor }}"
    compare = data.setdefault("compare", {})
    if isinstance(compare, dict):
        compare[TUTOR_FACTOR] = next(iter(levels))
