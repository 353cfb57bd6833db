from typing import Any

from persona_site.management.base import named
from persona_site.management.commands import resume
from persona_site.operations import studies
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import (
    RunOptions,
)


class Command(resume.Command):
    def handle(self, name: str, **options: Any) -> None:
        study = named(name)
        count = studies.retry_failed_calls(COMMAND_LINE, study, RunOptions.among(options))
        self.tell(f"Trying {count:,} failed calls again.")
        self.follow(study)
        self.say(f"'{name}' is finished.")
