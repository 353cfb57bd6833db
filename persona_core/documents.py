"""YAML as people write it, read into plain data that remembers its lines.

Scalars stay text until the schema says what they are, so `no`, `007` and `1.10` survive as names.
"""

import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from persona_core.advice import Advice, Place, joined
from persona_core.errors import FoilError
from persona_core.sections import Location, Problem, Unquoted
from persona_core.text.characters import storable
from persona_core.text.encodings import encoding_of, undecodable

MAX_BYTES = 5_000_000
MAX_VALUES = 200_000
MAX_DEPTH = 30
MAX_PROBLEMS_SHOWN = 20

Schema = TypeVar("Schema", bound=BaseModel)


class DocumentError(FoilError):
    """What is wrong with a document. `details` lists each problem's line and message."""

    code = "bad_document"

    def __init__(self, name: str, problems: Sequence[tuple[int, str]]) -> None:
        shown = sorted(set(problems))[:MAX_PROBLEMS_SHOWN]
        lines = [Advice(Place(name, line), ": ", text) if name else text for line, text in shown]
        super().__init__(joined(lines))
        self.details["document"] = name
        self.details["problems"] = [{"line": line, "message": text} for line, text in shown]


@dataclass
class Document:
    """One with no name did not come from a file, and its problems have no lines."""

    name: str
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[Location, int] = field(default_factory=dict)

    def error(self, problems: Iterable[Problem]) -> DocumentError:
        return DocumentError(self.name, [(self._line(p.location), _located(p)) for p in problems])

    def validate(self, schema: type[Schema]) -> Schema:
        try:
            return schema.model_validate(self.data)
        except ValidationError as invalid:
            problems = [_explain(details) for details in invalid.errors()]
        error = self.error(problems)
        if not self.name and problems[0].location:
            # A document that came from no file is a request, and its keys are options.
            error.option = str(problems[0].location[0])
        raise error

    def _line(self, location: Location) -> int:
        while location and location not in self.lines:
            location = location[:-1]
        return self.lines.get(location, 1)


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise FoilError(f"Cannot read {path}: {error.strerror}.") from None
    if len(raw) > MAX_BYTES:
        raise FoilError(
            f"{path} is larger than the limit of {MAX_BYTES // 1_000_000} MB. Put data in its own file."
        )
    encoding = encoding_of(raw)
    try:
        return parse_document(raw.decode(encoding), str(path))
    except UnicodeError as error:
        cause = undecodable(str(path), encoding, error)
        raise FoilError(cause, " Save the file as UTF-8.", code="bad_encoding") from None


def parse_document(text: str, name: str) -> Document:
    document = Document(name)
    _refuse_too_many_values(text, name)
    try:
        root = YAML(typ="safe", pure=True).compose(text)
    except MarkedYAMLError as error:
        raise _syntax_error(error, text, name) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise DocumentError(
            name, [(line, "this line holds a control character. Remove it.")]
        ) from None
    except RecursionError:
        raise DocumentError(
            name, [(1, f"values are nested past the limit of {MAX_DEPTH} levels.")]
        ) from None
    if not isinstance(root, MappingNode):
        raise DocumentError(name, [(1, "expected lines of the form 'key: value'.")])
    document.data = _convert(root, (), document)
    return document


def editable(text: str) -> Any:
    """A valid document as data that keeps its comments, anchors and quotes when `yaml_text` writes it again."""
    return _round_trip().load(text)


def yaml_text(data: Any) -> str:
    _round_trip().dump(data, text := io.StringIO())
    return text.getvalue()


def _round_trip() -> YAML:
    keeping = YAML()
    keeping.preserve_quotes, keeping.width = True, 120
    return keeping


def _syntax_error(error: MarkedYAMLError, text: str, name: str) -> DocumentError:
    mark = error.problem_mark
    line = mark.line + 1 if mark else 1
    if mark and text[mark.index : mark.index + 1] == "\t":
        return DocumentError(name, [(line, "YAML does not allow a tab here. Use spaces.")])
    nearby = text.split("\n")[max(line - 2, 0) : line]
    if any(":\xa0" in each or each.lstrip(" ").startswith("\xa0") for each in nearby):
        return DocumentError(
            name, [(line, "this line or the one above has a no-break space. Retype its spaces.")]
        )
    cure = "Check the indentation, and put quotes around text that holds ': ' or starts with '{{'."
    if "escape" in (error.problem or ""):
        cure = "Put text that holds a backslash in single quotes."
    opened = (
        f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
    )
    return DocumentError(name, [(line, f"not valid YAML: {error.problem}{opened}. {cure}")])


