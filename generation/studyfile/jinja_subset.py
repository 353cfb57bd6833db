"""The part of Jinja that prompts may use. It cannot reach the server or grow without bound."""

import time
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

from jinja2 import (
    StrictUndefined,
    Template,
    TemplateError,
    TemplateSyntaxError,
    meta,
    nodes,
    pass_context,
)
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from generation.studyfile.template_values import (
    DRAW_SEED,
    DRAWS_MADE,
    WHOLE,
    Draw,
    PromptError,
    drawn_position,
)

MAX_PROMPT_CHARACTERS = 1_000_000
_MAX_VALUES = 50
_MAX_LOOP_SECONDS = 1

_FILTERS = (
    "capitalize",
    "default",
    "draw",
    "first",
    "join",
    "last",
    "length",
    "lower",
    "title",
    "trim",
    "upper",
)
_METHODS = ("capitalize", "lower", "strip", "title", "upper")
_SYNTAX = (
    # Text, and the statements that choose or repeat it.
    nodes.Output,
    nodes.TemplateData,
    nodes.If,
    nodes.For,
    nodes.CondExpr,
    # Values, and what can be taken from them.
    nodes.Literal,
    nodes.Name,
    nodes.Getattr,
    nodes.Getitem,
    nodes.Slice,
    nodes.Filter,
    nodes.Test,
    nodes.Keyword,
    nodes.Call,
    # The operators that cannot make a value much larger.
    nodes.Compare,
    nodes.Operand,
    nodes.And,
    nodes.Or,
    nodes.Not,
    nodes.Concat,
    nodes.Add,
    nodes.Sub,
    nodes.Neg,
)


class _Environment(ImmutableSandboxedEnvironment):
    """Jinja's sandbox, in which a dictionary's keys hide its methods."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Look an attribute up. One called "items" or "values" is data, and not the method."""
        if isinstance(obj, dict):
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)


# "{#" opens a Jinja comment but also occurs in LaTeX, and would silently swallow text.
_environment = _Environment(
    undefined=StrictUndefined, comment_start_string="\0{", comment_end_string="}\0"
)
_environment.globals.clear()


@pass_context
def _draw(context: Context, values: object) -> object:
    """Pick a random entry of a list, as the filter `draw`.

    Every persona gets the same one for a question and repeat, so that comparisons stay paired.
    """
    if not isinstance(values, list):
        raise TypeError("'draw' needs a list")
    if not values:
        return ""
    position = drawn_position(context[DRAW_SEED], len(values))
    context[DRAWS_MADE].append(Draw(values, position))
    return values[position]


def _join(values: Iterable[object], d: str = "", attribute: str | None = None) -> str:
    """Do as Jinja's `join` filter does, whose separator is `d`, within the limit on size."""
    parts = [
        str(value if attribute is None else _environment.getitem(value, attribute))
        for value in values
    ]
    if len(parts) * len(str(d)) + sum(map(len, parts)) > 2 * MAX_PROMPT_CHARACTERS:
        raise _too_long()
    return str(d).join(parts)


def _limit_loop_time(values: Iterable[object]) -> Iterator[object]:
    """Stop a loop that takes too long, since it can work without end and yet write nothing."""
    deadline = time.thread_time() + _MAX_LOOP_SECONDS
    for value in values:
        if time.thread_time() > deadline:
            raise PromptError(
                f"a 'for' loop works past the limit of {_MAX_LOOP_SECONDS} second. "
                "Loop over a short list."
            )
        yield value


def _too_long() -> PromptError:
    return PromptError(f"the prompt grows past the limit of {MAX_PROMPT_CHARACTERS:,} characters.")


_environment.filters |= {"draw": _draw, "join": _join, "in_time": _limit_loop_time}


def _check_allowed(node: nodes.Node) -> None:
    """Refuse a piece of syntax that prompts may not use."""
    if not isinstance(node, _SYNTAX):
        raise PromptError(
            f"prompts allow values, 'if' and 'for', but not '{type(node).__name__.lower()}'."
        )
    if isinstance(node, nodes.Filter):
        if node.name not in _FILTERS:
            raise PromptError(
                f"the filter '{node.name}' is not available. Use one of: {', '.join(_FILTERS)}."
            )
        if node.name == "join" and node.find(nodes.Filter):
            raise PromptError("'join' has to be the first filter applied.")
    if isinstance(node, nodes.Call) and getattr(node.node, "attr", None) not in _METHODS:
        raise PromptError(f"prompts can call only these methods: {', '.join(_METHODS)}.")
    if isinstance(node, nodes.For) and (node.recursive or node.find(nodes.For)):
        raise PromptError("a 'for' loop cannot hold another.")
    if isinstance(node, nodes.Expr):
        values = list(islice(node.find_all(nodes.Name), _MAX_VALUES + 1))
        if len(values) > _MAX_VALUES:
            raise PromptError(f"one expression can use at most {_MAX_VALUES} values. Split it.")


