"""What the benchmarks share: their targets, a clock, and the public data."""

import os
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

DATABASES = ("sqlite", "postgresql")


def reference_data():
    """Return the folder of public data sets, or exit if it has not been named."""
    folder = os.environ.get("FOIL_REFERENCE_DATA")
    if not folder:
        sys.exit("Set FOIL_REFERENCE_DATA to the folder of public data sets (docs/benchmarks.md).")
    return Path(folder)


def seconds_for(function, *arguments):
    """Call a function, and return how many seconds it took."""
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


@contextmanager
def foil_in_this_process():
    """Set Foil up in this process, with a throwaway database."""
    with tempfile.TemporaryDirectory() as home:
        os.environ["FOIL_HOME"] = home
        from foil._setup import start_django

        start_django()
        from persona_site.installation.upgrades import ensure_ready

        ensure_ready()
        yield


class Targets:
    """Prints each figure beside its target, and exits non-zero if any was missed."""

    def __init__(self):
        self.missed = 0

    def check(self, name, value, *, least=None, most=None):
        """Print a figure, and note whether it lies within its bounds."""
        is_met = True
        bounds = []
        if least is not None:
            is_met = value >= least
            bounds.append(f"at least {least:g}")
        if most is not None:
            is_met = is_met and value <= most
            bounds.append(f"at most {most:g}")

        if not is_met:
            self.missed += 1
        mark = "ok    " if is_met else "MISSED"
        print(f"{mark} {name}: {value:,.4g} (target: {' and '.join(bounds)})", flush=True)

    def finish(self):
        """Exit, with an error status if a target was missed."""
        sys.exit(1 if self.missed else 0)
