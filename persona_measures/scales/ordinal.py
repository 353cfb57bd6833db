"""A scale of whole numbers, such as 1 to 7, for which reports give the mean.

Each number is a "point", and an "anchor" says what a point means. A rater presses a point's key on
the keyboard or, on a scale that goes past 10, types the number into a box.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import Field, model_validator

from persona_core.sections import KeyedSection
from persona_measures.scales.base import Answer, Key, Reply
from persona_measures.scales.choices import DEFINITIONS, RADIO_BUTTONS, AveragedScale, Choice
from persona_measures.scales.reading import Reading, read_verdict
from persona_measures.scales.registry import register
from persona_measures.scales.wording import BY_CORRELATION, Wording

if TYPE_CHECKING:
    from persona_stats.measurement import Measurement

HIGHEST_POINT = 100
_HIGHEST_WITH_A_KEY = 10
_HIGHEST_DIGIT = 9
_IDENTICAL_IS_A_POINT = "'identical' is for pair rubrics, and names one of the points."

_NUMBER_BOX = """\
<p class="typed">
  <input type="number" name="{{ field }}" min="{{ scale.bounds.0 }}" max="{{ scale.bounds.1 }}" \
value="{{ values.0 }}" aria-label="{{ title }}" required data-rates>
  <kbd>Enter</kbd>
  {% for choice in scale.choices %}{% if choice.label %}
    <span><strong>{{ choice.caption }}.</strong> {{ choice.text }}</span>
  {% endif %}{% endfor %}
