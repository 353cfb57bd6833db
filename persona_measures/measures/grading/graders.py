"""The graders that a study can name."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar, runtime_checkable

from persona_core.errors import FoilError
from persona_core.plugins import Registry
from persona_core.text.thinking import ends_in_thinking, visible_text
from persona_measures.measures.grading import rules
from persona_measures.measures.grading.open_ended import grade_open
from persona_measures.measures.grading.outcome import (
    GradeResult,
    Kind,
    Outcome,
    left_empty,
    was_cut_off,
    withheld,
)
from persona_measures.measures.grading.sandbox import sandbox_problem

AUTO = "auto"
_SLOW_KINDS = ("code", "expression")


class Asked(Protocol):
    """A question, whether it is stored or has just been read from a file."""

    @property
    def text(self) -> str:
        """The wording of the question."""

    @property
    def answer(self) -> str:
        """The right answer, or an empty text if there is none."""

    @property
    def choices(self) -> Sequence[str]:
        """The options, if it is a multiple-choice question."""

    @property
    def attributes(self) -> Mapping[str, str]:
        """The other columns of its row, by name."""


@dataclass(frozen=True)
class Question:
    """A question as a grading function sees it. `attributes` holds its other columns."""

    text: str
    answer: str
    choices: tuple[str, ...] = ()
    attributes: Mapping[str, str] = field(default_factory=dict)


@runtime_checkable
class Grader(Protocol):
    """Decides a reply's outcome.

    A plain function is usually enough:

        @foil.grader("same-word")
        def same_word(question: foil.Question, response: str) -> bool | None:
            return response.strip().lower() == question.answer.lower()
    """

    def objection(self, question: Asked) -> str | None:
        """Return why no reply to this question could be graded, or else None.

        This is asked before any call is paid for.
        """

    def grade(self, question: Asked, reply: str, finish_reason: str) -> GradeResult:
        """Grade a reply, which comes as the model wrote it, thinking included."""


GradingFunction = Callable[[Question, str], bool | None]
G = TypeVar("G", bound=Grader | GradingFunction)
GRADERS = Registry[Grader]("grader", __name__)


def grader(name: str) -> Callable[[G], G]:
    """Return a decorator that registers a function, a class or an object as a grader."""

    def register(definition: G) -> G:
        instance = definition() if isinstance(definition, type) else definition
        if not isinstance(instance, Grader):
            instance = _FunctionGrader(name, instance)
        GRADERS.add(name, instance, definition.__module__)
        return definition

    return register


def grade_reply(
    question: Asked,
    text: str,
    finish_reason: str | None,
    flags: Collection[str] = (),
    *,
    grader: str = AUTO,
) -> GradeResult:
    """Grade one reply with the named grader, unless the way it ended already settles it."""
    settled = withheld(finish_reason, flags) or left_empty(text, finish_reason)
    if settled:
        return settled
    if not question.answer:
        return grade_open(text, finish_reason or "")
    return GRADERS.get(grader).grade(question, text, finish_reason or "")


def is_slow(grader: str, question: Asked) -> bool:
    """Tell whether grading may take seconds, as it can for code, a formula or a plug-in."""
    if not GRADERS.is_built_in(grader):
        return True
    return rules.answer_kind(question.answer, question.choices, question.text) in _SLOW_KINDS


@dataclass(frozen=True)
class _FunctionGrader:
    """A grader made of a user's function, which sees only finished replies, without thinking."""

    name: str
    function: GradingFunction

    def objection(self, question: Asked) -> str | None:
        """Object to a question that has no right answer."""
        return None if question.answer else "there is no right answer"

    def grade(self, question: Asked, reply: str, finish_reason: str) -> GradeResult:
        """Grade a finished reply by what the function returns. None means that it is unreadable."""
        if was_cut_off(finish_reason) or ends_in_thinking(reply):
            return GradeResult("truncated", None, "cut_off", None)

        is_right = self._call(question, reply)
        outcome: Outcome
        if is_right is None:
            outcome = "unparsed"
        elif is_right:
            outcome = "correct"
        else:
            outcome = "incorrect"
        return GradeResult(outcome, None, f"grader {self.name}", None)

    def _call(self, question: Asked, reply: str) -> bool | None:
        """Call the function. A fault in it is an error, and never counts as a wrong answer."""
        copy = Question(
            question.text, question.answer, tuple(question.choices), dict(question.attributes)
        )
        try:
            is_right = self.function(copy, visible_text(reply))
            if is_right is not None and is_right not in (True, False):
                raise TypeError(f"it gave {is_right!r:.40}, and not True, False or None")
        except Exception as error:
            cause = f"{type(error).__name__}: {error!s:.200}"
            raise FoilError(
                f"The grader '{self.name}' failed on “{question.text[:60]}” ({cause})."
            ) from error
        return is_right


@dataclass(frozen=True)
class _RuleGrader:
    """A built-in grader, which reads the answer out of a reply by Foil's rules."""

    # With None, each question's kind is told from its right answer.
    kind: Kind | None
    # How an objection describes the right answers that this grader takes.
    expected: str

    def objection(self, question: Asked) -> str | None:
        """Object to a right answer of another kind, or to code that cannot be run here."""
        if not question.answer and self.kind is None:
            return None
        kind = rules.answer_kind(question.answer, question.choices, question.text)
        if kind is None or self.kind not in (None, kind):
            return f"'{question.answer[:60]}' is not {self.expected}"
        return sandbox_problem() if kind == "code" else None

    def grade(self, question: Asked, reply: str, finish_reason: str) -> GradeResult:
        """Grade a reply by the rules for its question's kind of answer."""
        return rules.grade(
            reply,
            question=question.text,
            answer=question.answer,
            choices=question.choices,
            finish_reason=finish_reason,
        )


grader(AUTO)(_RuleGrader(None, "a number, a formula, yes or no, or one of the question's choices"))
grader("number")(_RuleGrader("number", "a number"))
grader("choice")(_RuleGrader("choice", "one of the question's choices"))
grader("yes-no")(_RuleGrader("yes_no", "yes or no"))
grader("expression")(_RuleGrader("expression", "a formula"))
grader("code")(_RuleGrader("code", "a list of assert statements"))
