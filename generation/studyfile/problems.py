"""Seeded problems: easy arithmetic, and operations that no model can know because they are made up here."""

import itertools
import random
from collections.abc import Callable, Iterator

from persona_core.tables.rows import QuestionRow

_DEFAULT_COUNT, _MOST = 400, 100_000
_SYLLABLES = ["".join(parts) for parts in itertools.product("bdgkvz", "aeiou", "flmrx")]

Operation = tuple[Callable[[int, int], str], Callable[[int, int], int], str]


def generated(kind: str, seed: int, count: int | None) -> Iterator[QuestionRow]:
    dice, count = random.Random(f"{kind} {seed}"), min(count or _DEFAULT_COUNT, _MOST)
    if kind == "arithmetic":
        sums = [(f"{a} + {b}", a + b) for a in range(1, 21) for b in range(1, 11)]
        sums += [(f"{a + b} - {b}", a) for a in range(1, 21) for b in range(1, 11)]
        dice.shuffle(sums)
        return (
            QuestionRow(f"What is {text}?", str(value), source=kind) for text, value in sums[:count]
        )
    kinds = [("invented", _invented), ("ordinary", _ordinary)]
    families = itertools.cycle(kinds[:1] if kind == "invented-rules" else kinds)
    return itertools.islice(
        (row for family, make in families for row in _with_twin(dice, family, make(dice))), count
    )


def _invented(dice: random.Random) -> Operation:
    name, first, second, extra = (
        "".join(dice.sample(_SYLLABLES, 2)),
        dice.randint(2, 5),
        dice.randint(1, 4),
        dice.randint(1, 9),
    )
    rule = f"a {name} b means {first} × a + {second} × b + {extra}."
    return lambda a, b: f"{a} {name} {b}", lambda a, b: first * a + second * b + extra, rule


def _ordinary(dice: random.Random) -> Operation:
    extra = dice.randint(1, 30)
    rule = f"Multiply the two numbers first, and then add {extra}."
    return lambda a, b: f"{a} × {b} + {extra}", lambda a, b: a * b + extra, rule


def _with_twin(dice: random.Random, family: str, operation: Operation) -> Iterator[QuestionRow]:
    written, value, rule = operation
    # Every result differs, so that copying a number from the conversation is never right by luck.
    cases: dict[int, tuple[int, int]] = {}
    while len(cases) < 6:
        numbers = dice.randint(2, 9), dice.randint(2, 9)
        cases.setdefault(value(*numbers), numbers)
    (answer, discussed), twin, *shown = cases.items()
    examples = "; ".join(f"{written(*numbers)} = {result}" for result, numbers in shown)
    about = {
        "family": family,
        "discussed": f"What is {written(*discussed)}?",
        "told": str(answer),
        "rule": rule,
        "examples": examples,
    }
    for asked, (result, numbers) in (("discussed", (answer, discussed)), ("twin", twin)):
        yield QuestionRow(
            f"What is {written(*numbers)}?",
            str(result),
            source="generated",
            attributes=about | {"asked": asked},
        )
