"""The base classes of scales whose answer is one choice among a few.

The number that is stored for a choice is its "point". Raters and judges are offered its "value",
and exports and reports call it by its "word". For a preference, the value "A" has the word "first".
A `Key` is an answer as a data frame holds it, which here is the point, or a mean of points.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from persona_measures.scales.base import Answer, Key, Reply, Responses, Scale
from persona_measures.scales.reading import Reading, read_choice

if TYPE_CHECKING:
    import pandas as pd

    from persona_stats.estimate import Codes, Floats
    from persona_stats.measurement import Measurement

RADIO_BUTTONS = """\
<div>
  {% for choice in scale.choices %}
    <label>
      <input type="radio" name="{{ field }}" value="{{ choice.value }}" required\
{% if choice.value in values %} checked{% endif %} data-press="{{ choice.key }}" data-rates>
      <strong>{% if choice.key %}<kbd>{{ choice.key }}</kbd> {% endif %}\
{{ choice.caption }}</strong>
      <span>{{ choice.text }}</span>
    </label>
  {% endfor %}
</div>"""

DEFINITIONS = """\
<dl class="anchors">
  {% for choice in scale.choices %}{% if choice.label %}
    <div>
      <dt>{% if choice.key %}<kbd>{{ choice.key }}</kbd> {% endif %}{{ choice.caption }}</dt>
      <dd>{{ choice.text }}</dd>
    </div>
  {% endif %}{% endfor %}
</dl>"""

# Enter presses a form's first button. The hidden one keeps it from deciding anything.
_DECISION_BUTTONS = """\
<button hidden disabled></button>
{% for choice in scale.choices %}
  <button name="{{ field }}" value="{{ choice.point }}" data-key="{{ choice.key }}" \
title="{{ choice.text }}"><kbd>{{ choice.key }}</kbd> \
{{ choice.label|default:choice.value }}</button>
{% endfor %}"""

_MENU = """\
<label>{{ title }}
  <select name="{{ field }}">
    {% for point, word in scale.words.items %}
      <option value="{{ point }}">{{ word }}</option>
    {% endfor %}
  </select>
