"""Messages name the command's options. On the site, they name its fields and buttons instead."""

import re

_FIELDS = {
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
    "skip-ungradable": "Leave out rows that cannot be graded",
}
_REWORDINGS = (
    (r"(?:pass )?--column (\S*[^\s.,;])", r"“\1” under Columns"),
    (r"another --study", "another study name"),
    (r"run: foil regrade \S+", "grade them again on the Responses page."),
    (r"To carry on: foil resume \S+", "Resume it to carry on."),
    (r"pass --judges none", "type “none” there"),
    (r", or import the ratings with --by COLUMN", ""),
    (r"\bpass (?=--)", "use "),
)


def in_site_words(text: str) -> str:
    for pattern, wording in _REWORDINGS:
        text = re.sub(pattern, wording, text)
    return re.sub(
        rf"(?<![\w-])--({'|'.join(_FIELDS)})\b(?: FILE)?",
        lambda flag: f"“{_FIELDS[flag[1]]}”",
        text,
    )
