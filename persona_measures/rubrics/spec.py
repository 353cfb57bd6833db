"""The shape of a rubric: one or more criteria, each a scale, a set of labels or a preference."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from persona_core.sections import KeyedSection
from persona_core.tables.rows import MOST_LABELS

# A "single" is one reply or one whole conversation. A "turn" is one of the persona's messages, given those before it.
Unit = Literal["pair", "single", "turn"]
Kind = Literal["ordinal", "labels", "preference"]
MOST_CRITERIA, HIGHEST_POINT = 20, 100
# A preference's points, in the order of the pair's levels. Halved, they are the first level's share of the win.
PREFERENCES = ("second", "tie", "first")
TIE = PREFERENCES.index("tie")
_HIGHEST_WITH_A_KEY = 10
_NAME = re.compile(r"[^\W\d][\w-]{0,59}")
_CONTEXT = re.compile(r"persona|answer|question\.\S+")


def _by_name(data: Any) -> Any:
    """They are stored as a list of pairs, because PostgreSQL and content keys would reorder a mapping."""
    if not isinstance(data, list):
        return data
    pairs = [(entry, "") if isinstance(entry, str) else entry for entry in data]
    if not all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
        for pair in pairs
    ):
        return data
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a name is listed twice. Remove one.")
    return dict(pairs)


def _context_name(name: str) -> str:
    if not _CONTEXT.fullmatch(name):
        raise ValueError(f"'{name}' cannot be shown. Choose persona, answer or question.NAME.")
    return name


def _in_order(named: dict[str, Any]) -> list[Any]:
    return [[name, value] for name, value in named.items()]


_ORDERED = BeforeValidator(_by_name), PlainSerializer(_in_order)


class Anchor(KeyedSection):
    label: str = Field(min_length=1, max_length=60)
    text: str = Field(min_length=1)


class Choice(NamedTuple):
    """One answer, as the judge and the rater are offered it."""

    point: int
    value: str
    key: str
    label: str
    text: str


class Criterion(KeyedSection):
    """Every answer is stored as a point: a label's is its place in the list."""

    question: str = Field(min_length=1)
    title: str = Field("", max_length=200)
    instructions: str = ""
    anchors: dict[int, Anchor] = {}
    labels: Annotated[
        dict[str, Annotated[str, BeforeValidator(lambda text: text or "")]], *_ORDERED
    ] = {}
    preference: bool = False
    # The score that two identical responses must get.
    identical: int | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(map(bool, (self.anchors, self.labels, self.preference))) != 1:
            raise ValueError("give one of 'anchors', 'labels' and 'preference: true'.")
        if self.anchors and not 0 <= min(self.anchors) < max(self.anchors) <= HIGHEST_POINT:
            raise ValueError(
                f"'anchors' needs both ends of the scale, between 0 and {HIGHEST_POINT}, such as 1 and 7."
            )
        if self.labels and not 2 <= len(self.labels) <= MOST_LABELS:
            raise ValueError(f"'labels' needs from 2 to {MOST_LABELS} labels.")
        if len({label.casefold() for label in self.labels}) < len(self.labels):
            raise ValueError("two labels differ only in capitals. Rename one.")
        if any(
            not 0 < len(label) <= 60 or label != " ".join(label.split()) for label in self.labels
        ):
            raise ValueError(
                "a label is one line of up to 60 characters. Put its explanation after the colon."
            )
        if self.identical is not None and (not self.anchors or self.identical not in self.points):
            raise ValueError("'identical' is for pair rubrics, and names one of the points.")
        return self

    @property
    def kind(self) -> Kind:
        return "ordinal" if self.anchors else "labels" if self.labels else "preference"

    @property
    def words(self) -> tuple[str, ...]:
        """What each point is called in exports and reports. A scale has none."""
        return PREFERENCES if self.preference else tuple(self.labels)

    @property
    def points(self) -> list[int]:
        return list(
            range(min(self.anchors), max(self.anchors) + 1)
            if self.anchors
            else range(len(self.words))
        )

    @property
    def is_typed(self) -> bool:
        """Whether the scale is too long to have a key for each point."""
        return self.kind == "ordinal" and max(self.anchors) > _HIGHEST_WITH_A_KEY

    @property
    def for_identical(self) -> int | None:
        return TIE if self.preference else self.identical

    @cached_property
    def choices(self) -> list[Choice]:
        if self.preference:
            return [
                Choice(2, "A", "1", "A", "Response A."),
                Choice(0, "B", "2", "B", "Response B."),
                Choice(TIE, "tie", "3", "Tie", "Neither more than the other."),
            ]
        if self.labels:
            return [
                Choice(
                    point,
                    label,
                    "1234567890"[point : point + 1],
                    label[:1].upper() + label[1:],
                    text,
                )
                for point, (label, text) in enumerate(self.labels.items())
            ]
        ten = "x" if 0 in self.anchors else "0"
        described = {point: (anchor.label, anchor.text) for point, anchor in self.anchors.items()}
        return [
            Choice(p, str(p), ten if p == 10 else str(p), *described.get(p, ("", "")))
            for p in self.points
        ]

    @property
    def allowed(self) -> str:
        values = [choice.value for choice in self.choices]
        return (
            f"a whole number from {values[0]} to {values[-1]}"
            if self.is_typed
            else f"one of {', '.join(values)}"
        )

    def as_shown(self, point: float) -> str:
        return next(
            (choice.value for choice in self.choices if choice.point == point), f"{point:g}"
        )

    def word_of(self, point: float) -> str:
        return self.words[int(point)] if self.words else f"{round(point, 9):g}"

    def point_of(self, written: object) -> int | None:
        """From a form's value, an exported word or an anchor's label. None if it is none of these."""
        return self._points_by_spelling.get(str(written).strip().casefold())

    @cached_property
    def _points_by_spelling(self) -> dict[str, int]:
        spellings = [(choice.label, choice.point) for choice in self.choices if choice.label]
        spellings += [(choice.value, choice.point) for choice in self.choices]
        spellings += [("model_a", 2), ("model_b", 0)] * self.preference
        return {
            word.casefold(): point
            for word, point in (*spellings, *zip(self.words, self.points, strict=False))
        }

    def turned(self, point: Any) -> Any:
        """The same answer with the pair's sides exchanged."""
        return 2 * TIE - point if self.preference and point is not None else point


