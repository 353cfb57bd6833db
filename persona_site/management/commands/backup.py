from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from persona_site.backups import back_up
from persona_site.management.base import FoilCommand
from persona_site.models import Event


class Command(FoilCommand):
    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="a new file")

    def handle(self, file: Path, **options: Any) -> None:
        self.say(f"Saved {back_up(file):,} rows to {file}. It holds personal data: keep it private.")
        Event.log(None, "made a backup")
