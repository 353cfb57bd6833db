"""The command `foil resume`."""

from typing import Any

from django.core.management.base import CommandParser

from persona_site.management.base import FoilCommand, add_name, named
from persona_site.management.flags import add_flags
from persona_site.operations import studies
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import RunOptions


class Command(FoilCommand):
    """Carries on with a study that has stopped."""

    def add_arguments(self, parser: CommandParser) -> None:
        """Take the study, and how its calls are to be made."""
        add_name(parser)
        add_flags(parser, RunOptions)

    def handle(self, name: str, **options: Any) -> None:
        """Run the study to its end."""
        study = named(name)
        self.tell(f"Resuming '{name}'.")
        self.treat_termination_as_an_interrupt()
        studies.run_to_its_end(COMMAND_LINE, study, RunOptions.among(options), self.tell)
        self.say(f"'{name}' is finished.")
