from typing import Any

from django.core.management.base import CommandParser

from persona_site.management.base import FoilCommand, add_name, named
from persona_site.management.flags import add_flags
from persona_site.operations import judging, sentences
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import (
    JudgeOptions,
)


class Command(FoilCommand):
    def add_arguments(self, parser: CommandParser) -> None:
        add_name(parser)
        add_flags(parser, JudgeOptions)

    def handle(self, name: str, **options: Any) -> None:
        panel = judging.change_judges(
            COMMAND_LINE, study := named(name), JudgeOptions.among(options)
        )
        if panel["added"] or panel["checked"]:
            self.tell(sentences.judging(panel))
            self.follow(study)
        for judge in panel["judges"]:
            self.say("{name}: {rubric}, {method}".format(**judge))
        none = "There are no judges. Add one with --judge M."
        self.say(f"For how they fare: foil calibrate {name}" if panel["judges"] else none)
