"""What Foil's commands share."""

import argparse
import json
import re
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from generation.models import Study
from persona_core.errors import FoilError
from persona_core.tables.intake import Intake
from persona_site import presets
from persona_site.cli import COMMANDS
from persona_site.installation.upgrades import ensure_ready, with_clear_errors
from persona_site.management.wording import COMMAND_WORDING
from persona_site.operations.actors import COMMAND_LINE, open_study

# All but the tab and the line feed.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_DJANGO_OPTIONS = (
    "version",
    "verbosity",
    "settings",
    "pythonpath",
    "traceback",
    "no_color",
    "force_color",
)


class FoilCommand(BaseCommand):
    """A subcommand. It makes the database ready first, and words its errors for a terminal."""

    requires_system_checks: list[str] = []
    needs_database = True

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        """Make a parser whose help has the command's summary, and none of Django's options."""
        self.help = f"{COMMANDS.get(subcommand, self.help)}."
        parser = super().create_parser(prog_name, subcommand, allow_abbrev=False, **kwargs)
        for action in parser._actions:
            if action.dest in _DJANGO_OPTIONS:
                action.help = argparse.SUPPRESS
        return parser

    def execute(self, *args: Any, **options: Any) -> None:
        """Run the command, and turn an error or an interrupt into a plain message."""
        try:
            with with_clear_errors():
                if self.needs_database:
                    ensure_ready()
                super().execute(*args, **options)
        except FoilError as error:
            error.reword(COMMAND_WORDING)
            raise
        except KeyboardInterrupt:
            self.tell("Interrupted. Nothing that was stored is lost.")
            sys.exit(130)

    def say(self, text: str = "") -> None:
        """Print part of the command's result, on standard output."""
        self.stdout.write(printable(COMMAND_WORDING.apply(text)))
        self.stdout.flush()

    def tell(self, text: str) -> None:
        """Print progress or a remark on standard error, where it does not mix with the result."""
        self.stderr.write(printable(COMMAND_WORDING.apply(text)), style_func=str)

    def follow(self, study: Study) -> None:
        """Run the study's open work to its end."""
        # This loads all that a run needs, which most commands do not.
        from persona_site.running.following import follow

        self.treat_termination_as_an_interrupt()
        follow(study, self.tell)

    def treat_termination_as_an_interrupt(self) -> None:
        """Have SIGTERM stop a run as Ctrl-C does, so that the replies on their way are stored."""
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.default_int_handler)

    def say_json(self, value: object) -> None:
        """Print the command's result as JSON."""
        self.stdout.write(json.dumps(COMMAND_WORDING.apply(value), indent=2, allow_nan=False))


def printable(text: str) -> str:
    """Replace a text's control characters, so that a model's reply cannot steer the terminal."""
    return _CONTROL_CHARACTER.sub("\ufffd", text)


def number_between(minimum: int, maximum: int) -> Callable[[str], int]:
    """Return an argument's type that accepts only the whole numbers in this range."""

    def read(text: str) -> int:
        """Return the number, or refuse the text."""
        with suppress(ValueError):
            number = int(text)
            if minimum <= number <= maximum:
                return number
        raise argparse.ArgumentTypeError(
            f"'{text}' is not a number from {minimum:,} to {maximum:,}"
        )

    return read


def add_name(parser: CommandParser) -> None:
    """Add the argument that names a stored study."""
    parser.add_argument("name", metavar="NAME", help="the study's name")


def add_source(parser: CommandParser) -> None:
    """Add the argument that names a study file or a preset."""
    parser.add_argument(
        "study", metavar="STUDY", help=f"a study file, or a preset: {', '.join(presets.names())}"
    )


def add_join(parser: CommandParser) -> None:
    """Add `--join`, which names more tables to read beside the main one."""
    parser.add_argument(
        "--join",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="add the columns of a table with the same ids, such as a batch's input (repeatable)",
    )


def intake_for(joined: list[Path]) -> Intake:
    """Return the settings for reading a table, with these tables joined to it."""
    return Intake(joined=[(path, str(path)) for path in joined])


def add_json(parser: CommandParser) -> None:
    """Add `--json`."""
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_outputs(parser: CommandParser) -> None:
    """Add `--json`, and `--out` for a folder of files."""
    add_json(parser)
    parser.add_argument(
        "--out", type=Path, metavar="FOLDER", help="write HTML, JSON, CSV, LaTeX and figures here"
    )


def add_address(parser: CommandParser) -> None:
    """Add `--host` and `--port`."""
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (default 127.0.0.1)"
    )
    parser.add_argument(
        "--port", type=number_between(0, 65_535), default=8000, metavar="N", help="default 8000"
    )


def load_study(name: str) -> Study:
    """Return the stored study of this name."""
    return open_study(COMMAND_LINE, name)
