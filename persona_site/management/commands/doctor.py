from typing import Any

from django.core.management.base import CommandParser

from persona_core.errors import FoilError
from persona_site.management.base import FoilCommand
from persona_site.operations.doctor import examine


class Command(FoilCommand):
    needs_database = False

    def add_arguments(self, parser: CommandParser) -> None:
        about = "check this model's endpoint with one tiny call (repeatable; default: allowed models, and those in use)"
        parser.add_argument("--model", action="append", default=[], metavar="M", help=about)

    def handle(self, **options: Any) -> None:
        problems = 0
        for name, well, line in examine(options["model"]):
            self.say(f"{'ok     ' if well else 'PROBLEM'} {name}: {line}")
            problems += not well
        if problems:
            raise FoilError(f"{problems} of the checks failed. Each line above names its cure.")
