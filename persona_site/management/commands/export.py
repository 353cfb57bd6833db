"""The command `foil export`."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from persona_site.management.base import FoilCommand, add_name, load_study
from persona_site.management.flags import add_flags
from persona_site.operations import exports
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import ExportOptions


class Command(FoilCommand):
    """Writes a study's tables into a folder."""

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        add_name(parser)
        parser.add_argument(
            "--out", type=Path, required=True, metavar="FOLDER", help="gets one file per table"
        )
        add_flags(parser, ExportOptions)

    def handle(self, name: str, out: Path, **options: Any) -> None:
        """Write the tables, and list their files."""
        study = load_study(name)
        for path in exports.export_study(COMMAND_LINE, study, out, ExportOptions.among(options)):
            self.say(f"Wrote {path}")
