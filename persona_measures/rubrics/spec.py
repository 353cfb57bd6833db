"""The shape of a rubric: one or more criteria, each a question with its scale."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from persona_core.sections import IN_ORDER, KeyedSection
from persona_measures.rubrics.criterion import Criterion
from persona_measures.scales import Anchor, Answer, Scale, check_brief_form

# A "single" is one reply or one whole conversation. A "turn" is one of the persona's messages, given those before it.
Unit = Literal["pair", "single", "turn"]
MOST_CRITERIA = 20
_NAME = re.compile(r"[^\W\d][\w-]{0,59}")
_CONTEXT = re.compile(r"persona|answer|question\.\S+")


def _context_name(name: str) -> str:
    if not _CONTEXT.fullmatch(name):
        raise ValueError(f"'{name}' cannot be shown. Choose persona, answer or question.NAME.")
    return name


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
    criteria: Annotated[dict[str, Criterion], *IN_ORDER] = Field(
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
            if self.unit != "pair" and criterion.scale.for_identical is not None:
                raise ValueError(
                    f"the criterion '{name}' compares two responses, so it needs 'unit: pair'."
                )
        return self

    def _check_own_scale(self) -> None:
        if not self.question or not self.anchors:
            raise ValueError(
                f"'{'anchors' if self.question else 'question'}' is missing. Add it, or give 'criteria'."
            )
        check_brief_form(self.anchors, self.identical, self.unit)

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

    @cached_property
    def scales(self) -> list[Scale]:
        """Each criterion's scale."""
        return [criterion.scale for criterion in self.by_name.values()]

    @property
    def scale(self) -> Scale:
        """The first criterion's scale, which for a part is the only one."""
        return self.scales[0]

    @property
    def measured_places(self) -> list[int]:
        """The places of the criteria that judges score and reports have figures for."""
        return [place for place, scale in enumerate(self.scales) if scale.is_measured]

    @property
    def measured_parts(self) -> list["RubricSpec"]:
        """The parts at those places."""
        return [self.parts[place] for place in self.measured_places]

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

    def swapped(self, answers: Sequence[Answer]) -> list[Answer]:
        """Return one sitting's answers with the pair's sides exchanged."""
        return [
            None if answer is None else scale.swapped(answer)
            for scale, answer in zip(self.scales, answers, strict=True)
        ]

    def marks(self, answers: Sequence[Answer], expected: Sequence[Answer]) -> list[bool]:
        """Tell for each criterion that has an expected answer whether the answer is right."""
        return [
            scale.is_right(answer, right)
            for scale, answer, right in zip(self.scales, answers, expected, strict=True)
            if right is not None
        ]

    def in_words(self, answers: Sequence[Answer], *, as_shown: bool = False) -> str:
        """Spell one sitting's answers. With several criteria, each follows its title."""
        spelt = []
        for part, answer in zip(self.parts, answers, strict=True):
            if answer is not None:
                words = part.scale.as_shown(answer) if as_shown else part.scale.in_words(answer)
                spelt.append(f"{part.title.lower()}: {words}" if len(self.parts) > 1 else words)
        return ", ".join(spelt)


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
