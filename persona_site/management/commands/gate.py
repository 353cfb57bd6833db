"""The command `foil gate`."""

import sys
from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from persona_core.advice import Option
from persona_core.errors import FoilError
from persona_reports.gate.showing import gate_text
from persona_site.management.base import FoilCommand, add_json, add_name, load_study
from persona_site.management.flags import add_flags
from persona_site.management.wording import COMMAND_WORDING
from persona_site.operations import results
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import GateOptions

# An error exits with 1 and a misuse with 2, so that neither can be taken for a verdict.
_EXIT_CODES = {"exceeded": 3, "undecided": 4}


class Command(FoilCommand):
    """Holds a study's gaps to a margin."""

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        add_name(parser)
        add_flags(parser, GateOptions)
        add_json(parser)

    def handle(self, name: str, **options: Any) -> None:
        """Print the verdict, and exit with its code."""
        if options["margin"] is None:
            raise FoilError("Give the largest gap that passes, as in ", Option("margin", "5"), ".")
        gate = results.gate_gaps(COMMAND_LINE, load_study(name), GateOptions.among(options))
        gate = COMMAND_WORDING.apply(gate)
        if options["json"]:
            self.say_json(gate)
        else:
            self.say(gate_text(gate))
        if gate["verdict"] != "within":
            sys.exit(_EXIT_CODES[gate["verdict"]])
