"""The command `foil pause`."""

from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from persona_site.management.base import FoilCommand, add_name, load_study
from persona_site.operations import stopping
from persona_site.operations.actors import COMMAND_LINE


class Command(FoilCommand):
    """Stops calling models for a study."""

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        add_name(parser)

    def handle(self, name: str, **options: Any) -> None:
        """Pause the study, or say that it is not running."""
        study = load_study(name)
        if stopping.pause_study(COMMAND_LINE, study):
            self.say(f"Paused. To carry on: foil resume {name}")
        else:
            self.say(f"'{name}' is already {study.state}.")
