from generation.models import Study
from persona_site.management.commands import resume
from persona_site.running.advance import retry


class Command(resume.Command):
    def prepare(self, study: Study) -> None:
        self.tell(f"Trying {retry(study):,} failed calls again.")
