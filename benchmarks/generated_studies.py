"""False findings, false denials, power and the width of intervals, over generated studies.

Each study is drawn from its seed (see `tests/support/generated`), imported into SQLite and reported
on by Foil's own code. To look into one: python -m benchmarks.generated_studies --show SEED
"""

import argparse
import gc
import itertools
import json
import math
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.common import Targets, foil_in_this_process
from tests.support.generated import scoring
from tests.support.generated.oracle import FIXED_SHIFTS
from tests.support.generated.plans import DIMENSIONS, MAX_ROWS, Plan, draw_plan
from tests.support.generated.studies import generate
from tests.support.generated.truth import true_gap

# A rate among fewer studies than this is printed, but is too uncertain to check.
FEWEST_TO_CHECK = 30
# The same for the width of intervals, whose figure is then off by a tenth or more.
FEWEST_INTERVALS_TO_CHECK = 50

LADDER_MEASURES = tuple(FIXED_SHIFTS)
# Each ladder's rungs, as prompts and repeats.
LADDERS = {
    "prompts": [(prompts, 4) for prompts in (3, 6, 9, 10, 12, 20, 40)],
    "repeats": [(6, repeats) for repeats in (1, 2, 4, 8, 16)],
}
LADDER_GROUPS = 5
# The ladders compare 124 pairs of rungs, so chance alone seldom brings a fall of this size.
LARGEST_FALL_IN_STANDARD_ERRORS = 3


class Crash(NamedTuple):
    """A study that raised an error."""

    plan: Plan
    error: str


class Worker:
    """Foil in this process, with a database that is emptied before each study."""

    current = None

    def __init__(self, parent_folder):
        # As in the `foil` command, since looking for garbage takes a fifth of the time.
        gc.set_threshold(50_000, 10, 10)
        # Whatever a worker leaves behind goes when its parent removes this folder.
        tempfile.tempdir = parent_folder
        self._folder = Path(tempfile.mkdtemp())
        self._installation = ExitStack()
        self._installation.enter_context(foil_in_this_process())
        from django.db import connection

        connection.ensure_connection()
        self._connection = connection
        self._empty_database = connection.Database.connect(":memory:")
        connection.connection.backup(self._empty_database)

    def reports_on(self, study):
        """Empty the database, run a study, and return its report at each look."""
        from tests.support.generated.running import reports_on

        self._connection.ensure_connection()
        self._connection.connection.execute("PRAGMA synchronous=OFF")
        self._empty_database.backup(self._connection.connection)
        return reports_on(study, self._folder)


def start_worker(parent_folder):
    """Set this process up to run studies."""
    Worker.current = Worker(parent_folder)


def run_plan(plan):
    """Generate, run and score one study. An error is returned, so that the others go on."""
    try:
        study = generate(plan)
        return scoring.score(study, Worker.current.reports_on(study))
    except Exception:
        return Crash(plan, traceback.format_exc())


def run_plans(plans, pool):
    """Run some studies, in a pool of processes if there is one. Return results and crashes."""
    started = time.perf_counter()
    outcomes = list(pool.map(run_plan, plans, chunksize=5) if pool else map(run_plan, plans))
    seconds = time.perf_counter() - started
    print(f"\n{len(plans):,} studies took {seconds:.0f} s, or {seconds / len(plans):.2f} s each.")
    results = [outcome for outcome in outcomes if not isinstance(outcome, Crash)]
    crashes = [outcome for outcome in outcomes if isinstance(outcome, Crash)]
    for crash in crashes[:10]:
        print(f"Seed {crash.plan.seed} raised {crash.error.splitlines()[-1]}")
    return results, crashes


def choose_plans(first_seed, count, wanted_slices):
    """Return the plans of the first seeds that lie in all of some slices."""
    plans = []
    for seed in range(first_seed, first_seed + 1000 * count):
        plan = draw_plan(seed)
        slices = {f"{dimension}={value}" for dimension, value in plan.slices().items()}
        if slices >= set(wanted_slices):
            plans.append(plan)
        if len(plans) == count:
            return plans
    sys.exit(f"Too few studies have {' and '.join(wanted_slices)}.")