</p>"""

_DECISION_BOX = """\
<input type="number" name="{{ field }}" min="{{ scale.bounds.0 }}" max="{{ scale.bounds.1 }}" \
aria-label="Score" required autofocus>
<button>Adjudicate</button>"""


class Anchor(KeyedSection):
    """What one point of a scale means."""

    label: str = Field(min_length=1, max_length=60)
    text: str = Field(min_length=1)


@register
class Ordinal(AveragedScale):
    """Every whole number from the lowest anchor to the highest."""

    anchors: dict[int, Anchor] = {}
    # The score that two identical responses must get.
    identical: int | None = None

    kind: ClassVar[str] = "ordinal"
    key: ClassVar[str] = "anchors"
    title: ClassVar[str] = "A scale"
    template: ClassVar[str] = (
        "{% if scale.is_typed %}" + _NUMBER_BOX + "{% else %}" + RADIO_BUTTONS + "{% endif %}"
    )
    guide_template: ClassVar[str] = DEFINITIONS
    article: ClassVar[str] = "a "
    checks: ClassVar[tuple[str, ...]] = (
        "score for identical",
        "gap between orders",
        "mirrored when reversed",
        "identity",
        "mirrored between orders",
    )
    cell_type: ClassVar[type] = float
    wording: ClassVar[Wording] = Wording(
        agreement=BY_CORRELATION,
        in_percent=False,
        measure="the score on “{title}”",
        named_by_title=True,
        axis="Mean score",
        groups_title="Each group's score",
        figures_note="Scores are on a scale of {lowest} to {highest}.",
        items_note="The disagreement is the judge's score less the people's mean.",
        task="scored from {lowest} to {highest}",
        combining_note="",
    )

    @model_validator(mode="after")
    def _check_points(self) -> Self:
        """Refuse a scale without two ends, and an `identical` that is not on it."""
        lowest, highest = self.bounds
        if not 0 <= lowest < highest <= HIGHEST_POINT:
            raise ValueError(
                f"'anchors' needs both ends of the scale, between 0 and {HIGHEST_POINT}, "
                "such as 1 and 7."
            )
        if self.identical is not None and self.identical not in self.points:
            raise ValueError(_IDENTICAL_IS_A_POINT)
        return self

    @classmethod
    def keys_from_lines(cls, lines: Mapping[str, str]) -> dict[str, Any]:
        """Read lines such as "1: Never. It drops the role"."""
        anchors = {}
        for point, description in lines.items():
            label, _, text = description.partition(". ")
            anchors[point] = {"label": label.rstrip("."), "text": text or label}
        return {cls.key: anchors}

    @property
    def bounds(self) -> tuple[int, int]:
        """The lowest point and the highest."""
        return min(self.anchors), max(self.anchors)

    @property
    def points(self) -> range:
        """Every point, with or without an anchor."""
        return range(min(self.anchors), max(self.anchors) + 1)

    @property
    def is_typed(self) -> bool:
        """Whether the scale is too long to have a key for each point."""
        return max(self.anchors) > _HIGHEST_WITH_A_KEY

    def list_choices(self) -> list[Choice]:
        """Return a choice for each point. Only those with an anchor have a label."""
        return [self._choice_for(point) for point in self.points]

    def _choice_for(self, point: int) -> Choice:
        """Describe one point. Its number is in its caption unless its key shows it."""
        anchor = self.anchors.get(point)
        label = anchor.label if anchor else ""
        text = anchor.text if anchor else ""
        key = self._key_for(point)
        caption = label if key == str(point) else f"{point} {label}"
        return Choice(point, str(point), key, label, text, caption)

    def _key_for(self, point: int) -> str:
        """Return the keyboard's key for a point. Ten takes the 0, unless zero needs it."""
        if self.is_typed:
            return ""
        if point == _HIGHEST_WITH_A_KEY:
            return "x" if 0 in self.anchors else "0"
        return str(point)

    def list_words(self) -> dict[int, str]:
        """Call each point by its number."""
        return {point: str(point) for point in self.points}

    @property
    def for_identical(self) -> int | None:
        """The score that the rubric gives to identical responses."""
        return self.identical

    @property
    def allowed(self) -> str:
        """The points, or on a long scale its ends."""
        if self.is_typed:
            return f"a whole number from {self.points[0]} to {self.points[-1]}"
        return super().allowed

    @property
    def possible_answers(self) -> str:
        """The points, or on a long scale its ends."""
        return self.allowed if self.is_typed else super().possible_answers

    @property
    def what_to_enter(self) -> str:
        """What a rater is told to do after an invalid answer."""
        return f"type {self.allowed}" if self.is_typed else super().what_to_enter

    @property
    def decision_template(self) -> str:
        """A button for each point, or on a long scale a box."""
        return _DECISION_BOX if self.is_typed else super().decision_template

    def describe(self) -> list[str]:
        """Return a line for each anchor."""
        return _anchor_lines(self.anchors)

    def instruction(self, *, reverse: bool = False) -> str:
        """List the anchors. In reverse, the scale runs the other way."""
        anchors = self.anchors
        if reverse:
            anchors = {self._mirrored(point): anchor for point, anchor in anchors.items()}
        return "\n".join(["Scale:", *_anchor_lines(anchors)])

    def to_reply(self, answer: Answer, *, reverse: bool = False) -> str:
        """Write a point, which in reverse is counted from the other end."""
        return self.as_shown(self._mirrored(answer) if reverse else answer)

    def _mirrored(self, point: int) -> int:
        """Return the point that lies as far from the other end."""
        return sum(self.bounds) - point

    def from_reply(self, reply: Reply) -> Reading:
        """Read the stated score or, with probabilities, the mean of the points weighted by them."""
        text = reply.text.strip()
        if reply.was_begun and "\n" in text:
            # A reply that was begun for the model has its score on the first line.
            return read_verdict(text.partition("\n")[0], self.points)
        return read_verdict(
            reply.text,
            self.points,
            finish_reason=reply.finish_reason,
            probabilities=reply.probabilities,
            material=reply.material,
        )

    @classmethod
    def has_expected_score(cls, highest: float) -> bool:
        """Tell whether every point is a digit, since only a digit is sure to be one token."""
        return highest <= _HIGHEST_DIGIT

    def tokens(self) -> list[str]:
        """Return the points, if each is a digit."""
        return list(self.words.values()) if self.has_expected_score(self.points[-1]) else []

    def to_cell(self, answer: Answer) -> Any:
        """Return the number."""
        return answer

    def from_cell(self, cell: Any) -> Answer | None:
        """Read a point or an anchor's label. A number in a file may lie between two points."""
        if isinstance(cell, float):
            return cell if self.points[0] <= cell <= self.points[-1] else None
        return super().from_cell(cell)

    def from_export(self, cell: Any) -> float:
        """Read any number."""
        return float(cell)

    @property
    def allowed_in_files(self) -> str:
        """The ends of the scale."""
        return f"on the scale of {self.points[0]} to {self.points[-1]}"

    def series(self, answers: Sequence[Answer]) -> dict[str, list[float]]:
        """Return no shares, since the points are averaged as they are."""
        return {}

    def measurement(self) -> Measurement:
        """Tell the statistics that the points are numbers."""
        from persona_stats.measurement import Measurement

        return Measurement(self.kind, *self.bounds)

    def as_summary(self, key: Key) -> float:
        """Return the mean."""
        return float(key)

    def difference_as_figure(self, difference: float) -> float:
        """Return the difference in points."""
        return difference


def _anchor_lines(anchors: Mapping[int, Anchor]) -> list[str]:
    """Describe each anchor, from the lowest point to the highest."""
    return [f"{point} = {anchors[point].label}. {anchors[point].text}" for point in sorted(anchors)]


def check_brief_form(anchors: Mapping[int, Anchor], identical: int | None, unit: str) -> None:
    """Check the scale of a rubric in the brief form, which has `anchors` in place of `criteria`.

    Its points must be consecutive digits, each with an anchor. If it has a score for `identical`
    responses, that must be one of them, and the rubric's `unit` must be "pair".
    """
    points = sorted(anchors)
    is_consecutive = points == list(range(points[0], points[-1] + 1))
    if len(points) < 2 or not is_consecutive or points[0] < 0 or points[-1] > _HIGHEST_DIGIT:
        raise ValueError(
            "'anchors' needs two or more consecutive points between 0 and 9, such as 1, 2, 3. "
            "For a longer scale, or one with only its ends described, use 'criteria'."
        )
    if identical is not None and (unit != "pair" or identical not in points):
        raise ValueError(_IDENTICAL_IS_A_POINT)
