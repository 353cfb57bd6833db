"""Finding a scale by the keys of a rubric file, or by the kind that a result names.

Each scale has one `key` by which a criterion asks for it, such as "labels". A "switch" is such a
key that is just set to true, as in "preference: true".
"""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from persona_measures.scales.base import Scale
from persona_measures.scales.wording import Wording

ScaleClass = TypeVar("ScaleClass", bound=type[Scale])
SCALES: dict[str, type[Scale]] = {}
_SWITCH = TypeAdapter(bool)


def register(scale: ScaleClass) -> ScaleClass:
    """Make a scale available to rubrics. Use it as a decorator on the scale's class."""
    if scale.kind in SCALES:
        raise ValueError(f"There is already a scale of the kind '{scale.kind}'.")
    SCALES[scale.kind] = scale
    return scale


def every_scale() -> list[type[Scale]]:
    """Return the registered scales, in the alphabetical order of their keys."""
    return sorted(SCALES.values(), key=lambda scale: scale.key)


def scale_named(kind: str) -> type[Scale]:
    """Return the scale that a report or a calibration names as its `kind`."""
    return SCALES[kind]


def wording_of(kind: str) -> Wording:
    """Return how reports speak of the figures of this kind of scale."""
    return SCALES[kind].wording


def read_scale(keys: Mapping[str, Any]) -> Scale:
    """Build the one scale that a criterion's keys describe, or raise a ValueError."""
    settings = {name: value for name, value in keys.items() if _is_set(name, value)}
    asked_for = [scale for scale in every_scale() if scale.key in settings]
    for scale in asked_for:
        if settings.keys() <= scale.model_fields.keys():
            return scale.model_validate(settings)
    if len(asked_for) == 1:
        stray = min(settings.keys() - asked_for[0].model_fields.keys())
        raise ValueError(f"'{stray}' does not go with '{asked_for[0].key}'. Remove it.")
    *others, last = (_as_written(scale) for scale in every_scale())
    raise ValueError(f"give one of {', '.join(others)} and {last}.")


def _is_set(name: str, value: Any) -> bool:
    """Tell whether a key says anything. An empty one does not, nor a switch that is off."""
    if value in (None, {}, []):
        return False
    if not any(name == scale.key and scale.is_a_switch() for scale in SCALES.values()):
        return True
    try:
        return _SWITCH.validate_python(value)
    except ValidationError:
        # The scale will refuse it, and say why.
        return True


def _as_written(scale: type[Scale]) -> str:
    """Quote a scale's key as a rubric file has it."""
    return f"'{scale.key}: true'" if scale.is_a_switch() else f"'{scale.key}'"
