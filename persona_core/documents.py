"""YAML as people write it, read into plain data that remembers its lines.

Scalars stay text until the schema says what they are, so `no`, `007` and `1.10` survive as names.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.composer import Composer, MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from persona_core.advice import Advice, Option, Place, joined
from persona_core.errors import FoilError
from persona_core.sections import Location, Problem, Unquoted
from persona_core.text.characters import storable
from persona_core.text.encodings import encoding_of, undecodable

MAX_BYTES = 5_000_000
MAX_VALUES = 200_000
MAX_DEPTH = 30
MAX_PROBLEMS_SHOWN = 20
BAD_OPTION = "bad_option"

_TOO_DEEP = f"values are nested past the limit of {MAX_DEPTH} levels."
_MERGE_TAG = "tag:yaml.org,2002:merge"
_NO_BREAK_SPACE = "\xa0"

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
    """A file's data, with the line of each value.

    A document with no name did not come from a file, and its problems have no lines.
    """

    name: str
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[Location, int] = field(default_factory=dict)
    # The values that a request's options have replaced, each with the option's name.
    set_by_options: dict[Location, str] = field(default_factory=dict)

    def error(self, problems: Sequence[Problem]) -> FoilError:
        """Return the error that lists these problems, each with its line.

        If one is in a value that an option gave, the error is about that option and not the file.
        """
        for problem in problems:
            for location, option in self.set_by_options.items():
                if problem.location[: len(location)] == location:
                    return FoilError(
                        "Check ", Option(option), ": ", problem.message, code=BAD_OPTION
                    )
        placed = [(self._line_of(problem.location), _with_path(problem)) for problem in problems]
        return DocumentError(self.name, placed)

    def error_on_line(self, line: int, message: str) -> DocumentError:
        """Return the error for one problem whose line is known."""
        return DocumentError(self.name, [(line, message)])

    def validate(self, schema: type[Schema]) -> Schema:
        """Return the data as an instance of the schema, or raise an error that says why not."""
        try:
            return schema.model_validate(self.data)
        except ValidationError as invalid:
            problems = [_explain(details) for details in invalid.errors()]
        error = self.error(problems)
        if not self.name and problems[0].location:
            # A document that came from no file is a request, and its keys are options.
            error.code = BAD_OPTION
            error.option = str(problems[0].location[0])
        raise error

    def _line_of(self, location: Location) -> int:
        """Return the line of a value or, if it was not written, of the nearest one around it."""
        while location and location not in self.lines:
            location = location[:-1]
        return self.lines.get(location, 1)


def read_document(path: Path) -> Document:
    """Read a YAML file."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise FoilError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise FoilError(
            f"{path} is larger than the limit of {MAX_BYTES // 1_000_000} MB. "
            "Put data in its own file."
        )
    encoding = encoding_of(content)
    try:
        text = content.decode(encoding)
    except UnicodeError as error:
        cause = undecodable(str(path), encoding, error)
        raise FoilError(cause, " Save the file as UTF-8.", code="bad_encoding") from None
    return parse_document(text, str(path))


def parse_document(text: str, name: str) -> Document:
    """Read YAML text. `name` is what messages call it."""
    document = Document(name)
    parser = YAML(typ="safe", pure=True)
    parser.Composer = _CountingComposer
    # ruamel counts the document itself as a level.
    parser.max_depth = MAX_DEPTH + 1
    try:
        root = parser.compose(text)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise document.error_on_line(line, _cause_of(error, text, line)) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        message = "this line holds a control character. Remove it."
        raise document.error_on_line(line, message) from None
    if not isinstance(root, MappingNode):
        raise document.error_on_line(1, "expected lines of the form 'key: value'.")
    document.data = _convert(root, (), document)
    return document


def editable(text: str) -> Any:
    """Read a valid document as data that keeps its comments and quotes for `yaml_text`."""
    return _round_trip_yaml().load(text)


def yaml_text(data: Any) -> str:
    """Write data as YAML."""
    text = io.StringIO()
    _round_trip_yaml().dump(data, text)
    return text.getvalue()


def _round_trip_yaml() -> YAML:
    """Return a reader and writer that keep comments, anchors and quotes."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 120
    return yaml


class _TooManyValues(MarkedYAMLError):
    """A text that holds more than `MAX_VALUES` values, even before its aliases are expanded."""


class _CountingComposer(Composer):
    """ruamel's builder of nodes, which here stops as soon as there are too many."""

    _values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_key = isinstance(parent, MappingNode) and index is None
        if not is_key:
            self._values += 1
        if self._values > MAX_VALUES:
            raise _TooManyValues(problem_mark=self.parser.peek_event().start_mark)
        return super().compose_node(parent, index)


