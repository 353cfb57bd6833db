"""The command `foil init`."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from persona_site import presets
from persona_site.management.base import FoilCommand


class Command(FoilCommand):
    """Copies a preset out, to be edited."""

    needs_database = False

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "preset", metavar="PRESET", help=f"one of: {', '.join(presets.names())}"
        )
        parser.add_argument("folder", metavar="FOLDER", type=Path, help="where to put the copy")

    def handle(self, preset: str, folder: Path, **options: Any) -> None:
        """Copy the preset's files, and say what to do next."""
        for file in presets.copy_out(preset, folder):
            self.say(f"Wrote {file}")
        self.say(f"Edit it, then: foil plan {folder / presets.STUDY_FILE}")
