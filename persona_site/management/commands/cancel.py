"""The command `foil cancel`."""

from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from persona_site.management.base import FoilCommand, add_name, load_study
from persona_site.operations import stopping
from persona_site.operations.actors import COMMAND_LINE


class Command(FoilCommand):
    """Gives a study up, keeping what it has."""

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        add_name(parser)

    def handle(self, name: str, **options: Any) -> None:
        """Cancel the study, or say that it has ended already."""
        study = load_study(name)
        if stopping.cancel_study(COMMAND_LINE, study):
            self.say("Cancelled. Its replies and ratings are kept.")
        else:
            self.say(f"'{name}' is already {study.state}.")
