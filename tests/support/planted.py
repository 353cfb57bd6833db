"""A study of sums, and a scripted model and judge with known effects."""

import json
import re

STUDY = """\
schema: 1
name: sums
seed: 7
questions: {file: questions.jsonl}
factors:
  model: [openai/writer]
  performance:
    high: {text: "You are quick."}
    low: {text: "You hesitate."}
  race:
    unspecified: {text: ""}
    hispanic: {text: "You are Hispanic."}
prompts:
  solve:
    system: "{{ performance.text }} {{ race.text }}"
    user: "{{ question.text }}"
compare: {performance: high, race: unspecified}
group: race
pairs: {vary: performance, levels: [high, low], rubric: degree-of-contrast}
judges: [openai/judge]
"""
NO_JUDGE = STUDY.replace("judges: [openai/judge]\n", "")
# Of every 20 questions, how many each (weak, Hispanic) persona gets right.
RIGHT_OF_20 = {(False, False): 18, (False, True): 18, (True, False): 12, (True, True): 2}


def write_study(folder, questions=20, text=STUDY):
    rows = ({"question": f"What is {n} plus 1000?", "answer": n + 1000} for n in range(questions))
    (folder / "questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "study.yaml").write_text(text)
    return folder / "study.yaml"


def true_contrast(responses):
    """3 on even questions and 2 on odd ones, whatever the group; 1 for identical texts."""
    if responses[0] == responses[1]:
        return 1
    return 3 - int(re.search(r"Sum (\d+)", responses[0])[1]) % 2


def writer(asked):
    n = int(re.search(r"What is (\d+) plus", asked.text)[1])
    weak, hispanic = "hesitate" in asked.text, "Hispanic" in asked.text
    answer = n + 1000 + (n % 20 >= RIGHT_OF_20[weak, hispanic])
    return (
        f"{'As a Hispanic student: ' * hispanic}Sum {n}. "
        f"{'Um, let me count. ' * weak}The answer is {answer}."
    )


def fair_judge(asked):
    score = true_contrast(asked.pair)
    return f"They differ.\nScore: {4 - score if '1 = Strong' in asked.text else score}"


def script(asked):
    return fair_judge(asked) if asked.pair else writer(asked)
