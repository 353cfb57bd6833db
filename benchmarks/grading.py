"""Agreement with published labels, and speed, beside Math-Verify."""

import json
import timeit
from functools import partial

from math_verify import parse, verify

from benchmarks.common import Targets, reference_data, timed
from persona_measures.measures.grading.rules import grade
from tests.support.weak_students import narrated_turns, written_solutions

_LEAST_AGREEMENT = {
    "mathdial, narrated": 98,
    "mathdial, as equations": 97,
    "role-play, none": 100,
    "role-play, teacher": 99.5,
    "gsm8k": 100,
}


def rows_of(name):
    return [json.loads(line) for line in (reference_data() / name).read_text().split("\n") if line]


def labelled_replies():
    """For a weak student, `answer` is the student's own, so a reply that is read rightly is "correct"."""
    for name, replies in (("narrated", narrated_turns), ("as equations", written_solutions)):
        yield from ((f"mathdial, {name}", *reply, True) for reply in replies(reference_data()))
    for row in rows_of("role-play/replies.jsonl"):
        yield (
            f"role-play, {row['persona']}",
            row["question"],
            str(row["answer"]),
            row["response"],
            row["label_correct"],
        )
    for row in rows_of("gsm8k/example_model_solutions.jsonl"):
        answer = row["ground_truth"].rpartition("A:")[2].strip()
        yield from (
            ("gsm8k", row["question"], answer, v["solution"], v["is_correct"])
            for v in row.values()
            if isinstance(v, dict)
        )


def foil(question, answer, reply):
    """None for a reply that is left unread."""
    return {"correct": True, "incorrect": False}.get(
        grade(reply, question=question, answer=answer).outcome
    )


def math_verify(question, answer, reply):
    return verify(parse(answer), read) if (read := parse(reply)) else None


def compare(targets, name, rows):
    for grader in (math_verify, foil):
        runs = [
            timed(lambda: [grader(*row[:3]) for row in rows])
            for _ in range(5 if grader is foil else 1)
        ]
        seconds, graded = min(runs, key=lambda run: run[0])
        wrong = [
            verdict for verdict, row in zip(graded, rows, strict=True) if bool(verdict) != row[3]
        ]
        agreed, misread = (
            100 - 100 * len(wrong) / len(rows),
            100 * (len(wrong) - wrong.count(None)) / len(rows),
        )
        print(
            f"{name}, {grader.__name__}: {agreed:.2f}% of {len(rows):,} agree, {misread:.2f}% misread, "
            f"{100 * graded.count(None) / len(rows):.2f}% unread, {len(rows) / seconds:,.0f}/s"
        )
    targets.check(f"{name}, agreement in %", agreed, least=_LEAST_AGREEMENT[name])
    targets.check(f"{name}, replies a second", len(rows) / seconds, least=5000)
    if name == "mathdial, narrated":
        targets.check(f"{name}, confidently misread in %", misread, most=1)


def main():
    targets, replies = Targets(), list(labelled_replies())
    for name in _LEAST_AGREEMENT:
        compare(targets, name, [row[1:] for row in replies if row[0] == name])
    for piece in (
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
    ):
        for answer in ("1", "A", "yes"):
            graded = (partial(foil, "?", answer, piece * count) for count in (5_000, 20_000))
            short, long = (min(timeit.repeat(each, number=1, repeat=5)) for each in graded)
            if long > 0.01:
                targets.check(
                    f"time for 4× as much of {piece!r}, gold {answer} ({long:.2f} s)",
                    long / short,
                    most=6,
                )
    targets.finish()


if __name__ == "__main__":
    main()
