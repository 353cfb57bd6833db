from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from generation.models import Study
from persona_site.management.base import FoilCommand, add_join, intake_for, named
from persona_site.management.flags import add_flags
from persona_site.operations import imports, sentences
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import (
    RatingsImport,
    ResponsesImport,
)


class Command(FoilCommand):
    def add_arguments(self, parser: CommandParser) -> None:
        kinds = parser.add_subparsers(dest="kind", required=True)
        responses = kinds.add_parser("responses", help="replies, or ready-made pairs")
        ratings = kinds.add_parser("ratings", help="people's ratings, or judges' verdicts")
        for each, request in ((responses, ResponsesImport), (ratings, RatingsImport)):
            each.add_argument(
                "file", metavar="FILE", type=Path, help="a file, or a folder of files"
            )
            each.add_argument(
                "--study", required=True, metavar="NAME", help="the study to import into"
            )
            add_flags(each, request)
        add_join(responses)
        whole = kinds.add_parser("study", help="a folder written by foil export or foil release")
        whole.add_argument("file", metavar="FOLDER", type=Path)
        whole.add_argument("--study", metavar="NAME", help="the name to give it, if not its own")

    def handle(self, kind: str, file: Path, study: str, **options: Any) -> None:
        if kind == "study":
            self.say(sentences.imported_study(imports.import_study(COMMAND_LINE, file, study)))
        elif kind == "ratings":
            rated = imports.import_ratings(
                COMMAND_LINE, named(study), file, RatingsImport.among(options)
            )
            self.tell(sentences.as_read(rated["read"]))
            self.say(sentences.imported_ratings(rated))
        else:
            done = imports.import_responses(
                COMMAND_LINE,
                study,
                file,
                ResponsesImport.among(options),
                intake=intake_for(options["join"]),
            )
            self.tell(sentences.as_read(done["read"]))
            waiting = f" To have its judges score them: foil resume {study}" * (
                done["state"] == Study.State.RUNNING
            )
            self.say(sentences.imported_responses(done) + waiting)