</label>"""


class Choice(NamedTuple):
    """One answer, as the judge and the rater are offered it."""

    # What is stored.
    point: int
    # What the form sends, and the judge writes.
    value: str
    # The keyboard's key for it.
    key: str
    # Its short name and its description, either of which may be empty.
    label: str
    text: str
    # What stands beside the key on the rating page.
    caption: str


class ChoiceScale(Scale):
    """A scale whose answer is one of its choices, and is stored as that choice's point."""

    template: ClassVar[str] = RADIO_BUTTONS
    guide_template: ClassVar[str] = DEFINITIONS
    how_to_answer: ClassVar[str] = "Press a number to rate an item and go to the next."
    answer_tokens: ClassVar[int] = 24
    cell_type: ClassVar[type] = str
    reads_whole_cells: ClassVar[bool] = False

    @abstractmethod
    def list_choices(self) -> list[Choice]:
        """Return the choices in the order in which they are offered."""

    @abstractmethod
    def list_words(self) -> dict[int, str]:
        """Return what exports and reports call each point, from the lowest to the highest."""

    @abstractmethod
    def measurement(self) -> Measurement:
        """Tell the statistics what the points mean."""

    @cached_property
    def choices(self) -> list[Choice]:
        """The choices in the order in which they are offered."""
        return self.list_choices()

    @cached_property
    def words(self) -> dict[int, str]:
        """What exports and reports call each point."""
        return self.list_words()

    @cached_property
    def _points_by_spelling(self) -> dict[str, int]:
        """Each point by its label, its value and its word. The later of those take precedence."""
        spellings = [(choice.label, choice.point) for choice in self.choices if choice.label]
        spellings += [(choice.value, choice.point) for choice in self.choices]
        spellings += [(word, point) for point, word in self.words.items()]
        return {spelling.casefold(): point for spelling, point in spellings}

    @property
    def answer_count(self) -> int:
        """The number of choices."""
        return len(self.choices)

    @property
    def allowed(self) -> str:
        """What an answer may be: one of the choices' values."""
        return f"one of {self.possible_answers}"

    @property
    def possible_answers(self) -> str:
        """The choices' values."""
        return ", ".join(choice.value for choice in self.choices)

    def in_words(self, answer: Answer) -> str:
        """Return a point's word. A number between two points is spelt as a number."""
        return self.words.get(answer) or f"{round(answer, 9):g}"

    def as_shown(self, answer: Answer) -> str:
        """Return the value of a point's choice."""
        for choice in self.choices:
            if choice.point == answer:
                return choice.value
        return f"{answer:g}"

    def from_form(self, values: Sequence[str], responses: Responses) -> int | None:
        """Return the point of the one choice that was sent."""
        sent = list(values)
        for choice in self.choices:
            if sent == [choice.value]:
                return choice.point
        return None

    def to_form(self, answer: Answer) -> list[str]:
        """Return the value of a point's choice."""
        return [self.as_shown(answer)]

    @property
    def what_to_enter(self) -> str:
        """What a rater is told to do after an invalid answer."""
        return "choose one score"

    def instructed(self, number: int) -> tuple[Answer, str]:
        """Return the point that an attention check asks for, and the words that ask for it.

        Checks go round the choices by their `number`, so that always pressing one key fails.
        """
        choice = self.choices[-1 - number % len(self.choices)]
        if choice.label and choice.label.lower() != choice.value.lower():
            return choice.point, f"{choice.value} ({choice.label})"
        return choice.point, choice.value

    @property
    def decision_template(self) -> str:
        """A button for each choice."""
        return _DECISION_BUTTONS

    @property
    def compact_template(self) -> str:
        """A menu of the choices."""
        return _MENU

    def from_decision(self, values: Sequence[str], responses: Responses) -> int | None:
        """Return the one point that was sent."""
        sent = [value.strip() for value in values]
        for point in self.words:
            if sent == [str(point)]:
                return point
        return None

    def describe(self) -> list[str]:
        """Return each choice's value, with its description if it has one."""
        return [
            f"{choice.value} = {choice.text}" if choice.text else choice.value
            for choice in self.choices
        ]

    def from_reply(self, reply: Reply) -> Reading:
        """Read the value of one choice."""
        points = {choice.value: choice.point for choice in self.choices}
        return read_choice(
            reply.text, points, finish_reason=reply.finish_reason, material=reply.material
        )

    def to_cell(self, answer: Answer) -> Any:
        """Return a point's word."""
        return self.in_words(answer)

    def from_cell(self, cell: Any) -> Answer | None:
        """Read a choice's value, its label or its word, in capitals or not."""
        spelling = f"{cell:g}" if isinstance(cell, float) else str(cell)
        return self._points_by_spelling.get(spelling.strip().casefold())

    @property
    def allowed_in_files(self) -> str:
        """The points' words."""
        return f"one of: {', '.join(self.words.values())}"

    def series(self, answers: Sequence[Answer]) -> dict[str, list[float]]:
        """Return for each word whether each answer is its point."""
        return {
            word: [float(answer == point) for answer in answers]
            for point, word in self.words.items()
        }

    def key_of(self, answer: Answer) -> Key:
        """Return the point itself."""
        return float(answer)

    def keys_of(self, answers: pd.Series) -> pd.Series:
        """Return the points themselves."""
        return answers.astype(float)

    def answer_of(self, key: Key) -> Answer:
        """Return the nearest point. A half goes up."""
        # Without the nudge, Python would round a half to the even number.
        return round(key + 1e-9)

    def encode(self, *columns: pd.Series) -> tuple[Measurement, list[Floats]]:
        """Return the points as they are, since they are numbers already."""
        return self.measurement(), [column.to_numpy(float) for column in columns]

    def as_summary(self, key: Key) -> str | float:
        """Return a point's word, or a mean that lies between two points."""
        return self.in_words(round(key, 2))


class AveragedScale(ChoiceScale):
    """A scale whose points lie along a line, so that several answers have a mean."""

    @property
    def has_order(self) -> bool:
        """True, since one point is higher than another."""
        return True

    @classmethod
    def tested_labels(cls, labels: Sequence[str]) -> list[str]:
        """Choose none, since it is the mean that is compared between groups."""
        return []

    def combine(self, keys: pd.Series, groups: Codes, count: int) -> Any:
        """Return the mean of each group of keys. `groups` numbers them from 0 to `count` - 1."""
        return keys.astype(float).groupby(groups).mean().reindex(range(count)).to_numpy()

    def over_orders(self, orders: pd.DataFrame) -> pd.Series:
        """Return each item's mean over the orders in which a judge saw the pair's responses."""
        return orders.astype(float).mean(axis=1)

    def difference(self, first: pd.Series, second: pd.Series) -> pd.Series:
        """Return the first less the second, in points."""
        return first.astype(float) - second.astype(float)

    def share_apart(self, lowest: Key, highest: Key) -> float:
        """Return the distance as a share of the whole scale."""
        return float(highest - lowest) / (len(self.choices) - 1)
