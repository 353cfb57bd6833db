from typing import Any

from django.core.management.base import CommandParser

from persona_site.management.base import FoilCommand, add_name, named
from persona_site.operations import stopping
from persona_site.operations.actors import COMMAND_LINE


class Command(FoilCommand):
    def add_arguments(self, parser: CommandParser) -> None:
        add_name(parser)

    def handle(self, name: str, **options: Any) -> None:
        paused = stopping.pause_study(COMMAND_LINE, study := named(name))
        self.say(
            f"Paused. To carry on: foil resume {name}"
            if paused
            else f"'{name}' is already {study.state}."
        )
