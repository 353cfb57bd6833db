"""A scale whose answer is one label among a few that have no order.

A label's "point" is its index in the list, which is what is stored. Reports give each label's share
of the answers.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from pydantic import BeforeValidator, model_validator

from persona_core.sections import IN_ORDER
from persona_core.tables.rows import MAX_LABELS
from persona_measures.scales.choices import Choice, ChoiceScale
from persona_measures.scales.registry import register

if TYPE_CHECKING:
    from persona_stats.measurement import Measurement

_MAX_LABEL_LENGTH = 60
_KEYBOARD_KEYS = "1234567890"

# A label's description, which a file may leave blank.
_Description = Annotated[str, BeforeValidator(lambda text: text or "")]
DescribedLabels = Annotated[dict[str, _Description], *IN_ORDER]


def check_labels(labels: Sequence[str]) -> None:
    """Refuse too few or too many labels, and any that could not be told apart or shown."""
    if not 2 <= len(labels) <= MAX_LABELS:
        raise ValueError(f"'labels' needs from 2 to {MAX_LABELS} labels.")
    if len({label.casefold() for label in labels}) < len(labels):
        raise ValueError("two labels differ only in capitals. Rename one.")
    for label in labels:
        if not 0 < len(label) <= _MAX_LABEL_LENGTH or label != " ".join(label.split()):
            raise ValueError(
                f"a label is one line of up to {_MAX_LABEL_LENGTH} characters. "
                "Put its explanation after the colon."
            )


@register
class Labels(ChoiceScale):
    """A label is stored as its place in the list."""

    labels: DescribedLabels = {}

    kind: ClassVar[str] = "labels"
    key: ClassVar[str] = "labels"
    title: ClassVar[str] = "Labels"

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        """Refuse labels that cannot be used."""
        check_labels(list(self.labels))
        return self

    def list_choices(self) -> list[Choice]:
        """Return a choice for each label. The first ten have a key on the keyboard."""
        choices = []
        for point, (label, text) in enumerate(self.labels.items()):
            caption = label[:1].upper() + label[1:]
            choices.append(
                Choice(point, label, _KEYBOARD_KEYS[point : point + 1], caption, text, caption)
            )
        return choices

    def list_words(self) -> dict[int, str]:
        """Call each point by its label."""
        return dict(enumerate(self.labels))

    def reply_format(self, *, reverse: bool = False) -> str:
        """List the labels in the same order as the instruction does."""
        labels = reversed(self.labels) if reverse else self.labels
        return f"one of {', '.join(labels)}"

    @property
    def has_order(self) -> bool:
        """Whether there are only two labels, such as yes and no."""
        return len(self.labels) <= 2

    @classmethod
    def tested_labels(cls, labels: Sequence[str]) -> list[str]:
        """Choose every label. Of two, choose only the first, since the second mirrors it."""
        return list(labels[:1] if len(labels) == 2 else labels)

    def measurement(self) -> "Measurement":
        """Tell the statistics that the points are categories with no order."""
        return self.measurement_of(list(self.labels))

    @classmethod
    def measurement_of(cls, labels: Sequence[str]) -> "Measurement":
        """Tell the statistics that the points are indexes into these labels."""
        from persona_stats.measurement import Measurement, one_share_each

        shares = one_share_each(labels)
        return Measurement.of_categories(cls.kind, labels, shares, cls.tested_labels(labels))
