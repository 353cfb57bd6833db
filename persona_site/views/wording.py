"""How the site words the advice in a message: as the fields and buttons of its pages."""

from persona_core.advice import Option, Wording

_FIELD_LABELS = {
    "study": "Study name",
    "name": "Study name",
    "factors": "Factors",
    "compare": "References",
    "group": "Demographic factor",
    "pair": "Levels to pair",
    "rubric": "Rubric",
    "judges": "Judges",
    "join": "A second file",
    "model": "Models",
    "limit": "How many questions",
    "questions": "Take the questions from a file",
    "skip_ungradable": "Leave out the rows that cannot be graded",
    "column": "Columns",
    "encoding": "Encoding",
    "margin": "Margin",
    "against": "Changes since",
}


class SiteWording(Wording):
    """Words for someone in a browser."""

    actions = Wording.actions | {
        "regrade": (
            "To apply it, which calls no model and keeps the earlier grades, "
            "grade them again on the Responses page."
        ),
    }

    def option(self, option: Option) -> str:
        """Name an option by the label of its field."""
        label = _FIELD_LABELS.get(option.name)
        if label is None:
            return f"the option “{option.name}”, which the foil command and the API have"
        if not option.example:
            return f"“{label}”"
        return f"“{option.example}” under {label}"


class EditorWording(SiteWording):
    """Words for the study file's editor, which has fewer fields than the other forms."""

    _INSTEAD_OF_A_FIELD = {
        "column": "the menus below",
        "model": "the form for a new study",
        "name": "'name' in the study file",
        "limit": "'limit' under 'questions'",
    }

    def option(self, option: Option) -> str:
        """Name whatever does an option's job on this page."""
        return self._INSTEAD_OF_A_FIELD.get(option.name) or super().option(option)


def in_site_words(message: str) -> str:
    """Return a message as the site words it."""
    return SiteWording().apply(message)
