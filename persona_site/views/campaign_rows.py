"""The repeated parts of the campaign form: criteria, questions, practice items and checks.

Each row is a small form, whose `as_plan_entry` gives its entry in the campaign's plan or rubric.
Every row must have a field called `question`, by which the campaign form counts the rows sent.
"""

from typing import Any

from django import forms

from persona_core.errors import FoilError
from persona_measures.scales import every_scale
from persona_site.views.forms import Form, lines_of


def text_box(label: str, rows: int, **options: Any) -> forms.CharField:
    """Return a field for text of several lines."""
    widget = forms.Textarea({"rows": rows})
    return forms.CharField(label=label, max_length=200_000, widget=widget, **options)


class QuestionRow(Form):
    """One question of the questionnaire that raters answer before they start."""

    question = forms.CharField(max_length=300)
    options = text_box(
        "Options, one on each line", 2, required=False, help_text="Leave empty for a free answer."
    )

    def as_plan_entry(self) -> dict[str, Any]:
        """Return the question as a campaign's plan has it."""
        values = self.submitted
        return {"question": values["question"], "options": lines_of(values["options"])}


class CheckRow(Form):
    """An attention check: a made-up item, and the score that an attentive rater gives it."""

    question = text_box("Question", 1)
    first = text_box("Response A", 2)
    second = text_box(
        "Response B", 2, required=False, help_text="Only for a rubric that rates pairs."
    )
    score = forms.CharField(
        label="The right score",
        max_length=2000,
        help_text="With several criteria, write “tone: 3; fault: none”.",
    )
    instructed = forms.BooleanField(label="Its text says which score to give", required=False)

    def as_plan_entry(self) -> dict[str, Any]:
        """Return the item as a campaign's plan has it."""
        values = self.submitted
        responses = [values.pop("first"), values.pop("second")]
        values["responses"] = [response for response in responses if response]
        if ":" in values["score"]:
            values["score"] = _values_by_name(values["score"].split(";"))
        return values


class PracticeRow(CheckRow):
    """A practice item, after which a rater is shown the right score and the reason for it."""

    # None removes an inherited field.
    instructed = None  # type: ignore[assignment]
    feedback = text_box("Why, shown after the answer", 1, required=False)


class CriterionRow(Form):
    """One criterion of a rubric that is written in the form."""

    title = forms.CharField(label="Name", max_length=60, help_text="Such as “In character”.")
    question = forms.CharField(max_length=2000)
    kind = forms.ChoiceField(
        choices=lambda: [(scale.key, scale.title) for scale in every_scale()],
        initial=lambda: every_scale()[0].key,
    )
    answers = text_box(
        "Answers, one on each line",
        3,
        required=False,
        help_text=(
            "For a scale, at least its ends: “1: Never. It drops the role.” "
            "For labels: “yes: It does.”"
        ),
    )

    def has_changed(self) -> bool:
        """Tell whether the row was filled in. Its menu of kinds always has a value."""
        return bool(set(self.changed_data) - {"kind"})

    def as_plan_entry(self) -> dict[str, Any]:
        """Return the criterion as a rubric has it. The chosen scale interprets its answers."""
        values = self.submitted
        lines = lines_of(values["answers"])
        answers = _values_by_name(lines)
        if len(answers) < len(lines):
            raise FoilError(f"The criterion “{values['title']}” lists an answer twice. Remove one.")
        scales = {scale.key: scale for scale in every_scale()}
        scale_keys = scales[values["kind"]].keys_from_lines(answers)
        return {"title": values["title"], "question": values["question"], **scale_keys}


RowForm = QuestionRow | CheckRow | CriterionRow


def _values_by_name(entries: list[str]) -> dict[str, str]:
    """Read entries of the form "name: value"."""
    values = {}
    for entry in entries:
        name, _, value = entry.partition(":")
        values[name.strip()] = value.strip()
    return values
