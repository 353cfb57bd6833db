"""How the `foil` command words the advice in a message: as flags, and as commands to run."""

from persona_core.advice import Option, Wording


def flag_for(option_name: str) -> str:
    """Return the flag for a field of a request."""
    return "--" + option_name.replace("_", "-")


class CommandWording(Wording):
    """Words for someone at a terminal."""

    actions = {
        "resume": "To carry on: foil resume {study}",
        "retry": "To try them again: foil retry {study}",
        "regrade": (
            "To apply it, which calls no model and keeps the earlier grades, "
            "run: foil regrade {study}"
        ),
    }

    def option(self, option: Option) -> str:
        """Spell an option as its flag."""
        return f"{flag_for(option.name)} {option.value}".strip()


COMMAND_WORDING = CommandWording()
