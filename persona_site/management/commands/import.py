"""The command `foil import`."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from generation.models import Study
from persona_site.management.base import FoilCommand, add_join, intake_for, load_study
from persona_site.management.flags import add_flags
from persona_site.operations import imports, sentences
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import RatingsImport, ResponsesImport


class Command(FoilCommand):
    """Brings in replies, ratings, or a whole exported study."""

    def add_arguments(self, parser: CommandParser) -> None:
        """Add the subcommands `responses`, `ratings` and `study`, each with its arguments."""
        kinds = parser.add_subparsers(dest="kind", required=True)
        responses = kinds.add_parser("responses", help="replies, or ready-made pairs")
        ratings = kinds.add_parser("ratings", help="people's ratings, or judges' verdicts")
        for subcommand, request in ((responses, ResponsesImport), (ratings, RatingsImport)):
            subcommand.add_argument(
                "file", metavar="FILE", type=Path, help="a file, or a folder of files"
            )
            subcommand.add_argument(
                "--study", required=True, metavar="NAME", help="the study to import into"
            )
            add_flags(subcommand, request)
        add_join(responses)
        whole = kinds.add_parser("study", help="a folder written by foil export or foil release")
        whole.add_argument("file", metavar="FOLDER", type=Path)
        whole.add_argument("--study", metavar="NAME", help="the name to give it, if not its own")

    def handle(self, kind: str, file: Path, study: str, **options: Any) -> None:
        """Import the file, and say what was added."""
        if kind == "study":
            self.say(sentences.imported_study(imports.import_study(COMMAND_LINE, file, study)))
        elif kind == "ratings":
            self._import_ratings(file, study, options)
        else:
            self._import_responses(file, study, options)

    def _import_ratings(self, file: Path, name: str, options: dict[str, Any]) -> None:
        """Add a file's ratings and verdicts to a study, and say how they were read."""
        study = load_study(name)
        result = imports.import_ratings(COMMAND_LINE, study, file, RatingsImport.among(options))
        self.tell(sentences.as_read(result["read"]))
        self.say(sentences.imported_ratings(result))

    def _import_responses(self, file: Path, name: str, options: dict[str, Any]) -> None:
        """Add a file's replies to a study, new or not, and say how they were read."""
        request = ResponsesImport.among(options)
        intake = intake_for(options["join"])
        result = imports.import_responses(COMMAND_LINE, name, file, request, intake=intake)
        self.tell(sentences.as_read(result["read"]))
        summary = sentences.imported_responses(result)
        if result["state"] == Study.State.RUNNING:
            summary += f" To have its judges score them: foil resume {name}"
        self.say(summary)
