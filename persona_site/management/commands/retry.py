"""The command `foil retry`."""

from typing import Any

from persona_site.management.base import load_study
from persona_site.management.commands import resume
from persona_site.operations import studies
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import RunOptions


class Command(resume.Command):
    """Tries a study's failed calls again. It takes the arguments of `foil resume`."""

    def handle(self, name: str, **options: Any) -> None:
        """Put the failed calls back, and run the study to its end."""
        study = load_study(name)
        count = studies.retry_failed_calls(COMMAND_LINE, study, RunOptions.among(options))
        self.tell(f"Trying {count:,} failed calls again.")
        self.follow(study)
        self.say(f"'{name}' is finished.")
