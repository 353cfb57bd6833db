"""What every scale knows. The rest of Foil uses a scale only through the class `Scale`.

An answer has several forms. It is stored as an `Answer`, sent by a form as a list of values, and
written in a file as a "cell". Data frames hold it as a `Key`. A rubric file's "keys" are another
thing: the names of its settings. A "figure" is a number that a report gives, such as a mean.
"""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, get_origin

from persona_core.sections import KeyedSection
from persona_measures.scales.reading import Reading
from persona_measures.scales.wording import Wording

if TYPE_CHECKING:
    import pandas as pd

    from persona_stats.estimate import Codes, Estimate, Floats
    from persona_stats.measurement import Measurement

# Any JSON value but null, which stands for no answer. Answers that mean the same must be equal,
# so a scale puts a list in a fixed order.
Answer = Any
# An answer as a data frame holds it: a number, or else its JSON text.
Key = Any
# Fetches the item's responses as they are stored, for a scale whose answers point into them.
Responses = Callable[[], Sequence[str]]


@dataclass(frozen=True)
class Reply:
    """A judge's reply, with all that bears on reading it."""

    text: str
    finish_reason: str
    probabilities: Mapping[str, float] | None
    # The text that was rated. A score that merely repeats a passage of it is not a verdict.
    material: str
    # Whether Foil wrote "Score:" for the model, which went on from there.
    was_begun: bool
    responses: Responses


class Pair(NamedTuple):
    """A judge's answer on an item, beside one person's."""

    judge: Answer
    person: Answer
    # Pairs of one cluster are not independent of each other.
    cluster: str


