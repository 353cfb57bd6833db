"""What the readers yield. `line` is where the row starts in its file, counted from 1."""

from dataclasses import dataclass, field
from typing import Any

from persona_core.text.conversations import Utterance


@dataclass(slots=True)
class FileRow:
    """Cells by column name. A cell is text, or a list or dict where the format has them."""

    values: dict[str, Any]
    line: int


# The most labels that one criterion may have.
MAX_LABELS = 30


@dataclass
class QuestionRow:
    """A question. Its answer is a letter if it has choices, and empty if it has no right answer."""

    text: str
    answer: str
    choices: tuple[str, ...] = ()
    id: str = ""
    source: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    line: int = 0


@dataclass(slots=True)
class ResponseRow:
    """A reply that was generated elsewhere, with its question and its condition's levels."""

    question: QuestionRow
    response: str
    levels: dict[str, str] = field(default_factory=dict)
    model: str | None = None
    repeat: int | None = None
    finish_reason: str | None = None
    line: int = 0
    # From Foil's export, for a grade by a person or a model: its source, its outcome, the answer
    # that was read, and the rule.
    ruling: tuple[str, ...] = ()
    # Why the call failed, if it did.
    error: str = ""
    item: str = ""
    turns: tuple[Utterance, ...] = ()
    # What its prompt drew at random from a list, such as the persona's name.
    drawn: str = ""


@dataclass(slots=True)
class PairRow:
    """Two replies to one question, which a file gives as a pair."""

    id: str
    question: str
    first: str
    second: str
    group: str = ""
    line: int = 0
    # For a pair of conversations, each one's messages.
    turns: tuple[tuple[Utterance, ...], ...] = ()


@dataclass(slots=True)
class RatingRow:
    """One rater's answer on one item. `kind` says whether the rater is a person or a judge."""

    item: str
    rater: str
    kind: str
    # A number. Once the row is placed on a rubric, its answer.
    score: Any
    group: str = ""
    # What the item shares with others that are not independent of it, usually their question.
    cluster: str = ""
    # The chance that the item had of being sampled for rating.
    probability: float | None = None
    # Further cells of Foil's export, such as the comment.
    extra: dict[str, str] = field(default_factory=dict)
    line: int = 0
    criterion: str = ""
    # For a score that is a word. `score` then means nothing.
    word: str = ""
    # What is known of the rater, by column.
    about: dict[str, str] | None = None
    # For a criterion whose cells are taken whole. `score` and `word` then mean nothing.
    cell: Any = None
    # The item's prompt or text, in a file that has no cluster.
    text: str = ""
