"""How the Python library words the advice in a message: as keyword arguments and calls to make."""

from collections.abc import Iterator
from contextlib import contextmanager

from persona_core.advice import Option, Place, Wording
from persona_core.errors import FoilError

DATA_FRAME = "The data frame"


class PythonWording(Wording):
    """Words for someone in a notebook or a script."""

    actions = {
        "resume": 'To carry on: foil.study("{study}").resume()',
        "retry": 'To try them again: foil.study("{study}").retry()',
        "regrade": (
            "To apply it, which calls no model and keeps the earlier grades, "
            'run: foil.study("{study}").regrade()'
        ),
    }

    def option(self, option: Option) -> str:
        """Spell an option as a keyword argument."""
        if option.name == "column" and option.example:
            foils_name, _, files_name = option.example.partition("=")
            return f'column={{"{foils_name}": "{files_name}"}}'
        if option.example:
            return f'{option.name}="{option.example}"'
        return f"the argument '{option.name}'"

    def place(self, place: Place) -> str:
        """Say where something is. A data frame has rows, and no lines."""
        if place.file == DATA_FRAME:
            return f"{place.file}, row {place.line}"
        return super().place(place)


PYTHON_WORDING = PythonWording()


@contextmanager
def errors_in_python_words() -> Iterator[None]:
    """Word any FoilError that is raised inside for a Python program."""
    try:
        yield
    except FoilError as error:
        error.reword(PYTHON_WORDING)
        raise