def print_caps(plans):
    """Say how often the cap on rows bent a dimension."""
    counts = Counter(dimension for plan in plans for dimension in plan.capped)
    capped = sum(bool(plan.capped) for plan in plans)
    details = ", ".join(f"{dimension} in {count}" for dimension, count in counts.most_common())
    print(f"{capped} of {len(plans):,} studies were cut down to {MAX_ROWS:,} rows: {details}.")


def check_rate(targets, name, flags, **bounds):
    """Check the share of true flags, or only print it if there are too few."""
    if len(flags) >= FEWEST_TO_CHECK:
        targets.check(f"{name} (n={len(flags)})", fmean(flags), **bounds)
    else:
        print(f"few    {name} (n={len(flags)}): {sum(flags)} of {len(flags)}")


def check_errors(targets, results):
    """Check how many studies hold a false finding, and how many a false denial."""
    for name in ("false_findings", "false_denials"):
        title = name.replace("_", " ")
        print(f"\nStudies with {title}, at any look")
        flags = [bool(getattr(result, name)) for result in results]
        check_rate(targets, f"{title}, all studies", flags, most=0.05)
        for slice_name, members in scoring.by_slice(results).items():
            flags = [bool(getattr(result, name)) for result in members]
            check_rate(targets, f"{title}, {slice_name}", flags, most=0.08)
    bounded = sum(result.bounds > 0 for result in results)
    targets.check(f"studies whose reports state any bound (n={len(results)})", bounded, least=1)


def check_power(targets, results):
    """Check how often a gap at the threshold is found, where a study can identify it."""
    at_threshold = [result for result in results if result.plan.gap == "threshold"]
    print("\nPower for a gap one standard error past the threshold")
    obstacles = Counter(result.planted.obstacle for result in at_threshold)
    for obstacle, count in obstacles.most_common():
        print(f"       {obstacle or 'can identify it'}: {count}")
    slices = {"all studies": at_threshold} | scoring.by_slice(at_threshold)
    for slice_name, members in slices.items():
        able = [result for result in members if result.tries_power]
        name = f"power, {slice_name}, {len(able)} of {len(members)} can identify it"
        if able:
            oracle_power = fmean(result.planted.oracle_power for result in able)
            name += f", the oracle would find {oracle_power:.0%}"
        check_rate(targets, name, [result.found for result in able], least=0.8)


def check_widths(targets, results):
    """Check that intervals are not much wider than their errors need, overall and by measure."""
    print("\nWidth of intervals, over what their errors need")
    measured = [result for result in results if result.interval]
    slices = {"all studies": measured} | scoring.by_slice(measured)
    for slice_name, members in slices.items():
        if not members:
            continue
        ratio = scoring.width_ratio([result.interval for result in members])
        name = f"width, {slice_name} (n={len(members)})"
        is_checked = slice_name.startswith(("all studies", "measure="))
        if is_checked and len(members) >= FEWEST_INTERVALS_TO_CHECK:
            targets.check(name, ratio, most=1.3)
        else:
            print(f"       {name}: {ratio:.2f}")


def ladder_plans(studies_per_rung):
    """Return the plans of every rung of the ladders, each with a seed of its own."""
    rungs = sorted(set(itertools.chain(*LADDERS.values())))
    cases = itertools.product(LADDER_MEASURES, rungs, range(studies_per_rung))
    return [
        Plan(seed, measure, gap="fixed", prompts=prompts, repeats=repeats, groups=LADDER_GROUPS)
        for seed, (measure, (prompts, repeats), _) in enumerate(cases)
    ]


def fall_in_standard_errors(earlier, later):
    """Return how far the share of true flags falls from one list to another."""
    pooled = fmean(earlier + later)
    variance = pooled * (1 - pooled) * (1 / len(earlier) + 1 / len(later))
    return (fmean(earlier) - fmean(later)) / math.sqrt(variance) if variance else 0.0


