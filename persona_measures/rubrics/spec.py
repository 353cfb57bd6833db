"""The shape of a rubric: one or more criteria, each a question with its scale.

A "part" is a rubric with one of the criteria alone, and a criterion's "place" is its index in the
rubric. A rubric in the "brief form" has no `criteria`, but one `question` and its `anchors`, which
say what each point means.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from persona_core.sections import IN_ORDER, KeyedSection
from persona_measures.rubrics.criterion import Criterion
from persona_measures.scales import Anchor, Answer, Scale, check_brief_form

# A "single" is one reply or one whole conversation. A "turn" is one of the persona's messages,
# given those before it.
Unit = Literal["pair", "single", "turn"]
MAX_CRITERIA = 20
_NAME = re.compile(r"[^\W\d][\w-]{0,59}")
_CONTEXT = re.compile(r"persona|answer|question\.\S+")


def _check_context_name(name: str) -> str:
    """Refuse a name in `show` that is not something which can be shown."""
    if not _CONTEXT.fullmatch(name):
        raise ValueError(f"'{name}' cannot be shown. Choose persona, answer or question.NAME.")
    return name


class RubricSpec(KeyedSection):
    """What judges and raters are asked about each item.

    A rubric has either `criteria`, or the `question` and `anchors` of its one scale.
    """

    name: str = Field(min_length=1, max_length=80)
    title: str = Field(min_length=1, max_length=200)
    unit: Unit
    question: str = ""
    instructions: str = ""
    anchors: dict[int, Anchor] = {}
    # The score that two identical responses must get, where the rubric has one.
    identical: int | None = None
    criteria: Annotated[dict[str, Criterion], *IN_ORDER] = Field(
        default={}, max_length=MAX_CRITERIA
    )
    # What the judge and the rater are told beside the question.
    show: list[Annotated[str, AfterValidator(_check_context_name)]] = Field(
        default=[], max_length=20
    )

    @model_validator(mode="after")
    def _check_criteria(self) -> Self:
        """Refuse a rubric that mixes its two forms, or has a criterion that cannot be used."""
        if not self.criteria:
            self._check_brief_form()
        elif self.question or self.anchors or self.identical is not None:
            raise ValueError(
                "'criteria' takes the place of 'question' and 'anchors'. "
                "Move those into a criterion."
            )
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

    def _check_brief_form(self) -> None:
        """Refuse a rubric without `criteria`, unless it has a question and a usable scale."""
        if not self.question or not self.anchors:
            missing = "anchors" if self.question else "question"
            raise ValueError(f"'{missing}' is missing. Add it, or give 'criteria'.")
        check_brief_form(self.anchors, self.identical, self.unit)

    @cached_property
    def by_name(self) -> dict[str, Criterion]:
        """The criteria by name. A rubric without `criteria` has one, named as the rubric is."""
        if self.criteria:
            return self.criteria
        keys = {"question": self.question, "anchors": self.anchors, "identical": self.identical}
        return {self.name: Criterion.model_validate(keys)}

    @property
    def criterion_name(self) -> str:
        """The name of the first criterion, which for a part is the only one."""
        return next(iter(self.by_name))

    @property
    def criterion(self) -> Criterion:
        """The first criterion, which for a part is the only one."""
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
        """The parts for the criteria that judges score and reports have figures for."""
        return [self.parts[place] for place in self.measured_places]

    @property
    def parts(self) -> list["RubricSpec"]:
        """A rubric for each criterion alone. A judge is given a part, and statistics are of one."""
        # Cached, a list that held this rubric would make comparing two of them endless.
        return [self] if len(self.criteria) < 2 else self._several_parts

    @cached_property
    def _several_parts(self) -> list["RubricSpec"]:
        """The parts of a rubric that has more than one criterion."""
        shared = self.model_dump(include={"name", "unit", "instructions", "show"})
        parts = []
        for name, criterion in self.criteria.items():
            title = criterion.title or _title_from_name(name)
            parts.append(RubricSpec(**shared, title=title, criteria={name: criterion}))
        return parts

    def swapped(self, answers: Sequence[Answer]) -> list[Answer]:
        """Return an item's answers, one for each criterion, with the pair's sides exchanged."""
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
        """Spell an item's answers. With several criteria, each follows its title.

        With `as_shown`, they are spelt as raters are offered them, and not as reports name them.
        """
        spelt = []
        for part, answer in zip(self.parts, answers, strict=True):
            if answer is not None:
                words = part.scale.as_shown(answer) if as_shown else part.scale.in_words(answer)
                spelt.append(f"{part.title.lower()}: {words}" if len(self.parts) > 1 else words)
        return ", ".join(spelt)


def _title_from_name(name: str) -> str:
    """Turn a name such as "stays_in_role" into "Stays in role"."""
    return re.sub("[_-]+", " ", name).capitalize()


def context_caveat(shown: Sequence[str], where: str = "") -> str:
    """Return a sentence on what raters and judges were shown beside the text.

    `shown` is a rubric's `show`. `where` is put after "The ratings", as in " on “Warmth”".
    """
    phrases = []
    for name in shown:
        if name == "persona":
            phrases.append("the persona")
        elif name == "answer":
            phrases.append("the right answer")
        else:
            phrases.append(f"the question's {name.removeprefix('question.')}")
    if "persona" in shown:
        caveat = "were not blind to the persona"
    else:
        caveat = "did not rest on the text alone"
    what = " and ".join(phrases)
    return f"The ratings{where} {caveat}: the judge and the raters were shown {what}."