def _cause_of(error: MarkedYAMLError, text: str, line: int) -> str:
    """Put one of ruamel's errors into words, with the likeliest cure."""
    if isinstance(error, _TooManyValues):
        return f"the file is past the limit of {MAX_VALUES:,} values."
    if isinstance(error, MaxDepthExceededError):
        return _TOO_DEEP
    if error.problem_mark and text.startswith("\t", error.problem_mark.index):
        return "YAML does not allow a tab here. Use spaces."
    if error.problem_mark and text.startswith("```", error.problem_mark.index):
        return "this is not YAML, but the ``` around a block of code. Remove it."
    nearby_lines = text.split("\n")[max(line - 2, 0) : line]
    if any(_has_a_no_break_space(nearby_line) for nearby_line in nearby_lines):
        return "this line or the one above has a no-break space. Retype its spaces."

    cause = f"not valid YAML: {error.problem}"
    if error.context_mark:
        cause += f" ({error.context} from line {error.context_mark.line + 1})"
    cure = "Check the indentation, and put quotes around text that holds ': ' or starts with '{{'."
    if "escape" in (error.problem or ""):
        cure = "Put text that holds a backslash in single quotes."
    return f"{cause}. {cure}"


def _has_a_no_break_space(line: str) -> bool:
    """Say whether a line has one where YAML needs a plain space: after a colon, or as indent."""
    return f":{_NO_BREAK_SPACE}" in line or line.lstrip(" ").startswith(_NO_BREAK_SPACE)


def _convert(node: Node, location: Location, document: Document) -> Any:
    """Turn a node into plain data, and enter the lines of its values in the document."""
    line = document.lines.setdefault(location, node.start_mark.line + 1)
    # The parser has applied both limits to the text. Aliases can go past them only here.
    if len(location) > MAX_DEPTH:
        raise document.error_on_line(line, _TOO_DEEP)
    if len(document.lines) > MAX_VALUES:
        message = f"the file expands past the limit of {MAX_VALUES:,} values."
        raise document.error_on_line(line, message)

    if isinstance(node, SequenceNode):
        return [
            _convert(child, (*location, index), document) for index, child in enumerate(node.value)
        ]
    if isinstance(node, MappingNode):
        return _convert_mapping(node, location, document)
    assert isinstance(node, ScalarNode)
    if node.style in ("|", ">"):
        # A block's text begins on the line after its key.
        document.lines[location] = line + 1
    if node.style:
        return storable(node.value)
    return None if node.value in ("", "~", "null") else Unquoted(node.value)


def _convert_mapping(node: MappingNode, location: Location, document: Document) -> dict[str, Any]:
    """Turn a mapping into a dictionary. Its written keys outrank those that '<<' merges in."""
    written: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key_node, value_node in node.value:
        line = key_node.start_mark.line + 1
        if not isinstance(key_node, ScalarNode):
            # YAML reads an unquoted "{{ name }}" as a mapping whose key is a mapping.
            raise document.error_on_line(line, "text that starts with '{{' needs quotes around it.")
        key = storable(key_node.value)
        if key in written:
            earlier_line = document.lines[*location, key]
            message = f"'{key}' is already given on line {earlier_line}. Remove one."
            raise document.error_on_line(line, message)
        document.lines[*location, key] = line
        value = _convert(value_node, (*location, key), document)
        if key_node.tag != _MERGE_TAG:
            written[key] = value
            continue
        mappings = value if isinstance(value, list) else [value]
        for mapping in mappings:
            if not isinstance(mapping, dict):
                raise document.error_on_line(line, "'<<' can only merge 'key: value' pairs.")
            merged = mapping | merged
    return merged | written


def _with_path(problem: Problem) -> str:
    """Return a problem's message, after the keys that lead to it."""
    path = ".".join(part for part in problem.location if isinstance(part, str))
    return Advice(f"{path}: ", problem.message) if path else problem.message


def _explain(details: ErrorDetails) -> Problem:
    """Put one of pydantic's errors into words for someone who writes YAML."""
    location = details["loc"]
    context = details.get("ctx", {})
    match details["type"]:
        case "unknown_key":
            return Problem((*location, context["key"]), f"unknown key. {context['cure']}")
        case "missing":
            return Problem(location[:-1], f"'{location[-1]}' is missing. Add it.")
        case "model_type" | "dict_type":
            return Problem(location, "expected 'key: value' pairs here.")
        case "list_type":
            return Problem(location, "expected a list, such as [a, b].")
        case "string_type" if details["input"] is None:
            return Problem(location, "this has no value. Give it one, or remove it.")
        case "string_type":
            return Problem(location, "expected text here. Put it in quotes.")
        case "value_error":
            return Problem(location, str(context["error"]))
    message = details["msg"].replace("Input should", "should")
    if isinstance(details["input"], str):
        message += f", not '{details['input']}'"
    return Problem(location, f"{message}.")
