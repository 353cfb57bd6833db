"""The command `foil release`."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from persona_site.management.base import FoilCommand, add_name, named
from persona_site.management.flags import add_flags
from persona_site.operations import exports
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import ReleaseOptions


class Command(FoilCommand):
    """Writes a study as a data set, ready to publish."""

    def add_arguments(self, parser: CommandParser) -> None:
        """Take the study, a new folder, and how the data set describes itself."""
        add_name(parser)
        parser.add_argument(
            "--out", type=Path, required=True, metavar="FOLDER", help="a new folder"
        )
        add_flags(parser, ReleaseOptions)

    def handle(self, name: str, out: Path, **options: Any) -> None:
        """Write the data set, and list its files."""
        study = named(name)
        for path in exports.export_release(COMMAND_LINE, study, out, ReleaseOptions.among(options)):
            self.say(f"Wrote {path}")
