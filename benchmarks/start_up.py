"""The time that a light command and `import foil` take, beside that of the libraries alone."""

import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.common import Targets, seconds_for
from tests.support import planted
from tests.support.installation import Installation
from tests.support.scripted_server import ScriptedServer

ROUNDS = 7
# Both packages load their parts on first use, so this is what a program that uses them imports.
LIBRARIES = "import django.db.models; from pydantic import BaseModel"
BARE_PACKAGES = "import django, pydantic"
COMMANDS = ["status sums", "status", "pause sums", "cancel sums", "status --help"]


def fastest_runs(foil, programs):
    """Run each program in turn, several times over, and return its shortest time in seconds."""
    times = {name: [] for name in programs}
    run = partial(subprocess.run, env=foil.env, check=True, stdout=subprocess.DEVNULL)
    for _ in range(ROUNDS):
        for name, arguments in programs.items():
            times[name].append(seconds_for(run, [sys.executable, *arguments]))
    return {name: min(seconds) for name, seconds in times.items()}


def seconds_to_import(module):
    """Return the shortest time that importing a module takes, without Python's start."""
    code = (
        "import time; began = time.perf_counter(); "
        f"import {module}; print(time.perf_counter() - began)"
    )
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3))


def main():
    """Time the commands on an installation that holds a finished study."""
    programs = {code: ["-c", code] for code in (LIBRARIES, BARE_PACKAGES)}
    for command in COMMANDS:
        programs[command] = ["-m", "persona_site", *command.split()]
    with tempfile.TemporaryDirectory() as folder, closing(ScriptedServer(planted.script)) as server:
        foil = Installation(Path(folder))
        foil.use(server)
        foil.run("run", planted.write_study(foil.folder))
        seconds = fastest_runs(foil, programs)

    targets = Targets()
    for name in programs:
        print(f"{name}: {seconds[name]:.3f} s")
    for command in COMMANDS:
        ratio = seconds[command] / seconds[LIBRARIES]
        targets.check(f"foil {command}, over importing Django and pydantic", ratio, most=3)
    print(f"import pandas: {seconds_to_import('pandas'):.3f} s")
    targets.check("seconds to import foil", seconds_to_import("foil"), most=0.3)
    targets.finish()


if __name__ == "__main__":
    main()
