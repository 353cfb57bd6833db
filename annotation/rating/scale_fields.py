"""A criterion's part of a form, which its scale renders as HTML and reads back.

A criterion is one question of a rubric, and its scale is the way in which it is answered.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest

from django.http import QueryDict
from django.template import Context, Engine, Template
from django.utils.safestring import SafeString

from persona_core.text.characters import storable
from persona_measures.rubrics.criterion import Criterion
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Answer, Responses


@dataclass(frozen=True)
class ScaleField:
    """One criterion on a page, with the name that the form sends it under and its answer so far."""

    # A rubric that has this criterion alone.
    part: RubricSpec
    name: str = "score"
    answer: Answer | None = None

    @property
    def criterion(self) -> Criterion:
        """The question and its instructions."""
        return self.part.criterion

    def controls(self) -> SafeString:
        """Render the inputs with which a rater answers."""
        return self._draw(self.part.scale.template)

    def guide(self) -> SafeString:
        """Render the explanation of the answers."""
        return self._draw(self.part.scale.guide_template)

    def decision_controls(self) -> SafeString:
        """Render the inputs with which a researcher decides a disagreement, and their button."""
        return self._draw(self.part.scale.decision_template)

    def compact_controls(self) -> SafeString:
        """Render smaller inputs for deciding a disagreement, which have no button."""
        return self._draw(self.part.scale.compact_template)

    def values_in(self, form: QueryDict) -> list[str]:
        """Return all that a form sent under the field's name."""
        return [storable(value) for value in form.getlist(self.name)]

    def _draw(self, source: str) -> SafeString:
        """Render one of the scale's templates."""
        scale = self.part.scale
        values = [] if self.answer is None else scale.to_form(self.answer)
        context = {"scale": scale, "field": self.name, "title": self.part.title, "values": values}
        return _compiled(source).render(Context(context, use_l10n=False))


@cache
def _compiled(source: str) -> Template:
    """Compile a scale's template once."""
    return Engine.get_default().from_string(source)


def fields_of(spec: RubricSpec, answers: Sequence[Answer] = ()) -> list[ScaleField]:
    """Return a field for each of a rubric's criteria, with the answers that are known."""
    names = [f"score.{name}" for name in spec.criteria] if len(spec.parts) > 1 else ["score"]
    return [ScaleField(*field) for field in zip_longest(spec.parts, names, answers)]


def answers_sent(spec: RubricSpec, form: QueryDict, responses: Responses) -> list[Answer]:
    """Read a form's answer on each criterion, which is None where it has no valid one.

    `responses` fetches the item's texts, for a scale whose answers point into them.
    """
    return [
        field.part.scale.from_form(field.values_in(form), responses) for field in fields_of(spec)
    ]
