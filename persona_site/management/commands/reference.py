from typing import Any

from persona_site.management.base import FoilCommand
from persona_site.management.reference import reference_page


class Command(FoilCommand):
    help = "Print docs/reference.md"
    needs_database = False

    def handle(self, **options: Any) -> None:
        self.stdout.write(reference_page(), ending="")
