"""The command `foil resume`."""

from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from persona_site.management.base import FoilCommand, add_name, load_study
from persona_site.management.flags import add_flags
from persona_site.operations import studies
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import RunOptions


class Command(FoilCommand):
    """Carries on with a study that has stopped."""

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        add_name(parser)
        add_flags(parser, RunOptions)

    def handle(self, name: str, **options: Any) -> None:
        """Run the study to its end."""
        study = load_study(name)
        self.tell(f"Resuming '{name}'.")
        self.treat_termination_as_an_interrupt()
        studies.run_to_its_end(COMMAND_LINE, study, RunOptions.among(options), self.tell)
        self.say(f"'{name}' is finished.")
