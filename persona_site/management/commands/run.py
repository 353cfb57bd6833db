"""The command `foil run`."""

from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from persona_reports.sections.analyses.texts import prepare_texts
from persona_site.management.base import FoilCommand, add_source
from persona_site.management.flags import add_flags
from persona_site.operations import sentences, studies
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import StartOptions


class Command(FoilCommand):
    """Generates, grades and judges a study."""

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        add_source(parser)
        add_flags(parser, StartOptions)

    def handle(self, study: str, **options: Any) -> None:
        """Store the study, run it to its end, and say what to do next."""
        started = studies.start_study(COMMAND_LINE, study, StartOptions.among(options))
        if started.read:
            self.tell(sentences.as_read(started.read))
        for note in started.notes:
            self.tell(note)
        self.follow(started.study)
        # This works out any embeddings that the report will need, which the site cannot do.
        prepare_texts(started.study, self.tell)
        name = started.study.name
        self.say(
            f"'{name}' is finished. Next: foil report {name}, or foil serve to rate its items."
        )
