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
    "skip_ungradable": "Leave out rows that cannot be graded",
    "column": "Columns",
    "encoding": "Encoding",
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


def in_site_words(message: str) -> str:
    """Return a message as the site words it."""
    return SiteWording().apply(message)