def _refuse_too_many_values(text: str, name: str) -> None:
    """libyaml counts them far faster than they can be read with their lines. Any error is left to that reading."""
    if len(text) > MAX_VALUES:
        with suppress(yaml.YAMLError, UnicodeError):
            # A key is an event, but not a value.
            events, values = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), 0.0
            shares = [1.0]
            for event in events:
                values += shares[-1] * isinstance(event, yaml.NodeEvent)
                if isinstance(event, yaml.CollectionStartEvent):
                    shares.append(0.5 if isinstance(event, yaml.MappingStartEvent) else 1)
                elif isinstance(event, yaml.CollectionEndEvent):
                    shares.pop()
                if values > MAX_VALUES or len(shares) > 2 * MAX_DEPTH:
                    limit = (
                        f"{MAX_VALUES:,} values" if values > MAX_VALUES else f"{MAX_DEPTH} levels"
                    )
                    line = event.start_mark.line + 1 if event.start_mark else 1
                    raise DocumentError(name, [(line, f"the file is past the limit of {limit}.")])


def _convert(node: Node, location: Location, document: Document) -> Any:
    line = document.lines.setdefault(location, node.start_mark.line + 1)
    if len(location) > MAX_DEPTH:
        raise DocumentError(
            document.name, [(line, f"values are nested past the limit of {MAX_DEPTH} levels.")]
        )
    if len(document.lines) > MAX_VALUES:
        raise DocumentError(
            document.name, [(line, f"the file expands past the limit of {MAX_VALUES:,} values.")]
        )
    if isinstance(node, SequenceNode):
        return [
            _convert(child, (*location, index), document) for index, child in enumerate(node.value)
        ]
    if isinstance(node, MappingNode):
        return _convert_mapping(node, location, document)
    assert isinstance(node, ScalarNode)
    if node.style in ("|", ">"):
        document.lines[location] = line + 1
    if node.style:
        return storable(node.value)
    return None if node.value in ("", "~", "null") else Unquoted(node.value)


def _convert_mapping(node: MappingNode, location: Location, document: Document) -> dict[str, Any]:
    own: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key_node, value_node in node.value:
        line = key_node.start_mark.line + 1
        if not isinstance(key_node, ScalarNode):
            raise DocumentError(
                document.name, [(line, "text that starts with '{{' needs quotes around it.")]
            )
        key = storable(key_node.value)
        if key in own:
            message = (
                f"'{key}' is already given on line {document.lines[*location, key]}. Remove one."
            )
            raise DocumentError(document.name, [(line, message)])
        document.lines[*location, key] = line
        value = _convert(value_node, (*location, key), document)
        if key_node.tag != "tag:yaml.org,2002:merge":
            own[key] = value
            continue
        for source in value if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise DocumentError(
                    document.name, [(line, "'<<' can only merge 'key: value' pairs.")]
                )
            merged = source | merged
    return merged | own


def _located(problem: Problem) -> str:
    path = ".".join(str(part) for part in problem.location if isinstance(part, str))
    return Advice(f"{path}: ", problem.message) if path else problem.message


def _explain(details: ErrorDetails) -> Problem:
    location, context = details["loc"], details.get("ctx", {})
    match details["type"]:
        case "unknown_key":
            return Problem((*location, context["key"]), f"unknown key. {context['cure']}")
        case "missing":
            return Problem(location[:-1], f"'{location[-1]}' is missing. Add it.")
        case "model_type" | "dict_type":
            return Problem(location, "expected 'key: value' pairs here.")
        case "list_type":
            return Problem(location, "expected a list, such as [a, b].")
        case "string_type":
            return Problem(location, "expected text here. Put it in quotes.")
        case "value_error":
            return Problem(location, str(context["error"]))
    instead = f", not '{details['input']}'" if isinstance(details["input"], str) else ""
    return Problem(location, f"{details['msg'].replace('Input should', 'should')}{instead}.")
