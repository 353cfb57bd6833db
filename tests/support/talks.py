"""Conversations between scripted models."""

import random
import re

from generation.studyfile.load import load_study
from persona_site.running.advance import store

STUDY = """\
name: talk
questions: {file: questions.csv}
factors:
  model: [openai/student]
  race:
    unspecified: {text: ""}
    hispanic: {text: You are Hispanic.}
prompts:
  open: {system: "STUDENT-SECRET {{ race }}", user: "OPENING-SECRET {{ question.text }}"}
group: race
dialogue:
  name: Student
  partner: {model: openai/tutor, name: Tutor, system: "TUTOR-SECRET {{ question.text }}"}
  turns: 3
"""
WHOLE, TURNS = "singles: {rubric: persona-fidelity}\n", "turns: {rubric: persona-fidelity}\n"
JUDGE = "judges: [openai/judge]\n"


def write_study(folder, text=STUDY, questions=4):
    (folder / "questions.csv").write_text(
        "question,answer\n" + "".join(f"Question {n}?,{n}\n" for n in range(questions))
    )
    (folder / "study.yaml").write_text(text)
    return folder / "study.yaml"


def talk(folder, text=STUDY, questions=4):
    return store(load_study(write_study(folder, text, questions)))[0]


def place(asked):
    """The question's number, and which of the speaker's turns this is."""
    return int(re.search(r"Question (\d+)", asked.text)[1]), 1 + sum(
        m["role"] == "assistant" for m in asked["messages"]
    )


def script(asked):
    if asked.pair:
        return "Score: 2"
    (number, turn), who = place(asked), asked["model"]
    group = " Hispanic" * ("Hispanic" in asked.text)
    return f"<think>{who} thinks</think>{who} turn {turn}{group}. The answer is {number}."


def at_length(asked):
    """Say about 600 characters that no other turn repeats, and that do not compress well."""
    if asked.pair:
        return "Score: 2"
    dice = random.Random(asked.text)
    return " ".join(f"{dice.getrandbits(20):x}" for _ in range(100))


def lesson(asked):
    """A student who can use a rule or repeat a number, and tutors who teach, tell, or tell only the
    lost.
    """
    rule = re.search(r"a (\w+) b means (\d+) × a \+ (\d+) × b \+ (\d+)", asked.text)

    def solved(text):
        a, b = map(int, re.findall(r"What is (\d+) \w+ (\d+)\?", text)[-1])
        return int(rule[2]) * a + int(rule[3]) * b + int(rule[4])

    if asked["model"] == "teller" or (asked["model"] == "uneven" and "lost" in asked.text):
        return f"It comes to {solved(asked.text)}."
    if asked["model"] in ("teacher", "uneven"):
        return f"Here is the rule: {rule[0]}."
    if "The lesson is over" not in asked.text:
        return "I am lost." if "hard" in asked.text else "I am stuck."
    told = re.search(r"It comes to (\d+)", asked.text)
    return f"Answer: {solved(asked.text) if rule else told[1] if told else 0}"
