"""The command `foil serve`."""

from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser
from typing_extensions import override

from persona_site.accounts import links
from persona_site.management.base import FoilCommand, add_address, number_between
from persona_site.server import start as server


class Command(FoilCommand):
    """Runs the site."""

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        add_address(parser)
        parser.add_argument(
            "--processes", type=number_between(1, 64), default=4, metavar="N", help="web processes"
        )

    def handle(self, host: str, port: int, processes: int, **options: Any) -> None:
        """Serve the site until it is stopped."""
        server.serve(server.listen(host, port), processes, self._announce)

    def _announce(self) -> None:
        """Print the site's address, and a link that makes the first admin if there is none."""
        link = links.first_admin_link()
        if link:
            self.say(f"There is no admin yet. This link creates one, once: {link}")
        self.say(f"Foil is at {settings.FOIL_URL} (Ctrl-C stops it)")
