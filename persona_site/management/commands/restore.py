"""The command `foil restore`."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from persona_site.management.base import FoilCommand
from persona_site.operations import keeping
from persona_site.operations.actors import COMMAND_LINE


class Command(FoilCommand):
    """Loads a backup into an empty installation."""

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="written by foil backup")

    def handle(self, file: Path, **options: Any) -> None:
        """Restore the backup, and name the studies that it has paused."""
        restored = keeping.restore(COMMAND_LINE, file)
        self.say(
            f"Restored {restored.rows:,} rows. "
            "Everyone has to sign in again; passwords and links still work."
        )
        for name in restored.paused_studies:
            self.say(f"'{name}' was running, and is now paused. To carry on: foil resume {name}")
