"""The command `foil status`."""

from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from persona_core.advice import joined
from persona_site.management.base import FoilCommand, add_json, load_study
from persona_site.operations import sentences
from persona_site.operations.actors import COMMAND_LINE
from persona_site.running.progress import status_of


class Command(FoilCommand):
    """Shows progress, failures and usage."""

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "name", metavar="NAME", nargs="?", help="the study's name; without it, all are listed"
        )
        add_json(parser)

    def handle(self, name: str | None, **options: Any) -> None:
        """Print the status of the study, or of every study."""
        studies = [load_study(name)] if name else list(COMMAND_LINE.studies.order_by("name"))
        statuses = [status_of(study) for study in studies]
        if options["json"]:
            self.say_json(statuses[0] if name else statuses)
        elif statuses:
            self.say(joined(map(sentences.status, statuses), "\n\n"))
        else:
            self.say("There are no studies yet.")
