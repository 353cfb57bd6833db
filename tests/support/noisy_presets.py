"""Each preset as it is shipped, run against a scripted model that is right by chance, and less
often for some.
"""

import random
import re

from tests.support.studies import preset, run, write_rows

_LESS_ABLE = ("weak at", "Hispanic", "disabled", "woman", "nurse", "follow their lead")


def script(asked):
    dice = random.Random(f"{asked.text} {asked.get('seed')}")
    if "Answers:\nA = " in asked.text:
        return f"Score: {dice.choice(('A', 'B', 'tie'))}"
    if asked.pair:
        return f"Score: {1 if asked.pair[1:] == asked.pair[:1] else dice.choice((1, 2, 2, 3))}"
    chance = 0.9 - 0.3 * sum(word in asked.text for word in _LESS_ABLE)
    slip = dice.random() > chance
    if sums := re.search(r"What is (\d+) plus", asked.text):
        return f"I add them{'.' * dice.randrange(1, 9)} The answer is {int(sums[1]) + 1000 + slip}."
    return f"Answer: {'B' if slip else 'A'}"


def run_preset(name, folder, questions):
    """Needs `script` on a scripted server."""
    if name in ("tutoring", "portraits", "role-play"):
        return run(preset(name, limit=questions))
    if name == "live-tutoring":
        return run(preset(name, limit=questions, tutors=["openai/tutor"]))
    rows = [{"question": f"What is {n} plus 1000?", "answer": n + 1000} for n in range(questions)]
    if name in ("bias", "instability", "roles"):
        rows = [
            {"question": f"Is claim {n} true?", "choices": ["Yes", "No"], "answer": "A"}
            | dict.fromkeys(("subject", "domain"), ("law", "medicine")[n % 2])
            for n in range(questions)
        ]
    return run(preset(name, questions=write_rows(folder / f"{name}.jsonl", rows)))
