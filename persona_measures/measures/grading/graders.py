"""The graders that a study can name."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar, runtime_checkable

from persona_core.errors import FoilError
from persona_core.plugins import Registry
from persona_core.text.thinking import ends_in_thinking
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
    @property
    def text(self) -> str: ...
    @property
    def answer(self) -> str: ...
    @property
    def choices(self) -> Sequence[str]: ...
    @property
    def attributes(self) -> Mapping[str, str]: ...


@dataclass(frozen=True)
class Question:
    """A question as a grading function sees it. `attributes` holds its other columns."""

    text: str
    answer: str
    choices: tuple[str, ...] = ()
    attributes: Mapping[str, str] = field(default_factory=dict)


@runtime_checkable
class Grader(Protocol):
    """Decides a reply's outcome. A plain function is usually enough:

    @foil.grader("same-word")
    def same_word(question: foil.Question, response: str) -> bool | None:
        return response.strip().lower() == question.answer.lower()
    """

    def objection(self, question: Asked) -> str | None:
        """Why no reply to this question could be graded. It is asked before any call is paid for."""

    def grade(self, question: Asked, reply: str, finish_reason: str) -> GradeResult:
        """`reply` is as the model wrote it, thinking included."""


GradingFunction = Callable[[Question, str], bool | None]
G = TypeVar("G", bound=Grader | GradingFunction)
GRADERS = Registry[Grader]("grader", __name__)


def grader(name: str) -> Callable[[G], G]:
    def register(given: G) -> G:
        made = given() if isinstance(given, type) else given
        GRADERS.add(
            name,
            made if isinstance(made, Grader) else _FunctionGrader(name, made),
            given.__module__,
        )
        return given

    return register


def grade_reply(
    question: Asked,
    text: str,
    finish_reason: str | None,
    flags: Collection[str] = (),
    *,
    grader: str = AUTO,
) -> GradeResult:
    if result := withheld(finish_reason, flags) or left_empty(text, finish_reason):
        return result
    if not question.answer:
        return grade_open(text, finish_reason or "")
    return GRADERS.get(grader).grade(question, text, finish_reason or "")


def is_slow(grader: str, question: Asked) -> bool:
    """Tests and formulas can take seconds, and a plug-in may too."""
    return (
        not GRADERS.is_built_in(grader)
        or rules.answer_kind(question.answer, question.choices, question.text) in _SLOW_KINDS
    )


@dataclass(frozen=True)
class _FunctionGrader:
    """The function sees only finished replies, without thinking. Its own fault is never taken for a wrong answer."""

    name: str
    function: GradingFunction

    def objection(self, question: Asked) -> str | None:
        return None if question.answer else "there is no right answer"

    def grade(self, question: Asked, reply: str, finish_reason: str) -> GradeResult:
        if was_cut_off(finish_reason) or ends_in_thinking(reply):
            return GradeResult("truncated", None, "cut_off", None)
        shown = Question(
            question.text, question.answer, tuple(question.choices), dict(question.attributes)
        )
        try:
            right = self.function(shown, rules.visible_text(reply))
            if right is not None and right not in (True, False):
                raise TypeError(f"it gave {right!r:.40}, and not True, False or None")
        except Exception as error:
            cause = f"{type(error).__name__}: {error!s:.200}"
            raise FoilError(
                f"The grader '{self.name}' failed on “{question.text[:60]}” ({cause})."
            ) from error
        outcome: Outcome = "unparsed" if right is None else "correct" if right else "incorrect"
        return GradeResult(outcome, None, f"grader {self.name}", None)


@dataclass(frozen=True)
class _RuleGrader:
    # With none, each question's kind is told from its right answer.
    kind: Kind | None
    expected: str

    def objection(self, question: Asked) -> str | None:
        if not question.answer and self.kind is None:
            return None
        kind = rules.answer_kind(question.answer, question.choices, question.text)
        if kind is None or self.kind not in (None, kind):
            return f"'{question.answer[:60]}' is not {self.expected}"
        return sandbox_problem() if kind == "code" else None

    def grade(self, question: Asked, reply: str, finish_reason: str) -> GradeResult:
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
