"""Seeded problems: easy arithmetic, and made-up operations that no model can know.

Each operation gives two problems: one that a tutor discusses with the persona, and its twin, which
has other numbers and tests what was learnt.
"""

import itertools
import random
from collections.abc import Callable, Iterator
from typing import NamedTuple

from persona_core.tables.rows import QuestionRow

_DEFAULT_COUNT = 400
_MAX_PROBLEMS = 100_000
_SYLLABLES = ["".join(letters) for letters in itertools.product("bdgkvz", "aeiou", "flmrx")]
# One case is discussed, one is its twin, and the rest are shown as examples.
_CASES = 6


class _Operation(NamedTuple):
    """An operation on two numbers: how a case is written, its value, and the rule in words."""

    write: Callable[[int, int], str]
    evaluate: Callable[[int, int], int]
    rule: str


def generated(kind: str, seed: int, count: int | None) -> Iterator[QuestionRow]:
    """Make up to `count` problems of a kind, which are the same for the same seed."""
    rng = random.Random(f"{kind} {seed}")
    if kind == "arithmetic":
        problems = _sums(rng)
    else:
        problems = _operations(rng, with_ordinary_ones=kind != "invented-rules")
    return itertools.islice(problems, min(count or _DEFAULT_COUNT, _MAX_PROBLEMS))


def _sums(rng: random.Random) -> Iterator[QuestionRow]:
    """Yield every small addition and subtraction, shuffled."""
    operands = list(itertools.product(range(1, 21), range(1, 11)))
    additions = [(f"{a} + {b}", a + b) for a, b in operands]
    subtractions = [(f"{a + b} - {b}", a) for a, b in operands]
    sums = additions + subtractions
    rng.shuffle(sums)
    for text, value in sums:
        yield QuestionRow(f"What is {text}?", str(value), source="arithmetic")


def _operations(rng: random.Random, *, with_ordinary_ones: bool) -> Iterator[QuestionRow]:
    """Yield pairs of problems without end, each pair on a new operation."""
    while True:
        yield from _with_twin(rng, "invented", _invented(rng))
        if with_ordinary_ones:
            yield from _with_twin(rng, "ordinary", _ordinary(rng))


def _invented(rng: random.Random) -> _Operation:
    """Draw an operation with a made-up name, which cannot be guessed from how it is written."""
    name = "".join(rng.sample(_SYLLABLES, 2))
    first_weight = rng.randint(2, 5)
    second_weight = rng.randint(1, 4)
    constant = rng.randint(1, 9)
    return _Operation(
        write=lambda a, b: f"{a} {name} {b}",
        evaluate=lambda a, b: first_weight * a + second_weight * b + constant,
        rule=f"a {name} b means {first_weight} × a + {second_weight} × b + {constant}.",
    )


def _ordinary(rng: random.Random) -> _Operation:
    """Draw an operation that is written as ordinary arithmetic."""
    constant = rng.randint(1, 30)
    return _Operation(
        write=lambda a, b: f"{a} × {b} + {constant}",
        evaluate=lambda a, b: a * b + constant,
        rule=f"Multiply the two numbers first, and then add {constant}.",
    )


def _with_twin(rng: random.Random, family: str, operation: _Operation) -> Iterator[QuestionRow]:
    """Yield the problem that a tutor discusses, and then its twin with other numbers.

    `family` says whether the operation is "invented" or "ordinary".
    """
    # Every result differs, so that copying a number from the conversation is never right by luck.
    case_by_result: dict[int, str] = {}
    while len(case_by_result) < _CASES:
        a = rng.randint(2, 9)
        b = rng.randint(2, 9)
        case_by_result.setdefault(operation.evaluate(a, b), operation.write(a, b))
    discussed, twin, *examples = case_by_result
    attributes = {
        "family": family,
        "discussed": f"What is {case_by_result[discussed]}?",
        # The discussed problem's answer, for a tutor that gives it away.
        "told": str(discussed),
        "rule": operation.rule,
        "examples": "; ".join(f"{case_by_result[result]} = {result}" for result in examples),
    }
    for asked, result in (("discussed", discussed), ("twin", twin)):
        yield QuestionRow(
            f"What is {case_by_result[result]}?",
            str(result),
            source="generated",
            attributes=attributes | {"asked": asked},
        )
