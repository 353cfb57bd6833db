"""How the API words the advice in a message: as the fields and routes of its requests."""

from persona_core.advice import Option, Wording

# The fields that are not named as their options are. The study's name is part of the address.
_FIELD_NAMES = {"column": "columns", "study": "name"}


def field_for(option_name: str) -> str:
    """Return the name under which the API takes an option."""
    return _FIELD_NAMES.get(option_name, option_name)


class ApiWording(Wording):
    """Words for someone who writes a client."""

    actions = {
        "resume": "To carry on: POST /api/studies/{study}/run/resume",
        "retry": "To try them again: POST /api/studies/{study}/run/retry",
        "regrade": (
            "To apply it, which calls no model and keeps the earlier grades: "
            "POST /api/studies/{study}/regrade"
        ),
    }

    def option(self, option: Option) -> str:
        """Name an option as a field of the request."""
        field = f"the field '{field_for(option.name)}'"
        return f"{field} set to '{option.example}'" if option.example else field


API_WORDING = ApiWording()
