"""Which fields make up the identity of a call, a condition, a rubric, a judge or a revision.

Stored replies, verdicts and ratings are found again by keys made from these fields. Format 1 is the
first released format of the data, and its fields always enter a key. A later field enters it only
when it differs from its default, so adding one leaves the stored keys as they are.

Never add to this list, and never change a later field's default once it is released.
"""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields
from functools import cache
from typing import Any

_ORIGIN = "file dataset generate config split columns subject"
_DESIGN = (
    "schema name title description seed factors compare group pairs singles judges analyses "
    "budget prices"
)
FORMAT_1_FIELDS = {
    # A call's key.
    "Request": "messages max_tokens temperature top_p seed options prefill probe",
    # A condition's key.
    "Recipe": "model endpoint seed steps variables",
    "Prompt": "system examples user reply prefill decoding",
    "Exchange": "user assistant",
    "Decoding": "temperature top_p max_tokens",
    # A rubric's key.
    "RubricSpec": "name title unit question instructions anchors identical",
    "Anchor": "label text",
    # A judge's key.
    "JudgeSpec": "model name method samples prompt examples max_tokens unit",
    "JudgeExample": "question first second score",
    # A revision's key, which also holds all of a study file's parts above.
    "Design": _DESIGN,
    "StudySpec": f"{_DESIGN} questions repeats decoding probes prompts steps",
    "Level": "steps decoding only_with",
    "Origin": _ORIGIN,
    "QuestionSource": f"{_ORIGIN} also subjects listed_subjects_only limit shuffle",
    "Probes": "depths",
    "Pairs": "vary levels rubric",
    "Singles": "rubric",
    "Budget": "calls tokens money",
    "Price": "input output",
}


def later_fields(kind: type, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a type's defaults whose fields format 1 did not have."""
    released = FORMAT_1_FIELDS.get(kind.__name__, "").split()
    return {name: default for name, default in defaults.items() if name not in released}


def identifying_values(instance: Any) -> dict[str, Any]:
    """Return a dataclass's values as they enter a key, without later fields at their defaults."""
    names, later_defaults = _cached_fields(type(instance))
    values = {}
    for name in names:
        value = getattr(instance, name)
        if name not in later_defaults or value != later_defaults[name]:
            values[name] = value
    return values


def _read_fields(kind: type) -> tuple[list[str], dict[str, Any]]:
    """Return the names of a dataclass's fields, and the defaults of its later ones."""
    defaults = {}
    for field in fields(kind):
        if field.default_factory is MISSING:
            defaults[field.name] = field.default
        else:
            defaults[field.name] = field.default_factory()
    return list(defaults), later_fields(kind, defaults)


_cached_fields: Callable[[type], tuple[list[str], dict[str, Any]]] = cache(_read_fields)
