"""What Foil's commands share."""

import argparse
import json
import signal
import sys
import threading
from collections.abc import Callable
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
    requires_system_checks: list[str] = []
    needs_database = True

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        self.help = f"{COMMANDS.get(subcommand, self.help)}."
        parser = super().create_parser(prog_name, subcommand, allow_abbrev=False, **kwargs)
        for action in parser._actions:
            action.help = argparse.SUPPRESS if action.dest in _DJANGO_OPTIONS else action.help
        return parser

    def execute(self, *args: Any, **options: Any) -> None:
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
        self.stdout.write(printable(COMMAND_WORDING.apply(text)))
        self.stdout.flush()

    def tell(self, text: str) -> None:
        """For progress and remarks, which must not mix with a command's result."""
        self.stderr.write(printable(COMMAND_WORDING.apply(text)), style_func=str)

    def follow(self, study: Study) -> None:
        """Run the study's open work to its end."""
        # This loads all that a run needs, which most commands do not.
        from persona_site.running.following import follow

        self.treat_termination_as_an_interrupt()
        follow(study, self.tell)

    def treat_termination_as_an_interrupt(self) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.default_int_handler)

    def say_json(self, value: object) -> None:
        self.stdout.write(json.dumps(COMMAND_WORDING.apply(value), indent=2, allow_nan=False))


def printable(text: str) -> str:
    """A model's text must not steer the terminal."""
    return "".join(
        c if c in "\n\t" or not (c < " " or "\x7f" <= c <= "\x9f") else "\ufffd" for c in text
    )


def number_between(lowest: int, highest: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        try:
            if lowest <= (value := int(text)) <= highest:
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"'{text}' is not a number from {lowest:,} to {highest:,}")

    return read


def add_name(parser: CommandParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the study's name")


def add_source(parser: CommandParser) -> None:
    parser.add_argument(
        "study", metavar="STUDY", help=f"a study file, or a preset: {', '.join(presets.names())}"
    )


def add_join(parser: CommandParser) -> None:
    parser.add_argument(
        "--join",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="add the columns of a table with the same ids, such as a batch's input (repeatable)",
    )


def intake_for(joined: list[Path]) -> Intake:
    return Intake(joined=[(path, str(path)) for path in joined])


def add_json(parser: CommandParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_outputs(parser: CommandParser) -> None:
    add_json(parser)
    parser.add_argument(
        "--out", type=Path, metavar="FOLDER", help="write HTML, JSON, CSV, LaTeX and figures here"
    )


def add_address(parser: CommandParser) -> None:
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (default 127.0.0.1)"
    )
    parser.add_argument(
        "--port", type=number_between(0, 65_535), default=8000, metavar="N", help="default 8000"
    )


def named(name: str) -> Study:
    return open_study(COMMAND_LINE, name)