class Scale(KeyedSection):
    """One way of answering a question. Its fields are its keys in a rubric file.

    The defaults suit answers that have no order and are summed up as the shares of labels.
    """

    # Its name in the JSON of reports and calibrations.
    kind: ClassVar[str]
    # The field that makes a criterion one of this scale.
    key: ClassVar[str]
    # Its name in the form on which a rubric is written.
    title: ClassVar[str]

    # Rubrics

    @classmethod
    def is_a_switch(cls) -> bool:
        """Tell whether a rubric asks for this scale by setting its key to true."""
        return cls.model_fields[cls.key].annotation is bool

    @classmethod
    def keys_from_lines(cls, lines: Mapping[str, str]) -> dict[str, Any]:
        """Turn the lines "name: description" of the site's rubric form into a rubric's keys."""
        if cls.is_a_switch():
            return {cls.key: True}
        if get_origin(cls.model_fields[cls.key].annotation) is list:
            return {cls.key: list(lines)}
        return {cls.key: dict(lines)}

    @property
    def for_identical(self) -> Answer | None:
        """The answer that two identical responses must get. A scale that has one needs pairs."""
        return None

    @property
    def answer_count(self) -> int:
        """The number of answers that a rater is likely to choose among."""
        return 2

    @property
    @abstractmethod
    def allowed(self) -> str:
        """What an answer may be, as in "one of yes, no"."""

    @property
    def possible_answers(self) -> str:
        """What completes "a score of", as in "yes, no"."""
        return self.allowed

    def in_words(self, answer: Answer) -> str:
        """Spell an answer for a researcher."""
        cell = self.to_cell(answer)
        return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)

    def as_shown(self, answer: Answer) -> str:
        """Spell an answer as raters and judges are offered it."""
        return self.in_words(answer)

    def swapped(self, answer: Answer) -> Answer:
        """Return the same answer with the pair's sides exchanged."""
        return answer

    # The rating page

    # Django templates, as text. They are given `scale`, `field` (the name to send), `title`, and
    # `values` (what `to_form` makes of the answer so far).
    template: ClassVar[str]
    # Static files of JavaScript that the template needs. It must work without them too.
    scripts: ClassVar[tuple[str, ...]] = ()
    # Explains the answers in the guidelines.
    guide_template: ClassVar[str] = "<p>{{ scale.describe|join:'<br>' }}</p>"
    how_to_answer: ClassVar[str] = "Answer, and then save to go to the next item."
    # Stands before an answer in a sentence, as in "This one is a 3".
    article: ClassVar[str] = ""

    @abstractmethod
    def from_form(self, values: Sequence[str], responses: Responses) -> Answer | None:
        """Read all the values that the form sent for the field. Return None if they are invalid."""

    @abstractmethod
    def to_form(self, answer: Answer) -> list[str]:
        """Return the values that the form sends for this answer."""

    @property
    def what_to_enter(self) -> str:
        """What a rater is told to do after an invalid answer."""
        return f"give {self.allowed}"

    def is_right(self, answer: Answer, expected: Answer) -> bool:
        """Mark an answer to a practice item or an attention check."""
        return bool(answer == expected)

    def instructed(self, number: int) -> tuple[Answer, str] | None:
        """Return an answer for an attention check to ask for, and the words that ask for it.

        Returns None if the scale cannot make one up. `number` counts the checks, which should ask
        for different answers in turn.
        """
        return None

    # Whether the answers hold text that raters typed. Like a comment, it may say who someone is.
    holds_typed_text: ClassVar[bool] = False

    def rewrite_typed_text(self, answer: Answer, rewrite: Callable[[str], str]) -> Answer:
        """Apply `rewrite` to whatever a rater typed, for a release or when someone withdraws."""
        return answer

    # Adjudication

    @property
    def decision_template(self) -> str:
        """The controls with which a researcher decides a disagreement, and their button."""
        return self.compact_template + "<button>Adjudicate</button>"

    @property
    def compact_template(self) -> str:
        """The controls alone, for a page that has one such form for each criterion."""
        return self.template

    def from_decision(self, values: Sequence[str], responses: Responses) -> Answer | None:
        """Read what either of those two templates sent. Return None if it is invalid."""
        return self.from_form(values, responses)

    # Judges

    # The self-checks that suit the scale, by their names in `judges/checks/results.py`.
    checks: ClassVar[tuple[str, ...]] = ("same in both orders", "same when reversed", "identity")
    # Whether a self-check can list the answers to the judge in reverse.
    reversible: ClassVar[bool] = True
    # The most tokens that a reply needs when it gives no reasons.
    answer_tokens: ClassVar[int] = 256

    def describe(self) -> list[str]:
        """Return a line for each of the possible answers, for the guidelines and the methods."""
        return []

    def instruction(self, *, reverse: bool = False) -> str:
        """Tell the judge what the answers mean. In reverse, the last comes first."""
        lines = self.describe()
        return "\n".join(["Answers:", *(lines[::-1] if reverse else lines)])

    def reply_format(self, *, reverse: bool = False) -> str:
        """Tell the judge what to write after "Score:"."""
        return self.allowed

    def to_reply(self, answer: Answer, *, reverse: bool = False) -> str:
        """Write an example's answer as the judge should write it after "Score:"."""
        return self.as_shown(answer)

    def from_reply(self, reply: Reply) -> Reading:
        """Read a judge's answer, or the reason why there is none. There is never a default."""
        raise NotImplementedError(f"A judge cannot answer on the scale '{self.kind}'.")

    @classmethod
    def has_expected_score(cls, highest: float) -> bool:
        """Tell whether probabilities give an expected score, where figures run up to `highest`.

        That is the mean of the points, weighted by the probability that the judge gave each.
        """
        return False

    def tokens(self) -> list[str]:
        """Return the tokens whose probabilities give the expected score, if there is one."""
        return []

    # Files

    # The column of an export that holds the answer, and the type of `to_cell`'s result.
    column: ClassVar[str] = "score"
    cell_type: ClassVar[type] = list
    # If true, an import hands `from_cell` the cell untouched. If false, a number or a word.
    reads_whole_cells: ClassVar[bool] = True

    def to_cell(self, answer: Answer) -> Any:
        """Return an answer as it is exported."""
        return answer

    @abstractmethod
    def from_cell(self, cell: Any) -> Answer | None:
        """Read an answer from a file, a practice item or a judge's example, or return None.

        A list may come as its JSON text, which `parse_json_cell` reads, and a number in it as text.
        """

    def from_export(self, cell: Any) -> Answer | None:
        """Read a cell of a whole study that Foil exported."""
        return self.from_cell(cell)

    @property
    def allowed_in_files(self) -> str:
        """What completes "The score is not", when an import is refused."""
        return self.allowed

    # Figures

    # If false, the answers are only collected and exported: no judge is asked, and reports
    # and calibrations leave the criterion out.
    is_measured: ClassVar[bool] = True
    wording: ClassVar[Wording] = Wording()

    @property
    def bounds(self) -> tuple[int, int]:
        """The lowest and the highest figure that a report can give."""
        return 0, 1

    @property
    def has_order(self) -> bool:
        """Whether the keys are numbers in which one rater can be harsher than another."""
        return False

    def series(self, answers: Sequence[Answer]) -> dict[str, list[float]]:
        """Return for each label a value from 0 to 1 for each answer, whose mean is its share."""
        return {}

    @classmethod
    def tested_labels(cls, labels: Sequence[str]) -> list[str]:
        """Choose the labels whose shares are compared between groups, and get rows in tables."""
        return list(labels)

    def agreement(self, pairs: Iterable[Pair]) -> dict[str, dict[str, Estimate]]:
        """Work out further figures for a judge's calibration, beside those of its `wording`."""
        return {}

    def key_of(self, answer: Answer) -> Key:
        """Return an answer as a data frame holds it."""
        # A database gives a lone whole number back as a float.
        if isinstance(answer, float) and answer.is_integer():
            answer = int(answer)
        return json.dumps(answer, sort_keys=True)

    def keys_of(self, answers: pd.Series) -> pd.Series:
        """Return the key of each answer in a column. Missing answers stay missing."""
        return answers.map(self.key_of, na_action="ignore").astype(object)

    def answer_of(self, key: Key) -> Answer:
        """Return the answer that a key stands for, or the one nearest to a mean of keys."""
        return json.loads(key)

    def encode(self, *columns: pd.Series) -> tuple[Measurement, list[Floats]]:
        """Turn columns of keys into the numbers that statistics take, and say what those mean."""
        import pandas as pd

        from persona_stats.measurement import Measurement

        keys = sorted({key for column in columns for key in column.dropna().unique()})
        answers = [self.answer_of(key) for key in keys]
        shares = self.series(answers)
        measurement = Measurement.of_categories(
            self.kind,
            [self.in_words(answer) for answer in answers],
            shares,
            self.tested_labels(list(shares)),
        )
        codes = pd.Series(range(len(keys)), index=keys, dtype=float)
        return measurement, [codes.reindex(column).to_numpy() for column in columns]

    def combine(self, keys: pd.Series, groups: Codes, count: int) -> Any:
        """Reduce each group of keys to one: the commonest, or NaN where two tie.

        `groups` has each key's group, as a number from 0 to `count` - 1. A group is, for example,
        the ratings of one item.
        """
        import pandas as pd

        from persona_stats.means import commonest

        codes, distinct = pd.factorize(keys)
        winners = commonest(codes.astype(float), groups, count)
        return pd.Series(winners).map(dict(enumerate(distinct))).to_numpy()

    def over_orders(self, orders: pd.DataFrame) -> pd.Series:
        """Return a judge's one key for each item, from a column for each order of a pair's sides.

        An item is left out unless its key is the same in every order.
        """
        first = orders.iloc[:, 0]
        return first[orders.eq(first, axis=0).all(axis=1)]

    def difference(self, first: pd.Series, second: pd.Series) -> pd.Series:
        """Say how far two columns of keys lie apart: 1 if they differ, and NaN without both."""
        differ = first.astype(object) != second.astype(object)
        return differ.astype(float).where(first.notna() & second.notna())

    def share_apart(self, lowest: Key, highest: Key) -> float:
        """Say how far apart an item's lowest and highest ratings are, from 0 to 1."""
        return 1

    def as_summary(self, key: Key) -> str | float:
        """Show the key that stands for an item's answers, as words or as a number."""
        return self.in_words(self.answer_of(key))

    def as_figure(self, key: Key) -> str | float:
        """Show the key that stands for an item's answers, in the units of the report's figures."""
        return self.as_summary(key)

    def difference_as_figure(self, difference: float) -> str | float:
        """Show what `difference` gave, under the heading "Disagreement"."""
        return "yes" if difference else "no"
