"""How sentences speak of one thing that was measured, such as accuracy or a rated criterion."""

from typing import NamedTuple

from generation.studyfile.spec import MODEL_FACTOR
from persona_reports.claims.statements import Row, Statement
from persona_reports.naming import Names
from persona_reports.types import MeasureKind, levels_of
from persona_reports.wording import Style, decimal, describe_score_gap, describe_share_gap
from persona_stats.estimate import Estimate


class Measure(NamedTuple):
    """Something that was measured. `style` is that of its differences."""

    kind: MeasureKind
    name: str
    names: Names
    style: Style = "points"
    criterion: str | None = None
    # The ends of its scale, if it is a mean score.
    scale: list[int] | None = None
    # Each of its items sets two models side by side, so nothing is averaged over them.
    spans_the_models: bool = False
    # It is the length of all that a persona said in a conversation.
    of_talks: bool = False
    # Sentences on what it leaves out, for wherever a bound on it is stated.
    limits: tuple[str, ...] = ()
    # Sentences that go with a finding as well.
    conditions: tuple[str, ...] = ()

    def comparison(self, difference: Estimate, level: str, reference: str) -> str:
        """Say how much higher or lower it was on one side. The sides come with prepositions."""
        if self.style == "amount":
            subject = "the persona's turns together" if self.of_talks else "replies"
            return f"{subject} were {_length_comparison(difference, level, reference)}"
        if self.scale:
            amount, bounds = describe_score_gap(difference)
            lowest, highest = self.scale
            return (
                f"{self.name} was {amount} {level} than {reference}, "
                f"on a scale of {lowest} to {highest} ({bounds})."
            )
        amount, bounds = describe_share_gap(difference)
        return f"{self.name} was {amount} {level} than {reference} ({bounds})."

    def size(self, difference: float) -> str:
        """Write how large a difference is, without its sign or its unit.

        Percentage points are whole, unless there are fewer than 1.5.
        """
        size = abs(difference)
        if self.style == "points":
            return decimal(size * 100, 0 if size >= 0.015 else 1)
        return decimal(size, 1 if self.style == "amount" else 2)

    @property
    def unit(self) -> str:
        """What its differences are counted in."""
        return "words" if self.style == "amount" else "points"

    def sentence(self, text: str, gap: Row) -> str:
        """Open a sentence with where a gap holds, and with whether it pools the models."""
        has_several_models = len(self.names.design.models) > 1 and not self.spans_the_models
        if has_several_models and MODEL_FACTOR not in levels_of(gap):
            text = f"averaged over the models, {text}"
        return self.names.sentence(text, gap["within"] | gap.get("held", {}))

    def marked(self, statement: Statement) -> Statement:
        """Mark a statement as being about this measure."""
        return statement._replace(measure=self.kind, criterion=self.criterion)


def _length_comparison(difference: Estimate, level: str, reference: str) -> str:
    is_longer = (difference.estimate or 0) > 0
    size = difference if is_longer else difference.negated()
    # Whole words will do, unless the interval comes near zero.
    places = 0 if size.low >= 2 else 1
    words, low, high = (
        decimal(value or 0, places) for value in (size.estimate, size.low, size.high)
    )
    direction = "longer" if is_longer else "shorter"
    return f"{words} words {direction} {level} than {reference} (95% CI {low} to {high})."
