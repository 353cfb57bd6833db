"""A scale that asks which of two responses is better, or whether they tie.

A pair's responses come from two levels of a factor, such as two personas. They are shown as A and B
in either order, but the stored "point" always says how the first level did: 0 for a loss, 1 for a
tie and 2 for a win. Reports give the first level's win rate, with a tie counting half.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from persona_measures.scales.base import Answer, Key
from persona_measures.scales.choices import AveragedScale, Choice
from persona_measures.scales.registry import register
from persona_measures.scales.wording import Wording

if TYPE_CHECKING:
    from persona_stats.measurement import Measurement

# The word for each point, which names the level that won.
PREFERENCES = ("second", "tie", "first")
_LOSS = 0
_TIE = 1
_WIN = 2
# As Chatbot Arena's files name the winner.
_ARENA_WORDS = {"model_a": _WIN, "model_b": _LOSS}


@register
class Preference(AveragedScale):
    """An answer is stored as if the sides had not been swapped."""

    # A criterion asks for this scale with "preference: true".
    preference: bool = False

    kind: ClassVar[str] = "preference"
    key: ClassVar[str] = "preference"
    title: ClassVar[str] = "A, B or tie (pairs only)"
    checks: ClassVar[tuple[str, ...]] = ("tie for identical", "position", "length", "identity")
    reversible: ClassVar[bool] = False
    wording: ClassVar[Wording] = Wording(
        even=0.5,
        measure="the win rate on “{title}”",
        axis="Win rate (%)",
        groups_title="The first side's win rate, a tie counting half",
        figures_note="Scores are on a scale of {lowest} to {highest}.",
        items_note=(
            "The disagreement is the judge's score less the people's mean. "
            "A win for the pair's first level is 1, and a tie is 0.5."
        ),
        task="given a winner or a tie",
        task_note="A tie counts as half a win.",
        rating_page_note=(
            "Sides were swapped at random for the raters, and swapped back for the analysis."
        ),
        combining_note="",
    )

    def list_choices(self) -> list[Choice]:
        """Offer the two sides as they are shown, and a tie."""
        # Each has its point, form value, keyboard key, label, description and caption.
        return [
            Choice(_WIN, "A", "1", "A", "Response A.", "A"),
            Choice(_LOSS, "B", "2", "B", "Response B.", "B"),
            Choice(_TIE, "tie", "3", "Tie", "Neither more than the other.", "Tie"),
        ]

    def list_words(self) -> dict[int, str]:
        """Call each point by the level that won."""
        return dict(enumerate(PREFERENCES))

    @property
    def for_identical(self) -> int:
        """A tie."""
        return _TIE

    def swapped(self, answer: Answer) -> Answer:
        """Turn a win into a loss, and a loss into a win."""
        return _WIN - answer

    def from_cell(self, cell: Any) -> Answer | None:
        """Read "A" or "B", "first" or "second", "model_a" or "model_b", or "tie"."""
        return _ARENA_WORDS.get(str(cell).strip().casefold(), super().from_cell(cell))

    def measurement(self) -> "Measurement":
        """Tell the statistics that the points are categories that run from a loss to a win."""
        return self.measurement_of(PREFERENCES)

    @classmethod
    def measurement_of(cls, words: Sequence[str]) -> "Measurement":
        """Describe the points, given the words for a loss, a tie and a win."""
        from persona_stats.measurement import Measurement, one_share_each

        categories = Measurement.of_categories(cls.kind, words, one_share_each(words), tested=())
        return replace(categories, averaged=True, neutral=_TIE)

    def as_figure(self, key: Key) -> float:
        """Return the first level's share of the win."""
        return float(key) / _WIN

    def difference_as_figure(self, difference: float) -> float:
        """Return the difference as a share of a win."""
        return difference / _WIN
