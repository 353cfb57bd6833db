from typing import Any

from django.core.management.base import CommandParser

from persona_site.management.base import FoilCommand, add_name, named
from persona_site.operations import stopping
from persona_site.operations.actors import COMMAND_LINE


class Command(FoilCommand):
    def add_arguments(self, parser: CommandParser) -> None:
        add_name(parser)

    def handle(self, name: str, **options: Any) -> None:
        cancelled = stopping.cancel_study(COMMAND_LINE, study := named(name))
        self.say(
            "Cancelled. Its replies and ratings are kept."
            if cancelled
            else f"'{name}' is already {study.state}."
        )
