from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from persona_site.backups import restore
from persona_site.management.base import FoilCommand


class Command(FoilCommand):
    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="written by foil backup")

    def handle(self, file: Path, **options: Any) -> None:
        self.say(f"Restored {restore(file):,} rows. Everyone has to sign in again; passwords and links still work.")
