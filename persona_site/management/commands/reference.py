"""The command `foil reference`."""

from typing import Any

from persona_site.management.base import FoilCommand
from persona_site.management.reference import reference_page


class Command(FoilCommand):
    """Generates the reference page of the manual."""

    help = "Print docs/reference.md"
    needs_database = False

    def handle(self, **options: Any) -> None:
        """Print the page as Markdown."""
        self.stdout.write(reference_page(), ending="")
