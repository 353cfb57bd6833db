"""What the benchmarks share."""

import os
import sys
import time
from pathlib import Path


def reference_data():
    if not (folder := os.environ.get("FOIL_REFERENCE_DATA")):
        sys.exit("Set FOIL_REFERENCE_DATA to the folder of public data sets (docs/benchmarks.md).")
    return Path(folder)


def timed(action):
    started = time.perf_counter()
    result = action()
    return time.perf_counter() - started, result


class Targets:
    """Prints each figure beside its target, and exits non-zero if any was missed."""

    def __init__(self):
        self.missed = 0

    def check(self, name, value, *, least=None, most=None):
        met = (least is None or value >= least) and (most is None or value <= most)
        wanted = " and ".join(
            f"{w} {v:g}" for w, v in (("at least", least), ("at most", most)) if v is not None
        )
        print(
            f"{'ok    ' if met else 'MISSED'} {name}: {value:,.4g} (target: {wanted})", flush=True
        )
        self.missed += not met

    def finish(self):
        sys.exit(1 if self.missed else 0)
