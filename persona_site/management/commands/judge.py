"""The command `foil judge`."""

from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from generation.models import Study
from judges.checks.outcomes import results_in_words
from judges.checks.results import check_results
from judges.scoring.frames import every_criterion
from persona_site.management.base import FoilCommand, add_name, load_study
from persona_site.management.flags import add_flags
from persona_site.operations import judging, sentences
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import JudgeOptions


class Command(FoilCommand):
    """Lists, adds, revises, checks or retires a study's judges."""

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        add_name(parser)
        add_flags(parser, JudgeOptions)

    def handle(self, name: str, **options: Any) -> None:
        """Make the changes, wait for any new verdicts, and list the judges."""
        study = load_study(name)
        panel = judging.change_judges(COMMAND_LINE, study, JudgeOptions.among(options))
        if options["dry_run"]:
            self.say(sentences.judging(panel))
            return
        if panel["added"] or panel["checked"]:
            self.tell(sentences.judging(panel))
            self.follow(study)
        for judge in panel["judges"]:
            self.say(f"{judge['name']}: {judge['rubric']}, {judge['method']}")
        if panel["checked"]:
            self._say_check_results(study)
        if panel["judges"]:
            self.say(f"For how they fare: foil calibrate {name}")
        else:
            self.say("There are no judges. Add one with --judge M.")

    def _say_check_results(self, study: Study) -> None:
        """Print how each judge's self-checks have ended."""
        for rated in every_criterion(study):
            for judge in rated.judges:
                results = results_in_words(check_results(judge, rated.items))
                if results:
                    self.say(f"Self-checks of {judge.label}: {results}")
