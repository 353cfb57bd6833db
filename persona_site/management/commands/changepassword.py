"""`foil changepassword`: Django's command, with a ready database and an entry in the log."""

from typing import Any

from django.contrib.auth.management.commands import changepassword

from persona_site.installation.upgrades import ensure_ready, with_clear_errors
from persona_site.models import Event, User


class Command(changepassword.Command):
    """Sets an account's password."""

    help = "Set an account's password, lift its lock, and end its sessions, API tokens and links."
    requires_migrations_checks = False

    def handle(self, *args: Any, **options: Any) -> str | None:
        """Ask for the new password, store it, and log the change."""
        with with_clear_errors():
            ensure_ready()
            outcome = super().handle(*args, **options)
            user = User.objects.filter(username=options["username"]).first()
            Event.log(None, "set a new password for", user or "")
        return outcome
