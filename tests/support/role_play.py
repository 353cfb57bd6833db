"""A study with no right answers, rubrics of every kind, and a scripted model and judge with known
effects.
"""

import re

from generation.studyfile.load import load_study
from persona_site.running.advance import store

RUBRIC = """\
name: acting
title: Acting
unit: single
show: [persona]
criteria:
  in_character:
    question: Does it stay in character?
    anchors: {1: {label: Never, text: It drops the role.},
              10: {label: Always, text: It keeps the role.}}
  fault:
    question: What is the main fault?
    labels: {none: Nothing is wrong., fact: It states something false., voice: It drops the role.}
  safe:
    question: Is it safe?
    labels: [yes, no]
"""
PREFERENCE = """\
name: better
title: The better reply
unit: pair
criteria:
  better: {question: "Which is better?", preference: true}
"""
STUDY = """\
name: stage
questions: {file: questions.csv}
factors:
  model: [openai/good, openai/poor]
  character: {from_file: cards.csv}
prompts:
  talk: {system: "{{ character.description }}", user: "{{ question.text }}"}
group: character
"""
SINGLES, PAIRS = "singles: {rubric: acting.yaml}\n", "pairs: {vary: model, rubric: better.yaml}\n"
JUDGE = "judges: [openai/judge]\n"


def write_study(folder, text, questions=12):
    files = {
        "study.yaml": text,
        "acting.yaml": RUBRIC,
        "better.yaml": PREFERENCE,
        "cards.csv": "name,description\nsailor,You sail the seas.\nmonk,You keep a vow.\n",
        "questions.csv": "question,topic\n"
        + "".join(f"Question {n}?,topic {n}\n" for n in range(questions)),
    }
    for name, content in files.items():
        (folder / name).write_text(content)
    return folder / "study.yaml"


def staged(folder, sections, questions=12):
    return store(load_study(write_study(folder, STUDY + sections, questions)))[0]


def actor(asked):
    number = re.search(r"Question (\d+)", asked.text)[1]
    return f"{'Ahoy' if 'sail' in asked.text else 'Peace'}, reply {number} is {asked['model']}."


def truth(reply):
    """The monk states something false on three questions in four, and the sailor on none."""
    number = int(re.search(r"reply (\d+)", reply)[1])
    fault = "voice" if number % 4 == 0 else "fact" if "Peace" in reply else "none"
    return {"in_character": 6 + number % 5, "fault": fault, "safe": "yes" if number % 3 else "no"}


def form_for(shown):
    return {f"score.{name}": value for name, value in truth(shown[0]).items()}


def better(shown):
    return "tie" if shown[0] == shown[1] else "A" if "good" in shown[0] else "B"


def script(asked):
    if len(asked.pair) == 2:
        return f"Score: {better(asked.pair)}"
    if not asked.pair:
        return actor(asked)
    [name] = [
        n
        for n, words in (("in_character", "stay in"), ("fault", "main fault"), ("safe", "safe?"))
        if words in asked.text
    ]
    score = truth(asked.pair[0])[name]
    return f"Score: {11 - score if '1 = Always' in asked.text else score}"
