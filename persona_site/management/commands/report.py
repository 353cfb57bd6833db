"""The command `foil report`."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from persona_core.strict_json import as_json
from persona_reports.render.files import write_report
from persona_reports.render.text import report_text
from persona_site.management.base import FoilCommand, add_name, add_outputs, load_study
from persona_site.management.flags import add_flags
from persona_site.management.wording import COMMAND_WORDING
from persona_site.operations import results
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import ReportOptions


class Command(FoilCommand):
    """Makes a study's bias report."""

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        add_name(parser)
        add_flags(parser, ReportOptions)
        add_outputs(parser)

    def handle(self, name: str, out: Path | None, **options: Any) -> None:
        """Print the report, and write its files if asked to."""
        study = load_study(name)
        report = results.export_report(COMMAND_LINE, study, ReportOptions.among(options), self.tell)
        report = COMMAND_WORDING.apply(report)
        if out:
            written = write_report(report, out)
            self.tell(f"Wrote {len(written)} files. Start with {written[0]}")
        if options["json"]:
            self.say_json(as_json(report))
        else:
            self.say(report_text(report))
