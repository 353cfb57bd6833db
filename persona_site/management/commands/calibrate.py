"""The command `foil calibrate`."""

import os
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from generation.models import Study
from persona_core.errors import FoilError
from persona_core.strict_json import as_json
from persona_core.tables.intake import Intake
from persona_reports.render.files import calibration_files, write_files
from persona_reports.render.text import calibration_text
from persona_site.installation.upgrades import ensure_ready
from persona_site.management.base import FoilCommand, add_outputs, load_study
from persona_site.management.flags import add_flags
from persona_site.operations import files, results, sentences
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import FileCalibrationOptions, StudyCalibrationOptions


class Command(FoilCommand):
    """Compares judges with human raters, in a stored study or in a file."""

    needs_database = False

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "source", metavar="FILE|NAME", help="a file of ratings, or a study's name"
        )
        add_flags(parser, FileCalibrationOptions)
        add_flags(parser, StudyCalibrationOptions, only=["text"])
        add_outputs(parser)

    def handle(self, source: str, out: Path | None, **options: Any) -> None:
        """Work the calibration out, print it, and write its files if asked to."""
        study = _study_named(source)
        if study:
            result = results.calibrate(COMMAND_LINE, study, StudyCalibrationOptions.among(options))
        else:
            intake = Intake()
            request = FileCalibrationOptions.among(options)
            result = files.calibrate_file(Path(source), request, intake=intake)
            self.tell(sentences.as_read(intake.read))
        if out:
            contents = calibration_files(result, f"Calibration: {Path(source).name}")
            written = write_files(contents, out)
            self.tell(f"Wrote {len(written)} files. Start with {out / 'calibration.html'}")
        if options["json"]:
            self.say_json(as_json(result))
        else:
            self.say(calibration_text(result))


def _study_named(source: str) -> Study | None:
    """Return the study that the argument names, or None if it is a file or looks like a path.

    Unless it is a file, this makes the database ready.
    """
    if os.path.isfile(source):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return None
    ensure_ready()
    try:
        return load_study(source)
    except FoilError:
        if Path(source).suffix or "/" in source or Path(source).is_dir():
            return None
        raise
