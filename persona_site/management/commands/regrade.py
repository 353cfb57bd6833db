from typing import Any

from django.core.management.base import CommandParser

from generation.pipeline.regrading import readings_by
from persona_site.management.base import FoilCommand, add_name, named
from persona_site.management.flags import add_flags
from persona_site.operations import grading, sentences
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import (
    RegradeOptions,
)


class Command(FoilCommand):
    def add_arguments(self, parser: CommandParser) -> None:
        add_name(parser)
        add_flags(parser, RegradeOptions)

    def handle(self, name: str, **options: Any) -> None:
        study, request = named(name), RegradeOptions.among(options)
        earlier = readings_by(study, request.model or "")
        done = grading.regrade(COMMAND_LINE, study, request)
        self.say(sentences.regraded(done))
        if done["asked"]:
            self.follow(study)
        if request.model:
            self.say(
                sentences.readings(
                    request.model, readings_by(study, request.model) - earlier, done["asked"]
                )
            )
