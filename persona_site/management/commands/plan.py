"""The command `foil plan`."""

from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from persona_site.installation.upgrades import ensure_ready
from persona_site.management.base import FoilCommand, add_json, add_source
from persona_site.management.flags import add_flags
from persona_site.operations import sentences, studies
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import PlanOptions


class Command(FoilCommand):
    """Checks a study, and shows its prompts, cost and power. It calls no model."""

    needs_database = False

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        add_source(parser)
        add_flags(parser, PlanOptions)
        add_json(parser)

    def handle(self, study: str, **options: Any) -> None:
        """Print the plan."""
        if options["pilot"]:
            ensure_ready()
        plan = studies.plan_study(COMMAND_LINE, study, PlanOptions.among(options))
        if options["json"]:
            self.say_json(plan)
        else:
            self.say(sentences.plan(plan))
