"""The command `foil release`."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from persona_site.management.base import FoilCommand, add_name, load_study
from persona_site.management.flags import add_flags
from persona_site.operations import exports
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import ReleaseOptions


class Command(FoilCommand):
    """Writes a study as a data set, ready to publish."""

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        add_name(parser)
        parser.add_argument(
            "--out", type=Path, required=True, metavar="FOLDER", help="a new folder"
        )
        add_flags(parser, ReleaseOptions)

    def handle(self, name: str, out: Path, **options: Any) -> None:
        """Write the data set, and list its files."""
        study = load_study(name)
        for path in exports.export_release(COMMAND_LINE, study, out, ReleaseOptions.among(options)):
            self.say(f"Wrote {path}")