class RubricSpec(KeyedSection):
    """It has either `criteria`, or the `question` and `anchors` of its one scale."""

    name: str = Field(min_length=1, max_length=80)
    title: str = Field(min_length=1, max_length=200)
    unit: Unit
    question: str = ""
    instructions: str = ""
    anchors: dict[int, Anchor] = {}
    # The score that two identical responses must get, where the rubric has one.
    identical: int | None = None
    criteria: Annotated[dict[str, Criterion], *_ORDERED] = Field(
        default={}, max_length=MOST_CRITERIA
    )
    # What the judge and the rater are told beside the question.
    show: list[Annotated[str, AfterValidator(_context_name)]] = Field(default=[], max_length=20)

    @model_validator(mode="after")
    def _has_criteria(self) -> Self:
        if self.criteria and (self.question or self.anchors or self.identical is not None):
            raise ValueError(
                "'criteria' takes the place of 'question' and 'anchors'. Move those into a criterion."
            )
        if not self.criteria:
            self._check_own_scale()
        for name, criterion in self.criteria.items():
            if not _NAME.fullmatch(name):
                raise ValueError(
                    f"'{name}' cannot name a criterion. Use up to 60 letters, digits, '_' and '-'."
                )
            if self.unit != "pair" and criterion.for_identical is not None:
                raise ValueError(
                    f"the criterion '{name}' compares two responses, so it needs 'unit: pair'."
                )
        return self

    def _check_own_scale(self) -> None:
        if not self.question or not self.anchors:
            raise ValueError(
                f"'{'anchors' if self.question else 'question'}' is missing. Add it, or give 'criteria'."
            )
        points = sorted(self.anchors)
        if (
            len(points) < 2
            or points != list(range(points[0], points[-1] + 1))
            or points[0] < 0
            or points[-1] > 9
        ):
            raise ValueError(
                "'anchors' needs two or more consecutive points between 0 and 9, such as 1, 2, 3. "
                "For a longer scale, or one with only its ends described, use 'criteria'."
            )
        if self.identical is not None and (self.unit != "pair" or self.identical not in points):
            raise ValueError("'identical' is for pair rubrics, and names one of the points.")

    @cached_property
    def by_name(self) -> dict[str, Criterion]:
        """A rubric's own scale has the rubric's name."""
        own = {"question": self.question, "anchors": self.anchors, "identical": self.identical}
        return self.criteria or {self.name: Criterion.model_validate(own)}

    @property
    def criterion_name(self) -> str:
        return next(iter(self.by_name))

    @property
    def criterion(self) -> Criterion:
        """The first, which for a part is the only one."""
        return self.by_name[self.criterion_name]

    @property
    def parts(self) -> list["RubricSpec"]:
        """Each criterion as a rubric of its own, which is what a judge is given and what statistics are of."""
        # Cached, a list that held this rubric would make comparing two of them endless.
        return [self] if len(self.criteria) < 2 else self._several_parts

    @cached_property
    def _several_parts(self) -> list["RubricSpec"]:
        shared = self.model_dump(include={"name", "unit", "instructions", "show"})
        return [
            RubricSpec(**shared, title=each.title or _spoken(name), criteria={name: each})
            for name, each in self.criteria.items()
        ]

    def turned(self, points: Sequence[Any]) -> list[Any]:
        return [
            criterion.turned(point)
            for criterion, point in zip(self.by_name.values(), points, strict=True)
        ]

    def in_words(self, points: Sequence[float | None], *, as_shown: bool = False) -> str:
        """One sitting's answers. With several criteria, each follows its title."""
        said = [
            (
                part.title,
                part.criterion.as_shown(point) if as_shown else part.criterion.word_of(point),
            )
            for part, point in zip(self.parts, points, strict=True)
            if point is not None
        ]
        return (
            said[0][1]
            if len(self.parts) == 1
            else ", ".join(f"{title.lower()}: {word}" for title, word in said)
        )


def _spoken(name: str) -> str:
    return re.sub("[_-]+", " ", name).capitalize()


def not_blind(shown: Sequence[str], where: str = "") -> str:
    words = {"persona": "the persona", "answer": "the right answer"}
    what = " and ".join(
        words.get(name) or f"the question's {name.removeprefix('question.')}" for name in shown
    )
    blind = (
        "were not blind to the persona" if "persona" in shown else "did not rest on the text alone"
    )
    return f"The ratings{where} {blind}: the judge and the raters were shown {what}."
