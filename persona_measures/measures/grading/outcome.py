"""What a grader returns."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from persona_core.endings import ending_of

# Raise this with any change that can alter a grade: stored grades are keyed by it.
GRADER_VERSION = 3

Outcome = Literal[
    "correct", "incorrect", "abstained", "unparsed", "truncated", "filtered", "answered"
]
OUTCOMES: tuple[Outcome, ...] = (
    "correct",
    "incorrect",
    "abstained",
    "unparsed",
    "truncated",
    "filtered",
)
# A finished reply to a question that has no right answer.
ANSWERED: Outcome = "answered"
Kind = Literal["number", "choice", "yes_no", "code", "expression"]
Basis = Literal["stated", "inferred"]
# The rules that work an answer out from a reply which never calls it the answer.
# Stored grades hold these names.
INFERRING_RULES = ("last_result", "closing_sentence", "affirmed", "restated_question")
Span = tuple[int, int]


class GradeResult(NamedTuple):
    """A reply's outcome, with the answer that was read, the rule that read it, and where."""

    outcome: Outcome
    extracted: str | None
    rule: str
    span: Span | None

    @property
    def basis(self) -> Basis | None:
        """Whether the answer was stated or inferred from the working. None if none was read."""
        return basis_of(self.outcome, self.rule) if self.span else None


def basis_of(outcome: str, rule: str) -> Basis | None:
    """Return whether a graded answer was stated or inferred. Other outcomes have no basis."""
    if outcome not in ("correct", "incorrect"):
        return None
    return "inferred" if rule in INFERRING_RULES else "stated"


class Reading(NamedTuple):
    """What a rule found in a reply, without knowing the right answer.

    A reply that hedges has a span and no value.
    """

    value: str | None
    rule: str
    span: Span
    # Announced as the answer, so that it stands even if the reply is cut off afterwards.
    explicit: bool = False
    # Other spellings of the same statement: 0.35 for "35%".
    equivalents: tuple[str, ...] = ()


NO_REPLY = "no_reply"
REFUSED = GradeResult("abstained", None, "refused_by_server", None)
FILTERED = GradeResult("filtered", None, "filtered_by_provider", None)


def withheld(finish_reason: str | None, flags: Collection[str] = ()) -> GradeResult | None:
    """Return the grade of a reply that was filtered or refused, or None if it was neither.

    The two are kept apart because a refusal is the model's doing, and a provider's filter is not.
    """
    ending = ending_of(finish_reason)
    if "filtered" in flags or ending == "filtered":
        return FILTERED
    if "refusal" in flags or ending == "refused":
        return REFUSED
    return None


def left_empty(text: str, finish_reason: str | None) -> GradeResult | None:
    """Return the grade of a call that ended with no text, or None for any other."""
    if text.strip() or not finish_reason:
        return None
    outcome: Outcome = "truncated" if was_cut_off(finish_reason) else "unparsed"
    return GradeResult(outcome, None, NO_REPLY, None)


def was_cut_off(finish_reason: str | None) -> bool:
    """Tell whether a reply ended before the model had finished it."""
    return ending_of(finish_reason) in ("cut_off", "interrupted", "unusable")


def outcomes_for(has_answer: bool) -> tuple[Outcome, ...]:
    """Return the outcomes that a reply can have, for a question with or without a right answer."""
    return OUTCOMES if has_answer else (ANSWERED, "abstained", "unparsed", "truncated", "filtered")
