from typing import Any

from django.contrib.auth.management.commands import changepassword

from persona_site.installation.upgrades import ensure_ready, with_clear_errors
from persona_site.models import Event


class Command(changepassword.Command):
    help = "Set an account's password, lift its lock, and end its sessions, API tokens and links."
    requires_migrations_checks = False

    def handle(self, *args: Any, **options: Any) -> str | None:
        with with_clear_errors():
            ensure_ready()
            outcome = super().handle(*args, **options)
            Event.log(None, "set a new password for", options["username"] or "")
        return outcome
