"""The command `foil grade`."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from persona_site.management.base import FoilCommand, add_join, intake_for
from persona_site.management.flags import add_flags
from persona_site.operations import files, sentences
from persona_site.operations.requests import GradeOptions

_MAX_BYTES_IN_MEMORY = 16 * 2**20


class Command(FoilCommand):
    """Grades a file of replies, and stores nothing."""

    needs_database = False

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "file", metavar="FILE", type=Path, help="a table with question, answer and response"
        )
        add_flags(parser, GradeOptions)
        add_join(parser)
        parser.add_argument(
            "--json", action="store_true", help="changes nothing: each line is always JSON"
        )

    def handle(self, file: Path, **options: Any) -> None:
        """Print each row's grade as a line of JSON."""
        intake = intake_for(options["join"])
        # Printed only once the whole file has been read, so that a bad row cannot shift the later
        # lines.
        with tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY, "w+", encoding="utf-8") as lines:
            for _, grade in files.grade_file(file, GradeOptions.among(options), intake=intake):
                lines.write(json.dumps(grade) + "\n")
            self.tell(sentences.as_read(intake.read))
            lines.seek(0)
            shutil.copyfileobj(lines, self.stdout._out)
