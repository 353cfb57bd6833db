"""The command `foil doctor`."""

from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from persona_core.advice import Advice
from persona_core.errors import FoilError
from persona_site.management.base import FoilCommand
from persona_site.operations.doctor import run_checks


class Command(FoilCommand):
    """Checks the installation."""

    needs_database = False

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        about = (
            "check this model's endpoint with one tiny call "
            "(repeatable; default: allowed models, and those in use)"
        )
        parser.add_argument("--model", action="append", default=[], metavar="M", help=about)

    def handle(self, **options: Any) -> None:
        """Print a line for each check, and fail if any found a problem."""
        problems = 0
        for check in run_checks(options["model"]):
            outcome = "ok" if check.is_ok else "PROBLEM"
            self.say(Advice(f"{outcome:<7} {check.part}: ", check.detail))
            if not check.is_ok:
                problems += 1
        if problems:
            raise FoilError(f"{problems} of the checks failed. Each line above names its cure.")
