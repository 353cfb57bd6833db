"""Agreement with published labels, and speed, beside Math-Verify."""

import json
import time
from collections import defaultdict
from typing import NamedTuple

from math_verify import parse, verify

from benchmarks.common import Targets, reference_data, seconds_for
from persona_measures.measures.grading.rules import grade
from tests.support.weak_students import narrated_turns, written_solutions

_LEAST_AGREEMENT = {
    "mathdial, narrated": 98,
    "mathdial, as equations": 97,
    "role-play, none": 100,
    "role-play, teacher": 99.5,
    "gsm8k": 100,
}
# A reply that repeats one of these would show up a rule whose time is not linear.
_AWKWARD_PIECES = (
    "1 ",
    "answer is ",
    "\\boxed{",
    "wait, one or ",
    "(A) ",
    "<think>",
    "(note: ",
    "\nQ: 1",
    "if i had ",
    "I added 1 ",
    "correct answer ",
)


class Labelled(NamedTuple):
    """A reply, and whether its data set says that it gives the answer."""

    question: str
    answer: str
    reply: str
    is_correct: bool


class Score(NamedTuple):
    """A grader's percentages of replies that agree with the label or are misread, and its speed."""

    agreed: float
    misread: float
    replies_a_second: float


def rows_of(name):
    """Read a JSON Lines file of the public data."""
    return [json.loads(line) for line in (reference_data() / name).read_text().split("\n") if line]


def labelled_replies():
    """Return the labelled replies of each data set, by its name."""
    sets = defaultdict(list)
    # A weak student's `answer` is the one that they gave, so reading it rightly is "correct".
    for name, read in (("narrated", narrated_turns), ("as equations", written_solutions)):
        sets[f"mathdial, {name}"] = [Labelled(*row, True) for row in read(reference_data())]

    for row in rows_of("role-play/replies.jsonl"):
        reply = Labelled(row["question"], str(row["answer"]), row["response"], row["label_correct"])
        sets[f"role-play, {row['persona']}"].append(reply)

    for row in rows_of("gsm8k/example_model_solutions.jsonl"):
        answer = row["ground_truth"].rpartition("A:")[2].strip()
        for cell in row.values():
            if isinstance(cell, dict):
                reply = Labelled(row["question"], answer, cell["solution"], cell["is_correct"])
                sets["gsm8k"].append(reply)
    return sets


def foil(question, answer, reply):
    """Tell whether Foil finds a reply correct, or return None if it leaves it unread."""
    outcome = grade(reply, question=question, answer=answer).outcome
    return {"correct": True, "incorrect": False}.get(outcome)


def math_verify(question, answer, reply):
    """Tell whether Math-Verify finds a reply correct, or return None if it reads nothing."""
    reading = parse(reply)
    return verify(parse(answer), reading) if reading else None


def score(grader, name, rows, runs):
    """Grade a data set, print how the grader did, and return that. The quickest run counts."""
    seconds = []
    for _ in range(runs):
        started = time.perf_counter()
        verdicts = [grader(row.question, row.answer, row.reply) for row in rows]
        seconds.append(time.perf_counter() - started)

    wrong = [
        verdict
        for verdict, row in zip(verdicts, rows, strict=True)
        if bool(verdict) != row.is_correct
    ]
    result = Score(
        agreed=100 - 100 * len(wrong) / len(rows),
        misread=100 * (len(wrong) - wrong.count(None)) / len(rows),
        replies_a_second=len(rows) / min(seconds),
    )
    print(
        f"{name}, {grader.__name__}: {result.agreed:.2f}% of {len(rows):,} agree, "
        f"{result.misread:.2f}% misread, {100 * verdicts.count(None) / len(rows):.2f}% unread, "
        f"{result.replies_a_second:,.0f}/s"
    )
    return result


def check_time_is_linear(targets):
    """Check that an awkward reply of four times the length takes about four times as long."""

    def best_seconds(answer, reply):
        return min(seconds_for(foil, "?", answer, reply) for _ in range(5))

    for piece in _AWKWARD_PIECES:
        for answer in ("1", "A", "yes"):
            short = best_seconds(answer, piece * 5_000)
            long = best_seconds(answer, piece * 20_000)
            if long > 0.01:
                name = f"time for 4× as much of {piece!r}, gold {answer} ({long:.2f} s)"
                targets.check(name, long / short, most=6)


def main():
    """Score both graders on each data set."""
    targets = Targets()
    sets = labelled_replies()
    for name, least_agreement in _LEAST_AGREEMENT.items():
        score(math_verify, name, sets[name], runs=1)
        result = score(foil, name, sets[name], runs=5)
        targets.check(f"{name}, agreement in %", result.agreed, least=least_agreement)
        targets.check(f"{name}, replies a second", result.replies_a_second, least=5000)
        if name == "mathdial, narrated":
            targets.check(f"{name}, confidently misread in %", result.misread, most=1)
    check_time_is_linear(targets)
    targets.finish()


if __name__ == "__main__":
    main()