@lru_cache(maxsize=4096)
def _parse(source: str) -> nodes.Template:
    """Parse and check a template, and put a time limit on its loops."""
    try:
        tree = _environment.parse(source)
        every_node = list(tree.find_all(nodes.Node))
    except TemplateSyntaxError as error:
        raise PromptError(
            f"{error.message} Put literal braces inside {{% raw %}} ... {{% endraw %}}."
        ) from None
    except RecursionError:
        raise PromptError("this template is nested too deeply.") from None
    for node in every_node:
        _check_allowed(node)
    for loop in (node for node in every_node if isinstance(node, nodes.For)):
        loop.iter = nodes.Filter(
            loop.iter, "in_time", [], [], None, None, lineno=loop.lineno, environment=_environment
        )
    return tree


@lru_cache(maxsize=4096)
def names_used(source: str) -> frozenset[tuple[str, str]]:
    """Return each (variable, attribute) that a template reads. WHOLE stands for any attribute."""
    tree = _parse(source)
    attribute_by_node = {id(lookup.node): lookup.attr for lookup in tree.find_all(nodes.Getattr)}
    # A loop's variable is declared in the template, and is none of the study's.
    variables = meta.find_undeclared_variables(tree)
    return frozenset(
        (node.name, attribute_by_node.get(id(node), WHOLE))
        for node in tree.find_all(nodes.Name)
        if node.name in variables
    )


@lru_cache(maxsize=4096)
def draws(source: str) -> bool:
    """Tell whether a template uses the filter `draw`."""
    return _count_draws(_parse(source)) > 0


@lru_cache(maxsize=4096)
def names_deciding_draws(source: str) -> frozenset[tuple[str, str]] | None:
    """Return each (variable, attribute) that decides from which lists a template draws.

    It is None if one draw may decide another.
    """
    names = set()
    for expression, own_draws in _deciding_draws(_parse(source)):
        if _count_draws(expression) > own_draws:
            return None
        within = [expression, *expression.find_all(nodes.Node)]
        lookups = [node for node in within if isinstance(node, nodes.Getattr)]
        attribute_by_node = {id(lookup.node): lookup.attr for lookup in lookups}
        for node in within:
            if isinstance(node, nodes.Name):
                names.add((node.name, attribute_by_node.get(id(node), WHOLE)))
    return frozenset(names)


def _deciding_draws(node: nodes.Node) -> Iterator[tuple[nodes.Node, int]]:
    """Yield each expression that draws, with a 1, and each that leads to a draw, with a 0."""
    if not _count_draws(node):
        return
    if isinstance(node, nodes.Expr):
        yield node, 1
        return
    if isinstance(node, nodes.If):
        for branch in (node, *node.elif_):
            yield branch.test, 0
    if isinstance(node, nodes.For):
        yield node.iter, 0
        if node.test:
            yield node.test, 0
    for child in node.iter_child_nodes():
        yield from _deciding_draws(child)


def _count_draws(node: nodes.Node) -> int:
    """Count the uses of the filter `draw` in a piece of a template."""
    within = [node, *node.find_all(nodes.Filter)]
    return sum(isinstance(part, nodes.Filter) and part.name == "draw" for part in within)


@lru_cache(maxsize=4096)
def _compile(source: str) -> Template:
    return _environment.from_string(_parse(source))


def render(source: str, variables: Mapping[str, Any]) -> str:
    """Fill a template in, within the limit on a prompt's size."""
    parts = []
    size = 0
    try:
        for part in _compile(source).generate(variables):
            size += len(part)
            if size > MAX_PROMPT_CHARACTERS:
                raise _too_long()
            parts.append(part)
    except (TemplateError, TypeError, ValueError) as error:
        raise PromptError(f"the prompt cannot be filled in: {error}.") from None
    return "".join(parts).strip()
