"""The command `foil demo`."""

from importlib.util import find_spec
from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from persona_core.errors import FoilError
from persona_site.accounts import links
from persona_site.management.base import FoilCommand, add_address
from persona_site.models import AccountLink
from persona_site.operations import studies
from persona_site.server import start as server


class Command(FoilCommand):
    """Runs a small study on local models, and serves the site to watch it on."""

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        add_address(parser)

    def handle(self, host: str, port: int, **options: Any) -> None:
        """Start the demo's study, and serve the site until it is stopped."""
        if not find_spec("transformers"):
            raise FoilError(
                "The demo runs local models. In Foil's checkout, run: pip install '.[local]'"
            )
        listener = server.listen(host, port)
        study = studies.start_demo()

        def announce() -> None:
            """Print the link that signs in, once the site answers."""
            link = links.make_link(AccountLink.Purpose.SIGN_IN, user=study.owner)
            self.say(f"\nOpen this link to sign in and watch the study run:\n\n  {link}\n")
            self.say("The first run downloads two small models (about 1 GB). Nothing is spent.")
            self.say(study.design.description)
            self.say("Ctrl-C stops the site.")

        server.serve(listener, processes=1, when_ready=announce)
