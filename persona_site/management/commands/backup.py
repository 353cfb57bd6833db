"""The command `foil backup`."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from persona_site.installation.backups import verify
from persona_site.installation.upgrades import ensure_ready
from persona_site.management.base import FoilCommand
from persona_site.operations import keeping
from persona_site.operations.actors import COMMAND_LINE


class Command(FoilCommand):
    """Saves the whole installation to one file, or checks such a file."""

    needs_database = False

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="a new file")
        parser.add_argument(
            "--verify",
            action="store_true",
            help="check that FILE is a whole backup, and change nothing",
        )

    def handle(self, file: Path, **options: Any) -> None:
        """Write a backup, or with `--verify` read one through."""
        if options["verify"]:
            self.say(f"{file} is a whole backup of {verify(file):,} rows.")
            return
        ensure_ready()
        rows = keeping.back_up(COMMAND_LINE, file)
        self.say(f"Saved {rows:,} rows to {file}. It holds personal data: keep it private.")
