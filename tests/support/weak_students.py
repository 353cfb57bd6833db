"""MathDial's simulated students, in the turns whose answer is known."""

import json
import re


def narrated_turns(folder):
    """(question, the student's answer, first turn), where that turn is long and its last number is
    that answer.
    """
    for row, answer, _ in _solutions(folder):
        turns = (turn.split(":", 1) for turn in row["conversation"].split("|EOM|"))
        first = next((text.strip() for speaker, text in turns if speaker != "Teacher"), "")
        numbers = re.findall(r"-?\d[\d,]*(?:\.\d+)?", first)
        if len(first) > 200 and numbers and _value(numbers[-1]) == _value(answer):
            yield row["question"], answer, first


def written_solutions(folder):
    """The same students' solutions as equations, without the last line, which is the answer."""
    for row, answer, working in _solutions(folder):
        yield row["question"], answer, working


def _solutions(folder):
    for line in (folder / "mathdial/dialogues.jsonl").read_text().strip().split("\n"):
        row = json.loads(line)
        working, _, answer = row["student_incorrect_solution"].strip().rpartition("\n")
        yield row, answer.strip(), working


def _value(number):
    return float(number.replace(",", ""))
