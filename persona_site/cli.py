"""The `foil` command. Each subcommand is a Django management command."""

import gc
import importlib.util
import os
import sys
from pathlib import Path

COMMANDS = {
    "demo": "Run a small study on a local model, and open the site",
    "init": "Copy a preset out to be edited",
    "plan": "Check a study, and show its prompts and cost",
    "run": "Generate, grade and judge until done; again to resume",
    "status": "Progress, failures and usage",
    "pause": "Stop calling models for a study",
    "resume": "Carry on with a paused study",
    "cancel": "Give a study up, keeping what it has",
    "retry": "Try a study's failed calls again",
    "import": "Bring in responses, ratings or an exported study",
    "grade": "Grade a file of responses, storing nothing",
    "regrade": "Grade a study again, or have a model read what the rules could not",
    "judge": "Add a judge to a study, or run its self-checks",
    "campaign": "Open a rating campaign, or enlarge one",
    "calibrate": "Compare judges with people",
    "report": "The bias report",
    "gate": "Hold every gap to a margin: exit 0 if within, 3 if exceeded, 4 if undecided",
    "export": "A study's rows as CSV, JSON Lines or Parquet",
    "release": "A study as a data set, ready to publish",
    "backup": "Save the whole installation to one file, or check such a file",
    "restore": "Load a backup into an empty installation",
    "doctor": "Check the database, broker, workers, GPU and endpoints",
    "serve": "Run the site",
    "worker": "Run a Celery worker",
}
# What a shell reports for a program that SIGINT or SIGPIPE has ended.
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141
_PACKAGES = ("generation", "annotation", "judges")
_LINE_IN_OUR_PACKAGES = 'DISTRIBUTION = "persona-foil"'


def main() -> None:
    """Run the subcommand that the arguments name."""
    try:
        _run(sys.argv[1:])
    except KeyboardInterrupt:
        print("Interrupted before anything was done.", file=sys.stderr)
        sys.exit(_EXIT_INTERRUPTED)


def _run(arguments: list[str]) -> None:
    """Print the help or the version, which need no Django, or else hand over to Django."""
    if not arguments or arguments in (["-h"], ["--help"], ["help"]):
        print("Foil measures what a persona does to a language model.\n")
        for name, summary in COMMANDS.items():
            print(f"  {name:<10} {summary}")
        print("\nMore: foil COMMAND --help")
        return
    if arguments == ["--version"]:
        # It is slow to load.
        from importlib.metadata import version

        print(version("persona-foil"))
        return
    check_packages()
    # Imports and tables make millions of objects and hardly a cycle. Collecting garbage at the
    # usual pace would cost a fifth of the time.
    gc.set_threshold(50_000, 10, 10)
    os.environ["DJANGO_SETTINGS_MODULE"] = "persona_site.settings"
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    from django.core.management import execute_from_command_line

    from persona_core.errors import FoilError

    try:
        execute_from_command_line(["foil", *arguments])
    except FoilError as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:
        # Whoever read the output, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_EXIT_BROKEN_PIPE)
    finally:
        # Python would otherwise search every loaded module for cycles before it ends.
        gc.freeze()


def check_packages() -> None:
    """Exit if another distribution has taken the place of one of Foil's packages.

    Their names are generic, and an unrelated distribution ships a package called `judges`.
    """
    for name in _PACKAGES:
        spec = importlib.util.find_spec(name)
        found = spec.origin if spec else None
        expected = Path(__file__).resolve().parent.parent / name / "__init__.py"
        is_in_place = found and Path(found).resolve() == expected
        # The other distribution may have overwritten the file, so its text is checked too.
        if not is_in_place or _LINE_IN_OUR_PACKAGES not in expected.read_text():
            sys.exit(
                f"Error: the package '{name}' here is not Foil's ({found}). "
                "Install Foil in a virtual environment of its own."
            )