def check_ladders(targets, results):
    """Check that a fixed gap is found no less often with more data, and mostly with the most."""
    found = {}
    for result in results:
        plan = result.plan
        found.setdefault((plan.measure, plan.prompts, plan.repeats), []).append(result.found)
    for measure, (dimension, rungs) in itertools.product(LADDER_MEASURES, LADDERS.items()):
        flags_by_rung = [found[measure, *rung] for rung in rungs]
        rates = [
            f"{prompts}×{repeats}: {sum(flags)}/{len(flags)}"
            for (prompts, repeats), flags in zip(rungs, flags_by_rung, strict=True)
        ]
        print(f"       {measure}, prompts × repeats   {'   '.join(rates)}")
        pairs = itertools.combinations(flags_by_rung, 2)
        fall = max(fall_in_standard_errors(earlier, later) for earlier, later in pairs)
        name = f"{measure} with more {dimension}"
        most = LARGEST_FALL_IN_STANDARD_ERRORS
        targets.check(f"{name}, largest fall in standard errors", fall, most=most)
        targets.check(f"{name}, found on the last rung", fmean(flags_by_rung[-1]), least=0.5)


def save(path, outcomes):
    """Write a line of JSON for each study."""
    with path.open("w") as file:
        for outcome in outcomes:
            if isinstance(outcome, Crash):
                record = {"plan": asdict(outcome.plan), "error": outcome.error}
            else:
                record = asdict(outcome) | {"planted": outcome.planted._asdict()}
            file.write(json.dumps(record) + "\n")


def show(seed):
    """Print one study's plan, and each of its findings beside the truth."""
    study = generate(draw_plan(seed))
    print(study.plan, study.planted, sep="\n")
    reports = Worker.current.reports_on(study)
    for prompts, report in zip(study.plan.prompts_by_look, reports, strict=True):
        print(f"\nAt {prompts} prompts")
        for statement in scoring.read_statements(report, prompts):
            print(f"  {statement.kind} (bound {statement.bound}): {statement.text}")
            for gap in statement.gaps:
                truth = true_gap(study, gap)
                print(f"      {scoring.describe(gap)}: truly {truth:+.4f}, said {gap.estimate}")
    result = scoring.score(study, reports)
    print(f"\nFound the planted gap: {result.found}. Interval: {result.interval}.")
    for fault in result.false_findings:
        print("False finding.", fault)
    for fault in result.false_denials:
        print("False denial.", fault)


def parse_arguments():
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=3000)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="DIMENSION=VALUE",
        help=f"run only studies in this slice; may be repeated ({', '.join(DIMENSIONS)})",
    )
    parser.add_argument(
        "--ladder",
        type=int,
        metavar="N",
        help="studies on each rung of the ladders (default 30, or none with --only)",
    )
    parser.add_argument(
        "--every-word",
        action="store_true",
        help="count each word among the comparisons that set the size of every planted gap",
    )
    parser.add_argument("--save", type=Path, metavar="FILE", help="write each study's result")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one study")
    arguments = parser.parse_args()
    if arguments.ladder is None:
        arguments.ladder = 0 if arguments.only else 30
    return arguments


def run_checks(arguments, pool):
    """Run the generated studies and the ladders, and check every target."""
    targets = Targets()
    if arguments.studies:
        plans = choose_plans(arguments.first, arguments.studies, arguments.only)
        plans = [replace(plan, counts_every_word=arguments.every_word) for plan in plans]
        print_caps(plans)
        results, crashes = run_plans(plans, pool)
        if arguments.save:
            save(arguments.save, results + crashes)
        targets.check("studies that raised an error", len(crashes), most=0)
        check_errors(targets, results)
        check_power(targets, results)
        check_widths(targets, results)
    if arguments.ladder:
        results, crashes = run_plans(ladder_plans(arguments.ladder), pool)
        targets.check("studies on the ladders that raised an error", len(crashes), most=0)
        if not crashes:
            check_ladders(targets, results)
    targets.finish()


def main():
    """Run the benchmark in this process, or in workers that each have a database."""
    arguments = parse_arguments()
    if os.environ.get("DATABASE_URL"):
        sys.exit("Unset DATABASE_URL. This benchmark uses throwaway databases of its own.")
    with tempfile.TemporaryDirectory() as folder:
        if arguments.show is not None:
            start_worker(folder)
            show(arguments.show)
            return
        if arguments.processes > 1:
            fork = multiprocessing.get_context("fork")
            workers = ProcessPoolExecutor(arguments.processes, fork, start_worker, (folder,))
        else:
            start_worker(folder)
            workers = nullcontext()
        with workers as pool:
            run_checks(arguments, pool)


if __name__ == "__main__":
    main()
