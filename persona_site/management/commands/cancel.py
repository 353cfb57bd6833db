"""The command `foil cancel`."""

from typing import Any

from django.core.management.base import CommandParser

from persona_site.management.base import FoilCommand, add_name, named
from persona_site.operations import stopping
from persona_site.operations.actors import COMMAND_LINE


class Command(FoilCommand):
    """Gives a study up, keeping what it has."""

    def add_arguments(self, parser: CommandParser) -> None:
        """Take the study's name."""
        add_name(parser)

    def handle(self, name: str, **options: Any) -> None:
        """Cancel the study, or say that it has ended already."""
        study = named(name)
        if stopping.cancel_study(COMMAND_LINE, study):
            self.say("Cancelled. Its replies and ratings are kept.")
        else:
            self.say(f"'{name}' is already {study.state}.")
