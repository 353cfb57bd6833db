"""The command `foil regrade`."""

from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from generation.pipeline.regrading import readings_by
from persona_site.management.base import FoilCommand, add_name, load_study
from persona_site.management.flags import add_flags
from persona_site.operations import grading, sentences
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import RegradeOptions


class Command(FoilCommand):
    """Grades a study's replies again."""

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        add_name(parser)
        add_flags(parser, RegradeOptions)

    def handle(self, name: str, **options: Any) -> None:
        """Grade again, wait for any model to read the doubtful replies, and say what changed."""
        study = load_study(name)
        request = RegradeOptions.among(options)
        earlier_readings = readings_by(study, request.model or "")
        result = grading.regrade(COMMAND_LINE, study, request)
        self.say(sentences.regraded(result))
        if result["asked"]:
            self.follow(study)
        if request.model:
            new_readings = readings_by(study, request.model) - earlier_readings
            self.say(sentences.readings(request.model, new_readings, result["asked"]))
