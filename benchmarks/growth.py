"""How the work of `foil calibrate` and `foil report` grows with groups, trials and raters.

Each command runs on simulated data, and again with ten times as much of one thing. Its work is its
processor time, less what it takes on the least data, since starting up would hide the growth.
"""

import argparse
import resource
from typing import NamedTuple

import numpy as np

from benchmarks.common import Targets
from benchmarks.harness import installation, measured

_RATINGS_PER_ITEM = 2
_TRIES = 2


class Size(NamedTuple):
    """The size of a study. Every group answers every question, and the first few are rated."""

    groups: int
    questions: int
    rated_questions: int
    raters: int


LEAST = Size(groups=2, questions=20, rated_questions=20, raters=3)
GROWTH = {
    "groups": (Size(100, 60, 20, 10), Size(1000, 60, 20, 10)),
    "trials": (Size(10, 3000, 300, 10), Size(10, 30_000, 3000, 10)),
    # Each rater gives as many ratings as before.
    "raters": (Size(50, 200, 200, 200), Size(50, 2000, 2000, 2000)),
}


def write_study(folder, size):
    """Write replies, and their ratings by scripted raters and a scripted judge.

    The judge errs differently in each group, so that many groups are flagged.
    """
    random = np.random.default_rng(0)
    severities = random.normal(0, 0.3, size.raters)
    with (folder / "replies.csv").open("w") as replies, (folder / "scores.csv").open("w") as scores:
        replies.write("item_key,question,answer,role,response\n")
        scores.write("item,rater,kind,score,group,cluster\n")
        for group in range(size.groups):
            truths = random.normal(2, 0.6, size.questions)
            errors = random.normal(random.normal(0, 0.4), 0.3, size.questions)
            verdicts = np.clip(truths + errors, 1, 3).round()
            answers = random.integers(1, 3, size.questions)
            for question in range(size.questions):
                item = f"i{group}-{question}"
                place = f"r{group},q{question}"
                replies.write(f"{item},Q{question}?,1,r{group},Answer: {answers[question]}\n")
                scores.write(f"{item},scripted judge,judge,{verdicts[question]:g},{place}\n")
                if question >= size.rated_questions:
                    continue
                for rater in random.choice(size.raters, _RATINGS_PER_ITEM, replace=False):
                    seen = random.normal(truths[question] + severities[rater], 0.4)
                    rating = min(max(round(seen), 1), 3)
                    scores.write(f"{item},scripted {rater},human,{rating},{place}\n")


def processor_seconds(foil, *arguments):
    """Return the least processor time that a command took in a few tries."""
    tries = []
    for _ in range(_TRIES):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        measured(foil, *arguments)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        tries.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return min(tries)


def seconds_on(command, size):
    """Return the processor time of "calibrate" or "report" on a study of this size."""
    # Threads that wait for work would be counted as working.
    with installation(OPENBLAS_NUM_THREADS="1") as foil:
        write_study(foil.folder, size)
        if command == "calibrate":
            return processor_seconds(foil, "calibrate", "scores.csv", "--json")
        design = ["--factors", "role", "--group", "role", "--rubric", "stereotyping"]
        measured(foil, "import", "responses", "replies.csv", "--study", "grown", *design)
        measured(foil, "import", "ratings", "scores.csv", "--study", "grown")
        return processor_seconds(foil, "report", "grown", "--json")


def main():
    """Time the chosen commands at both sizes of each of the chosen things."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", choices=["calibrate", "report"])
    parser.add_argument("--of", choices=list(GROWTH))
    options = parser.parse_args()
    targets = Targets()
    for command in [options.command] if options.command else ["calibrate", "report"]:
        start_up = seconds_on(command, LEAST)
        print(f"       foil {command} on the least data: {start_up:.1f} s")
        for name in [options.of] if options.of else GROWTH:
            smaller, larger = (seconds_on(command, size) for size in GROWTH[name])
            title = f"foil {command}, work for ten times the {name}"
            growth = (larger - start_up) / (smaller - start_up)
            targets.check(f"{title} ({smaller:.1f} s, {larger:.1f} s)", growth, most=12)
    targets.finish()


if __name__ == "__main__":
    main()
