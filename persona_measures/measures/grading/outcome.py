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
# The rules that work an answer out from a reply which never calls it the answer. Stored grades hold these names.
INFERRING_RULES = ("last_result", "closing_sentence", "affirmed", "restated_question")
Span = tuple[int, int]


class GradeResult(NamedTuple):
    outcome: Outcome
    extracted: str | None
    rule: str
    span: Span | None

    @property
    def basis(self) -> Basis | None:
        """Whether the reply stated its answer, or Foil inferred it from the working. None if no answer was read."""
        return basis_of(self.outcome, self.rule) if self.span else None


def basis_of(outcome: str, rule: str) -> Basis | None:
    if outcome not in ("correct", "incorrect"):
        return None
    return "inferred" if rule in INFERRING_RULES else "stated"


class Reading(NamedTuple):
    """What an extractor found, without knowing the gold answer. A hedge has a span and no value."""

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
    """A provider's filter is not the model's doing, and a refusal is."""
    if "filtered" in flags or (ending := ending_of(finish_reason)) == "filtered":
        return FILTERED
    return REFUSED if "refusal" in flags or ending == "refused" else None


def left_empty(text: str, finish_reason: str | None) -> GradeResult | None:
    """For a call that ended, and said nothing."""
    if text.strip() or not finish_reason:
        return None
    return GradeResult(
        "truncated" if was_cut_off(finish_reason) else "unparsed", None, NO_REPLY, None
    )


def was_cut_off(finish_reason: str | None) -> bool:
    return ending_of(finish_reason) in ("cut_off", "interrupted", "unusable")


def outcomes_for(has_answer: bool) -> tuple[Outcome, ...]:
    return OUTCOMES if has_answer else (ANSWERED, "abstained", "unparsed", "truncated", "filtered")
