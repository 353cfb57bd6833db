"""One question of a rubric, with the scale on which it is answered."""

from typing import Any

from pydantic import (
    Field,
    GetJsonSchemaHandler,
    SerializeAsAny,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import PydanticCustomError

from persona_core.errors import suggest
from persona_core.sections import KeyedSection
from persona_measures.scales import Scale, every_scale, read_scale

# Every other key of a criterion belongs to its scale.
_GENERAL_KEYS = ("question", "title", "instructions")


class Criterion(KeyedSection):
    """A question, with the keys of the one scale on which it is answered."""

    question: str = Field(min_length=1)
    title: str = Field("", max_length=200)
    instructions: str = ""
    # A file has the scale's keys beside the three above, and has no key called "scale".
    scale: SkipJsonSchema[SerializeAsAny[Scale]]

    @model_validator(mode="before")
    @classmethod
    def _gather_the_scale(cls, data: Any) -> Any:
        """Build the scale from its keys, and refuse a key that no scale has."""
        if not isinstance(data, dict):
            return data
        known = list(_GENERAL_KEYS)
        for scale in every_scale():
            known += scale.model_fields
        for key in data:
            if key not in known:
                context = {"key": key, "cure": suggest(key, known)}
                raise PydanticCustomError("unknown_key", "unknown key", context)
        general = {key: value for key, value in data.items() if key in _GENERAL_KEYS}
        of_the_scale = {key: value for key, value in data.items() if key not in _GENERAL_KEYS}
        return general | {"scale": read_scale(of_the_scale)}

    @model_serializer(mode="wrap")
    def _without_later_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Dump the criterion as a file has it, with its scale's keys beside the general ones.

        The hash that identifies a rubric is made from this. As in the method that it overrides,
        fields that were added later are left out at their defaults, so that old hashes still match.
        """
        values: dict[str, Any] = KeyedSection._without_later_defaults(self, dump)
        scale_keys = values.pop("scale")
        return {**values, **scale_keys}

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: GetJsonSchemaHandler) -> Any:
        """Describe the keys of every scale as keys of the criterion."""
        schema = handler(core)
        properties = handler.resolve_ref_schema(schema)["properties"]
        for scale in every_scale():
            of_scale = handler.resolve_ref_schema(handler(scale.__pydantic_core_schema__))
            properties.update(of_scale["properties"])
        return schema
