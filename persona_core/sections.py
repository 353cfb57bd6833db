"""Base classes for the sections of the files that people write, such as study files and rubrics.

A content key is the hash by which stored data is found again. "Later" fields are those added since
the first released format, format 1.
"""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)
from pydantic_core import PydanticCustomError

from persona_core.errors import suggest
from persona_core.identity import later_fields
from persona_core.text.encodings import checked_encoding

# The keys and positions that lead to a value in a file.
Location = tuple[str | int, ...]
EncodingName = Annotated[str, AfterValidator(checked_encoding)]


class Unquoted(str):
    """A scalar written without quotes, which may therefore be a number or a truth value."""


@dataclass(frozen=True)
class Problem:
    """Something that is wrong at one place in a file."""

    location: Location
    message: str


class Section(BaseModel):
    """A part of a file that people write."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        """Refuse a key that is no field, and suggest the one that was meant."""
        if isinstance(data, dict) and cls.model_config.get("extra") != "allow":
            known = [info.alias or name for name, info in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    raise PydanticCustomError(
                        "unknown_key", "unknown key", {"key": key, "cure": suggest(key, known)}
                    )
        return data


class KeyedSection(Section):
    """A part that enters a content key. Its dump leaves out later fields at their defaults."""

    _later_defaults: ClassVar[dict[str, Any]] = {}

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """Note the defaults of a subclass's later fields."""
        defaults = {
            info.alias or name: info.get_default(call_default_factory=True)
            for name, info in cls.model_fields.items()
        }
        cls._later_defaults = later_fields(cls, defaults)

    @model_serializer(mode="wrap")
    def _without_later_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Dump the fields, but for those added since format 1 that are at their defaults."""
        values: dict[str, Any] = dump(self)
        for name, default in self._later_defaults.items():
            if getattr(self, name) == default:
                values.pop(name, None)
        return values


def _as_mapping(data: Any) -> Any:
    """Read a list of pairs, or of bare names, as a mapping. Leave anything else to be validated."""
    if not isinstance(data, list):
        return data
    pairs = [(entry, "") if isinstance(entry, str) else entry for entry in data]
    for pair in pairs:
        if not (isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)):
            return data
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a name is listed twice. Remove one.")
    return dict(pairs)


def _as_pairs(named: dict[str, Any]) -> list[Any]:
    """Write a mapping as a list of pairs."""
    return [[name, value] for name, value in named.items()]


# Annotates a mapping whose order matters. PostgreSQL and content keys would reorder it, so it is
# stored as a list of pairs.
IN_ORDER = BeforeValidator(_as_mapping), PlainSerializer(_as_pairs)
